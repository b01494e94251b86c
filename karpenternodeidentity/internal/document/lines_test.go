package document

import (
	"strings"
	"testing"
)

func TestLinesAtResolvesPointers(t *testing.T) {
	const yamlContent = `# A comment.
---
---
a/b:
  - x
  - y: 1
    z: &same
      deep: 1
alias: *same
policy: !Sub
  - |
    {
      "Statement": [
        {"Sid": "First"},
        {"Sid": "${Second}"}
      ]
    }
  - {Second: x}
---
Statement:
  Sid: Only
`
	const jsonContent = "{\n\t\"PolicyVersion\": {\"Document\": {\n\t\t\"Statement\": [null,\n{}, \"[1]\"\n]}}}\n{\"b\":\n 1, \"c\": 2}"
	for _, c := range []struct {
		file     string
		document int
		pointer  string
		line     int
	}{
		{yamlContent, 0, "", 4},
		{yamlContent, 0, "/a~1b/1/z", 7},
		{yamlContent, 0, "/a~1b/1/missing/y", 6},
		{yamlContent, 0, "/alias/deep", 8},
		{yamlContent, 0, "/policy/Statement/1", 15},
		{yamlContent, 1, "/Statement/0/Sid", 21},
		{yamlContent, 2, "", 0},
		{jsonContent, 0, "/Statement/1", 4},
		{jsonContent, 0, "/Statement/2/0", 4},
		{jsonContent, 1, "/c", 7},
		{"{a: 1,\n b: 2}", 0, "/b", 2},
		{"&a {Policy: *a}", 0, "/b", 1},
	} {
		for _, file := range []string{c.file, "\ufeff" + strings.ReplaceAll(c.file, "\n", "\r\n")} {
			if actual := NewLines([]byte(file)).FindLine(c.document, c.pointer); actual != c.line {
				t.Errorf("%q in document %d is on line %d, not %d, of %q", c.pointer, c.document, actual, c.line, file)
			}
		}
	}
}

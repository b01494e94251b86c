package templates

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
)

func TestRestoreNonASCII(t *testing.T) {
	parseTemplate := func(body string) *cfn.Template {
		parsed, err := document.ParseOne([]byte(body))
		if err != nil {
			t.Fatal(err)
		}
		return &cfn.Template{File: "stack.json", Body: document.GetObject(parsed)}
	}
	for _, c := range []struct {
		name, old, next, expected string
		oldStage                  string
	}{
		{name: "value and object key", old: `{"Gr??e": "Z?rich"}`, next: `{"Größe": "Zürich"}`, expected: `{"Größe": "Zürich"}`},
		{name: "code point outside the BMP", old: `{"a": "go ?"}`, next: `{"a": "go 🚀"}`, expected: `{"a": "go 🚀"}`},
		{name: "different length", old: `{"a": "go ??"}`, next: `{"a": "go 🚀"}`, expected: `{"a": "go ??"}`},
		{name: "changed ASCII text", old: `{"a": "Z?rich"}`, next: `{"a": "Genève"}`, expected: `{"a": "Z?rich"}`},
		{name: "changed to ASCII", old: `{"a": "Z?rich"}`, next: `{"a": "Zurich"}`, expected: `{"a": "Z?rich"}`},
		{name: "literal question mark", old: `{"a": "?", "b": "?"}`, next: `{"a": "é", "b": "?"}`, expected: `{"a": "é", "b": "?"}`},
		{name: "equal masks", old: `{"a": ["??", "??"]}`, next: `{"a": ["東京", "大阪"]}`, expected: `{"a": ["東京", "大阪"]}`},
		{name: "renamed resource", old: `{"a": "Z?rich"}`, next: `{"b": "Zürich"}`, expected: `{"a": "Zürich"}`},
		{
			name: "embedded manifest with another change",
			old:  `a: '{"to":"??","limit":1}'`, next: `a: '{"from":"東京","to":"大阪","limit":2}'`, expected: `a: '{"to":"大阪","limit":1}'`,
		},
		{name: "old template is not masked", old: `{"a": "?", "b": "é"}`, next: `{"a": "é"}`, expected: `{"a": "?", "b": "é"}`},
		{name: "old template is in an assembly", oldStage: "cdk.out", old: `{"a": "?"}`, next: `{"a": "é"}`, expected: `{"a": "?"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			old, next := parseTemplate(c.old), parseTemplate(c.next)
			old.Stage = c.oldStage
			oldParent := &cfn.Template{Nested: map[string]*cfn.Template{"Child": old}}
			nextParent := &cfn.Template{Nested: map[string]*cfn.Template{"Child": next}}
			files := restoreNonASCII([]changeset.Pair[*cfn.Template]{{Old: oldParent, Next: nextParent}}, &state{templates: []*cfn.Template{nextParent}})
			if actual, expected := document.EncodeJSON(old.Body), document.EncodeJSON(parseTemplate(c.expected).Body); actual != expected {
				t.Errorf("restored body is %s, expected %s", actual, expected)
			}
			if expectsChange := c.old != c.expected; (len(files) > 0) != expectsChange {
				t.Errorf("restored files are %v, expected a change: %t", files, expectsChange)
			}
		})
	}
}

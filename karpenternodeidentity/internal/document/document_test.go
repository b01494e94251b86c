package document

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestParseIgnoresEncodingAndLineEndings(t *testing.T) {
	const expected = `[{"a":"é\nb\n","v":"1.10"}]`
	for _, original := range []string{"{\n\"a\": \"é\\nb\\n\",\n\"v\": \"1.10\"}\n", "---\na: |\n  é\n  b\nv: 1.10\n---\n"} {
		crlf := strings.ReplaceAll(original, "\n", "\r\n")
		littleEndian, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		bigEndian, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(original)
		for name, content := range map[string]string{
			"original": original, "CRLF": crlf, "BOM": "\uFEFF" + original, "blank lines": "\n \n" + original,
			"UTF-16LE": littleEndian, "UTF-16BE": bigEndian,
		} {
			if actual, err := Parse([]byte(content)); err != nil || EncodeJSON(actual) != expected {
				t.Errorf("%s: got %s, %v", name, EncodeJSON(actual), err)
			}
		}
	}
}

func TestParseConvertsCloudFormationTagsAndMergeKeys(t *testing.T) {
	actual, err := ParseOne([]byte("base: &b {Version: 2012-10-17, id: 012345678901}\n" +
		"use: {<<: *b, id: !Ref X, if: !If [!Condition C, !GetAtt A.Arn, True]}"))
	expected := `{"Version":"2012-10-17","id":{"Ref":"X"},"if":{"Fn::If":[{"Condition":"C"},{"Fn::GetAtt":"A.Arn"},true]}}`
	if err != nil || EncodeJSON(Get(actual, "use")) != expected || GetString(actual, "base", "id") != "012345678901" {
		t.Errorf("got %s, %v", EncodeJSON(actual), err)
	}
}

func TestParsePreservesJSONValues(t *testing.T) {
	for _, tc := range []struct{ name, input, expected string }{
		{name: "number literals", input: `[1.10, 1e3, 12345678901234567890]`, expected: `[[1.10,1e3,12345678901234567890]]`},
		{name: "empty values", input: `{"a": [], "b": {}, "c": null, "d": false}`, expected: `[{"a":[],"b":{},"c":null,"d":false}]`},
		{name: "keys that differ in case", input: `{"a": 1, "A": 2}`, expected: `[{"A":2,"a":1}]`},
		{name: "same key in two documents", input: `{"a": 1} {"a": 2}`, expected: `[{"a":1},{"a":2}]`},
		{name: "invalid UTF-8", input: "{\"a\": \"caf\xe9\"}", expected: "[{\"a\":\"caf\ufffd\"}]"},
	} {
		if actual, err := Parse([]byte(tc.input)); err != nil || EncodeJSON(actual) != tc.expected {
			t.Errorf("%s: got %s, %v; expected %s", tc.name, EncodeJSON(actual), err, tc.expected)
		}
	}
}

func TestParseErrorHasPositionAndCause(t *testing.T) {
	doublingAliases := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		doublingAliases += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	deepList := strings.Repeat("[", 300) + strings.Repeat("]", 300)
	for _, tc := range []struct{ name, input, expected string }{
		{name: "trailing comma", input: "{\n  \"a\": 1,\n}", expected: "line 2, column 9: invalid JSON"},
		{name: "truncated JSON", input: "{\n  \"a\": [", expected: "line 2, column 8: unexpected end of JSON"},
		{name: "truncated after a key", input: `{"a": 1} {"a"`, expected: "unexpected end of JSON"},
		{name: "comment in JSON", input: "{\n// note\n\"a\": 1}", expected: "line 2, column 1: invalid JSON: invalid character '/'"},
		{name: "comment before JSON", input: "// note\n{\"a\": 1}", expected: "line 1, column 1: invalid JSON: invalid character '/'"},
		{name: "indentation", input: "a: 1\n b: 2", expected: "invalid YAML: line 2"},
		{name: "duplicate YAML key", input: "a: 1\na: 2", expected: `line 2: the key "a" appears twice in one object; merge`},
		{name: "duplicate JSON key", input: "{\"b\": {\"a/~\": 1,\n\"a/~\": 2}}", expected: `line 2: the key "a/~" appears twice in one object; merge`},
		{name: "duplicate escaped key", input: `{"a": 1, "\u0061": 2}`, expected: `line 1: the key "a" appears twice`},
		{name: "Helm template", input: "a: {{ .Values.x }}", expected: "render it first"},
		{name: "recursive alias", input: "a: &a [*a]", expected: "aliases that are recursive"},
		{name: "doubling aliases", input: doublingAliases, expected: "aliases expand past the limit"},
		{name: "deep JSON", input: deepList, expected: "line 1, column 201: nested deeper"},
		{name: "deep YAML", input: "a: " + deepList, expected: "nested deeper"},
	} {
		if _, err := Parse([]byte(tc.input)); err == nil || !strings.Contains(err.Error(), tc.expected) {
			t.Errorf("%s: got %v, expected %q", tc.name, err, tc.expected)
		}
	}
}

func TestReadFileRejectsOversizedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.json")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "big.json: larger than the limit") {
		t.Errorf("got %v", err)
	}
}

// Logical ids hash this output and templates contain it, so any change replaces deployed resources.
func TestJSONOutputIsStable(t *testing.T) {
	type optionalFields struct {
		Z string `json:"z"`
		A int    `json:"a,omitempty"`
		B bool   `json:"b,omitempty"`
	}
	for _, tc := range []struct {
		name     string
		value    any
		expected string
	}{
		{name: "HTML characters", value: "<a>&'", expected: `"<a>&'"`},
		{name: "line separators", value: "\u2028\u2029", expected: `"\u2028\u2029"`},
		{name: "other characters", value: "é😀\n\t\b\f\x01\x7f/\\\"", expected: `"é😀\n\t\b\f\u0001` + "\x7f" + `/\\\""`},
		{name: "floats", value: []any{1.0, 0.1, 1e20, 1e21, 1e-6, 1e-7}, expected: `[1,0.1,100000000000000000000,1e+21,0.000001,1e-7]`},
		{name: "key order", value: Object{"b": 1, "a": 2, "B": 3, "😀": 4, "\uff5e": 5}, expected: `{"B":3,"a":2,"b":1,"～":5,"😀":4}`},
		{name: "nil slice and map", value: []any{[]string(nil), Object(nil), []any{}}, expected: `[null,null,[]]`},
		{name: "omitempty", value: optionalFields{}, expected: `{"z":""}`},
	} {
		if actual := EncodeJSON(tc.value); actual != tc.expected {
			t.Errorf("%s: got %s, expected %s", tc.name, actual, tc.expected)
		}
	}
}

package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/upstream"
)

func TestDataFilesAreCurrent(t *testing.T) {
	files, err := generateFiles(t.Context(), "../..", io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range files {
		if actual, err := os.ReadFile(path); err != nil || string(actual) != expected {
			t.Errorf("%s is stale (read error: %v); run go generate ./...", filepath.Base(path), err)
		}
	}
}

func TestNewestMinorIsTheLastListedRelease(t *testing.T) {
	sources := upstream.LoadSources(t)
	last := sources[len(sources)-1].Version
	if version, err := karpenter.ParseVersion(last); err != nil || version.Newer || version.Minor != karpenter.NewestMinor {
		t.Errorf("releases.txt ends with %s, but NewestMinor is %d (parse error: %v)", last, karpenter.NewestMinor, err)
	}
}

func TestAddFieldFlattensConstraints(t *testing.T) {
	for _, test := range []struct {
		name, schema, expectedError string
		expected                    []string
	}{
		{name: "nested", schema: `{items: {additionalProperties: {enum: [a], description: text}}}`, expected: []string{"K.[].{}\tenum\ta"}},
		{name: "default satisfies required", schema: `{required: [a, b], properties: {a: {default: 1}}}`, expected: []string{"K.b\trequired\ttrue"}},
		{name: "unsupported keyword", schema: `{properties: {a: {multipleOf: 2}}}`, expectedError: "K.a has the unsupported keyword multipleOf"},
	} {
		t.Run(test.name, func(t *testing.T) {
			field, err := document.ParseOne([]byte(test.schema))
			if err != nil {
				t.Fatal(err)
			}
			var schema flatSchema
			err = schema.addField("K", document.GetObject(field))
			if (err != nil) != (test.expectedError != "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
				t.Errorf("got error %v, expected %q", err, test.expectedError)
			}
			if !slices.Equal(schema.constraints, test.expected) {
				t.Errorf("got %q, expected %q", schema.constraints, test.expected)
			}
		})
	}
}

// Package inputtest provides helpers for the tests of the input adapters.
package inputtest

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// BuildModel parses files, which maps file names to their content, and builds a model for a fixed region and account.
func BuildModel(t *testing.T, files map[string]string) *model.Model {
	t.Helper()
	var request input.Request
	for _, name := range document.SortedKeys(files) {
		request.Files = append(request.Files, input.File{Name: name, Data: []byte(files[name])})
	}
	parsed, err := input.Parse(request)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := parsed.Build(partition.Overrides{Region: "eu-west-1", Account: "111122223333"})
	return m
}

// RequireOne returns the only element of items, and fails the test if there is not exactly one.
func RequireOne[T any](t *testing.T, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("got %d elements in %T, expected 1", len(items), items)
	}
	return items[0]
}

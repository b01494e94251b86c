// Package format defines the types and helpers that the adapters of package input share.
package format

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

// A Document is one JSON or YAML document of a file.
type Document struct {
	model.Source
	Body any
}

// A Format is one kind of document.
type Format struct {
	// Name completes the phrase "read as ...".
	Name string
	// Matches reports whether a document is in this format. An error means that it is, but is invalid.
	Matches func(Document) (bool, error)
	// Read adds the facts of all documents in this format, which are in input order.
	Read func(b *model.Builder, documents []Document)
	// Finish, if set, runs once every format has been read.
	Finish func(b *model.Builder)
	// ProvidesDefinitions is set if templates may reference what the format defines. It is then read before those
	// references.
	ProvidesDefinitions bool
	// IsCommandOutput is set for command output that describes a live account, and so contains no placeholders.
	IsCommandOutput bool
}

// ReadEach adapts a function that reads one document to [Format.Read].
func ReadEach(read func(b *model.Builder, body any, source model.Source)) func(*model.Builder, []Document) {
	return func(b *model.Builder, documents []Document) {
		for _, d := range documents {
			read(b, d.Body, d.Source)
		}
	}
}

// Merge applies overlays to base in order, as Helm merges values and Kustomize patches a custom resource: objects merge,
// null deletes a key, and any other value replaces. It does not modify its arguments.
func Merge(base any, overlays ...any) any {
	for i, overlay := range slices.Backward(overlays) {
		if _, isObject := overlay.(document.Object); !isObject {
			base, overlays = overlay, overlays[i+1:]
			break
		}
	}
	if len(overlays) == 0 {
		return base
	}
	byKey := map[string][]any{}
	for _, overlay := range overlays {
		for key, value := range document.GetObject(overlay) {
			byKey[key] = append(byKey[key], value)
		}
	}
	merged := document.Object{}
	maps.Copy(merged, document.GetObject(base))
	for key, values := range byKey {
		merged[key] = Merge(merged[key], values...)
		if merged[key] == nil {
			delete(merged, key)
		}
	}
	return merged
}

// NestUnderKeys returns a document that contains only value, at the path keys.
func NestUnderKeys(value any, keys ...string) any {
	for _, key := range slices.Backward(keys) {
		value = document.Object{key: value}
	}
	return value
}

// AbsolutePath returns the absolute path of file, or file itself on error.
func AbsolutePath(file string) string {
	path, _ := filepath.Abs(file) // The path is empty on error.
	return cmp.Or(path, file)
}

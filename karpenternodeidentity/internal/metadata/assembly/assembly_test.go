package assembly

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMetadataReadsManifestEntries(t *testing.T) {
	dir := t.TempDir()
	const manifest = `{"artifacts": {"S": {"properties": {"templateFile": "S.json"}, "metadata": {
		"/S": [{"type": "aws:cdk:templateFile", "data": "S.json"}],
		"/S/Role/Resource": [{"type": "aws:cdk:logicalId", "data": "Role1", "trace": [
			"new Role (/app/node_modules/aws-cdk-lib/role.js:1:5)", "new App (/app/lib/stack.ts:12:7)"]}],
		"/S/Inner": [{"type": "aws:cdk:templateFile", "data": "Inner.json"},
 {"type": "aws:cdk:acknowledged-rules", "data": {"id": "why"}}],
		"/S/Inner/Role/Resource": [{"type": "aws:cdk:logicalId", "data": "Role1"}, {"type": "aws:cdk:creationStack", "data": [
			"...jsii runtime...", "awsiam.NewRole (/home/go/pkg/mod/cdk/Role.go:9)", "main.main (/app/main.go:31)"]}]}}}}`
	if err := os.WriteFile(filepath.Join(dir, manifestFile), []byte(manifest), 0o600); err != nil {
		t.Fatal(err)
	}
	var m Metadata
	root := filepath.Join(dir, "S.json")
	for template, expected := range map[string]struct {
		path   string
		source SourceLine
		reason string
	}{
		"S.json":     {"S/Role/Resource", SourceLine{"/app/lib/stack.ts", 12}, ""},
		"Inner.json": {"S/Inner/Role/Resource", SourceLine{"/app/main.go", 31}, "why"},
		"Other.json": {},
	} {
		path := m.Stack(root).FindConstructPath(filepath.Join(dir, template), "Role1")
		reason, _ := m.FindAcknowledgement(root, path, "id")
		if source := m.FindSourceLine(root, path); path != expected.path || source != expected.source || reason != expected.reason {
			t.Errorf("%s: %q, %v, %q", template, path, source, reason)
		}
	}
}

func TestReadSynthFileRejectsMalformedFile(t *testing.T) {
	dir := t.TempDir()
	if file, err := ReadSynthFile(dir); file != nil || err != nil {
		t.Error(file, err)
	}
	if err := os.WriteFile(filepath.Join(dir, SynthFileName), []byte(`{"scps": [`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadSynthFile(dir); err == nil {
		t.Error("no error")
	}
}

package cfn

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

var assetHashPattern = regexp.MustCompile(`[0-9a-f]{64}`)

// ReadAssembly returns the top-level stacks of the cloud assembly in dir and of its stages. It follows manifest.json, so
// stale files from an earlier synthesis are ignored.
func ReadAssembly(dir string) ([]*Template, error) {
	if _, err := os.Stat(filepath.Join(dir, "manifest.json")); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: the directory has no manifest.json, so it is not a cloud assembly; pass cdk.out or individual files", dir)
	}
	return new(assemblyReader).readStage(dir)
}

// An assemblyReader has the state that the stages of an assembly share.
type assemblyReader struct {
	visitedDirs []string
	valueCount  int
}

// A stageReader reads one directory of a cloud assembly.
type stageReader struct {
	reader    *assemblyReader
	dir       string
	assets    map[string]string // File name by asset hash.
	templates map[string]*Template
}

func (a *assemblyReader) readStage(dir string) ([]*Template, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if slices.Contains(a.visitedDirs, resolved) {
		return nil, fmt.Errorf("%s: circular reference: the assembly contains itself; synthesize it again", dir)
	}
	a.visitedDirs = append(a.visitedDirs, resolved)
	manifest, err := document.ParseFile(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return nil, err
	}
	s := stageReader{a, dir, map[string]string{}, map[string]*Template{}}
	artifacts := document.GetObject(manifest, "artifacts")
	var stacks []*Template
	for _, id := range document.SortedKeys(artifacts) {
		properties := document.Get(artifacts, id, "properties")
		switch document.GetString(artifacts, id, "type") {
		case "cdk:cloud-assembly":
			inner, err := a.readStage(filepath.Join(dir, document.GetString(properties, "directoryName")))
			if err != nil {
				return nil, err
			}
			stacks = append(stacks, inner...)
		case "aws:cloudformation:stack":
			t, err := s.readStack(id, artifacts)
			if err != nil {
				return nil, err
			}
			stacks = append(stacks, t)
		}
	}
	return stacks, nil
}

func (s stageReader) readStack(id string, artifacts document.Object) (*Template, error) {
	artifact := artifacts[id]
	t, err := s.readTemplate(document.GetString(artifact, "properties", "templateFile"))
	if err != nil {
		return nil, err
	}
	t.StackName = cmp.Or(document.GetString(artifact, "properties", "stackName"), id)
	t.Path, t.Tags = cmp.Or(document.GetString(artifact, "displayName"), id), document.GetObject(artifact, "properties", "tags")
	account, region, _ := strings.Cut(strings.TrimPrefix(document.GetString(artifact, "environment"), "aws://"), "/")
	if account != "unknown-account" {
		t.Account = account
	}
	if region != "unknown-region" {
		t.Region = region
	}
	for _, dependency := range document.GetStrings(artifact, "dependencies") {
		if document.GetString(artifacts, dependency, "type") == "aws:cloudformation:stack" {
			t.Dependencies = append(t.Dependencies, cmp.Or(document.GetString(artifacts, dependency, "displayName"), dependency))
		}
	}
	if len(t.findNestedStacks()) == 0 {
		return t, nil
	}
	for _, dependency := range document.GetStrings(artifact, "dependencies") {
		if document.GetString(artifacts, dependency, "type") != "cdk:asset-manifest" {
			continue
		}
		assets, err := document.ParseFile(filepath.Join(s.dir, document.GetString(artifacts, dependency, "properties", "file")))
		if err != nil {
			return nil, err
		}
		for hash, asset := range document.GetObject(assets, "files") {
			s.assets[hash] = document.GetString(asset, "source", "path")
		}
	}
	return t, s.readNestedTemplates(t)
}

// readNestedTemplates recursively reads the templates of the nested stacks of t.
func (s stageReader) readNestedTemplates(t *Template) error {
	for id, resource := range t.findNestedStacks() {
		url := document.EncodeJSON(document.Get(resource, "Properties", "TemplateURL"))
		file := cmp.Or(getAssetPath(resource), s.assets[assetHashPattern.FindString(url)])
		if file == "" {
			continue
		}
		_, isCached := s.templates[file]
		child, err := s.readTemplate(file)
		if err == nil && !isCached {
			err = s.readNestedTemplates(child)
		}
		if err != nil {
			return err
		}
		t.Nested[id] = child
	}
	return nil
}

func (s stageReader) readTemplate(file string) (*Template, error) {
	if t := s.templates[file]; t != nil {
		return t, nil
	}
	path := filepath.Join(s.dir, file)
	doc, err := document.ParseFile(path)
	if err != nil {
		return nil, err
	}
	t, err := NewTemplate(path, doc)
	if err != nil {
		t = &Template{File: path, Err: fmt.Errorf("%s: %w", path, err)}
	}
	if t == nil { // A stack without resources.
		t = &Template{File: path}
	}
	s.reader.valueCount += t.ValueCount
	if s.reader.valueCount > document.MaxValues {
		return nil, fmt.Errorf("%s: %w", path, document.ErrTooManyValues)
	}
	t.Stage, s.templates[file] = s.dir, t
	return t, nil
}

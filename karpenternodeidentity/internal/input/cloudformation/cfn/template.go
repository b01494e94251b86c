// Package cfn reads CloudFormation templates and cloud assemblies, and resolves their intrinsic functions. An unresolvable
// value becomes a symbol.
package cfn

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const nestedStackType = "AWS::CloudFormation::Stack"

// Template is a CloudFormation template, with the stack properties from its cloud assembly, if any.
type Template struct {
	File string
	Body document.Object
	// ValueCount is the [document.CountValues] of Body.
	ValueCount int

	// StackName, Region and Account are empty when not known.
	StackName, Region, Account string
	// Address identifies a top-level stack. Stacks with equal addresses in two deployments get equal symbols. Default: the
	// stack's index.
	Address string
	// Path is the stack's construct path, and Tags are the stack tags, which propagate to resources. Both come from the
	// assembly.
	Path string
	Tags document.Object
	// Dependencies has the Path of each stack that the assembly deploys before this one.
	Dependencies []string
	// AssemblyFile is the template file in an assembly that this template replaces, if any.
	AssemblyFile string
	// Stage is the directory of the template's assembly.
	Stage string
	// Nested contains the templates of nested stacks, by logical id.
	Nested map[string]*Template
	// Err is set if a template in an assembly is malformed. Body is then empty.
	Err error
}

// NewTemplate returns the template in doc, which may be the output of `aws cloudformation get-template`. It returns nil if
// doc is not a template.
func NewTemplate(file string, doc any) (*Template, error) {
	if body := document.Get(doc, "TemplateBody"); body != nil {
		doc = body
		if content, ok := body.(string); ok {
			var err error
			if doc, err = document.ParseOneEmbedded(content); err != nil {
				return nil, fmt.Errorf("TemplateBody: %w", err)
			}
		}
	}
	body := document.GetObject(doc)
	resources, has := body["Resources"]
	if !has && body["AWSTemplateFormatVersion"] == nil && body["Parameters"] == nil && body["Metadata"] == nil {
		return nil, nil
	}
	if has && document.GetObject(resources) == nil {
		return nil, errors.New(`the "Resources" section must be an object of resources by logical id`)
	}
	for _, id := range document.SortedKeys(document.GetObject(resources)) {
		resource := document.Get(resources, id)
		switch properties := document.Get(resource, "Properties"); {
		case strings.HasPrefix(id, "Fn::"):
		case document.GetString(resource, "Type") == "":
			return nil, fmt.Errorf(`resource %s has no "Type"`, id)
		case properties != nil && document.GetObject(properties) == nil:
			return nil, fmt.Errorf(`the "Properties" of resource %s must be an object`, id)
		}
	}
	return &Template{File: file, Body: body, ValueCount: document.CountValues(body), Nested: map[string]*Template{}}, nil
}

// findNestedStacks returns the definitions of the template's nested stacks, by logical id.
func (t *Template) findNestedStacks() document.Object {
	stacks := document.Object{}
	for id, resource := range document.GetObject(t.Body, "Resources") {
		if document.GetString(resource, "Type") == nestedStackType {
			stacks[id] = resource
		}
	}
	return stacks
}

// LinkNestedTemplates links templates to their parents by file name, and returns the top-level templates.
func LinkNestedTemplates(templates []*Template) ([]*Template, error) {
	byName := map[string]*Template{}
	for _, t := range templates {
		byName[filepath.Base(t.File)] = t
	}
	nested := map[*Template]bool{}
	for _, t := range templates {
		for id, resource := range t.findNestedStacks() {
			for _, name := range []string{getAssetPath(resource), document.GetString(resource, "Properties", "TemplateURL")} {
				// A template in S3 may have the same file name as its parent.
				if child := byName[path.Base(name)]; child != nil && (child != t || !strings.Contains(name, "://")) {
					t.Nested[id], nested[child] = child, true
				}
			}
		}
	}
	var roots []*Template
	for _, t := range templates {
		if !nested[t] {
			roots = append(roots, t)
		}
	}
	if len(roots) == 0 && len(templates) > 0 {
		return nil, fmt.Errorf("%s: circular reference: the template is nested in itself", templates[0].File)
	}
	return roots, nil
}

func getAssetPath(resource any) string {
	return document.GetString(resource, "Metadata", "aws:asset:path")
}

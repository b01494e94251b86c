package export

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

const (
	valuesFile        = "values.yaml"
	kustomizationFile = "kustomization.yaml"
)

// manifestFilePattern restricts the file name of a manifest, so that a template cannot select an arbitrary path.
var manifestFilePattern = regexp.MustCompile(`^(ec2nodeclass|nodeoverlay|nodepool)-[a-z0-9.-]+\.yaml$`)

// headerFormat is the first line of each exported file. It includes the file name, so that export ignores a renamed copy.
const headerFormat = "# Written by karpenter-identity export as %s from %q."

func (s source) renderBundle(filled documents) (Bundle, error) {
	bodies := map[string]document.Object{}
	for _, manifest := range filled.manifests {
		name := strings.ToLower(document.GetString(manifest, "kind")) + "-" + document.GetString(manifest, "metadata", "name") + ".yaml"
		if !manifestFilePattern.MatchString(name) || bodies[name] != nil {
			return Bundle{}, fmt.Errorf("%s has a manifest with the invalid or duplicate file name %q; synthesize the app again", s.Path, name)
		}
		bodies[name] = manifest
	}
	bodies[kustomizationFile] = document.Object{
		"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization",
		"resources": document.ToAnySlice(document.SortedKeys(bodies)), // Classes sort before pools.
	}
	bodies[valuesFile] = filled.values

	bundle := Bundle{Construct: s.Path, Files: map[string][]byte{}}
	for name, body := range bodies {
		var content bytes.Buffer
		fmt.Fprintf(&content, headerFormat+"\n# Change the CDK app, not this file.\n", name, s.Path)
		if name == valuesFile {
			fmt.Fprintf(&content, "# The IAM is for the chart karpenter %s in the namespace %s.\n",
				document.EscapeNonPrintable(s.Version), document.EscapeNonPrintable(s.Namespace))
		}
		encoder := yaml.NewEncoder(&content)
		encoder.SetIndent(2)
		if err := errors.Join(encoder.Encode(newYAMLNode(body)), encoder.Close()); err != nil {
			return Bundle{}, fmt.Errorf("%s: %w", name, err)
		}
		bundle.Files[name] = content.Bytes()
	}
	return bundle, nil
}

// newYAMLNode converts a decoded JSON value to a YAML node with sorted keys.
func newYAMLNode(value any) *yaml.Node {
	switch value := value.(type) {
	case document.Object:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range document.SortedKeys(value) {
			node.Content = append(node.Content, newStringNode(key), newYAMLNode(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, newYAMLNode(item))
		}
		return node
	case string:
		return newStringNode(value)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: document.EncodeJSON(value)}
}

// Helm and kubectl parse YAML 1.1, which treats more plain scalars as booleans or numbers than YAML 1.2 does.
var (
	plainScalarPattern = regexp.MustCompile(`^[A-Za-z/]([\w./@:-]*[\w/])?$`)
	yamlKeywords       = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
)

// newStringNode returns a node that every parser reads as the string value: plain if unambiguous, a
// literal block if it has several lines, and otherwise quoted.
func newStringNode(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yaml.DoubleQuotedStyle}
	isUnprintable := func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }
	switch {
	case plainScalarPattern.MatchString(value) && !slices.Contains(yamlKeywords, strings.ToLower(value)):
		node.Style = 0
	case strings.Contains(value, "\n") && !unicode.IsSpace(rune(value[0])) && !strings.ContainsFunc(value, isUnprintable):
		node.Style = yaml.LiteralStyle
	}
	return node
}

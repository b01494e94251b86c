package cloudformation

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/cloudformation/cfn"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/helm"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/kubernetes"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// readGitOps adds the Helm release and the objects that a KarpenterGitOps delegates to a GitOps tool.
func (e metadataEntry) readGitOps(gitOps metadata.GitOps) {
	filler := NewOutputSubstituter(e.stack, gitOps, e.byFile, func(use OutputReference) string { return use.Value })
	values, err := filler.Substitute(gitOps.Values)
	if err != nil {
		e.b.AddInputError(e.source, err)
		return
	}
	cluster := document.GetString(values, "settings", "clusterName")
	helm.AddRelease(e.b, &model.Chart{
		Source: e.source.Child("values"), Cluster: cluster, Namespace: gitOps.Namespace,
		Name: karpenter.ChartName, ChartName: karpenter.ChartName, Version: gitOps.Version,
	}, model.ValuesLayer{Source: e.source.Child("values"), Values: values})
	for i, object := range gitOps.Objects {
		source := e.source.Child("objects", i, "manifest")
		source.ConstructPath = object.Path
		manifest, err := filler.Substitute(object.Manifest)
		if err != nil {
			e.b.AddInputError(source, err)
		}
		kubernetes.Read(e.b, manifest, cluster, source)
	}
}

// An OutputReference is a reference to a stack output in a KarpenterGitOps document.
type OutputReference struct {
	// Name is the output name. Stack is the stack that defines it, or nil if that is not in the input.
	Name  string
	Stack *cfn.Stack
	// Value is the output's value, resolved from the templates. It may contain symbols.
	Value string
	// Field is the path of the reference in the document, such as "spec.subnetSelectorTerms[0].id".
	Field string
}

// A OutputSubstituter substitutes stack outputs into the documents of one KarpenterGitOps.
type OutputSubstituter struct {
	outputs map[string]metadata.Output // By placeholder.
	value   func(output metadata.Output, field string) string
}

// NewOutputSubstituter returns a Filler for gitOps, which is in the metadata of stack. byFile maps cleaned file names to stacks, and
// resolveUse returns the string to substitute for each reference.
func NewOutputSubstituter(stack *cfn.Stack, gitOps metadata.GitOps, byFile map[string]*cfn.Stack, resolveUse func(OutputReference) string) OutputSubstituter {
	f := OutputSubstituter{outputs: map[string]metadata.Output{}}
	for _, output := range gitOps.Outputs {
		f.outputs[output.Placeholder()] = output
	}
	f.value = func(output metadata.Output, field string) string {
		use := OutputReference{
			Name: output.Name, Stack: findStackByTemplate(stack, output.Template, byFile), Field: field,
			Value: symbolic.NewOpaque(output.Name, output.Template),
		}
		if use.Stack != nil {
			expression := document.Get(use.Stack.Template.Body, "Outputs", output.Name, "Value")
			if content, ok := document.FormatScalar(use.Stack.Resolve(expression)); ok {
				use.Value = content
			}
		}
		return resolveUse(use)
	}
	return f
}

// Substitute parses the JSON document in content and replaces its output placeholders.
func (f OutputSubstituter) Substitute(content string) (document.Object, error) {
	parsed, err := document.ParseOneEmbedded(content)
	if err != nil || document.GetObject(parsed) == nil {
		return nil, fmt.Errorf("a document in Metadata.%s is not a JSON object; synthesize the app again", metadata.Key)
	}
	return document.GetObject(f.fillValue(parsed, "")), nil
}

func (f OutputSubstituter) fillValue(value any, field string) any {
	switch value := value.(type) {
	case document.Object:
		filled := make(document.Object, len(value))
		for _, key := range document.SortedKeys(value) {
			filled[f.fillString(key, "a key of "+field)] = f.fillValue(value[key], strings.TrimPrefix(field+"."+key, "."))
		}
		return filled
	case []any:
		filled := make([]any, len(value))
		for i, item := range value {
			filled[i] = f.fillValue(item, fmt.Sprintf("%s[%d]", field, i))
		}
		return filled
	case string:
		return convertOutput(f.fillString(value, field), f.outputs[value].Type)
	}
	return value
}

var outputPlaceholderPattern = regexp.MustCompile(`\$\{[[:alnum:]]+\}`)

func (f OutputSubstituter) fillString(content, field string) string {
	return outputPlaceholderPattern.ReplaceAllStringFunc(content, func(placeholder string) string {
		if output, isOutput := f.outputs[placeholder]; isOutput {
			return f.value(output, field)
		}
		return placeholder // A literal from the user, such as a shell variable.
	})
}

// convertOutput converts an output's string value to the number or list that outputType specifies.
func convertOutput(content, outputType string) any {
	var number json.Number
	switch {
	case outputType == metadata.NumberOutput && json.Unmarshal([]byte(content), &number) == nil && number != "":
		return number
	case outputType == metadata.ListOutput && content == "":
		return []any{}
	case outputType == metadata.ListOutput && !symbolic.ContainsOpaque(content):
		return document.ToAnySlice(strings.Split(content, metadata.ListSeparator))
	}
	return content
}

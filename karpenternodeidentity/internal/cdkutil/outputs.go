package cdkutil

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
)

// Outputs replaces the tokens in documents that are exported from the app. Each token that resolves only at
// deployment becomes an output of the stack that defines it, so that no stack dependency is added.
type Outputs struct {
	// Stack is the stack whose template metadata contains the documents.
	Stack *Stack
	// Added lists the outputs that the encoded documents have placeholders for.
	Added []metadata.Output
}

// EncodeDocument returns object as JSON, with a placeholder for each token. It requires the final tree. A value that
// cannot be exported is reported as an error in prop.
func (o *Outputs) EncodeDocument(diags *Diagnostics, prop string, object document.Object) string {
	return document.EncodeJSON(tokenReplacer{o, diags, prop}.replaceValue(object, ""))
}

type tokenReplacer struct {
	*Outputs
	diags *Diagnostics
	prop  string
}

// numberTokenBound is greater than every number that CDK uses to encode a token.
const numberTokenBound = -1e289

// embeddedTokenPattern matches a string token, or a number token that was printed into text.
var embeddedTokenPattern = regexp.MustCompile(tokenPattern.String() + `|-1\.888\d+e\+289`)

func (r tokenReplacer) replaceValue(value any, path string) any {
	switch value := value.(type) {
	case document.Object:
		object := document.Object{}
		for _, key := range document.SortedKeys(value) {
			object[r.replaceString(key, path)] = r.replaceValue(value[key], strings.TrimPrefix(path+"."+key, "."))
		}
		return object
	case []any:
		if len(value) == 1 && IsListToken(document.GetString(value[0])) {
			return r.replaceList(document.GetString(value[0]), path)
		}
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = r.replaceValue(item, fmt.Sprintf("%s[%d]", path, i))
		}
		return list
	case string:
		return r.replaceString(value, path)
	case float64:
		if value < numberTokenBound {
			return r.replaceToken(core.StringifyNumber(value), metadata.NumberOutput, path)
		}
	case awscdk.IResolvable:
		return r.replaceResolvable(value, path)
	}
	return value
}

func (r tokenReplacer) replaceString(text, path string) string {
	text = embeddedTokenPattern.ReplaceAllStringFunc(text, func(token string) string { return document.GetString(r.replaceToken(token, "", path)) })
	if strings.Contains(text, "#{Token[") {
		r.diags.AddError(r.prop, "%s mixes a list token with other values; use the list token as the entire value", path)
	}
	r.rejectDynamicReference(text, path)
	return text
}

func (r tokenReplacer) replaceList(token, path string) any {
	items := &[]*string{&token}
	if resolved := TryGet(func() any { return r.Stack.resolve(items) }); isLiteral(resolved) {
		return r.replaceValue(resolved, path)
	}
	return r.replaceToken(core.FnJoin(metadata.ListSeparator, items), metadata.ListOutput, path)
}

// replaceResolvable accepts only a value that resolves to a literal, because the JSON type of its output would be unknown.
func (r tokenReplacer) replaceResolvable(value awscdk.IResolvable, path string) any {
	if value == awscdk.IResolvable(awscdk.JsonNull_INSTANCE()) {
		return nil
	}
	resolved := TryGet(func() any { return r.Stack.resolve(value) })
	if !isLiteral(resolved) {
		r.diags.AddError(r.prop, "%s is a token of unknown type; wrap it in Token_AsString, Token_AsNumber or Token_AsList", path)
		return nil
	}
	return r.replaceValue(resolved, path)
}

// replaceToken returns the literal that a string token resolves to, or else the placeholder of its output.
func (r tokenReplacer) replaceToken(token, outputType, path string) any {
	definingStack := r.Stack
	reference := definingStack.App.FindReference(token)
	if reference != nil && reference.Stack.Stage() == definingStack.Stage() {
		definingStack = reference.Stack
	}
	if reference == nil && outputType == "" && IsToken(token) {
		if produced := TryGet(func() string { text, _ := definingStack.evaluateLazy(token); return text }); produced != "" {
			return r.replaceString(produced, path) // Each reference in a lazy string may belong to a different stack.
		}
	}
	resolved := TryGet(func() any { return definingStack.resolve(token) })
	switch {
	case resolved == nil:
		r.diags.AddError(r.prop, "%s contains a token that CDK cannot resolve, such as a secret; use a literal string", path)
		return nil
	case isLiteral(resolved):
		return resolved
	case (reference == nil || reference.Resource == nil) && definingStack.usesNoEchoParameter(resolved):
		r.diags.AddError(r.prop, "%s contains a NoEcho parameter, whose value would be written to Git; configure the chart to read a "+
			"Kubernetes Secret",
			path)
		return nil
	case r.rejectDynamicReference(document.EncodeJSON(resolved), path):
		return nil
	}

	output := metadata.Output{Name: definingStack.addOutput(token, resolved, reference), Type: outputType}
	if definingStack.TopLevel() != r.Stack {
		output.Template = definingStack.TopLevel().TemplateFile()
	}
	if !slices.Contains(r.Added, output) {
		r.Added = append(r.Added, output)
	}
	return output.Placeholder()
}

func (r tokenReplacer) rejectDynamicReference(text, path string) (isRejected bool) {
	isRejected = strings.Contains(text, "{{resolve:")
	if isRejected {
		r.diags.AddError(r.prop, "%s contains a dynamic reference, which only CloudFormation resolves; for a parameter use "+
			"StringParameter_ValueForStringParameter, and for a secret configure the chart to read a Kubernetes Secret", path)
	}
	return isRejected
}

// addOutput ensures that the top-level stack of s has an output for token, and returns its name. The name is derived
// from the stack path and the expression, so that it never matches an output of another stage.
func (s *Stack) addOutput(token string, expression any, reference *Reference) string {
	const maxLabelLength = 60
	props := &awscdk.CfnOutputProps{Value: &token, Description: new("For karpenter-identity export.")}
	if reference != nil && reference.Resource != nil && s.Parent == nil {
		props.Condition = reference.Resource.CfnOptions().Condition()
	}
	label := document.GetString(expression, "Ref") + strings.Join(document.GetStrings(expression, "Fn::GetAtt"), "")
	label = notAlphanumeric.ReplaceAllString(label, "")
	stack := s.TopLevel().CDK
	for count := 0; ; count++ {
		hash := computeDigest(fmt.Sprintln(s.Path(), document.EncodeJSON(expression), count))
		name := "KarpenterGitOps" + label[:min(len(label), maxLabelLength)] + hash[:8]
		existing, exists := stack.Node().TryFindChild(&name).(awscdk.CfnOutput)
		if !exists {
			core.OverrideLogicalID(core.NewCfnOutput(stack, name, props), name)
			return name
		}
		// Two intrinsic functions with equal JSON may still reference different stacks.
		if reference != nil || GetPseudoParameter(token) != "" || existing.Value() == any(token) {
			return name
		}
	}
}

func (s *Stack) usesNoEchoParameter(expression any) bool {
	text := document.EncodeJSON(expression)
	return slices.ContainsFunc(*s.CDK.Node().FindAll(constructs.ConstructOrder_PREORDER), func(c constructs.IConstruct) bool {
		parameter, ok := c.(awscdk.CfnParameter)
		return ok && *parameter.NoEcho() && strings.Contains(text, document.EncodeJSON(s.resolve(parameter.Value())))
	})
}

// isLiteral reports whether a resolved value is non-nil and contains no intrinsic function.
func isLiteral(value any) bool {
	switch value := value.(type) {
	case document.Object:
		for key, item := range value {
			if key == "Ref" || strings.HasPrefix(key, "Fn::") || !isLiteral(item) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { return !isLiteral(item) })
	}
	return value != nil
}

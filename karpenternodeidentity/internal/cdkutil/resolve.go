package cdkutil

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// resolve returns value as it will appear in the template. This freezes any lazy value in it.
func (s *Stack) resolve(value any) any { return unwrapMaps(core.Resolve(s.CDK, value)) }

// describeToken returns the CloudFormation expression of a token, in angle brackets.
func (s *Stack) describeToken(token string) string {
	return "<" + document.EncodeJSON(TryGet(func() any { return core.Resolve(s.CDK, token) })) + ">"
}

// evaluateLazy returns the string that a lazy token produces, with its references left as tokens.
func (s *Stack) evaluateLazy(token string) (text string, ok bool) {
	lazy := core.DecodeString(token)
	if lazy == nil {
		return "", false
	}
	// CDK passes the IResolveContext that a token needs only to a producer.
	core.Resolve(s.CDK, core.NewLazy(func(context awscdk.IResolveContext) any {
		text, ok = core.ResolveToken(lazy, context).(string)
		return ""
	}))
	return text, ok
}

// resolveKeepingTokens converts a CDK value to plain Go values without resolving its tokens.
func (s *Stack) resolveKeepingTokens(value any) any {
	if value == nil {
		return nil
	}
	return unwrapMaps(core.ResolveWithOptions(value, &awscdk.ResolveOptions{
		Scope:    s.CDK,
		Resolver: &identityResolver{concat: core.NewStringConcat()},
	}))
}

// An identityResolver is a token resolver that returns each token unchanged.
type identityResolver struct{ concat awscdk.StringConcat }

func (*identityResolver) ResolveList(list *[]*string, _ awscdk.IResolveContext) any { return list }

func (k *identityResolver) ResolveString(text awscdk.TokenizedStringFragments, _ awscdk.IResolveContext) any {
	return core.EncodeString(core.JoinFragments(text, k.concat))
}

func (*identityResolver) ResolveToken(token awscdk.IResolvable, _ awscdk.IResolveContext, _ awscdk.IPostProcessor) any {
	return core.EncodeString(token)
}

// unwrapMaps removes the "$jsii.map" wrapper from maps nested in an untyped value.
func unwrapMaps(v any) any {
	switch v := v.(type) {
	case document.Object:
		if inner, wrapped := v["$jsii.map"]; wrapped {
			return unwrapMaps(inner)
		}
		for key, value := range v {
			v[key] = unwrapMaps(value)
		}
	case []any:
		for i, item := range v {
			v[i] = unwrapMaps(item)
		}
	}
	return v
}

// BuildExpression returns text as a CloudFormation expression in JSON, and the stack in which to evaluate it. It never
// adds a stack dependency: a value that no resource of s references is expressed relative to its defining stack. Call
// it while the templates are written, after CDK has created the cross-stack references.
func (s *Stack) BuildExpression(text string) (expression string, contextStack *Stack) {
	contextStack = s
	for _, token := range FindTokens(text) {
		if stack := s.App.FindDefiningStack(token); stack != nil {
			contextStack = stack
		}
	}
	expression = document.EncodeJSON(core.Resolve(contextStack.CDK, text))
	// Resolving across environments would give the resource a physical name.
	if contextStack != s && contextStack.Account == s.Account && contextStack.Region == s.Region {
		if local := document.EncodeJSON(core.Resolve(s.CDK, text)); local != expression {
			return local, s
		}
	}
	return expression, contextStack
}

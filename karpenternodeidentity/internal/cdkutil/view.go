package cdkutil

import (
	"fmt"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// A View reads values in the context of one stack. An early view, used in constructors, resolves no tokens. A final
// view, used at synth, resolves them against the final tree.
type View struct {
	stack   *Stack
	isFinal bool
}

// EarlyView returns a view that does not resolve user-provided values.
func (s *Stack) EarlyView() View { return View{stack: s} }

// FinalView returns a view of the final tree. It is valid only inside [App.RunWithFinalViews].
func (s *Stack) FinalView() View { return View{stack: s, isFinal: true} }

// finalCache caches values that cannot change once the tree is final.
type finalCache struct {
	keys                 map[string]string // By token.
	properties           map[awscdk.CfnResource]any
	declaredDependencies map[*Stack][]*Stack
	siblingDependencies  map[*Stack]map[*Stack]bool
}

// RunWithFinalViews calls f with a new cache for final views.
func (a *App) RunWithFinalViews(f func()) {
	outer := a.finalCache
	a.finalCache = &finalCache{
		keys:                 map[string]string{},
		properties:           map[awscdk.CfnResource]any{},
		declaredDependencies: map[*Stack][]*Stack{},
		siblingDependencies:  map[*Stack]map[*Stack]bool{},
	}
	defer func() { a.finalCache = outer }()
	f()
}

// Key returns a canonical form of text, which is equal for equal values however they are expressed. Keys vary between
// runs, so use them only for comparison.
func (v View) Key(text string) string {
	return ReplaceTokens(text, func(token string) string {
		if !v.isFinal {
			return v.computeTokenKey(token)
		}
		keys := v.stack.App.finalCache.keys
		if _, known := keys[token]; !known {
			keys[token] = v.computeTokenKey(token)
		}
		return keys[token]
	})
}

func (v View) computeTokenKey(token string) string {
	if name := GetPseudoParameter(token); name != "" {
		return "<" + name + ">"
	}
	if reference := v.stack.App.FindReference(token); reference != nil {
		if name := v.findLiteralName(reference); name != "" {
			return name
		}
		return fmt.Sprint("<", reference.index, reference.attributeSuffix(), ">")
	}
	if !v.isFinal {
		return token
	}
	if text, ok := v.stack.evaluateLazy(token); ok {
		return v.Key(text)
	}
	return v.stack.describeToken(token)
}

// findLiteralName returns the literal name of the referenced role, cluster or queue, or "".
func (v View) findLiteralName(reference *Reference) string {
	name := reference.getPhysicalName()
	if !HasToken(name) {
		return name
	}
	if !v.isFinal {
		return ""
	}
	literal, _ := core.Resolve(reference.Stack.CDK, name).(string)
	return literal
}

// ResolveLiteral returns the literal value of name, or "" if it is known only at deployment.
func (v View) ResolveLiteral(name string) string {
	if key := v.Key(name); !strings.Contains(key, "<") && !HasToken(key) {
		return key
	}
	return ""
}

// RoleKey returns the [View.Key] of a role, which is equal for all forms of its ARN, however it was imported.
func (v View) RoleKey(arn string) string {
	return foldRoleName(iam.BaseName(v.Key(iam.BaseName(arn))))
}

// foldRoleName converts a literal role name to lower case, because IAM role names are case-insensitive.
func foldRoleName(name string) string {
	if strings.Contains(name, "<") || HasToken(name) {
		return name
	}
	return strings.ToLower(name)
}

// Differ reports whether a and b are different values. An early view returns true only if no later change to the app
// can make them equal.
func (v View) Differ(a, b string) bool {
	return a != b && v.canCompare(a, b) && v.Key(a) != v.Key(b)
}

// RolesDiffer is [View.Differ] for the ARNs of two roles.
func (v View) RolesDiffer(a, b string) bool {
	return a != b && v.canCompare(iam.BaseName(a), iam.BaseName(b)) && v.RoleKey(a) != v.RoleKey(b)
}

func (v View) canCompare(a, b string) bool {
	if v.isFinal || a == "" || b == "" || !HasToken(a+b) {
		return true
	}
	return v.stack.App.FindReference(a) != nil && v.stack.App.FindReference(b) != nil
}

// FormatMessage replaces the tokens in text with readable descriptions, and escapes unprintable characters.
func (v View) FormatMessage(text string) string {
	return document.EscapeNonPrintable(ReplaceTokens(text, func(token string) string {
		if name := GetPseudoParameter(token); name != "" {
			return "<" + name + ">"
		}
		if reference := v.stack.App.FindReference(token); reference != nil {
			return "<" + reference.Attribute + " of " + reference.Path() + ">"
		}
		if !v.isFinal {
			return "<a token>"
		}
		if produced, ok := v.stack.evaluateLazy(token); ok {
			return v.FormatMessage(produced)
		}
		return strings.ReplaceAll(v.stack.describeToken(token), `"`, "'")
	}))
}

// isOpaque reports whether token is neither a pseudo parameter nor a reference, and so must be resolved to be described.
func (a *App) isOpaque(token string) bool {
	return GetPseudoParameter(token) == "" && a.FindReference(token) == nil
}

// GetProperty returns the property of resource at keys, in CDK's camelCase, as plain Go values. An early view leaves
// tokens unresolved. Property overrides are not included.
func (v View) GetProperty(resource awscdk.CfnResource, keys ...string) any {
	if !v.isFinal {
		return document.Get(v.stack.resolveKeepingTokens((*resource.CfnProperties())[keys[0]]), keys[1:]...)
	}
	properties := v.stack.App.finalCache.properties
	if properties[resource] == nil {
		properties[resource] = v.stack.resolve(resource.CfnProperties())
	}
	return document.Get(properties[resource], keys...)
}

// ResolveValue returns text in the form in which [View.GetProperty] would return it.
func (v View) ResolveValue(text string) any {
	if v.isFinal && HasToken(text) {
		return v.stack.resolve(text)
	}
	return text
}

package cfn

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// MaxReferenceDepth limits the length of a chain of references.
const MaxReferenceDepth = 500

// Resolution may produce baseExpansion values, plus expansionFactor times the values of the templates.
const (
	baseExpansion   = 1_000_000
	expansionFactor = 4
)

// A resolutionFrame identifies a value whose resolution is in progress.
type resolutionFrame struct {
	stack *Stack
	name  string
}

// memoize caches the result of compute under name, and detects circular references.
func (s *Stack) memoize(name string, compute func() any) any {
	if value, ok := s.cache[name]; ok {
		return value
	}
	d := s.deployment
	if index := slices.Index(d.resolutionStack, resolutionFrame{s, name}); index >= 0 {
		var names []string
		for _, r := range d.resolutionStack[index:] {
			names = append(names, r.name)
		}
		s.fail("circular reference: %s -> %s", strings.Join(names, " -> "), name)
	} else if len(d.resolutionStack) > MaxReferenceDepth {
		s.fail("references are chained past %w of %d", document.ErrLimit, MaxReferenceDepth)
	}
	if d.err != nil {
		return nil
	}
	d.resolutionStack = append(d.resolutionStack, resolutionFrame{s, name})
	value := compute()
	d.resolutionStack = d.resolutionStack[:len(d.resolutionStack)-1]
	if d.err == nil {
		s.cache[name] = value
	}
	return value
}

// Resolve evaluates expression in the context of the stack's template.
func (s *Stack) Resolve(expression any) any {
	value := s.resolve(expression)
	s.reserveValues(document.CountValues(value))
	return value
}

func isFunction(v any) bool {
	if object := document.GetObject(v); len(object) == 1 {
		for key := range object {
			return key == "Ref" || strings.HasPrefix(key, "Fn::")
		}
	}
	return false
}

// resolve returns nil for AWS::NoValue, and omits it from lists and objects.
func (s *Stack) resolve(v any) any {
	scalar, _ := document.FormatScalar(v)
	if v == nil || !s.reserveValues(1+len(scalar)/document.BytesPerValue) {
		return nil
	}
	switch v := v.(type) {
	case string:
		return replaceDynamicReferences(v)
	case []any:
		list := make([]any, 0, len(v))
		for _, item := range v {
			if resolved := s.resolve(item); resolved != nil {
				list = append(list, resolved)
			}
		}
		return list
	case document.Object:
		if isFunction(v) {
			for name, argument := range v {
				return s.resolveFunction(name, argument)
			}
		}
		object := make(document.Object, len(v))
		for key, item := range v {
			if resolved := s.resolve(item); resolved != nil {
				object[key] = resolved
			}
		}
		return object
	}
	return v
}

func (s *Stack) resolveFunction(name string, argument any) any {
	value, ok := s.callFunction(name, argument)
	if !ok {
		s.fail("%s has invalid arguments: %.200s", name, document.EncodeJSON(argument))
	}
	if content, isText := value.(string); isText {
		value = s.deployment.options.applyBinding(replaceDynamicReferences(content))
	}
	if !s.reserveValues(document.CountValues(value)) {
		return nil
	}
	return value
}

var dynamicReferencePattern = regexp.MustCompile(`\{\{resolve:[^{}]*\}\}`)

// replaceDynamicReferences replaces each complete {{resolve:...}} reference with a symbol.
func replaceDynamicReferences(content string) string {
	if !strings.Contains(content, "{{resolve:") {
		return content
	}
	return dynamicReferencePattern.ReplaceAllStringFunc(content, func(r string) string { return symbolic.NewOpaque("dynamic-reference", r) })
}

// reserveValues reports whether resolution may produce count more values. If not, the deployment fails.
func (s *Stack) reserveValues(count int) bool {
	d := s.deployment
	d.remainingValues -= count
	if d.remainingValues < 0 {
		s.fail("intrinsic functions and repeated nested stacks expand past %w of %d values plus %d times those of the templates; "+
			"look for a value or a stack that is repeated many times", document.ErrLimit, baseExpansion, expansionFactor)
	}
	return d.err == nil
}

// newOpaqueSymbol returns a symbol that is unique to label and id within the stack.
func (s *Stack) newOpaqueSymbol(label, id string) string {
	return symbolic.NewOpaque(label, s.id+"/"+id)
}

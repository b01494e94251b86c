package iam

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Context contains the condition keys of a request. Keys are case-insensitive.
type Context struct {
	Values map[string][]string
	// IsAbsent reports whether a lower-case key that is not in Values is certainly missing from the request.
	// If it returns false or is nil, the key is unknown.
	IsAbsent func(key string) bool
	// ExpandSymbols, if set, is called when the symbols in value make the result of a condition or a Deny unknown.
	// It returns value with the symbols expanded for pattern, or unchanged.
	ExpandSymbols func(value, pattern string) string
}

// With returns a copy of the context in which key has the single value.
func (c Context) With(key, value string) Context {
	values := make(map[string][]string, len(c.Values)+1)
	maps.Copy(values, c.Values)
	values[key] = []string{value}
	c.Values = values
	return c
}

// WithUnknownKeys returns a copy of the context in which keys are unknown.
func (c Context) WithUnknownKeys(keys ...string) Context {
	absent := c.IsAbsent
	c.Values = maps.Clone(c.Values)
	for _, key := range keys {
		delete(c.Values, key)
	}
	c.IsAbsent = func(key string) bool {
		isRemoved := slices.ContainsFunc(keys, func(other string) bool { return strings.EqualFold(key, other) })
		return !isRemoved && absent != nil && absent(key)
	}
	return c
}

// Lookup returns the values of key, and whether the request has that key.
func (c Context) Lookup(key string) ([]string, symbolic.Truth) {
	if values, ok := c.Values[key]; ok {
		return values, symbolic.Yes
	}
	key = strings.ToLower(key)
	present := symbolic.No
	for name, values := range c.Values {
		if hasPrefixMismatch(key, name) {
			continue
		}
		same := symbolic.Equal(key, strings.ToLower(name))
		if same == symbolic.Yes {
			return values, same
		}
		present = max(present, same)
	}
	if c.IsAbsent == nil || !c.IsAbsent(key) {
		present = symbolic.Maybe
	}
	return nil, present
}

// hasPrefixMismatch reports whether a and b differ, ignoring case, before the first symbol in either.
func hasPrefixMismatch(a, b string) bool {
	for i := 0; i < min(len(a), len(b)) && max(a[i], b[i]) < utf8.RuneSelf; i++ {
		if a[i] != b[i] && unicode.ToLower(rune(a[i])) != unicode.ToLower(rune(b[i])) {
			return true
		}
	}
	return false
}

var variablePattern = regexp.MustCompile(`\$\{\s*([^{},]*?)\s*(,\s*'([^']*)'\s*)?\}`)

// substituteVariables replaces the policy variables in pattern with escaped values, and applies escape to the
// rest. It returns false if a variable has no value, in which case pattern matches nothing.
func (c Context) substituteVariables(pattern string, escape func(string) string) (string, bool) {
	complete := true
	var out strings.Builder
	last := 0
	if strings.Contains(pattern, "${") {
		for _, indexes := range variablePattern.FindAllStringSubmatchIndex(pattern, -1) {
			out.WriteString(escape(pattern[last:indexes[0]]))
			last = indexes[1]
			key := pattern[indexes[2]:indexes[3]]
			switch values, present := c.Lookup(key); {
			case key == "*" || key == "?" || key == "$":
				out.WriteString(symbolic.Quote(key))
			case present == symbolic.Maybe:
				out.WriteString(symbolic.NewOpaque(key, ""))
			case len(values) == 1:
				out.WriteString(symbolic.Quote(values[0]))
			case indexes[6] >= 0:
				out.WriteString(symbolic.Quote(pattern[indexes[6]:indexes[7]]))
			default:
				complete = false
			}
		}
	}
	return out.String() + escape(pattern[last:]), complete
}

// buildPatterns converts policy values to patterns. If hasWildcards is false, it escapes "*" and "?".
func (c Context) buildPatterns(values []string, hasVariables, hasWildcards bool) []string {
	escape := symbolic.Quote
	if hasWildcards {
		escape = func(s string) string { return s }
	}
	out := make([]string, 0, len(values))
	for _, value := range values {
		if !hasVariables {
			out = append(out, escape(value))
		} else if pattern, ok := c.substituteVariables(value, escape); ok {
			out = append(out, pattern)
		}
	}
	return out
}

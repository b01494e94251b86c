package cdkutil

import (
	"regexp"
	"strings"
)

// tokenPattern matches an encoded string token. Its number varies between runs, so a token must only be replaced as a
// whole, and never hashed, truncated or measured.
var tokenPattern = regexp.MustCompile(`\$\{Token\[[^\]]*\]\}`)

// HasToken reports whether text contains a string token.
func HasToken(text string) bool { return strings.Contains(text, "${Token[") }

// IsToken reports whether text is one string token and nothing else.
func IsToken(text string) bool { return text != "" && tokenPattern.FindString(text) == text }

// IsListToken reports whether text is the single element of an encoded list token.
func IsListToken(text string) bool { return strings.HasPrefix(text, "#{Token[") }

// FindTokens returns the string tokens in text.
func FindTokens(text string) []string { return tokenPattern.FindAllString(text, -1) }

// ReplaceTokens replaces each string token in text with the result of replace.
func ReplaceTokens(text string, replace func(token string) string) string {
	return tokenPattern.ReplaceAllStringFunc(text, replace)
}

// MaskTokens replaces each token in text with "x", so that the literal parts can be validated.
func MaskTokens(text string) string { return tokenPattern.ReplaceAllString(text, "x") }

// LiteralsDiffer reports whether a and b are different and contain no tokens.
func LiteralsDiffer(a, b string) bool { return a != b && !HasToken(a) && !HasToken(b) }

var pseudoParameterPattern = regexp.MustCompile(`^\$\{Token\[AWS\.(\w+)\.`)

// GetPseudoParameter returns the name of the pseudo parameter that token encodes, such as "AWS::Region", or "".
func GetPseudoParameter(token string) string {
	if match := pseudoParameterPattern.FindStringSubmatch(token); match != nil {
		return "AWS::" + match[1]
	}
	return ""
}

// IsLookupDummy reports whether value is the dummy that CDK returns until its CLI has performed a context lookup.
func IsLookupDummy(value string) bool {
	return strings.Contains(value, "dummy-value-for-") || strings.Contains(value, "DUMMY_ARN")
}

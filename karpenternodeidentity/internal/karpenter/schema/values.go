package schema

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// placeholderPattern matches the placeholders that are substituted before the API server receives a manifest.
var placeholderPattern = regexp.MustCompile(strings.Join([]string{
	`[$#]\{[^}]*\}`,         // CDK's string and list tokens, and ${NAME}.
	`-1\.888\d*e\+289`,      // CDK's number tokens, formatted as strings.
	`dummy-value-for-.*`,    // CDK's dummy values before a context lookup.
	`^[ps]-(12345|67890)$`,  // The dummy subnet IDs before a VPC lookup.
	`\{\{.*\}\}`,            // Templates, and CloudFormation's dynamic references.
	`<[\w .:/#-]+>`,         // <NAME>.
	`\$\(\w+\)|\$[A-Z_]\w*`, // Variables of Kustomize and of the shell.
}, "|"))

// numberTokenBound is greater than every number that CDK uses as a token.
const numberTokenBound = -1e289

// isUnresolved reports whether any part of a scalar is unresolved.
func isUnresolved(value any) bool {
	switch value := value.(type) {
	case string:
		return symbolic.ContainsSymbol(value) || placeholderPattern.MatchString(value)
	case nil, bool, json.Number, int, int64, []any, document.Object:
		return false
	case float64:
		return value < numberTokenBound
	}
	return true // A CDK IResolvable.
}

// isFullyUnresolved reports whether the entire value is unresolved, so that it may also resolve to a list or an object.
func isFullyUnresolved(value any) bool {
	if s, ok := value.(string); ok {
		return symbolic.IsSymbol(s) || s != "" && placeholderPattern.FindString(s) == s
	}
	return isUnresolved(value)
}

// asResolvedString returns value if it is a string without an unresolved part.
func asResolvedString(value any) (string, bool) {
	s, ok := value.(string)
	return s, ok && !isUnresolved(s)
}

// asResolvedNumber returns value if it is a number and not a token.
func asResolvedNumber(value any) (float64, bool) {
	switch value := value.(type) {
	case int:
		return float64(value), true
	case int64:
		return float64(value), true
	case float64:
		return value, !isUnresolved(value)
	case json.Number:
		number, err := value.Float64()
		return number, err == nil
	}
	return 0, false
}

// asResolvedList returns value if it is a list of known length. A list token is encoded as a list of one element. Null is an empty
// list.
func asResolvedList(value any) ([]any, bool) {
	items, ok := value.([]any)
	return items, value == nil || ok && (len(items) != 1 || !isFullyUnresolved(items[0]))
}

// filterSetKeys returns the names for which object has a non-null value.
func filterSetKeys(object document.Object, names ...string) []string {
	var found []string
	for _, name := range names {
		if object[name] != nil {
			found = append(found, name)
		}
	}
	return found
}

// formatValue formats value for a message.
func formatValue(value any) string {
	const maxRunes = 80
	switch value := value.(type) {
	case []any:
		return "a list"
	case document.Object:
		return "an object"
	case string:
		if runes := []rune(value); len(runes) > maxRunes && !isUnresolved(value) {
			return document.EncodeJSON(string(runes[:maxRunes]) + "…")
		}
	}
	return document.EncodeJSON(value)
}

package cfn

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// ParseEmbeddedValue parses the document in a string value, such as a policy written with Fn::Sub. It returns other values unchanged,
// and a symbol for a string that does not parse.
func ParseEmbeddedValue(v any) any {
	body, _ := parseOrSymbolize(v)
	return body
}

// EmbeddedProperty is [ParseEmbeddedValue] for a property, except that a duplicate key makes the deployment fail.
func (r *Resource) EmbeddedProperty(name string) any {
	body, err := parseOrSymbolize(r.Property(name))
	if document.IsDuplicateKey(err) {
		r.Stack.fail("%s of resource %s: %w", name, r.LogicalID, err)
	}
	return body
}

// parseOrSymbolize is [ParseEmbeddedValue], and also returns the syntax error.
func parseOrSymbolize(v any) (any, error) {
	content, isString := v.(string)
	if !isString {
		return v, nil
	}
	body, err := ParseEmbedded(content)
	if err != nil {
		return symbolic.NewOpaque("unreadable-text", content), err
	}
	return body, nil
}

// ParseEmbedded parses JSON or YAML in which a value may be an unquoted symbol.
func ParseEmbedded(content string) (any, error) {
	if start := strings.TrimSpace(content); !symbolic.ContainsSymbol(content) || start[0] != '{' && start[0] != '[' {
		return document.ParseOneEmbedded(content)
	}
	var out strings.Builder
	quoted, escaped := false, false
	for content != "" {
		next := symbolic.NextToken(content)
		content = content[len(next):]
		if !quoted && symbolic.ContainsSymbol(next) {
			out.WriteString(`"` + next + `"`)
			continue
		}
		out.WriteString(next)
		quoted = quoted != (next == `"` && !escaped)
		escaped = next == `\` && !escaped
	}
	return document.ParseOneEmbedded(out.String())
}

package karpenternodeidentity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/placeholder"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// parseWithTokens parses YAML that may contain CDK tokens, whose braces are invalid in an unquoted flow scalar.
func parseWithTokens(text string) ([]any, error) {
	var replacements []string
	masked := cdkutil.ReplaceTokens(text, func(token string) string {
		alias := fmt.Sprintf("CDKTOKEN%dX", len(replacements))
		replacements = append(replacements, alias, token)
		return alias
	})
	documents, err := document.Parse([]byte(masked))
	if err != nil || len(replacements) == 0 {
		return documents, err
	}
	return document.Parse([]byte(strings.NewReplacer(replacements...).Replace(document.EncodeJSON(documents))))
}

// findPlaceholders returns the names of the placeholders in value, except in userData. CDK tokens are not placeholders.
func findPlaceholders(value any) []string {
	marker := placeholder.NewReplacer(nil)
	marker.ReplaceInDocument(value)
	return slices.DeleteFunc(document.SortedKeys(marker.Resolved), func(name string) bool { return strings.HasPrefix(name, "Token[") })
}

const placeholderFix = "substitute the value or a CDK token in the text first, for example with strings.ReplaceAll"

// checkPlaceholders rejects the placeholders in the fields of m that are deployed.
func (m parsedManifest) checkPlaceholders(diags *cdkutil.Diagnostics, kind string) {
	fields := document.Object{"metadata.name": m.name}
	for key, value := range m.spec {
		fields["spec."+key] = document.Object{key: value}
	}
	for key, value := range m.labels {
		fields["label "+key] = document.Object{key: value}
	}
	for key, value := range m.annotations {
		fields["annotation "+key] = document.Object{key: value}
	}
	for _, field := range document.SortedKeys(fields) {
		if names := findPlaceholders(fields[field]); len(names) > 0 {
			diags.AddError("text", "%s of %s %s has the placeholder %s, which would be deployed literally; %s",
				field, kind, m.name, strings.Join(names, " and "), placeholderFix)
		}
	}
}

// convertYAMLBooleans replaces YAML 1.1's yes, no, on, off, y and n in the boolean fields of spec, as kubectl does.
func convertYAMLBooleans(kind string, spec document.Object, version karpenter.Version) {
	for _, problem := range schema.ValidateSpec(kind, spec, version) {
		if !problem.YAMLBoolean {
			continue
		}
		var parent any = spec
		lastIndex := len(problem.Keys) - 1
		for _, key := range problem.Keys[:lastIndex] {
			if index, isIndex := key.(int); isIndex {
				parent = document.GetList(parent)[index]
			} else {
				parent = document.Get(parent, fmt.Sprint(key))
			}
		}
		if field, isField := problem.Keys[lastIndex].(string); isField {
			document.GetObject(parent)[field] = slices.Contains([]string{"y", "yes", "on"}, strings.ToLower(document.GetString(parent, field)))
		}
	}
}

package authz

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

const (
	// unmatchableChar represents a character that matches no literal in a policy.
	unmatchableChar = "\x01"
	// A generated role name is STACK-LOGICALID-RANDOM, with the first two parts truncated to fit the length limit.
	randomSuffixLength, maxStackAndIDLength = 12, 50
	// logicalIDPrefixLength is the length of the logical id prefix that a pattern must contain to count as targeting the role.
	logicalIDPrefixLength = 8
)

// newNameExpander returns a function that expands the ARNs of roles with generated names to CloudFormation's name
// format, so that they do not match a pattern written for a different name.
func newNameExpander(roles ...*model.Role) func(value, pattern string) string {
	rolesByARN := map[string]*model.Role{}
	for _, r := range roles {
		if symbolic.IsGenerated(r.GeneratedNameSymbol) && strings.HasSuffix(r.Name, r.GeneratedNameSymbol) {
			rolesByARN[r.ARN] = r
		}
	}
	return func(value, pattern string) string {
		r := rolesByARN[value]
		if r == nil || strings.Contains(pattern, r.GeneratedNameSymbol) {
			return value
		}
		return strings.TrimSuffix(value, r.Name) + buildGeneratedName(r, pattern)
	}
}

func buildGeneratedName(r *model.Role, pattern string) string {
	stack, id := symbolic.KeepLiteral(r.Stack.Root.Name), r.LogicalID
	patternTargetsRole := strings.Contains(pattern, id[:min(len(id), logicalIDPrefixLength)]) ||
		strings.Contains(strings.ToLower(pattern), karpenter.ChartName)
	switch {
	case stack != "" && r.Stack != r.Stack.Root: // A nested stack's name starts with its parent's.
		stack += "-" + unmatchableChar
	case stack == "" && patternTargetsRole:
		return symbolic.NewSegment("stack-name", r.File) + "-" + id[:min(len(id), maxStackAndIDLength/2)] + r.GeneratedNameSymbol
	case stack == "":
		stack = unmatchableChar
	}
	stack = stack[:min(len(stack), max(maxStackAndIDLength/2, maxStackAndIDLength-len(id)))]
	id = id[:min(len(id), maxStackAndIDLength-len(stack))]
	return stack + "-" + id + "-" + strings.Repeat(unmatchableChar, randomSuffixLength)
}

// ReplaceSymbolsWithWildcards returns value for use in a policy, with each symbol replaced by a wildcard. For a generated name, it keeps a
// prefix of the logical id.
func ReplaceSymbolsWithWildcards(value string) string {
	const maxPrefixLength = 20
	isKey := strings.Contains(value, ":key/") // A KMS key id does not contain the logical id.
	return symbolic.Replace(value, func(symbol string) string {
		if !symbolic.IsGenerated(symbol) || isKey {
			return permissions.Wildcard
		}
		id := symbolic.ParseLabel(symbol)
		return permissions.Wildcard + id[:min(len(id), maxPrefixLength)] + permissions.Wildcard
	})
}

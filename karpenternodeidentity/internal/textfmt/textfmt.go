// Package textfmt formats the lists, counts and names in messages.
package textfmt

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// Sanitize formats the symbols in s and escapes its control characters, so that it is safe to print to a terminal.
func Sanitize(s string) string { return document.EscapeNonPrintable(symbolic.FormatSymbols(s)) }

// Capitalize capitalizes the first letter of s.
func Capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + s[size:]
}

// Deduplicate returns items without duplicates, in their original order.
func Deduplicate(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		isDuplicate := seen[item]
		seen[item] = true
		return isDuplicate
	})
}

// FormatList formats the distinct items as "a, b and c". It abbreviates a long list, and returns "none" for an empty one.
func FormatList(items []string) string {
	const maxItems = 6
	items = Deduplicate(items)
	switch {
	case len(items) == 0:
		return "none"
	case len(items) > maxItems:
		items = append(items[:maxItems-1], fmt.Sprintf("%d more", len(items)-maxItems+1))
	}
	return FormatFullList(items)
}

// FormatFullList formats every item as "a, b and c".
func FormatFullList(items []string) string { return Join(items, "and") }

// Join joins items with commas, and with conjunction before the last item.
func Join(items []string, conjunction string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}

// FormatCount formats n with noun, and appends "s" to noun unless n is 1.
func FormatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// TrimDefaultChild removes the id of CDK's default child, "Default" or "Resource", from a construct path.
func TrimDefaultChild(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, "/Default"), "/Resource")
}

// FindNearest returns the candidate with the smallest edit distance to name, or "" if none is close enough for a typo.
func FindNearest(name string, candidates []string) (nearest string) {
	const maxNameLength = 100 // All candidates are much shorter, and the edit distance takes quadratic time.
	if len(name) > maxNameLength {
		return ""
	}
	name = strings.ToLower(strings.TrimSpace(name))
	limit := max(1, len(name)/3)
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); distance <= limit {
			nearest, limit = candidate, distance-1
		}
	}
	return nearest
}

package managedpolicy

import (
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"
)

// actionTable has a line for each policy that has a Deny or may allow an indexed action: its name, and then
// denyMarker or the action patterns that match. The line that starts with indexedActionsKey lists the indexed actions.
//
//go:embed actions.txt
var actionTable string

const (
	indexedActionsKey = "(indexed)"
	denyMarker        = "(deny)"
)

var patternsByPolicy = sync.OnceValue(func() map[string][]string {
	patterns := map[string][]string{}
	for line := range strings.Lines(actionTable) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			patterns[fields[0]] = fields[1:]
		}
	}
	return patterns
})

// HasDeny reports whether the named policy has a Deny statement.
func HasDeny(name string) bool { return slices.Contains(patternsByPolicy()[name], denyMarker) }

// MayAllow reports whether the named policy may allow a lower-case action, on some resource and under some condition.
// It is false only for a known policy without Deny and an indexed action: one that Karpenter or a node calls.
func MayAllow(name, action string) bool {
	_, exists := LookupPath(name)
	isIndexed := slices.Contains(patternsByPolicy()[indexedActionsKey], action)
	return !exists || !isIndexed || HasDeny(name) || matchesAny(patternsByPolicy()[name], action)
}

func matchesAny(patterns []string, action string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, action) // An action has no "/", and its pattern no character class.
		return matched
	})
}

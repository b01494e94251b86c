package model

import (
	"slices"
	"strings"
)

// IsInScope reports whether s is, or is contained in, scope: a stack name, or the construct path of a stage or stack.
func (s *Stack) IsInScope(scope string) bool {
	return s != nil && (s.Root.Name == scope || strings.HasPrefix(s.Root.Path+"/", scope+"/"))
}

// FindApplicableSCPs returns the SCPs that apply to any of stacks. A nil stack gets only the unscoped SCPs.
func (m *Model) FindApplicableSCPs(stacks ...*Stack) []*Policy {
	return Filter(m.SCPs, func(scp *Policy) bool {
		scope, limited := m.SCPScopes[scp.File]
		return !limited || slices.ContainsFunc(stacks, func(s *Stack) bool { return s.IsInScope(scope) })
	})
}

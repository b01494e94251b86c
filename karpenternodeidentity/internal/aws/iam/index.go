package iam

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A controller policy has a statement or a resource for each node role, and each node role causes a request. The indexes
// avoid comparing every request with every statement. Below these sizes, a linear scan is faster.
const (
	minIndexedResources  = 16
	minIndexedStatements = 64
)

// A resourceIndex maps resource patterns to items.
type resourceIndex[T any] struct {
	bySuffix, byPattern map[string][]T
	// unindexed contains the items whose pattern has no fixed suffix.
	unindexed []T
}

func newResourceIndex[T any]() *resourceIndex[T] {
	return &resourceIndex[T]{bySuffix: map[string][]T{}, byPattern: map[string][]T{}}
}

func (x *resourceIndex[T]) add(pattern string, item T) {
	if strings.Contains(pattern, "${") {
		x.unindexed = append(x.unindexed, item)
		return
	}
	x.byPattern[pattern] = append(x.byPattern[pattern], item)
	if suffix, ok := symbolic.FindSuffixKey(pattern); ok {
		x.bySuffix[suffix] = append(x.bySuffix[suffix], item)
	} else {
		x.unindexed = append(x.unindexed, item)
	}
}

// findCandidates returns the items whose pattern may match resource. It returns false if resource has no fixed suffix.
func (x *resourceIndex[T]) findCandidates(resource string) ([]T, bool) {
	suffix, ok := symbolic.FindSuffixKey(resource)
	if !ok {
		return nil, false
	}
	return slices.Concat(x.bySuffix[suffix], x.unindexed), true
}

func indexResources(patterns []string) *resourceIndex[string] {
	if len(patterns) < minIndexedResources {
		return nil
	}
	x := newResourceIndex[string]()
	for _, pattern := range patterns {
		x.add(pattern, pattern)
	}
	return x
}

// findResourcePatterns returns the subset of the statement's Resource patterns that determines whether resource matches.
func (s *Statement) findResourcePatterns(resource string) []string {
	if s.resourceIndex == nil {
		return s.Resources.Values
	}
	if same := s.resourceIndex.byPattern[resource]; same != nil {
		return same
	}
	if patterns, ok := s.resourceIndex.findCandidates(resource); ok {
		return patterns
	}
	return s.Resources.Values
}

// A position is the index of a policy and of a statement in it. Statement -1 refers to the policy itself.
type position struct{ policy, statement int }

// A statementGroup contains statements that differ only in their labels and resources.
type statementGroup struct {
	first     *Statement
	members   []position
	resources *resourceIndex[position]
}

// A statementIndex finds the statements that are relevant to a request.
type statementIndex struct {
	groups []*statementGroup
	// byAction caches the groups whose Action element may match an action.
	byAction map[string][]*statementGroup
	// incomplete contains the policies that may have statements beyond Policy.Statements.
	incomplete []position
}

// WithIndex returns p with an index, which speeds up evaluation of many statements and changes no
// verdict. Policies must not be added, removed or reordered afterwards.
func (p Permissions) WithIndex() Permissions {
	count := 0
	for _, policy := range p.Policies {
		count += len(policy.Statements)
	}
	if count >= minIndexedStatements {
		p.index = indexStatements(p.Policies)
	}
	return p
}

func indexStatements(policies []Policy) *statementIndex {
	x := &statementIndex{byAction: map[string][]*statementGroup{}}
	groupsByKey := map[string]*statementGroup{}
	for p, policy := range policies {
		if policy.Unreadable || policy.IsCompleteFor != nil {
			x.incomplete = append(x.incomplete, position{p, -1})
		}
		for i := range policy.Statements {
			s := &policy.Statements[i]
			groupKey := fmt.Sprintf("%#v", []any{policy.Conditional, s.Deny, s.hasVariables, s.Actions, s.Principals, s.Conditions})
			if groupsByKey[groupKey] == nil {
				groupsByKey[groupKey] = &statementGroup{first: s, resources: newResourceIndex[position]()}
				x.groups = append(x.groups, groupsByKey[groupKey])
			}
			groupsByKey[groupKey].add(s, position{p, i})
		}
	}
	return x
}

func (group *statementGroup) add(s *Statement, pos position) {
	group.members = append(group.members, pos)
	if s.Resources.Not || !s.Resources.IsSet {
		group.resources.unindexed = append(group.resources.unindexed, pos)
		return
	}
	for _, pattern := range s.Resources.Values {
		group.resources.add(pattern, pos)
	}
}

// findRelevantMembers returns the members that can determine the verdict for resource.
func (group *statementGroup) findRelevantMembers(resource string) []position {
	if found, ok := group.resources.findCandidates(resource); ok {
		return append(found, group.members[0]) // If none matches, the first member is reported as the closest.
	}
	// An Allow with the identical resource string takes precedence over those that only may match.
	if same := group.resources.byPattern[resource]; same != nil && !group.first.Deny && !strings.ContainsAny(resource, "*?") {
		return same
	}
	return group.members
}

// selectPolicies returns p.Policies, reduced to the statements that are relevant to r. The action of r must be in lower case.
func (p Permissions) selectPolicies(r Request) []Policy {
	if p.index == nil {
		return p.Policies
	}
	found := slices.Clone(p.index.incomplete)
	for _, group := range p.index.findGroups(r.Action) {
		found = append(found, group.findRelevantMembers(r.Resource)...)
	}
	slices.SortFunc(found, func(a, b position) int {
		return cmp.Or(cmp.Compare(a.policy, b.policy), cmp.Compare(a.statement, b.statement))
	})
	policies := make([]Policy, 0, len(found))
	for _, pos := range slices.Compact(found) {
		part := p.Policies[pos.policy]
		if pos.statement < 0 {
			part.Statements = nil
		} else {
			part.Statements, part.Unreadable, part.IsCompleteFor = part.Statements[pos.statement:pos.statement+1], false, nil
		}
		policies = append(policies, part)
	}
	return policies
}

func (x *statementIndex) findGroups(action string) []*statementGroup {
	groups, known := x.byAction[action]
	if known {
		return groups
	}
	for _, group := range x.groups {
		if actions := group.first.Actions; actions.match(actions.Values, action, symbolic.Match) != symbolic.No {
			groups = append(groups, group)
		}
	}
	x.byAction[action] = groups
	return groups
}

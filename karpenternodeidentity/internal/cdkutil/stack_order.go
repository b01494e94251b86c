package cdkutil

import "slices"

// CDK computes the stack dependency graph only while it writes the templates, too late to choose a resource's stack or
// dependencies without creating a cycle. Each Stack therefore tracks the dependencies known so far.

// RecordDependency records that s is deployed after dependency.
func (s *Stack) RecordDependency(dependency *Stack) {
	if s != dependency && !slices.Contains(s.dependencies, dependency) {
		s.dependencies = append(s.dependencies, dependency)
		s.App.invalidateOrderCache()
	}
}

// RecordReferences records that resources of s contain values, whose tokens may reference other stacks.
func (s *Stack) RecordReferences(values ...string) {
	s.pendingReferences = append(s.pendingReferences, values...)
	s.App.invalidateOrderCache()
}

func (a *App) invalidateOrderCache() {
	if a.finalCache != nil {
		clear(a.finalCache.siblingDependencies)
	}
}

// IsDeployedAfter reports whether s must be deployed after other. It is false if one is nested in the other, because
// their resources can interleave.
func (s *Stack) IsDeployedAfter(other *Stack) bool {
	// CloudFormation orders nested stacks by their first ancestors that differ.
	ancestors, otherAncestors := s.listAncestors(), other.listAncestors()
	for depth := range min(len(ancestors), len(otherAncestors)) {
		if ancestors[depth] != otherAncestors[depth] {
			return ancestors[depth].findSiblingDependencies()[otherAncestors[depth]]
		}
	}
	return false
}

// findSiblingDependencies returns the transitive dependencies of s among the stacks with the same Parent.
func (s *Stack) findSiblingDependencies() map[*Stack]bool {
	cache := s.App.finalCache
	if cache != nil && cache.siblingDependencies[s] != nil {
		return cache.siblingDependencies[s]
	}
	reachable := map[*Stack]bool{}
	for queue := []*Stack{s}; len(queue) > 0; queue = queue[1:] {
		for _, dependency := range queue[0].listDirectDependencies() {
			for dependency != nil && dependency.Parent != s.Parent {
				dependency = dependency.Parent
			}
			if dependency != nil && !reachable[dependency] {
				reachable[dependency] = true
				queue = append(queue, dependency)
			}
		}
	}
	if cache != nil {
		cache.siblingDependencies[s] = reachable
	}
	return reachable
}

// listDirectDependencies returns the known direct dependencies of s and of its nested stacks.
func (s *Stack) listDirectDependencies() []*Stack {
	return slices.Concat(s.listReferencedStacks(), s.listDeclaredDependencies())
}

func (s *Stack) listReferencedStacks() []*Stack {
	for _, text := range s.pendingReferences {
		for _, token := range FindTokens(text) {
			if definingStack := s.App.FindDefiningStack(token); definingStack != nil && !slices.Contains(s.dependencies, definingStack) {
				s.dependencies = append(s.dependencies, definingStack)
			}
		}
	}
	s.pendingReferences = nil
	stacks := slices.Clone(s.dependencies)
	for _, nested := range s.nested {
		stacks = append(stacks, nested.listReferencedStacks()...)
	}
	return stacks
}

// listDeclaredDependencies returns the stacks that the user passed to the stack's AddDependency.
func (s *Stack) listDeclaredDependencies() []*Stack {
	cache := s.App.finalCache
	if cache != nil && cache.declaredDependencies[s] != nil {
		return cache.declaredDependencies[s]
	}
	stacks := []*Stack{}
	for _, dependency := range *s.CDK.Dependencies() {
		stacks = append(stacks, s.App.wrapStack(dependency))
	}
	if cache != nil {
		cache.declaredDependencies[s] = stacks
	}
	return stacks
}

// CanDependOn reports whether resources of s can depend on those of another stack without a cycle.
func (s *Stack) CanDependOn(other *Stack) bool {
	return s == other || s.Stage() == other.Stage() && !other.IsDeployedAfter(s)
}

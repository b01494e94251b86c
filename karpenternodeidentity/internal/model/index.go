package model

import (
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// An Entity is any value in the model that has a [Source].
type Entity interface{ InputSource() Source }

// A ScopeLevel is the narrowest scope that a lookup searches first. Stacks and stages often reuse a name for different
// resources, so a match in a narrower scope shadows matches in wider ones.
type ScopeLevel int

// The scope levels, from widest to narrowest. A nested stack shares the scope of its top-level stack.
const (
	WholeInput ScopeLevel = iota
	SameStage
	SameStack
)

// A scope is one stack, one stage or the whole input.
type scope struct {
	level ScopeLevel
	stage string
	stack *Stack
}

// standaloneScope is the scope of entities that belong to no stack.
var standaloneScope = scope{level: -1}

func (s Source) scopeKey(level ScopeLevel) scope {
	switch level {
	case SameStack:
		return scope{level: level, stack: s.Stack.Root}
	case SameStage:
		return scope{level: level, stage: s.Stack.Root.Stage}
	default:
		return scope{}
	}
}

// narrowestLevel returns narrowest, or [WholeInput] if s belongs to no stack.
func (s Source) narrowestLevel(narrowest ScopeLevel) ScopeLevel {
	if s.Stack == nil {
		return WholeInput
	}
	return narrowest
}

// An Index stores entities by key and scope, so that finding a match in one stack does not scan the others. The zero
// value is an empty index.
type Index[K comparable, T Entity] struct{ entities map[indexKey[K]][]T }

type indexKey[K comparable] struct {
	key   K
	scope scope
}

// Add stores entity under key.
func (x *Index[K, T]) Add(key K, entity T) {
	if x.entities == nil {
		x.entities = map[indexKey[K]][]T{}
	}
	source := entity.InputSource()
	if source.Stack == nil {
		x.entities[indexKey[K]{key, standaloneScope}] = append(x.entities[indexKey[K]{key, standaloneScope}], entity)
	}
	for level := source.narrowestLevel(SameStack); level >= WholeInput; level-- {
		entry := indexKey[K]{key, source.scopeKey(level)}
		x.entities[entry] = append(x.entities[entry], entity)
	}
}

// FindAll returns every entity stored under key. The caller must not modify the result.
func (x *Index[K, T]) FindAll(key K) []T { return x.entities[indexKey[K]{key: key}] }

// FindNearest returns the entities under key that satisfy matches, from the narrowest scope around from that has any. The
// search starts at the level narrowest.
func (x *Index[K, T]) FindNearest(key K, from Source, narrowest ScopeLevel, matches func(T) bool) []T {
	for level := from.narrowestLevel(narrowest); level >= WholeInput; level-- {
		if found := Filter(x.entities[indexKey[K]{key, from.scopeKey(level)}], matches); len(found) > 0 {
			return found
		}
	}
	return nil
}

// FindNearestAndStandalone is like [Index.FindNearest], but always includes matching entities that belong to no stack.
func (x *Index[K, T]) FindNearestAndStandalone(key K, from Source, narrowest ScopeLevel, matches func(T) bool) []T {
	inStacks := x.FindNearest(key, from, narrowest, func(entity T) bool { return entity.InputSource().Stack != nil && matches(entity) })
	return append(inStacks, Filter(x.entities[indexKey[K]{key, standaloneScope}], matches)...)
}

// FindNearest is like [Index.FindNearest], but scans a slice. Use it only for short slices.
func FindNearest[T Entity](entities []T, from Source, narrowest ScopeLevel, matches func(T) bool) []T {
	for level := from.narrowestLevel(narrowest); level >= WholeInput; level-- {
		found := Filter(entities, func(entity T) bool {
			source := entity.InputSource()
			return source.narrowestLevel(level) == level && source.scopeKey(level) == from.scopeKey(level) && matches(entity)
		})
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// Filter returns a new slice of the items that satisfy matches.
func Filter[T any](items []T, matches func(T) bool) []T {
	var found []T
	for _, item := range items {
		if matches(item) {
			found = append(found, item)
		}
	}
	return found
}

// First returns the first item, or nil.
func First[T any](items []*T) *T {
	if len(items) == 0 {
		return nil
	}
	return items[0]
}

// findByName returns the nearest IAM resources called name, ignoring case, that may be in the account of from.
func findByName[T Entity](x *Index[string, T], name string, from Source) []T {
	return x.FindNearest(strings.ToLower(name), from, SameStack, func(entity T) bool {
		return symbolic.MayEqual(entity.InputSource().Env.Account, from.Env.Account)
	})
}

package cdkutil

import (
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
)

// A Stack wraps a CDK stack and caches its immutable attributes. There is one per CDK stack, so pointers compare with ==.
type Stack struct {
	CDK awscdk.Stack
	App *App
	// Account and Region are tokens in an environment-agnostic stack.
	Account, Region string
	// Parent is the stack that this one is nested in, or nil.
	Parent *Stack

	// These functions call CDK once, and cache the result.
	Path, Name, Partition, TemplateFile func() string
	Stage                               func() awscdk.Stage

	nested []*Stack
	// dependencies are the stacks known to be deployed before this one. The stacks that pendingReferences refer to are
	// added when the order is first queried.
	dependencies      []*Stack
	pendingReferences []string
	// deferredWarnings contain a lazy value, so they are emitted only when the tree is final.
	deferredWarnings []deferredWarning
}

// StackOf returns the stack that a construct is in.
func (a *App) StackOf(c constructs.IConstruct) *Stack { return a.wrapStack(core.StackOf(c)) }

func (a *App) wrapStack(stack awscdk.Stack) *Stack {
	if known := a.stacks[stack]; known != nil {
		return known
	}
	once := func(get func() *string) func() string {
		return sync.OnceValue(func() string { return *get() })
	}
	s := &Stack{
		CDK:          stack,
		App:          a,
		Account:      *stack.Account(),
		Region:       *stack.Region(),
		Path:         sync.OnceValue(func() string { return GetPath(stack) }),
		Name:         once(stack.StackName),
		Partition:    once(stack.Partition),
		TemplateFile: once(stack.TemplateFile),
		Stage:        sync.OnceValue(func() awscdk.Stage { return core.StageOf(stack) }),
	}
	if parent := stack.NestedStackParent(); parent != nil {
		s.Parent = a.wrapStack(parent)
		s.Parent.nested = append(s.Parent.nested, s)
	}
	a.stacks[stack] = s
	return s
}

// listAncestors returns the stacks that s is nested in, outermost first, and then s.
func (s *Stack) listAncestors() []*Stack {
	var stacks []*Stack
	for ; s != nil; s = s.Parent {
		stacks = slices.Insert(stacks, 0, s)
	}
	return stacks
}

// TopLevel returns the outermost stack that contains s, which is s unless s is nested.
func (s *Stack) TopLevel() *Stack { return s.listAncestors()[0] }

// HasNestedStacks reports whether any construct of this library is in, or references, a stack nested in s.
func (s *Stack) HasNestedStacks() bool { return len(s.nested) > 0 }

// IsWithin reports whether s is outer, or is nested in it.
func (s *Stack) IsWithin(outer *Stack) bool { return slices.Contains(s.listAncestors(), outer) }

// MayShareEnvironment reports whether two stacks can be in one account and region.
func (s *Stack) MayShareEnvironment(other *Stack) bool {
	return !LiteralsDiffer(s.Account, other.Account) && !LiteralsDiffer(s.Region, other.Region)
}

// IsOtherAccount reports whether account is known to differ from the account of s.
func (s *Stack) IsOtherAccount(account string) bool { return LiteralsDiffer(account, s.Account) }

// trimTopLevelPath returns path without the path of the top-level stack of s.
func (s *Stack) trimTopLevelPath(path string) string {
	return strings.TrimPrefix(path, s.TopLevel().Path())
}

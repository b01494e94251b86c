// Package cdkutil contains the CDK helpers that are not specific to Karpenter: tokens, logical ids, stack order,
// adapters for the two EKS modules, and validation diagnostics.
//
// Every call into CDK is a round trip to Node.js, so immutable results are cached. Resolving a lazy value freezes it,
// so user-provided values are resolved only by a final [View]. That reads the final tree: the construct tree at synth,
// after all user code and aspects have run.
package cdkutil

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"
)

// An App caches the values read from one CDK app.
type App struct {
	// Root is the awscdk.App.
	Root constructs.IConstruct

	stacks         map[awscdk.Stack]*Stack
	references     map[string]*Reference // By token; nil for a token that is not a reference.
	definingStacks map[string]*Stack     // By token, for references to resources that this library creates.
	targets        map[constructs.IConstruct]*Target
	// hasAssignedID is the set of resources whose logical id this library has overridden.
	hasAssignedID map[awscdk.CfnResource]bool
	stableScopes  map[string]*StableScope // By path.

	// finalCache is nil outside [App.RunWithFinalViews].
	finalCache *finalCache
	// pendingLookupPaths are the paths of the constructs that received the dummy value of a context lookup.
	pendingLookupPaths []string
	callSites          []callSite
}

// NewApp returns an App with empty caches.
func NewApp(root constructs.IConstruct) *App {
	return &App{
		Root:           root,
		stacks:         map[awscdk.Stack]*Stack{},
		references:     map[string]*Reference{},
		definingStacks: map[string]*Stack{},
		targets:        map[constructs.IConstruct]*Target{},
		hasAssignedID:  map[awscdk.CfnResource]bool{},
		stableScopes:   map[string]*StableScope{},
	}
}

// PendingLookups returns the paths of the constructs whose role or cluster is the dummy value of a context lookup.
func (a *App) PendingLookups() []string { return a.pendingLookupPaths }

// GetOrCreateState returns the state stored under key on the root of scope's app, and calls create on first use. Only
// the app references the state, so both are garbage-collected together.
func GetOrCreateState[T any](scope constructs.IConstruct, key string, create func(root constructs.IConstruct) *T) *T {
	root := scope.Node().Root()
	node := root.Node()
	for _, entry := range *node.Metadata() {
		if state, ok := entry.Data.(*T); ok && *entry.Type == key {
			return state
		}
	}
	state := create(root)
	// CDK writes only the metadata of stacks into the cloud assembly.
	node.AddMetadata(&key, state, nil)
	return state
}

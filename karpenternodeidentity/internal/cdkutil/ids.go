package cdkutil

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
)

// The functions in this file compute logical ids and physical names of deployed stacks. Changing any result replaces
// users' resources.

func computeDigest(text string) string { return fmt.Sprintf("%.8X", sha256.Sum256([]byte(text))) }

// PathDigest returns a short hash of a construct path in s. Moving the stack into a stage does not change it. Under a
// [StableScope], the cluster replaces the scope's path in the hash, and the result may be a token.
func (s *Stack) PathDigest(path string) string {
	if scope, relativePath := s.App.findStableScope(path); scope != nil {
		return scope.deriveID(func(cluster string) string {
			return computeDigest(s.TopLevel().Name() + s.trimTopLevelPath(s.Path()) + "\n" + cluster + "\n" + relativePath)
		}).getValue()
	}
	return computeDigest(s.TopLevel().Name() + s.trimTopLevelPath(path))
}

// getPathFrom returns path relative to the top-level stack of s, prefixed with that stack's name unless other has the
// same top-level stack.
func (s *Stack) getPathFrom(other *Stack, path string) string {
	if scope, relativePath := s.App.findStableScope(path); scope != nil && scope.stack == s {
		path = s.Path() + "/(Karpenter)/" + relativePath
	}
	if s.TopLevel() == other.TopLevel() {
		return s.trimTopLevelPath(path)
	}
	return s.TopLevel().Name() + s.trimTopLevelPath(path)
}

// A LogicalID is a logical id whose computation may be deferred until the tree is final.
type LogicalID struct {
	app        *App
	compute    func() string
	isDeferred bool
}

// Apply sets the logical id of resource. The user can still override it.
func (id LogicalID) Apply(resource awscdk.CfnResource) {
	id.app.hasAssignedID[resource] = true
	core.OverrideLogicalID(resource, id.getValue())
}

func (id LogicalID) getValue() string {
	if id.isDeferred {
		return core.EncodeString(NewLazy(func() any { return id.compute() }))
	}
	return id.compute()
}

// Resolve computes and caches the id. Call it on the final tree, before CDK rewrites cross-stack references.
func (id LogicalID) Resolve() string { return id.compute() }

// NewAccessEntryID returns the logical id of the access entry for roleARN. It uses the names that the role and the
// cluster have at the time of the call; a name that is set later does not affect it.
func (s *Stack) NewAccessEntryID(clusterName, roleARN string) LogicalID {
	cluster := s.replaceReferences(clusterName)
	role := s.replaceReferences(iam.BaseName(roleARN))
	return LogicalID{
		app: s.App, isDeferred: HasToken(cluster + role),
		compute: sync.OnceValue(func() string {
			return "KarpenterNodeAccess" + computeDigest(ReplaceTokens(cluster, s.describeToken)+"\n"+foldRoleName(ReplaceTokens(role, s.describeToken)))
		}),
	}
}

// replaceReferences replaces each reference in text with its target's literal name, or else its construct path.
func (s *Stack) replaceReferences(text string) string {
	return ReplaceTokens(text, func(token string) string {
		reference := s.App.FindReference(token)
		if reference == nil {
			return token
		}
		if name := reference.getLiteralName(); name != "" {
			return name
		}
		return "<" + reference.Stack.getPathFrom(s, reference.Path()) + reference.attributeSuffix() + ">"
	})
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

// NewStableID returns a logical id in s for the object of cluster with kind and name. It is derived from the cluster's
// final literal name, or else from the cluster's logical id.
func (s *Stack) NewStableID(cluster *Cluster, kind, name string) LogicalID {
	return LogicalID{
		app: s.App, isDeferred: HasToken(cluster.Name),
		compute: sync.OnceValue(func() string {
			hash := computeDigest(s.resolveStableName(cluster.Name) + "\n" + kind + "\n" + name)
			return "Karpenter" + kind + notAlphanumeric.ReplaceAllString(name, "") + hash
		}),
	}
}

func (s *Stack) resolveStableName(name string) string {
	return ReplaceTokens(name, func(token string) string {
		reference := s.App.FindReference(token)
		if reference == nil {
			if produced, ok := s.evaluateLazy(token); ok {
				return s.resolveStableName(produced)
			}
			return s.describeToken(token)
		}
		if literal := s.FinalView().findLiteralName(reference); literal != "" {
			return literal
		}
		definingStack := reference.Stack
		return "<" + definingStack.getPathFrom(s, definingStack.Path()) + document.EncodeJSON(definingStack.resolve(token)) + ">"
	})
}

// A StableScope is a construct whose resources have logical ids derived from a cluster and their path relative to the construct.
type StableScope struct {
	stack     *Stack
	construct constructs.IConstruct
	path      string
	// prefix precedes each relative path. It is empty for a Karpenter construct, of which a stack has one per cluster.
	prefix  string
	cluster LogicalID
}

// NewStableScope registers c, a construct of s with no children yet, as a stable scope. clusterName may be empty.
func (s *Stack) NewStableScope(c constructs.IConstruct, clusterName, prefix string) *StableScope {
	name := sync.OnceValue(func() string { return s.resolveStableName(clusterName) })
	scope := &StableScope{
		stack: s, construct: c, path: GetPath(c), prefix: prefix,
		cluster: LogicalID{app: s.App, compute: name, isDeferred: HasToken(clusterName)},
	}
	s.App.stableScopes[scope.path] = scope
	return scope
}

// findStableScope returns the stable scope that contains constructPath, or nil, and the path relative to that scope.
func (a *App) findStableScope(constructPath string) (scope *StableScope, relativePath string) {
	for ancestor := constructPath; len(a.stableScopes) > 0 && ancestor != "." && ancestor != "/"; ancestor = path.Dir(ancestor) {
		if scope := a.stableScopes[ancestor]; scope != nil {
			return scope, scope.getRelativePath(constructPath)
		}
	}
	return nil, ""
}

func (s *StableScope) getRelativePath(constructPath string) string {
	return strings.TrimPrefix(s.prefix+strings.TrimPrefix(constructPath, s.path), "/")
}

func (s *StableScope) deriveID(compute func(cluster string) string) LogicalID {
	id := s.cluster
	id.compute = func() string { return compute(s.cluster.compute()) }
	return id
}

func (s *StableScope) assignID(resource awscdk.CfnResource) {
	const maxLength = 200 // CloudFormation allows 255 characters.
	relativePath := s.getRelativePath(GetPath(resource))
	readable := notAlphanumeric.ReplaceAllString(strings.TrimSuffix(relativePath, "/Resource"), "")
	readable = readable[:min(len(readable), maxLength)]
	s.deriveID(func(cluster string) string { return "Karpenter" + readable + computeDigest(cluster+"\n"+relativePath) }).Apply(resource)
}

// listResourcesWithoutID returns the resources at or below c whose logical id this library has not assigned.
func (s *StableScope) listResourcesWithoutID(c constructs.IConstruct) []awscdk.CfnResource {
	var resources []awscdk.CfnResource
	for _, child := range *c.Node().FindAll(constructs.ConstructOrder_PREORDER) {
		if resource, ok := child.(awscdk.CfnResource); ok && !s.stack.App.hasAssignedID[resource] {
			resources = append(resources, resource)
		}
	}
	return resources
}

// AssignIDs assigns logical ids to the resources of a newly created construct, before the user can read or export them.
func (s *StableScope) AssignIDs(construct constructs.IConstruct) {
	for _, resource := range s.listResourcesWithoutID(construct) {
		s.assignID(resource)
	}
}

// ResolveIDs assigns logical ids to resources that were added later, such as a role's default policy, unless the user
// overrode the id. Call it at the same point as [LogicalID.Resolve].
func (s *StableScope) ResolveIDs() {
	s.cluster.Resolve()
	stack := s.stack.CDK
	for _, resource := range s.listResourcesWithoutID(s.construct) {
		if core.StackOf(resource) == stack && core.Resolve(stack, resource.LogicalId()) == any(core.GetLogicalID(stack, resource)) {
			s.assignID(resource)
		}
	}
}

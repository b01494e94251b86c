package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// A deploymentTarget is the owner of node classes, pools and overlays: a KarpenterAddOn, a KarpenterGitOps, or the
// scope of a standalone object from NewNodeClass or NewNodePool.
type deploymentTarget struct {
	app     *appState
	scope   constructs.Construct
	stack   *cdkutil.Stack
	cluster *cdkutil.Cluster
	// controller is nil for a standalone class or pool.
	controller *KarpenterControllerIdentity
	// version is zero when it is not known.
	version karpenter.Version
	// values are the Helm values. They are nil for a standalone class or pool.
	values document.Object
	// kubectl is nil for a KarpenterGitOps, whose objects the app does not deploy.
	kubectl   *cdkutil.Kubectl
	lifecycle lifecycle
	// usedIDs is the set of the objects' construct ids.
	usedIDs map[string]bool
}

// newTarget returns a target without kubectl, for a construct that installs controller k.
func (k *KarpenterControllerIdentity) newTarget(a *appState, scope constructs.Construct, stack *cdkutil.Stack) *deploymentTarget {
	return &deploymentTarget{
		app: a, scope: scope, stack: stack,
		cluster: k.cluster, controller: k, version: k.settings.Version, usedIDs: map[string]bool{},
	}
}

// displayName returns the name, for messages, of a target that has a controller.
func (t *deploymentTarget) displayName() string {
	if t.kubectl == nil {
		return gitOpsKind
	}
	return "add-on"
}

// selectScope returns the scope and stack for a node class and its pools. That is the target's scope, unless the
// identity's stack is deployed after the add-on's stack or contains it; the scope is then the identity.
func (t *deploymentTarget) selectScope(identity *KarpenterNodeIdentity) (constructs.Construct, *cdkutil.Stack) {
	if t.kubectl == nil {
		return t.scope, t.stack
	}
	isDeployedLater := identity.stack.IsDeployedAfter(t.stack) || t.stack != identity.stack && t.stack.IsWithin(identity.stack)
	if isDeployedLater && t.controller != nil {
		identity.stack.RecordDependency(t.stack)
		return identity, identity.stack
	}
	t.stack.RecordDependency(identity.stack)
	return t.scope, t.stack
}

// checkIdentityMatches rejects an identity that belongs to another controller or cluster. It runs in the constructor,
// and again at synth when all names can be resolved.
func (t *deploymentTarget) checkIdentityMatches(diags *cdkutil.Diagnostics, identity *KarpenterNodeIdentity) {
	if t.controller == nil {
		return
	}
	if actual, expected := identity.controllerRole, t.controller.role; diags.View.IsDifferentRole(actual, expected) {
		diags.UnlessLookupDummy(actual.ARN, expected.ARN).AddError("Identity", "the ControllerRole of %s is %s, which is not this "+
			"%s's controller role; set its ControllerRole to the Role() of %s", identity.path, actual.ARN, t.displayName(), t.controller.path)
	}
	actual := identity.cluster
	if actual != nil && !actual.HasUnresolvedName() && !t.cluster.HasUnresolvedName() && diags.View.Differ(actual.Ref, t.cluster.Ref) {
		diags.UnlessLookupDummy(actual.Name, t.cluster.Name).AddError("Identity", "%s has access to cluster %s, but this %s is on "+
			"cluster %s; use the same Cluster for both",
			identity.path, actual.Name, t.displayName(), t.cluster.Name)
	}
}

// A lifecycle is the logical id scheme, adoption setting and removal policy of a chart or a Kubernetes object.
type lifecycle struct {
	hasStableID, adoptExisting bool
	removalPolicy              awscdk.RemovalPolicy // Empty for CDK's default, DESTROY.
}

// checkLifecycle validates adoptExisting and removalPolicy, and returns l with them applied.
func checkLifecycle(diags *cdkutil.Diagnostics, l lifecycle, adoptExisting bool, removalPolicy awscdk.RemovalPolicy) lifecycle {
	switch removalPolicy {
	case "":
	case awscdk.RemovalPolicy_DESTROY, awscdk.RemovalPolicy_RETAIN, awscdk.RemovalPolicy_RETAIN_ON_UPDATE_OR_DELETE:
		l.removalPolicy = removalPolicy
	default:
		diags.AddError("RemovalPolicy", "%s is not supported for Kubernetes objects; use RemovalPolicy_RETAIN, or remove RemovalPolicy",
			removalPolicy)
	}
	l.adoptExisting = l.adoptExisting || adoptExisting
	if !l.adoptExisting {
		return l
	}
	if removalPolicy != "" && removalPolicy != awscdk.RemovalPolicy_RETAIN {
		diags.AddError("RemovalPolicy", "%s conflicts with AdoptExisting, because a rollback would delete the adopted objects and "+
			"their nodes; remove RemovalPolicy, and remove AdoptExisting after the deployment has succeeded", removalPolicy)
	}
	l.removalPolicy = awscdk.RemovalPolicy_RETAIN
	return l
}

func (l lifecycle) applyRemovalPolicy(resource awscdk.CfnResource) {
	if l.removalPolicy != "" {
		core.ApplyRemovalPolicy(resource, l.removalPolicy)
	}
}

package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
)

// An appState is the state that the constructs of one CDK app share.
type appState struct {
	cdk    *cdkutil.App
	audit  *Audit
	stages map[awscdk.Stage]*stageState
	// provisionalResources are the library-created access entries and Pod Identity agents, which reconcile removes if
	// they are duplicates.
	provisionalResources map[constructs.IConstruct]bool
}

func getAppState(scope constructs.IConstruct) *appState {
	return cdkutil.GetOrCreateState(scope, cdkutil.Namespace+":app", func(root constructs.IConstruct) *appState {
		a := &appState{cdk: cdkutil.NewApp(root), stages: map[awscdk.Stage]*stageState{}, provisionalResources: map[constructs.IConstruct]bool{}}
		a.audit = newAudit(a.cdk)
		return a
	})
}

// A stageState lists the constructs of one stage, or of the app outside any stage, in creation order.
type stageState struct {
	app   *appState
	scope awscdk.Stage

	karpenters     []*Karpenter
	controllers    []*KarpenterControllerIdentity
	nodeIdentities []*KarpenterNodeIdentity
	addOns         []*KarpenterAddOn
	gitOps         []*KarpenterGitOps
	classes        []*NodeClass
	pools          []*NodePool
	overlays       []*NodeOverlay

	// guards maps each top-level stack to its update guard, or to nil if the guard is disabled.
	guards map[*cdkutil.Stack]*updateGuard
	// stableNames has the identities with stable logical ids.
	stableNames map[stableName]stableNameOwner

	// stacks is the set of stacks that contain any of the constructs.
	stacks map[*cdkutil.Stack]bool
	// isReconciled is set while no construct has been added since reconcile last ran.
	isReconciled bool
}

// listObjects returns the stage's classes, pools and overlays.
func (s *stageState) listObjects() []*kubernetesObject {
	var objects []*kubernetesObject
	for _, class := range s.classes {
		objects = append(objects, class.object)
	}
	for _, pool := range s.pools {
		objects = append(objects, pool.object)
	}
	for _, overlay := range s.overlays {
		objects = append(objects, overlay.object)
	}
	return objects
}

// beginConstruct is the first call in each constructor. It returns the construct's stage and its diagnostics.
func beginConstruct(kind string, scope constructs.Construct, id string) (*stageState, *cdkutil.Diagnostics) {
	cdkutil.RequireScope(kind, scope)
	a := getAppState(scope)
	diags := a.cdk.NewDiagnostics(kind, scope, id)
	return a.registerStack(diags.Stack), diags
}

// registerStack records that a construct is being added to stack, and returns the state of its stage.
func (a *appState) registerStack(stack *cdkutil.Stack) *stageState {
	s := a.stages[stack.Stage()]
	if s == nil {
		s = &stageState{
			app: a, scope: stack.Stage(), stacks: map[*cdkutil.Stack]bool{},
			guards: map[*cdkutil.Stack]*updateGuard{}, stableNames: map[stableName]stableNameOwner{},
		}
		a.stages[s.scope] = s
		cdkutil.RunAfterAspects(s.scope, s.reconcileOnce)
	}
	s.stacks[stack] = true
	s.isReconciled = false
	a.audit.isUpToDate = false
	return s
}

// reconcileOnce skips reconcile on a repeated synthesis, because CDK has rewritten the cross-stack references by then.
func (s *stageState) reconcileOnce() {
	if !s.isReconciled {
		s.isReconciled = true
		s.app.cdk.RunWithFinalViews(s.reconcile)
	}
}

// prerequisites are the constructs that must be deployed before an identity can be used.
type prerequisites struct {
	// resources are dependencies unless they were removed from the stage.
	resources []constructs.IConstruct
	// definedOnly are dependencies unless they are imported. Depending on an import would only add a stack dependency.
	definedOnly []constructs.IConstruct
}

// addAsDependencies makes c depend on the prerequisites. It requires the final tree.
func (p *prerequisites) addAsDependencies(c constructs.IConstruct, inventory *cdkutil.Inventory) {
	var dependencies []constructs.IDependable
	for _, resource := range p.resources {
		if inventory.Has(resource) {
			dependencies = append(dependencies, resource)
		}
	}
	for _, other := range p.definedOnly {
		if cdkutil.IsDefined(other) {
			dependencies = append(dependencies, other)
		}
	}
	c.Node().AddDependency(dependencies...)
}

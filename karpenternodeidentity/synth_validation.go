package karpenternodeidentity

import (
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
)

// checkFinalTree runs the validations that require the final construct tree. It modifies no resource.
func (s *stageState) checkFinalTree(inventory *cdkutil.Inventory) {
	for _, k := range s.controllers {
		diags := k.stack.NewSynthDiagnostics(controllerKind, k)
		k.checkSubnets(diags)
		diags.AttachTo(k)
	}
	s.checkDuplicateBindings()
	s.checkDuplicateKarpenters()

	entryTypes := entryTypeIndex{}
	for _, k := range s.nodeIdentities {
		diags := k.stack.NewSynthDiagnostics(nodeIdentityKind, k)
		k.checkProfileMatchesRole(diags)
		entryTypes.check(diags, k)
		k.checkWindows(diags, inventory)
		k.checkAutoModeCluster(diags, inventory)
		if controller := s.findController(diags.View, k); controller != nil && len(k.imageGrants.amiParameters) > 0 {
			requireMinVersion(diags, "AMIParameters", controller.settings.NewestVersion(), karpenter.CustomParametersSince)
		}
		diags.AttachTo(k)
	}

	for _, k := range s.addOns {
		diags := k.stack.NewSynthDiagnostics(addOnKind, k)
		k.overrides.check(diags)
		diags.AttachTo(k)
	}

	for _, class := range s.classes {
		diags := class.object.stack.NewSynthDiagnostics(classKind, class)
		class.target.checkIdentityMatches(diags, class.identity)
		s.checkAutoModeIdentity(diags, class)
		diags.AttachTo(class)
	}
	s.checkObjectNames()
}

// findController returns the stage's controller identity whose role is the ControllerRole of k, or nil.
func (s *stageState) findController(view cdkutil.View, k *KarpenterNodeIdentity) *KarpenterControllerIdentity {
	if k.controllerRole == nil {
		return nil
	}
	for _, controller := range s.controllers {
		if controller.role.ARN == k.controllerRole.ARN {
			return controller
		}
	}
	for _, controller := range s.controllers {
		if view.IsSameRole(controller.role, k.controllerRole) && controller.stack.MayShareEnvironment(k.stack) {
			return controller
		}
	}
	return nil
}

func (k *KarpenterControllerIdentity) checkSubnets(diags *cdkutil.Diagnostics) {
	if !k.settings.Has(permissions.IsolatedVPC) && k.cluster.HasOnlyIsolatedSubnets() {
		diags.AddWarning("isolated-subnets", "The cluster has only isolated subnets, but the controller calls IAM and the Pricing "+
			"API, which are usually unreachable from isolated subnets, so deleting a node class will hang. Set IsolatedVPC: true, or "+
			"acknowledge this warning if the subnets have an egress route.")
	}
}

// checkDuplicateBindings warns if several controller identities bind the same service account.
func (s *stageState) checkDuplicateBindings() {
	bound := slices.DeleteFunc(slices.Clone(s.controllers), func(k *KarpenterControllerIdentity) bool {
		return k.credentials != CredentialsPodIdentity
	})
	account := func(k *KarpenterControllerIdentity) (*cdkutil.Cluster, string) {
		return k.cluster, k.namespace + "/" + k.serviceAccount
	}
	for _, group := range groupByCluster(bound, account) {
		for _, k := range group[1:] {
			k.stack.FinalView().AddWarning(k, "duplicate-binding", "%s also binds service account %s/%s on this cluster, but EKS "+
				"allows one Pod Identity association per service account. Create one controller identity per cluster.",
				cdkutil.GetPath(group[0]), k.namespace, k.serviceAccount)
		}
	}
}

// checkObjectNames rejects two objects with the same kind and name in one cluster.
func (s *stageState) checkObjectNames() {
	objects := slices.DeleteFunc(s.listObjects(), (*kubernetesObject).mayShareName)
	for _, group := range groupByCluster(objects, func(o *kubernetesObject) (*cdkutil.Cluster, string) { return o.cluster, o.kind + "/" + o.name }) {
		for _, o := range group[1:] {
			diags := o.stack.NewSynthDiagnostics(o.kind, o.construct)
			diags.AddError("name", "%q is a duplicate: %s deploys a %s with that name to the same cluster; choose another name",
				o.name, cdkutil.GetPath(group[0].construct), o.kind)
			diags.AttachTo(o.construct)
		}
	}
}

package karpenternodeidentity

import (
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// The functions in this file copy the props of a Karpenter construct's children, set the shared fields, and reject
// conflicting values.

// copyProps returns a copy of props, which may be nil.
func copyProps[T any](props *T) *T {
	if props == nil {
		return new(T)
	}
	return new(*props)
}

func buildControllerProps(diags *cdkutil.Diagnostics, shared *KarpenterProps) *KarpenterControllerIdentityProps {
	props := copyProps(shared.Controller)
	diags.PanicOnNilConstructs(props)
	props.Cluster = inheritCluster(diags, props.Cluster, shared.Cluster)
	requireStableIDs(diags, props.LogicalIDs)
	if strings.TrimSpace(props.KarpenterVersion) != "" && !isSameVersion(props.KarpenterVersion, shared.KarpenterVersion) {
		diags.AddError("KarpenterVersion", "%q conflicts with %q in KarpenterProps; remove it from Controller, or move it to "+
			"OtherKarpenterVersion",
			props.KarpenterVersion, shared.KarpenterVersion)
	}
	props.KarpenterVersion = shared.KarpenterVersion
	props.LogicalIDs = 0 // The Karpenter construct assigns the logical ids.
	return props
}

func isSameVersion(a, b string) bool {
	first, _ := karpenter.ParseVersion(a) // The controller identity reports an invalid version.
	second, _ := karpenter.ParseVersion(b)
	return first == second
}

func inheritCluster(diags *cdkutil.Diagnostics, explicit, shared interfacesawseks.IClusterRef) interfacesawseks.IClusterRef {
	if explicit == nil || explicit == shared {
		return shared
	}
	name, sharedName := *explicit.ClusterRef().ClusterName, *shared.ClusterRef().ClusterName
	if diags.View.Key(name) != diags.View.Key(sharedName) {
		diags.UnlessLookupDummy(name, sharedName).AddError("Cluster", "%s conflicts with %s in KarpenterProps; remove this nested Cluster prop",
			name, sharedName)
	}
	return shared
}

func (k *Karpenter) buildNodeProps(diags *cdkutil.Diagnostics, explicit *KarpenterNodeIdentityProps) *KarpenterNodeIdentityProps {
	props := copyProps(explicit)
	diags.PanicOnNilConstructs(props)
	props.Cluster = inheritCluster(diags, props.Cluster, k.controller.cluster.CDK)
	requireStableIDs(diags, props.LogicalIDs)
	props.LogicalIDs = 0 // The Karpenter construct assigns the logical ids.
	if props.AutoMode {
		diags.AddError("AutoMode", "NewKarpenter installs self-managed Karpenter; for EKS Auto Mode use only "+
			"NewKarpenterNodeIdentity, NewNodeClass and NewNodePool")
		diags.PanicOnError()
	}
	if props.ControllerRole == nil {
		return props
	}
	if role := cdkutil.WrapRole(props.ControllerRole); k.controller.role == nil || !diags.View.IsSameRole(role, k.controller.role) {
		diags.UnlessLookupDummy(role.ARN).AddError("ControllerRole", "%s is not the role of this Karpenter construct's controller; "+
			"remove ControllerRole, and pass an existing role as Controller.Role", role.ARN)
	}
	return props
}

func (k *Karpenter) buildAddOnProps(diags *cdkutil.Diagnostics, explicit *KarpenterAddOnProps) *KarpenterAddOnProps {
	props := copyProps(explicit)
	if props.Controller != nil {
		diags.AddError("Controller", "NewKarpenter creates its own controller identity; remove AddOn.Controller, or use "+
			"NewKarpenterAddOn with the existing one")
	}
	requireStableIDs(diags, props.LogicalIDs)
	props.Controller = k.controller
	props.LogicalIDs = LogicalIDsStable
	return props
}

func requireStableIDs(diags *cdkutil.Diagnostics, ids LogicalIDs) {
	if ids != 0 && ids != LogicalIDsStable {
		diags.AddError("LogicalIDs", "logical ids under a Karpenter construct are always stable; remove LogicalIDs, or keep the "+
			"three separate constructs in a deployed stack")
	}
}

// checkDuplicateKarpenters rejects a second Karpenter construct for a cluster in one stack, because the logical ids
// would collide.
func (s *stageState) checkDuplicateKarpenters() {
	getGroupKey := func(k *Karpenter) (*cdkutil.Cluster, string) { return k.controller.cluster, k.controller.stack.Path() }
	for _, group := range groupByCluster(s.karpenters, getGroupKey) {
		for _, k := range group[1:] {
			diags := k.controller.stack.NewSynthDiagnostics(karpenterKind, k)
			diags.AddError("Cluster", "%s installs Karpenter on the same cluster; keep one Karpenter construct, and call its "+
				"AddNodeIdentity to add a node role",
				cdkutil.GetPath(group[0]))
			diags.AttachTo(k)
		}
	}
}

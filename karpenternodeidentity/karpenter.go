package karpenternodeidentity

import (
	"cmp"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
)

// KarpenterProps configures a [Karpenter].
type KarpenterProps struct {
	// Cluster is the cluster that Karpenter runs on. It must have a kubectl provider. Required.
	Cluster interfacesawseks.IClusterRef
	// KarpenterVersion is the Karpenter version to install, such as "1.14.6". Required.
	KarpenterVersion string

	// Controller configures the controller identity. Its Cluster and KarpenterVersion are set automatically. Default:
	// the defaults of [KarpenterControllerIdentityProps].
	Controller *KarpenterControllerIdentityProps
	// Nodes configures the node identity. Its Cluster and ControllerRole are set automatically. Default: a role and an
	// instance profile are created.
	Nodes *KarpenterNodeIdentityProps
	// AddOn configures the add-on. Its Controller and LogicalIDs are set automatically. Default: the defaults of
	// [KarpenterAddOnProps].
	AddOn *KarpenterAddOnProps
}

// Karpenter combines a controller identity, a node identity and the add-on in one stack. Its logical ids are derived
// from the cluster and the object names, so renaming or moving the construct within its stack replaces no resources.
type Karpenter struct {
	constructs.Construct

	idScope    *cdkutil.StableScope
	controller *KarpenterControllerIdentity
	nodes      *KarpenterNodeIdentity
	addOn      *KarpenterAddOn
}

const karpenterKind = "Karpenter"

// The construct ids of the children. Logical ids are derived from them.
const (
	controllerID = "Controller"
	nodesID      = "Nodes"
	addOnID      = "AddOn"
)

// NewKarpenter installs Karpenter with its IAM resources. Add a node class and a pool to launch nodes. It panics if
// props are invalid.
func NewKarpenter(scope constructs.Construct, id string, props *KarpenterProps) *Karpenter {
	stage, diags := beginConstruct(karpenterKind, scope, id)
	if props == nil || props.Cluster == nil {
		diags.AddError("Cluster", "missing; set it to the defined or imported EKS cluster that Karpenter runs on")
	}
	if props == nil || strings.TrimSpace(props.KarpenterVersion) == "" {
		diags.AddError("KarpenterVersion", `missing; set it to the version to install, such as "1.%d.0"`, karpenter.NewestMinor)
	}
	diags.PanicOnError()
	diags.PanicOnNilConstructs(props)
	newChildDiagnostics := func(kind, childID string) *cdkutil.Diagnostics {
		return stage.app.cdk.NewDiagnostics(kind, scope, id+"/"+childID)
	}
	controllerDiags := newChildDiagnostics(controllerKind, controllerID)
	nodeDiags := newChildDiagnostics(nodeIdentityKind, nodesID)
	addOnDiags := newChildDiagnostics(addOnKind, addOnID)

	k := &Karpenter{}
	controllerProps := buildControllerProps(controllerDiags, props)
	k.controller = checkControllerProps(controllerDiags, controllerProps)
	nodeProps := k.buildNodeProps(nodeDiags, props.Nodes)
	k.nodes = stage.checkNodeIdentityProps(nodeDiags, nodeProps)
	addOnProps := k.buildAddOnProps(addOnDiags, props.AddOn)
	var chart cdkutil.Chart
	k.addOn, chart = stage.checkAddOn(addOnDiags, addOnProps)
	stage.reserveStableName(controllerDiags, k.controller.cluster, controllerID, true)
	stage.reserveStableName(nodeDiags, k.controller.cluster, nodesID, true)
	diags.PanicOnError(controllerDiags, nodeDiags, addOnDiags)

	constructs.NewConstruct_Override(k, scope, &id)
	diags.AttachTo(k)
	k.idScope = diags.Stack.NewStableScope(k, k.controller.cluster.Name, "")
	k.controller.create(stage, controllerDiags, k, controllerID, controllerProps)
	k.nodes.controllerRole = k.controller.role
	k.nodes.create(stage, nodeDiags, k, nodesID, nodeProps)
	k.addOn.create(stage, addOnDiags, k, addOnID, chart, addOnProps)
	k.idScope.AssignIDs(k)
	stage.karpenters = append(stage.karpenters, k)
	return k
}

// Controller returns the controller identity.
func (k *Karpenter) Controller() *KarpenterControllerIdentity { return k.controller }

// Nodes returns the default node identity of the node classes.
func (k *Karpenter) Nodes() *KarpenterNodeIdentity { return k.nodes }

// AddOn returns the add-on.
func (k *Karpenter) AddOn() *KarpenterAddOn { return k.addOn }

// AddNodeIdentity adds another node identity, for node classes that need a different role. Its logical ids are derived
// from name, so changing name replaces the role. Cluster and ControllerRole are set automatically. It panics if name
// or props are invalid.
func (k *Karpenter) AddNodeIdentity(name string, props *KarpenterNodeIdentityProps) *KarpenterNodeIdentity {
	id := nodesID + "-" + name
	stage, diags := beginConstruct(nodeIdentityKind, k, id)
	if strings.TrimSpace(name) == "" || cdkutil.HasToken(name) {
		diags.AddError("name", `%q cannot be used in logical ids; use a non-empty literal string, such as "gpu"`, name)
	} else if k.Node().TryFindChild(&id) != nil {
		diags.AddError("name", "%q is a duplicate: %s already has a node identity with that name; choose another name", name, cdkutil.GetPath(k))
	}
	props = k.buildNodeProps(diags, props)
	nodes := stage.checkNodeIdentityProps(diags, props)
	stage.reserveStableName(diags, k.controller.cluster, id, true)
	diags.PanicOnError()

	nodes.controllerRole = k.controller.role
	nodes.create(stage, diags, k, id, props)
	k.idScope.AssignIDs(nodes)
	return nodes
}

// AddNodeClass is [KarpenterAddOn.AddNodeClass], with [Karpenter.Nodes] as the default Identity.
func (k *Karpenter) AddNodeClass(name string, props *NodeClassProps) *NodeClass {
	props = copyProps(props)
	props.Identity = cmp.Or(props.Identity, k.nodes)
	return k.addOn.AddNodeClass(name, props)
}

// AddNodePool is [KarpenterAddOn.AddNodePool].
func (k *Karpenter) AddNodePool(name string, props *NodePoolProps) *NodePool {
	return k.addOn.AddNodePool(name, props)
}

// AddNodeOverlay is [KarpenterAddOn.AddNodeOverlay].
func (k *Karpenter) AddNodeOverlay(name string, props *NodeOverlayProps) *NodeOverlay {
	return k.addOn.AddNodeOverlay(name, props)
}

package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// NodePoolProps configures a [NodePool].
type NodePoolProps struct {
	// NodeClass provides spec.template.spec.nodeClassRef. Required.
	NodeClass *NodeClass
	// Spec is a spec.NodePool, a map, or any value that marshals to a JSON object, such as Karpenter's NodePoolSpec,
	// whose unset durations marshal as "Never". A null field is treated as omitted. Default requirements: on-demand,
	// amd64, at least 2 GiB of memory and, except in Auto Mode, the identity's OS. An explicit list replaces all of
	// them, and must constrain the capacity type and, if both architectures are possible, the architecture.
	Spec any
	// Labels are the metadata.labels of the NodePool, not of its nodes. Default: none.
	Labels map[string]string
	// Annotations are the metadata.annotations of the NodePool, not of its nodes. Default: none.
	Annotations map[string]string

	// AdoptExisting adopts a pool of this name that already exists in the cluster. It implies RemovalPolicy RETAIN.
	// Default: the add-on's setting, or false.
	AdoptExisting bool
	// RemovalPolicy controls whether the pool remains in the cluster when it is removed from the stack. Default: the
	// add-on's setting, or DESTROY.
	RemovalPolicy awscdk.RemovalPolicy

	// keepsRequirements deploys the requirements of Spec unchanged and unchecked, for AddFromYAML.
	keepsRequirements bool
}

// NodePool is a Karpenter NodePool. Other constructs can depend on it.
type NodePool struct {
	constructs.Construct

	object *kubernetesObject
	class  *NodeClass
}

const poolKind = "NodePool"

// NewNodePool deploys a NodePool after its node class and to the same cluster, for an app that defines neither the
// controller nor the add-on. Its logical id is stable. It panics if name or props are invalid.
func NewNodePool(scope constructs.Construct, name string, props *NodePoolProps) *NodePool {
	stage, diags := beginConstruct(poolKind, scope, formatObjectID(poolKind, name))
	if props == nil || props.NodeClass == nil {
		diags.AddError("NodeClass", "missing; set it to the result of NewNodeClass or AddNodeClass")
		diags.PanicOnError()
	}
	diags.PanicOnNilConstructs(props)
	class := props.NodeClass
	if class.target.kubectl == nil {
		diags.AddError("NodeClass", "%s belongs to a KarpenterGitOps and is not deployed by this app; add the pool with that "+
			"construct's AddNodePool", cdkutil.GetPath(class))
	} else if class.object.stack.IsDeployedAfter(diags.Stack) {
		diags.AddError("NodeClass", "the node class's stack %s is deployed after this one; create the pool in that stack or a later one",
			class.object.stack.Path())
	}
	t := &deploymentTarget{
		app: stage.app, scope: scope, stack: diags.Stack, cluster: class.target.cluster, version: class.target.version,
		kubectl: class.target.kubectl, lifecycle: lifecycle{hasStableID: true}, usedIDs: map[string]bool{},
	}
	return t.newPool(diags, name, props)
}

// Name returns the object's name.
func (n *NodePool) Name() string { return n.object.name }

// Manifest returns a copy of the complete manifest, for tests. Strings may be tokens; use the stack's Resolve to read them.
func (n *NodePool) Manifest() map[string]any { return cdkutil.CloneObject(n.object.manifest) }

func (t *deploymentTarget) addPool(name string, props *NodePoolProps) *NodePool {
	diags := t.app.cdk.NewDiagnostics(poolKind, t.scope, formatObjectID(poolKind, name))
	if props == nil {
		props = &NodePoolProps{}
	}
	diags.PanicOnNilConstructs(props)
	if class := props.NodeClass; class == nil {
		diags.AddError("NodeClass", "missing; set it to the result of AddNodeClass")
	} else if class.target != t {
		diags.AddError("NodeClass", "%s was not added to this %s; use a node class from the same %[2]s's AddNodeClass, or use NewNodePool",
			cdkutil.GetPath(class), t.displayName())
	}
	return t.newPool(diags, name, props)
}

func (t *deploymentTarget) newPool(diags *cdkutil.Diagnostics, name string, props *NodePoolProps) *NodePool {
	o := t.checkObject(diags, poolKind, name, objectProps{
		spec: props.Spec, labels: props.Labels, annotations: props.Annotations, adoptExisting: props.AdoptExisting, removalPolicy: props.RemovalPolicy,
	})
	class := props.NodeClass
	if class != nil {
		linkToClass(diags, o.spec(), props)
		addSpecProblems(diags, schema.ValidateNodePool(o.spec(), t.version))
	}
	diags.PanicOnError()

	pool := &NodePool{object: o, class: class}
	o.construct = pool
	o.manifest["apiVersion"] = "karpenter.sh/v1"
	o.manifest["kind"] = poolKind
	parentScope := t.scope
	o.stack = t.stack
	if class.target == t {
		parentScope = class.parentScope
		o.stack = class.object.stack
	}
	o.stack.RecordDependency(class.object.stack)
	t.createObject(diags, o, parentScope)
	pool.Node().AddDependency(class)
	stage := t.app.registerStack(o.stack)
	stage.pools = append(stage.pools, pool)
	return pool
}

// linkToClass sets a pool's nodeClassRef, and the default requirements.
func linkToClass(diags *cdkutil.Diagnostics, spec document.Object, props *NodePoolProps) {
	class := props.NodeClass
	nodeSpec := diags.EnsureObject("Spec", diags.EnsureObject("Spec", spec, "template"), "spec")
	if referencedName := document.GetString(nodeSpec, "nodeClassRef", "name"); referencedName != "" && referencedName != class.Name() {
		diags.AddError("Spec", "nodeClassRef.name is %q, but NodeClass is %q; remove nodeClassRef", referencedName, class.Name())
	}
	group, kind := class.groupAndKind()
	nodeSpec["nodeClassRef"] = document.Object{"group": group, "kind": kind, "name": class.Name()}
	switch {
	case props.keepsRequirements:
		if nodeSpec["requirements"] == nil { // The CRD requires the field.
			nodeSpec["requirements"] = []any{}
		}
	case isEmptyList(nodeSpec["requirements"]):
		nodeSpec["requirements"] = buildDefaultRequirements(spec, class)
	default:
		checkOmittedRequirements(diags, spec, props.Spec, class)
	}
}

package karpenternodeidentity

import (
	"maps"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// NodeOverlayProps configures a [NodeOverlay].
type NodeOverlayProps struct {
	// Spec is a spec.NodeOverlay, a map, or any value that marshals to a JSON object. A null field is treated as
	// omitted. Default requirements: none, which matches every instance type.
	Spec any
	// Labels are the object's metadata.labels. Default: none.
	Labels map[string]string
	// Annotations are the object's metadata.annotations. Default: none.
	Annotations map[string]string

	// AdoptExisting adopts an overlay of this name that already exists in the cluster. It implies RemovalPolicy
	// RETAIN. Default: the add-on's setting, or false.
	AdoptExisting bool
	// RemovalPolicy controls whether the overlay remains in the cluster when it is removed from the stack. Default:
	// the add-on's setting, or DESTROY.
	RemovalPolicy awscdk.RemovalPolicy
}

// NodeOverlay changes the price or capacity that Karpenter assumes for some instance types. Other constructs can depend on it.
type NodeOverlay struct {
	constructs.Construct

	object *kubernetesObject
}

const overlayKind = "NodeOverlay"

// Name returns the object's name.
func (n *NodeOverlay) Name() string { return n.object.name }

// Manifest returns a copy of the complete manifest, for tests. Strings may be tokens; use the stack's Resolve to read them.
func (n *NodeOverlay) Manifest() map[string]any { return cdkutil.CloneObject(n.object.manifest) }

func (t *deploymentTarget) addOverlay(name string, props *NodeOverlayProps) *NodeOverlay {
	diags := t.app.cdk.NewDiagnostics(overlayKind, t.scope, formatObjectID(overlayKind, name))
	if props == nil {
		props = &NodeOverlayProps{}
	}
	diags.PanicOnNilConstructs(props)
	o := t.checkObject(diags, overlayKind, name, objectProps{
		spec: props.Spec, labels: props.Labels, annotations: props.Annotations, adoptExisting: props.AdoptExisting, removalPolicy: props.RemovalPolicy,
	})
	if o.spec()["requirements"] == nil {
		o.spec()["requirements"] = []any{}
	}
	t.checkOverlayGate(diags)
	addSpecProblems(diags, schema.ValidateNodeOverlay(o.spec(), t.version))
	diags.PanicOnError()

	overlay := &NodeOverlay{object: o}
	o.construct = overlay
	o.stack = t.stack
	o.manifest["apiVersion"] = "karpenter.sh/v1alpha1"
	o.manifest["kind"] = overlayKind
	t.createObject(diags, o, t.scope)
	stage := t.app.registerStack(o.stack)
	stage.overlays = append(stage.overlays, overlay)
	return overlay
}

// checkOverlayGate rejects a Karpenter version or Helm values with which the nodeOverlay feature gate cannot be enabled.
func (t *deploymentTarget) checkOverlayGate(diags *cdkutil.Diagnostics) {
	gate := karpenter.OverlayGate
	gates := document.Get(t.values, "settings", gate.Group)
	switch gateValue := document.Get(gates, gate.Key); {
	case t.version.String() != "" && t.version.Minor < gate.Since:
		diags.AddError("KarpenterVersion", "Karpenter %s does not support NodeOverlay; use 1.%d or later, or remove the overlay",
			t.version, gate.Since)
	case gates != nil && document.GetObject(gates) == nil:
		diags.AddError(valuesField, "settings.%s is not a map, so %s cannot be added to it; use a map", gate.Group, gate.Key)
	case gateValue != nil && !document.GetBool(gateValue):
		diags.AddError(valuesField, "%s is not true, so Karpenter would ignore the overlay; remove that value", gate)
	}
}

func (n *NodeOverlay) enableFeatureGate() {
	gate := karpenter.OverlayGate
	ensureObject(ensureObject(n.object.target.values, "settings"), gate.Group)[gate.Key] = true
}

// withLazyFeatureGates returns a copy of values whose feature gates are read at synth, because an overlay may enable one later.
func withLazyFeatureGates(values document.Object) document.Object {
	group := karpenter.OverlayGate.Group
	settings := maps.Clone(document.GetObject(values, "settings"))
	settings[group] = cdkutil.NewLazy(func() any { return document.Get(values, "settings", group) })
	lazyValues := maps.Clone(values)
	lazyValues["settings"] = settings
	return lazyValues
}

package karpenternodeidentity

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
)

const gitOpsKind = "KarpenterGitOps"

// KarpenterGitOpsProps configures a [KarpenterGitOps].
type KarpenterGitOpsProps struct {
	// Controller provides the cluster, the namespace and the Karpenter version. Required.
	Controller *KarpenterControllerIdentity
	// HelmValues are deep-merged with the controller's HelmValues, and must not conflict with them. A nil value
	// removes a chart default. Default: none.
	HelmValues map[string]any
}

// KarpenterGitOps replaces [KarpenterAddOn] when Argo CD or Flux installs Karpenter. Its Helm values, node classes and
// pools are validated and audited at synth, but not deployed: `karpenter-identity export` writes them to files. Each
// token in them becomes a stack output.
type KarpenterGitOps struct {
	constructs.Construct

	target    *deploymentTarget
	values    document.Object
	overrides valueOverrides
	// metadata is the construct's entry in the template metadata. It is set by reconcile.
	metadata metadata.GitOps
}

// NewKarpenterGitOps records the Helm values for a GitOps tool to install. It needs no kubectl access to the cluster.
// It panics if props are invalid.
func NewKarpenterGitOps(scope constructs.Construct, id string, props *KarpenterGitOpsProps) *KarpenterGitOps {
	stage, diags := beginConstruct(gitOpsKind, scope, id)
	if props == nil || props.Controller == nil {
		diags.AddError("Controller", "missing; set it to the cluster's KarpenterControllerIdentity")
		diags.PanicOnError()
	}
	diags.PanicOnNilConstructs(props)
	k := &KarpenterGitOps{}
	k.target = props.Controller.newTarget(stage.app, k, diags.Stack)
	k.values, k.overrides = mergeHelmValues(diags, props.Controller, props.HelmValues)
	diags.PanicOnError()
	k.target.values = k.values

	constructs.NewConstruct_Override(k, scope, &id)
	diags.AttachTo(k)
	stage.requireGuards(diags.Stack, k.target.cluster) // An earlier deployment of the stack may have had an add-on.
	stage.gitOps = append(stage.gitOps, k)
	return k
}

// AddNodeClass records an EC2NodeClass that uses the instance profile of props.Identity. It panics if name or props are invalid.
func (k *KarpenterGitOps) AddNodeClass(name string, props *NodeClassProps) *NodeClass {
	if props != nil {
		k.rejectLifecycleProps(classKind, name, props.AdoptExisting, props.RemovalPolicy)
	}
	return k.target.addClass(name, props)
}

// AddNodePool records a NodePool. It panics if name or props are invalid.
func (k *KarpenterGitOps) AddNodePool(name string, props *NodePoolProps) *NodePool {
	if props != nil {
		k.rejectLifecycleProps(poolKind, name, props.AdoptExisting, props.RemovalPolicy)
	}
	return k.target.addPool(name, props)
}

// AddNodeOverlay records a NodeOverlay, and enables the nodeOverlay feature gate. It panics if name or props are invalid.
func (k *KarpenterGitOps) AddNodeOverlay(name string, props *NodeOverlayProps) *NodeOverlay {
	if props != nil {
		k.rejectLifecycleProps(overlayKind, name, props.AdoptExisting, props.RemovalPolicy)
	}
	return k.target.addOverlay(name, props)
}

func (k *KarpenterGitOps) rejectLifecycleProps(kind, name string, adoptExisting bool, removalPolicy awscdk.RemovalPolicy) {
	if fields := cdkutil.JoinSetFields(map[string]bool{"AdoptExisting": adoptExisting, "RemovalPolicy": removalPolicy != ""}); fields != "" {
		diags := k.target.app.cdk.NewDiagnostics(kind, k, formatObjectID(kind, name))
		diags.AddError(fields, "CloudFormation does not deploy this object, so the prop has no effect; remove it, and configure your "+
			"GitOps tool through Annotations")
		diags.PanicOnError()
	}
}

// finalizeGitOps encodes the final Helm values and manifests of each KarpenterGitOps for the template metadata.
func (s *stageState) finalizeGitOps() {
	objects := map[*deploymentTarget][]*kubernetesObject{}
	for _, o := range s.listObjects() {
		objects[o.target] = append(objects[o.target], o)
	}
	for _, k := range s.gitOps {
		k.finalize(objects[k.target])
	}
}

func (k *KarpenterGitOps) finalize(objects []*kubernetesObject) {
	stack, controller := k.target.stack, k.target.controller
	outputs := &cdkutil.Outputs{Stack: stack}
	diags := stack.NewSynthDiagnostics(gitOpsKind, k)
	k.overrides.check(diags)
	k.metadata = metadata.GitOps{
		Path:      cdkutil.GetPath(k),
		Version:   controller.settings.Version.String(),
		Namespace: controller.namespace,
		Values:    outputs.EncodeDocument(diags, valuesField, k.values),
	}
	diags.AttachTo(k)
	for _, o := range objects {
		diags := stack.NewSynthDiagnostics(o.kind, o.construct)
		manifest := outputs.EncodeDocument(diags, "Spec", o.manifest)
		k.metadata.Objects = append(k.metadata.Objects, metadata.Object{Path: cdkutil.GetPath(o.construct), Manifest: manifest})
		diags.AttachTo(o.construct)
	}
	k.metadata.Outputs = outputs.Added
}

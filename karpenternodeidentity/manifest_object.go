package karpenternodeidentity

import (
	"maps"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// A kubernetesObject is the state that NodeClass, NodePool and NodeOverlay share.
type kubernetesObject struct {
	kind, name string // kind is the construct's kind, which may differ from the manifest's.
	construct  constructs.Construct
	target     *deploymentTarget
	stack      *cdkutil.Stack
	cluster    *cdkutil.Cluster
	lifecycle  lifecycle

	// manifest is complete once the stage is reconciled.
	manifest document.Object
	resource awscdk.CfnResource // Nil for an object of a KarpenterGitOps.
	id       cdkutil.LogicalID
}

// objectProps are the props that node classes, pools and overlays share.
type objectProps struct {
	spec                any
	labels, annotations map[string]string
	adoptExisting       bool
	removalPolicy       awscdk.RemovalPolicy
}

// checkObject validates name and props, and returns an object with a copy of props.spec from which nulls are removed.
func (t *deploymentTarget) checkObject(diags *cdkutil.Diagnostics, kind, name string, props objectProps) *kubernetesObject {
	// The name becomes the value of a label on each node.
	if !dnsSubdomainPattern.MatchString(name) || len(name) > 63 {
		diags.UnlessLookupDummy(name).AddError("name", `%q is not a valid object name; use up to 63 lower-case letters, digits, "-" `+
			`and ".", starting and ending with a letter or digit`, name)
	} else if id := formatObjectID(kind, name); t.usedIDs[id] || t.scope.Node().TryFindChild(&id) != nil {
		diags.AddError("name", "%q is a duplicate: %s already has a %s with that name; choose another name", name, cdkutil.GetPath(t.scope), kind)
	}
	spec := diags.CopyObject("Spec", props.spec)
	cdkutil.ReplaceNulls(spec, nil)
	if spec["spec"] != nil && spec["metadata"] != nil || spec["apiVersion"] != nil {
		diags.AddError("Spec", "the value is a complete manifest; pass only the content of its spec field")
		diags.PanicOnError()
	}
	metadata := document.Object{"name": name}
	if len(props.labels) > 0 {
		metadata["labels"] = diags.CopyObject("Labels", props.labels)
	}
	if len(props.annotations) > 0 {
		metadata["annotations"] = diags.CopyObject("Annotations", props.annotations)
	}
	return &kubernetesObject{
		kind: kind, name: name, target: t, cluster: t.cluster,
		lifecycle: checkLifecycle(diags, t.lifecycle, props.adoptExisting, props.removalPolicy),
		manifest:  document.Object{"metadata": metadata, "spec": spec},
	}
}

// formatObjectID returns the construct id of a node class, pool or overlay.
func formatObjectID(kind, name string) string { return kind + "-" + name }

func (o *kubernetesObject) spec() document.Object { return document.GetObject(o.manifest, "spec") }

// addSpecProblems adds the results of schema validation to diags.
func addSpecProblems(diags *cdkutil.Diagnostics, problems []schema.Problem) {
	for _, problem := range problems {
		if problem.Warning {
			diags.AddWarning("spec-unknown", "Spec: %s.", problem)
		} else {
			diags.AddError("Spec", "%s", problem)
		}
	}
}

// createObject adds o.construct to parentScope and, if the target has kubectl, deploys the manifest.
func (t *deploymentTarget) createObject(diags *cdkutil.Diagnostics, o *kubernetesObject, parentScope constructs.Construct) {
	id := formatObjectID(o.kind, o.name)
	constructs.NewConstruct_Override(o.construct, parentScope, &id)
	t.usedIDs[id] = true
	diags.AttachTo(o.construct)
	if t.kubectl == nil {
		return
	}
	t.app.registerStack(o.stack).requireGuards(o.stack, o.cluster)
	deployed := maps.Clone(o.manifest)
	deployed["spec"] = cdkutil.NewLazy(func() any { return o.spec() })
	o.resource = t.kubectl.ApplyManifest(o.construct, deployed, o.lifecycle.adoptExisting)
	o.lifecycle.applyRemovalPolicy(o.resource)
	if o.lifecycle.hasStableID {
		o.id = o.stack.NewStableID(o.cluster, o.kind, o.name)
		o.id.Apply(o.resource)
	}
}

func (o *kubernetesObject) resolveID() {
	if o.resource != nil && o.lifecycle.hasStableID {
		o.id.Resolve()
	}
}

// mayShareName reports whether another object may have the same name: o is not deployed, is conditional, or is
// retained for a transfer to another stack.
func (o *kubernetesObject) mayShareName() bool {
	if o.resource == nil {
		return true
	}
	return o.lifecycle.removalPolicy == awscdk.RemovalPolicy_RETAIN || o.resource.CfnOptions().Condition() != nil
}

// isEmptyList reports whether a list is missing or empty.
func isEmptyList(list any) bool { return len(document.GetList(list)) == 0 }

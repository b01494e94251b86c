package karpenternodeidentity

import (
	"maps"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/cdkutil/core"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/schema"
)

// NodeClassProps configures a [NodeClass].
type NodeClassProps struct {
	// Identity provides spec.instanceProfile. Required.
	Identity *KarpenterNodeIdentity
	// Spec is a spec.NodeClass, a map, or any value that marshals to a JSON object, such as Karpenter's
	// EC2NodeClassSpec. It requires amiSelectorTerms. A null field is treated as omitted. For an identity with
	// AutoMode, it is a spec.AutoModeNodeClass or an equivalent value, and is optional. Default subnets: the cluster's
	// private subnets. Default security group: the cluster security group.
	Spec any
	// Labels are the object's metadata.labels. Default: none.
	Labels map[string]string
	// Annotations are the object's metadata.annotations. Default: none.
	Annotations map[string]string
	// InheritTags copies the tags that Tags_Of applies to the class or its ancestors into spec.tags, except for
	// reserved keys and keys that Spec sets. Changing a class's tags replaces its nodes. Default: false.
	InheritTags bool

	// KarpenterVersion is the version that the cluster runs, for [NewNodeClass]. The class's pools are validated
	// against it too. Default: the controller's version, if the controller is in the same stage. Otherwise a spec is
	// valid if any version accepts it.
	KarpenterVersion string
	// AdoptExisting adopts a node class of this name that already exists in the cluster. It implies RemovalPolicy
	// RETAIN. Default: the add-on's setting, or false.
	AdoptExisting bool
	// RemovalPolicy controls whether the class remains in the cluster when it is removed from the stack. Default: the
	// add-on's setting, or DESTROY.
	RemovalPolicy awscdk.RemovalPolicy
}

// NodeClass is an EC2NodeClass, or an EKS Auto Mode NodeClass. Other constructs can depend on it.
type NodeClass struct {
	constructs.Construct

	object   *kubernetesObject
	target   *deploymentTarget
	identity *KarpenterNodeIdentity
	// parentScope is the scope of the class, and of the pools that the same add-on creates for it.
	parentScope constructs.Construct

	hasDefaultSubnets, hasTagsGrant bool
	inheritedTags                   *cdkutil.TagCollector // Nil without InheritTags.
}

const (
	classKind                   = "NodeClass"
	classAPIGroup, classAPIKind = "karpenter.k8s.aws", "EC2NodeClass"
)

// NewNodeClass deploys a node class to the cluster of props.Identity, for EKS Auto Mode or for an app that defines
// neither the controller nor the add-on. Its logical id is stable. It panics if name or props are invalid.
func NewNodeClass(scope constructs.Construct, name string, props *NodeClassProps) *NodeClass {
	stage, diags := beginConstruct(classKind, scope, formatObjectID(classKind, name))
	if props == nil || props.Identity == nil {
		diags.AddError("Identity", "missing; set it to the KarpenterNodeIdentity that the nodes use")
		diags.PanicOnError()
	}
	diags.PanicOnNilConstructs(props)
	identity := props.Identity
	if identity.cluster == nil {
		diags.AddError("Identity", "%s has no Cluster to deploy the node class to; set its Cluster, and add ClusterAccessNone if you "+
			"manage cluster access yourself", identity.path)
		diags.PanicOnError()
	}
	if identity.stack.IsDeployedAfter(diags.Stack) {
		diags.AddError("Identity", "the identity's stack %s is deployed after this one; create the node class in that stack or a later one",
			identity.stack.Path())
	}
	t := &deploymentTarget{
		app: stage.app, scope: scope, stack: diags.Stack, cluster: identity.cluster,
		kubectl: diags.CheckKubectl("Identity", identity.cluster), lifecycle: lifecycle{hasStableID: true}, usedIDs: map[string]bool{},
	}
	if controller := stage.findController(diags.View, identity); controller != nil {
		t.version = controller.settings.Version
	}
	class := t.newClass(diags, name, props)
	if strings.TrimSpace(props.KarpenterVersion) != "" {
		identity.declaredVersion = t.version.String()
	}
	return class
}

// Name returns the object's name.
func (c *NodeClass) Name() string { return c.object.name }

// Manifest returns a copy of the complete manifest, for tests. Strings may be tokens; use the stack's Resolve to read
// them. Inherited tags are included after the app has been synthesized.
func (c *NodeClass) Manifest() map[string]any { return cdkutil.CloneObject(c.object.manifest) }

func (t *deploymentTarget) addClass(name string, props *NodeClassProps) *NodeClass {
	diags := t.app.cdk.NewDiagnostics(classKind, t.scope, formatObjectID(classKind, name))
	if props == nil {
		props = &NodeClassProps{}
	}
	diags.PanicOnNilConstructs(props)
	return t.newClass(diags, name, props)
}

func (t *deploymentTarget) newClass(diags *cdkutil.Diagnostics, name string, props *NodeClassProps) *NodeClass {
	o := t.checkObject(diags, classKind, name, objectProps{
		spec: props.Spec, labels: props.Labels, annotations: props.Annotations, adoptExisting: props.AdoptExisting, removalPolicy: props.RemovalPolicy,
	})
	c := &NodeClass{object: o, target: t, identity: props.Identity}
	if c.isAutoMode() {
		c.checkAutoModeProps(diags, props)
	}
	c.checkAutoModeSpec(diags, props.Spec)
	t.applyVersion(diags, props.KarpenterVersion)
	c.checkIdentity(diags)
	c.addDefaultNetwork(diags)
	c.checkLaunchRestrictions(diags)
	if tags := o.spec()["tags"]; props.InheritTags && tags != nil && document.GetObject(tags) == nil {
		diags.AddError("InheritTags", "tags in Spec is not a map, so inherited tags cannot be merged into it; use a map")
	}
	group, kind := c.groupAndKind()
	addSpecProblems(diags, schema.ValidateSpec(kind, o.spec(), t.version))
	diags.PanicOnError()

	o.construct = c
	o.manifest["apiVersion"] = group + "/v1"
	o.manifest["kind"] = kind
	c.parentScope, o.stack = t.selectScope(c.identity)
	t.createObject(diags, o, c.parentScope)
	if props.InheritTags {
		c.inheritedTags = cdkutil.NewTagCollector(c)
	}
	stage := t.app.registerStack(o.stack)
	stage.classes = append(stage.classes, c)
	return c
}

func (c *NodeClass) groupAndKind() (group, kind string) {
	if c.isAutoMode() {
		return launch.AutoModeGroup, launch.AutoModeClassKind
	}
	return classAPIGroup, classAPIKind
}

func (t *deploymentTarget) applyVersion(diags *cdkutil.Diagnostics, text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	version, ok := checkVersion(diags, "KarpenterVersion", text)
	switch {
	case !ok:
	case t.controller == nil:
		t.version = version
	case version.Minor != t.version.Minor:
		diags.AddError("KarpenterVersion", "%s conflicts with %s, which runs %s; remove KarpenterVersion", version, t.controller.path, t.version)
	}
}

// checkIdentity validates the spec against the identity, and sets spec.instanceProfile.
func (c *NodeClass) checkIdentity(diags *cdkutil.Diagnostics) {
	spec := c.object.spec()
	for _, field := range []string{"role", "instanceProfile"} {
		if value := spec[field]; value != nil && value != "" {
			diags.AddError("Spec", "%s is %s, but the node role must come from Identity, so that iam:PassRole and cluster access "+
				"match it; remove the field, and set Role or InstanceProfile on the KarpenterNodeIdentity", field, document.EncodeJSON(value))
		}
		delete(spec, field)
	}
	if c.identity == nil {
		diags.AddError("Identity", "missing; set it to the KarpenterNodeIdentity that the nodes use")
		spec["instanceProfile"] = "missing" // Prevents a duplicate error from schema validation.
		return
	}
	maps.Copy(spec, c.identity.NodeClassSpec())
	c.target.checkIdentityMatches(diags, c.identity)
	class := launch.NodeClassSpec(spec)
	if os := class.OS(); os != "" && os != c.identity.os.String() {
		diags.AddError("Identity, Spec", "the AMI family is %s, but the OS of %s is %s; use an identity with OS: OSWindows for "+
			"Windows nodes, and with OSLinux for Linux nodes", class.Family(), c.identity.path, c.identity.os)
	}
}

// addDefaultNetwork sets the default subnet and security group selectors. They select by id, so no discovery tags are needed.
func (c *NodeClass) addDefaultNetwork(diags *cdkutil.Diagnostics) {
	spec, cluster := c.object.spec(), c.target.cluster
	if isEmptyList(spec["subnetSelectorTerms"]) {
		c.hasDefaultSubnets = true
		ids := cluster.NodeSubnetIDs(diags.View)
		if len(ids) == 0 {
			diags.AddError("Spec", "subnetSelectorTerms is missing, and the cluster construct exposes no private subnets; add the "+
				"field, or import the cluster with its Vpc")
			ids = []string{"subnet-0"} // Prevents a duplicate error from schema validation.
		}
		spec["subnetSelectorTerms"] = buildIDTerms(ids...)
	}
	if isEmptyList(spec["securityGroupSelectorTerms"]) {
		id := cluster.SecurityGroupID()
		if id == nil {
			diags.AddError("Spec", "securityGroupSelectorTerms is missing, and the cluster construct does not expose its security "+
				"group; add the field, or import the cluster with its ClusterSecurityGroupId")
			id = new("sg-0")
		}
		spec["securityGroupSelectorTerms"] = buildIDTerms(*id)
	}
}

func buildIDTerms(ids ...string) []any {
	var terms []any
	for _, id := range ids {
		terms = append(terms, document.Object{"id": id})
	}
	return terms
}

// finalizeSpec sets the default subnets and the inherited tags from the final tree.
func (c *NodeClass) finalizeSpec() {
	spec := c.object.spec()
	if c.hasDefaultSubnets {
		spec["subnetSelectorTerms"] = buildIDTerms(c.target.cluster.NodeSubnetIDs(c.object.stack.FinalView())...)
	}
	if c.inheritedTags == nil {
		return
	}
	tags := document.Object{}
	for key, value := range core.GetTagValues(c.inheritedTags.Tags()) {
		isReserved := launch.IsReservedTag(key) || c.isAutoMode() && launch.IsReservedAutoModeTag(key)
		if !isReserved && !strings.HasPrefix(strings.ToLower(key), "aws:") {
			tags[key] = *value
		}
	}
	maps.Copy(tags, document.GetObject(spec, "tags"))
	if len(tags) > 0 {
		spec["tags"] = tags
	}
}

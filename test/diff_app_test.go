package test

import (
	"cmp"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

type (
	clusterKind  string
	identityKind string
	// A stackID is the id of a stack of an editableApp. The zero value is the stack Main, which has the cluster.
	stackID string
)

const (
	clusterV2       clusterKind = ""
	clusterV1       clusterKind = "awseks"
	clusterAWSAuth  clusterKind = "aws-auth"
	clusterAutoMode clusterKind = "Auto Mode"

	generatedRole   identityKind = ""
	namedRole       identityKind = "RoleName"
	roleWithPath    identityKind = "Path"
	providedProfile identityKind = "InstanceProfile"
	sharedRole      identityKind = "shared Role"

	platformStack stackID = "Platform"
	teamStack     stackID = "Team"
	nestedStack   stackID = "Nested"
)

// An editableApp is one state of a user's app. The zero value has a cluster, the three constructs
// with default props, the class "general" and the pool "web", all in the stack Main.
type editableApp struct {
	cluster clusterKind
	context object
	// karpenterStack has the controller, the identity "Nodes" and the add-on. wrapperID is the id of a construct around them.
	karpenterStack stackID
	wrapperID      string
	// isUnified uses NewKarpenter, and isGitOps uses NewKarpenterGitOps.
	isUnified, isGitOps bool
	logicalIDs          k.LogicalIDs
	removalPolicy       awscdk.RemovalPolicy
	adoptExisting       bool
	credentials         k.Credentials
	controllerRoleName  *string
	keepsOIDCProvider   bool

	identity      identityKind
	clusterAccess k.ClusterAccess
	// hasNodeGroup adds a managed node group with the role of "Nodes".
	hasNodeGroup bool
	// hasSecondIdentity adds an identity with the provided instance profile. generalUsesSecond assigns it to the class "general".
	hasSecondIdentity, generalUsesSecond bool
	// hasSecondClass adds the class "own", with the last identity, and points "web" at it.
	hasSecondClass, omitsGeneralClass bool
	omitsWebPool                      bool
	// webStack has "web" as a construct of its own, unless it is the zero value.
	webStack stackID

	// hasTeam adds an identity, a class and the pool "batch" to teamStack.
	hasTeam          bool
	teamStack        stackID
	teamWrapperID    string
	teamIdentity     identityKind
	retainsTeamEntry bool
}

// A synthesizedApp is the cloud assembly of an editableApp.
type synthesizedApp struct {
	dir    string
	stacks map[stackID]awscdk.Stack
	// identityByPool has the identity of each pool's class.
	identityByPool map[string]*k.KarpenterNodeIdentity
}

// An objectOwner is an add-on or a KarpenterGitOps.
type objectOwner interface {
	AddNodeClass(name string, props *k.NodeClassProps) *k.NodeClass
	AddNodePool(name string, props *k.NodePoolProps) *k.NodePool
}

// A standaloneOwner creates classes and pools as constructs of their own, without an add-on.
type standaloneOwner struct {
	scope constructs.Construct
	app   editableApp
}

func (o standaloneOwner) AddNodeClass(name string, props *k.NodeClassProps) *k.NodeClass {
	props.RemovalPolicy, props.AdoptExisting = o.app.removalPolicy, o.app.adoptExisting
	return k.NewNodeClass(o.scope, name, props)
}

func (o standaloneOwner) AddNodePool(name string, props *k.NodePoolProps) *k.NodePool {
	props.RemovalPolicy, props.AdoptExisting = o.app.removalPolicy, o.app.adoptExisting
	return k.NewNodePool(o.scope, name, props)
}

// An appBuilder has the constructs of an editableApp that exist so far.
type appBuilder struct {
	editableApp
	*fixture
	synthesizedApp
	clusterRef     interfacesawseks.IClusterRef
	addNodeGroup   func(id string, role awsiam.IRole)
	controllerRole awsiam.IRole
	owner          objectOwner
	nodes, second  *k.KarpenterNodeIdentity
}

func (a editableApp) synthesize(t *testing.T) synthesizedApp {
	t.Helper()
	b := &appBuilder{editableApp: a, fixture: newFixtureWithContext(t, false, a.context)}
	b.stacks, b.identityByPool = map[stackID]awscdk.Stack{"": b.stack}, map[string]*k.KarpenterNodeIdentity{}
	for _, id := range []stackID{platformStack, teamStack} {
		b.stacks[id] = newStack(b.app, string(id), region)
		awssqs.NewCfnQueue(b.stacks[id], new("Unrelated"), nil)
	}
	b.addCluster()
	b.addKarpenter()
	b.addWebPool()
	if a.hasTeam {
		b.addTeam()
	}
	b.dir = *b.app.Synth(nil).Directory()
	return b.synthesizedApp
}

// getScope returns a stack or, if wrapperID is not empty, a new construct in it.
func (b *appBuilder) getScope(id stackID, wrapperID string) constructs.Construct {
	if b.stacks[id] == nil {
		b.stacks[id] = awscdk.NewNestedStack(b.stack, new(string(id)), nil)
	}
	if wrapperID == "" {
		return b.stacks[id]
	}
	return constructs.NewConstruct(b.stacks[id], &wrapperID)
}

func (b *appBuilder) addCluster() {
	var keepProvider func()
	switch b.cluster {
	case clusterV1, clusterAWSAuth:
		mode := map[clusterKind]awseks.AuthenticationMode{clusterV1: awseks.AuthenticationMode_API_AND_CONFIG_MAP, clusterAWSAuth: awseks.AuthenticationMode_CONFIG_MAP}
		cluster := newV1Cluster(b.stack, mode[b.cluster])
		b.clusterRef, keepProvider = cluster, func() { cluster.OpenIdConnectProvider() }
		b.addNodeGroup = func(id string, role awsiam.IRole) {
			cluster.AddNodegroupCapacity(&id, &awseks.NodegroupOptions{NodeRole: role})
		}
	case clusterAutoMode:
		b.clusterRef = newAutoModeCluster(b.stack)
		return
	default:
		cluster := newV2Cluster(b.stack, withKubectl(b.fixture))
		b.clusterRef, keepProvider = cluster, func() { cluster.OpenIdConnectProvider() }
		b.addNodeGroup = func(id string, role awsiam.IRole) {
			cluster.AddNodegroupCapacity(&id, &awseksv2.NodegroupOptions{NodeRole: role})
		}
	}
	b.addNodeGroup("System", nil)
	if b.keepsOIDCProvider {
		keepProvider()
	}
}

// newNodeProps returns the props of an identity in stack. name distinguishes its physical names.
func (b *appBuilder) newNodeProps(stack awscdk.Stack, kind identityKind, name string) *nodeProps {
	props := &nodeProps{AutoMode: b.cluster == clusterAutoMode}
	switch kind {
	case generatedRole:
	case namedRole:
		props.RoleName = &name
	case roleWithPath:
		props.Path = new("/nodes/")
	case providedProfile:
		props.InstanceProfile = awsiam.NewInstanceProfile(stack, new(name+"Profile"), &awsiam.InstanceProfileProps{Role: newWorkerRole(stack, name+"Role", "/")})
	case sharedRole:
		props.Role = importRole(stack, name+"SharedRole", "role/shared")
	}
	return props
}

func (b *appBuilder) newIdentity(scope constructs.Construct, id string, props *nodeProps) *k.KarpenterNodeIdentity {
	props.Cluster, props.ControllerRole, props.LogicalIDs = b.clusterRef, b.controllerRole, b.logicalIDs
	return k.NewKarpenterNodeIdentity(scope, id, props)
}

func (b *appBuilder) addKarpenter() {
	scope := b.getScope(b.karpenterStack, b.wrapperID)
	stack := b.stacks[b.karpenterStack]
	controller := &controllerProps{Cluster: b.clusterRef, KarpenterVersion: "1.14.1", Credentials: b.credentials, RoleName: b.controllerRoleName}
	addOn := &k.KarpenterAddOnProps{RemovalPolicy: b.removalPolicy, AdoptExisting: b.adoptExisting}
	nodes := b.newNodeProps(stack, b.identity, "own")
	nodes.ClusterAccess = b.clusterAccess
	addSecond := func(props *nodeProps) *k.KarpenterNodeIdentity { return b.newIdentity(scope, "Second", props) }
	switch {
	case b.cluster == clusterAutoMode:
		b.nodes, b.owner = b.newIdentity(scope, "Nodes", nodes), standaloneOwner{scope, b.editableApp}
	case b.isUnified:
		karpenter := k.NewKarpenter(scope, "Karpenter", &k.KarpenterProps{
			Cluster: b.clusterRef, KarpenterVersion: controller.KarpenterVersion, Controller: controller, Nodes: nodes, AddOn: addOn,
		})
		b.nodes, b.owner, b.controllerRole = karpenter.Nodes(), karpenter, karpenter.Controller().Role()
		addSecond = func(props *nodeProps) *k.KarpenterNodeIdentity { return karpenter.AddNodeIdentity("own", props) }
	default:
		controller.LogicalIDs, addOn.LogicalIDs = b.logicalIDs, b.logicalIDs
		addOn.Controller = k.NewKarpenterControllerIdentity(scope, "Controller", controller)
		b.controllerRole = addOn.Controller.Role()
		b.nodes = b.newIdentity(scope, "Nodes", nodes)
		if b.isGitOps {
			b.owner = k.NewKarpenterGitOps(scope, "GitOps", &k.KarpenterGitOpsProps{Controller: addOn.Controller})
		} else {
			b.owner = k.NewKarpenterAddOn(scope, "AddOn", addOn)
		}
	}
	if b.hasSecondIdentity {
		b.second = addSecond(b.newNodeProps(stack, providedProfile, "own"))
	}
	if b.hasNodeGroup {
		b.addNodeGroup("Extra", b.nodes.Role())
	}
}

func (b *appBuilder) addClass(owner objectOwner, name string, identity *k.KarpenterNodeIdentity) *k.NodeClass {
	props := &k.NodeClassProps{Identity: identity}
	if b.cluster != clusterAutoMode {
		props.Spec = spec.NodeClass{AMISelectorTerms: spec.AMIAlias("al2023@latest")}
	}
	return owner.AddNodeClass(name, props)
}

func (b *appBuilder) addWebPool() {
	var class *k.NodeClass
	identity := b.nodes
	if b.generalUsesSecond {
		identity = b.second
	}
	if !b.omitsGeneralClass {
		class = b.addClass(b.owner, "general", identity)
	}
	if b.hasSecondClass {
		identity = cmp.Or(b.second, b.nodes)
		class = b.addClass(b.owner, "own", identity)
	}
	if b.omitsWebPool {
		return
	}
	owner := b.owner
	if b.webStack != "" {
		owner = standaloneOwner{b.getScope(b.webStack, ""), b.editableApp}
	}
	owner.AddNodePool("web", &k.NodePoolProps{NodeClass: class})
	b.identityByPool["web"] = identity
}

func (b *appBuilder) addTeam() {
	scope := b.getScope(b.teamStack, b.teamWrapperID)
	props := b.newNodeProps(b.stacks[b.teamStack], b.teamIdentity, "team")
	identity := b.newIdentity(scope, "TeamNodes", props)
	if b.retainsTeamEntry {
		awscdk.RemovalPolicies_Of(identity).Retain(&awscdk.RemovalPolicyProps{ApplyToResourceTypes: &[]*string{new("AWS::EKS::AccessEntry")}})
	}
	owner := b.owner
	if b.cluster == clusterAutoMode {
		owner = standaloneOwner{scope, b.editableApp}
	}
	owner.AddNodePool("batch", &k.NodePoolProps{NodeClass: b.addClass(owner, "team", identity)})
	b.identityByPool["batch"] = identity
}

package e2e

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// The context keys that the scenarios set.
const (
	guardKey       = "karpenter-identity:updateGuard"
	allowUpdateKey = "karpenter-identity:allowUpdate"
	referencesKey  = "@aws-cdk/core:defaultCrossStackReferences"
	failSynthKey   = "@aws-cdk/core:failSynthOnValidationErrors"
)

// An assembly is a cdk.out.
type assembly struct {
	directory string
	// stacks has each stack's name and template, in the order of deployment.
	stacks []audit.File
	// handlers is the asset with the code of CDK's kubectl function, if there is one.
	handlers string
}

// assemble synthesizes an app. Its stacks are deployed in the order of their declaration, each after its dependencies.
func assemble(t *testing.T, write func(awscdk.App)) *assembly {
	jsiiMutex.Lock()
	defer jsiiMutex.Unlock()
	a := &assembly{directory: t.TempDir()}
	app := awscdk.NewApp(&awscdk.AppProps{
		Outdir: &a.directory, BuiltinCloudFormationValidation: new(false),
		// The CLI sets the first. The second puts the audit's findings into the panic of a synth that fails.
		Context: &object{"aws:cdk:enable-path-metadata": true, "@aws-cdk/core:appMode": "inmemory"},
	})
	write(app)
	app.Synth(nil)
	for _, child := range *app.Node().Children() {
		if *awscdk.Stack_IsStack(child) {
			a.addStack(awscdk.Stack_Of(child))
		}
	}
	for _, helm := range must(filepath.Glob(filepath.Join(a.directory, "asset.*", "helm"))) {
		a.handlers = filepath.Dir(helm)
	}
	return a
}

func (a *assembly) addStack(stack awscdk.Stack) {
	name := *stack.Node().Id()
	if findStackIndex(a.stacks, name) >= 0 {
		return
	}
	for _, dependency := range *stack.Dependencies() {
		a.addStack(dependency)
	}
	a.stacks = append(a.stacks, audit.File{Name: name, Data: must(os.ReadFile(filepath.Join(a.directory, name+".template.json")))})
}

func findStackIndex(stacks []audit.File, name string) int {
	return slices.IndexFunc(stacks, func(stack audit.File) bool { return stack.Name == name })
}

// An appConfig is a user's app, which the scenarios edit. The stack Platform has the cluster, and
// the app has one pool, "default". A path is a stack's name, any enclosing constructs and an id, joined by "/".
type appConfig struct {
	context object
	// stacks are declared after Platform, in this order, even if they are empty.
	stacks []string
	// stackDependencies gives the stack that a stack waits for.
	stackDependencies map[string]string

	awseks      bool // Instead of awseksv2.
	awsAuth     bool // Keeps the default authentication mode of an awseks cluster.
	autoMode    bool
	clusterName *string
	// usesOIDCProvider calls OpenIdConnectProvider on the cluster.
	usesOIDCProvider bool
	// nodeGroupIdentity is the path of an identity whose role a managed node group uses.
	nodeGroupIdentity string

	// karpenters has each Karpenter construct, by path.
	karpenters map[string]*karpenterConfig

	// controllerPath is empty if there is no controller identity.
	controllerPath string
	controller     controllerProps
	// launchVpc confines launches to the cluster's VPC.
	launchVpc bool
	// addOnPath is empty if there is no add-on.
	addOnPath string
	addOn     k.KarpenterAddOnProps
	// gitOps puts a KarpenterGitOps at addOnPath.
	gitOps bool
	// identities has each node identity, by path.
	identities map[string]*identityConfig

	// classes gives the path of each class's identity.
	classes   map[string]string
	classSpec object
	// poolClass is the name of the pool's class.
	poolClass string
	// objectStack, if set, gets the classes and the pool through NewNodeClass and NewNodePool.
	objectStack string
	// objectRemovalPolicy and adoptsObjects are props of the classes and the pool.
	objectRemovalPolicy awscdk.RemovalPolicy
	adoptsObjects       bool
}

type identityConfig struct {
	props nodeProps
	// bringsProfile gives the identity the profile "own". With sharesRole, it has the role "shared" of the stack Platform.
	bringsProfile, sharesRole bool
}

type karpenterConfig struct {
	// importedCluster is the name by which the cluster is imported, or [exportedClusterName]. If it is empty, the construct is used.
	importedCluster string
	controller      controllerProps
	addOn           k.KarpenterAddOnProps
	// bringsProfile gives Nodes the profile "own". With hasSecondIdentity, AddNodeIdentity gets it instead, for the class "own".
	bringsProfile, hasSecondIdentity bool
	// classes are the names of the classes. The pool has the last one.
	classes    []string
	hasOverlay bool
}

// exportedClusterName is the export of the stack Platform that has the cluster's name.
const exportedClusterName = "ClusterName"

var (
	classSpec = object{"amiSelectorTerms": []any{object{"alias": "al2023@latest"}}}
	// Nodes go only when they have drifted, and then at once.
	poolSpec          = object{"disruption": object{"consolidateAfter": "Never", "budgets": []any{object{"nodes": "100%"}}}}
	defaultAddOnProps = k.KarpenterAddOnProps{Repository: new(chartRepository), Timeout: waitTimeout}
)

// newAppConfig returns the three constructs with default props, and the weak references of `cdk init`.
func newAppConfig(karpenterVersion string) *appConfig {
	return &appConfig{
		context:        object{referencesKey: "weak"},
		controllerPath: "Platform/Controller",
		controller:     controllerProps{KarpenterVersion: karpenterVersion},
		addOnPath:      "Platform/Karpenter",
		addOn:          defaultAddOnProps,
		identities:     map[string]*identityConfig{"Platform/Nodes": {}},
		classes:        map[string]string{"default": "Platform/Nodes"},
		classSpec:      classSpec,
		poolClass:      "default",
	}
}

// newKarpenterAppConfig returns the README's first example: one Karpenter construct, at path.
func newKarpenterAppConfig(path, importedCluster string) *appConfig {
	return &appConfig{
		context: object{referencesKey: "weak"}, karpenters: map[string]*karpenterConfig{path: newKarpenterConfig(importedCluster)},
	}
}

func newKarpenterConfig(importedCluster string) *karpenterConfig {
	return &karpenterConfig{importedCluster: importedCluster, addOn: defaultAddOnProps, classes: []string{"default"}}
}

func (c *appConfig) clone() *appConfig {
	clone := *c
	clone.context, clone.classes = maps.Clone(c.context), maps.Clone(c.classes)
	clone.identities, clone.karpenters = cloneValues(c.identities), cloneValues(c.karpenters)
	return &clone
}

func cloneValues[T any](original map[string]*T) map[string]*T {
	clone := map[string]*T{}
	for key, value := range original {
		clone[key] = new(*value)
	}
	return clone
}

// moveConstruct gives the node identity or the Karpenter at oldPath the path newPath.
func (c *appConfig) moveConstruct(oldPath, newPath string) {
	if karpenter := c.karpenters[oldPath]; karpenter != nil {
		c.karpenters[newPath] = karpenter
		delete(c.karpenters, oldPath)
		return
	}
	c.identities[newPath] = c.identities[oldPath]
	delete(c.identities, oldPath)
	for name, identityPath := range c.classes {
		if identityPath == oldPath {
			c.classes[name] = newPath
		}
	}
}

// An appWriter creates the constructs of an appConfig.
type appWriter struct {
	*appConfig
	app     awscdk.App
	scopes  map[string]constructs.Construct // By path.
	vpc     awsec2.IVpc
	cluster interfacesawseks.IClusterRef
}

func (c *appConfig) write(app awscdk.App) {
	for key, value := range c.context {
		app.Node().SetContext(&key, value)
	}
	w := &appWriter{appConfig: c, app: app, scopes: map[string]constructs.Construct{}}
	platform := w.getStack("Platform")
	w.vpc = importVPC(platform)
	w.cluster = c.newCluster(platform, w.vpc)
	if c.usesOIDCProvider {
		w.cluster.(awseksv2.Cluster).OpenIdConnectProvider()
	}
	for _, name := range c.stacks {
		w.getStack(name)
	}
	for name, dependency := range c.stackDependencies {
		w.getStack(name).AddStackDependency(w.getStack(dependency), nil)
	}
	for _, path := range slices.Sorted(maps.Keys(c.karpenters)) {
		w.writeKarpenter(path, c.karpenters[path])
	}
	w.writeSeparateConstructs()
}

// getScope returns the construct at path, which it creates if necessary.
func (w *appWriter) getScope(path string) constructs.Construct {
	if w.scopes[path] == nil {
		if parent, id, isNested := strings.CutLast(path, "/"); isNested {
			w.scopes[path] = constructs.NewConstruct(w.getScope(parent), &id)
		} else {
			w.scopes[path] = awscdk.NewStack(w.app, &path, nil)
		}
	}
	return w.scopes[path]
}

func (w *appWriter) getStack(path string) awscdk.Stack {
	name, _, _ := strings.Cut(path, "/")
	return w.getScope(name).(awscdk.Stack)
}

func (w *appWriter) splitPath(path string) (scope constructs.Construct, id string) {
	parent, id, _ := strings.CutLast(path, "/")
	return w.getScope(parent), id
}

func (w *appWriter) writeSeparateConstructs() {
	var controller *k.KarpenterControllerIdentity
	if w.controllerPath != "" {
		props := w.controller
		props.Cluster = w.cluster
		if w.launchVpc {
			props.LaunchVpc = w.vpc
		}
		scope, id := w.splitPath(w.controllerPath)
		controller = k.NewKarpenterControllerIdentity(scope, id, &props)
	}
	identities := w.writeIdentities(controller)
	if identity := identities[w.nodeGroupIdentity]; identity != nil && w.awseks {
		w.cluster.(awseks.Cluster).AddNodegroupCapacity(new("Extra"), &awseks.NodegroupOptions{NodeRole: identity.Role()})
	} else if identity != nil {
		w.cluster.(awseksv2.Cluster).AddNodegroupCapacity(new("Extra"), &awseksv2.NodegroupOptions{NodeRole: identity.Role()})
	}

	var target objectTarget
	if w.addOnPath != "" {
		scope, id := w.splitPath(w.addOnPath)
		props := w.addOn
		props.Controller = controller
		if w.gitOps {
			target = k.NewKarpenterGitOps(scope, id, &k.KarpenterGitOpsProps{Controller: controller})
		} else {
			target = k.NewKarpenterAddOn(scope, id, &props)
		}
	}
	if w.objectStack != "" {
		target = standaloneTarget{w.getScope(w.objectStack)}
	}
	if target == nil {
		return
	}
	classes := map[string]*k.NodeClass{}
	for _, name := range slices.Sorted(maps.Keys(w.classes)) {
		classes[name] = target.AddNodeClass(name, &k.NodeClassProps{
			Identity: identities[w.classes[name]], Spec: w.classSpec, RemovalPolicy: w.objectRemovalPolicy, AdoptExisting: w.adoptsObjects,
		})
	}
	target.AddNodePool("default", &k.NodePoolProps{
		NodeClass: classes[w.poolClass], Spec: poolSpec, RemovalPolicy: w.objectRemovalPolicy, AdoptExisting: w.adoptsObjects,
	})
}

func (w *appWriter) writeIdentities(controller *k.KarpenterControllerIdentity) map[string]*k.KarpenterNodeIdentity {
	identities := map[string]*k.KarpenterNodeIdentity{}
	var sharedRole awsiam.IRole
	for _, path := range slices.Sorted(maps.Keys(w.identities)) {
		config := w.identities[path]
		props := config.props
		props.Cluster = w.cluster
		if props.AutoMode = controller == nil; !props.AutoMode {
			props.ControllerRole = controller.Role()
		}
		if config.bringsProfile {
			props.InstanceProfile = (&blueprint{stack: w.getStack(path)}).newCustomProfile()
		}
		if config.sharesRole {
			if sharedRole == nil {
				sharedRole = (&blueprint{stack: w.getStack("Platform")}).newNodeRole("SharedRole", &awsiam.RoleProps{RoleName: new("shared")})
			}
			props.Role = sharedRole
		}
		scope, id := w.splitPath(path)
		identities[path] = k.NewKarpenterNodeIdentity(scope, id, &props)
	}
	return identities
}

// An objectTarget is what classes and pools are added to.
type objectTarget interface {
	AddNodeClass(name string, props *k.NodeClassProps) *k.NodeClass
	AddNodePool(name string, props *k.NodePoolProps) *k.NodePool
}

type standaloneTarget struct{ scope constructs.Construct }

func (t standaloneTarget) AddNodeClass(name string, props *k.NodeClassProps) *k.NodeClass {
	return k.NewNodeClass(t.scope, name, props)
}

func (t standaloneTarget) AddNodePool(name string, props *k.NodePoolProps) *k.NodePool {
	return k.NewNodePool(t.scope, name, props)
}

func (w *appWriter) writeKarpenter(path string, config *karpenterConfig) {
	props := &k.KarpenterProps{Cluster: w.cluster, KarpenterVersion: currentVersion, Controller: &config.controller, AddOn: &config.addOn}
	if config.importedCluster != "" {
		props.Cluster = w.importCluster(w.getStack(path), config.importedCluster)
	}
	var ownNodes *nodeProps
	if config.bringsProfile {
		ownNodes = &nodeProps{InstanceProfile: (&blueprint{stack: w.getStack(path)}).newCustomProfile()}
	}
	if !config.hasSecondIdentity {
		props.Nodes = ownNodes
	}
	scope, id := w.splitPath(path)
	karpenter := k.NewKarpenter(scope, id, props)
	identities := map[string]*k.KarpenterNodeIdentity{}
	if config.hasSecondIdentity {
		identities["own"] = karpenter.AddNodeIdentity("own", ownNodes)
	}
	var class *k.NodeClass
	for _, name := range config.classes {
		class = karpenter.AddNodeClass(name, &k.NodeClassProps{Identity: identities[name], Spec: classSpec})
	}
	karpenter.AddNodePool("default", &k.NodePoolProps{NodeClass: class, Spec: poolSpec})
	if config.hasOverlay {
		karpenter.AddNodeOverlay("cheaper", &k.NodeOverlayProps{Spec: object{"priceAdjustment": "-10%"}})
	}
}

// importCluster imports the cluster of the stack Platform, and gives that what its owner must provide.
func (w *appWriter) importCluster(stack awscdk.Stack, name string) awseksv2.ICluster {
	platform, cluster := w.getStack("Platform"), w.cluster.(awseksv2.Cluster)
	if platform.Node().TryFindChild(new(exportedClusterName)) == nil {
		cluster.EksPodIdentityAgent()
		awscdk.NewCfnOutput(platform, new(exportedClusterName), &awscdk.CfnOutputProps{
			Value: cluster.ClusterName(), ExportName: new(exportedClusterName),
		})
	}
	stack.AddStackDependency(platform, nil)
	scope, clusterName := constructs.NewConstruct(stack, new("Import-"+name)), &name
	if name == exportedClusterName {
		clusterName = awscdk.Fn_ImportValue(&name)
	}
	return awseksv2.Cluster_FromClusterAttributes(scope, new("Cluster"), &awseksv2.ClusterAttributes{
		ClusterName: clusterName, Vpc: importVPC(scope), ClusterSecurityGroupId: new("sg-00000001"),
		KubectlProvider: awseksv2.KubectlProvider_FromKubectlProviderAttributes(scope, new("Kubectl"), &awseksv2.KubectlProviderAttributes{
			ServiceToken: new("arn:aws:lambda:" + region + ":" + account + ":function:kubectl"),
			Role: awsiam.Role_FromRoleArn(scope, new("KubectlRole"), new(inIAM+"role/kubectl"),
				&awsiam.FromRoleArnOptions{Mutable: new(false)}),
		}),
	})
}

func importVPC(scope constructs.Construct) awsec2.IVpc {
	return awsec2.Vpc_FromVpcAttributes(scope, new("Vpc"), &awsec2.VpcAttributes{
		VpcId: new(clusterVPC), AvailabilityZones: jsii.Strings(zones[0]),
		PrivateSubnetIds: jsii.Strings("subnet-00000001"), PrivateSubnetRouteTableIds: jsii.Strings("rtb-1"),
	})
}

func (c *appConfig) newCluster(stack awscdk.Stack, vpc awsec2.IVpc) interfacesawseks.IClusterRef {
	subnets := &[]*awsec2.SubnetSelection{{SubnetType: awsec2.SubnetType_PRIVATE_WITH_EGRESS}}
	layer := awslambda.LayerVersion_FromLayerVersionArn(stack, new("Layer"), new("arn:aws:lambda:"+region+":"+account+":layer:kubectl:1"))
	if c.awseks {
		mode := map[bool]awseks.AuthenticationMode{false: awseks.AuthenticationMode_API}[c.awsAuth]
		return awseks.NewCluster(stack, new("Cluster"), &awseks.ClusterProps{
			Version: awseks.KubernetesVersion_V1_34(), Vpc: vpc, VpcSubnets: subnets, KubectlLayer: layer,
			ClusterName: cmp.Or(c.clusterName, new("demo")), AuthenticationMode: mode,
		})
	}
	props := &awseksv2.ClusterProps{
		Version: awseksv2.KubernetesVersion_V1_34(), Vpc: vpc, VpcSubnets: subnets, ClusterName: c.clusterName,
		KubectlProviderOptions: &awseksv2.KubectlProviderOptions{KubectlLayer: layer},
	}
	if !c.autoMode {
		props.DefaultCapacityType = awseksv2.DefaultCapacityType_NODEGROUP
	}
	return awseksv2.NewCluster(stack, new("Cluster"), props)
}

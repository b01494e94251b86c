package test

import (
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// lazyString is a producer for awscdk.Lazy_String.
type lazyString struct{ value string }

func (l *lazyString) Produce() *string { return &l.value }

// A releasedApp is a random program that uses only the first release's API.
// Changing the order of random draws changes the apps, so that testdata/released-ids.txt no longer matches them.
type releasedApp struct {
	*fixture
	random *rand.Rand
	stage  constructs.Construct
	region string
	// later has the statements that run after the library's constructors.
	later []func()
}

func (a *releasedApp) oneIn(n int) bool { return a.random.IntN(n) == 0 }

// nextStack returns the current stack, a new one, or one nested in the current one.
func (a *releasedApp) nextStack(id string) awscdk.Stack {
	switch a.random.IntN(4) {
	case 0:
		return newStack(a.stage, id, a.region)
	case 1:
		return awscdk.NewNestedStack(a.stack, &id, nil)
	}
	return a.stack
}

// generateName returns text as a literal, or as one of the kinds of token that are common in names.
func (a *releasedApp) generateName(stack awscdk.Stack, text string) *string {
	switch a.random.IntN(6) {
	case 0:
		return awscdk.NewCfnParameter(stack, new(text+"Parameter"), nil).ValueAsString()
	case 1:
		return awscdk.Fn_ImportValue(&text)
	case 2:
		return awscdk.Lazy_String(&lazyString{text}, nil)
	case 3:
		return new(text + "-" + *awscdk.Aws_REGION())
	}
	return &text
}

// generateCluster also reports whether the cluster supports Helm charts.
func (a *releasedApp) generateCluster() (interfacesawseks.IClusterRef, bool) {
	var name *string
	if !a.oneIn(3) {
		name = a.generateName(a.stack, "Demo")
	}
	switch a.random.IntN(8) {
	case 0:
		return awseks.NewCluster(a.stack, new("Cluster"), &awseks.ClusterProps{
			ClusterName: name, Version: awseks.KubernetesVersion_V1_34(), KubectlLayer: importKubectlLayer(a.stack),
			AuthenticationMode: awseks.AuthenticationMode_API_AND_CONFIG_MAP,
		}), true
	case 1, 2:
		return newV2Cluster(a.stack, withKubectl(a.fixture), func(p *awseksv2.ClusterProps) {
			p.ClusterName = name
			p.DefaultCapacity = new(1.0)
		}), true
	case 3, 4:
		cluster := newCfnCluster(a.stack, "API")
		cluster.SetName(name)
		if name == nil && a.oneIn(2) {
			a.later = append(a.later, func() { cluster.SetName(new("late")) })
		}
		return cluster, false
	case 5:
		return awseks.CfnCluster_FromClusterName(a.stack, new("Cluster"), a.generateName(a.stack, "Named")), false
	}
	return importKubectlCluster(a.fixture, true), true
}

func (a *releasedApp) generateControllerProps(stack awscdk.Stack, cluster interfacesawseks.IClusterRef) *controllerProps {
	props := &controllerProps{Cluster: cluster, KarpenterVersion: stringSlice("1.0.8", "1.9.0", "1.14.1")[a.random.IntN(3)]}
	switch a.random.IntN(5) {
	case 0:
		props.Role = newPodIdentityRole(a.stack, "OwnController")
	case 1:
		props.Role = awsiam.Role_FromRoleName(stack, new("OwnController"), a.generateName(stack, "controller"), nil)
	}
	switch a.random.IntN(5) {
	case 0:
		props.InterruptionQueue = awssqs.NewQueue(a.stack, new("OwnQueue"), nil)
	case 1:
		props.InterruptionQueue = importQueue(a.fixture)
	case 2:
		props.OmitInterruptionQueue = true
	}
	props.ManageInstanceProfiles = a.oneIn(3)
	return props
}

func (a *releasedApp) generateNodeProps(stack awscdk.Stack, id string, shared awsiam.IRole) *nodeProps {
	switch a.random.IntN(8) {
	case 0:
		return &nodeProps{RoleName: a.generateName(stack, id+"Named")}
	case 1:
		return &nodeProps{Role: awsiam.Role_FromRoleName(stack, new(id+"Import"), a.generateName(stack, id+"Imported"), nil)}
	case 2:
		return &nodeProps{Role: importRole(stack, id+"Import", "role/Team/"+id)}
	case 3:
		return &nodeProps{Role: awsiam.Role_FromRoleArn(stack, new(id+"Import"), awscdk.Fn_ImportValue(&id), nil)}
	case 4, 5:
		return &nodeProps{Role: shared}
	}
	return &nodeProps{}
}

func (a *releasedApp) build() {
	a.stage = a.app
	if a.oneIn(4) {
		a.stage = awscdk.NewStage(a.app, new("Prod"), nil)
	}
	if !a.oneIn(3) {
		a.region = region
	}
	a.stack = newStack(a.stage, "Base", a.region)
	cluster, supportsCharts := a.generateCluster()
	shared := newWorkerRole(a.stack, "Shared", "/")

	platformScope := a.nextStack("Platform")
	controller := k.NewKarpenterControllerIdentity(platformScope, "Controller", a.generateControllerProps(platformScope, cluster))
	var addOn *k.KarpenterAddOn
	if supportsCharts {
		addOn = k.NewKarpenterAddOn(platformScope, "AddOn", &k.KarpenterAddOnProps{Controller: controller})
	}
	for _, id := range stringSlice("Zeta", "Alpha", "Mid")[:1+a.random.IntN(3)] {
		stack := a.nextStack(id + "Stack")
		props := a.generateNodeProps(stack, id, shared)
		props.Cluster, props.ControllerRole = cluster, controller.Role()
		nodes := k.NewKarpenterNodeIdentity(constructs.NewConstruct(stack, new(id+"Team")), id, props)
		if a.oneIn(6) && stack == a.stack {
			awseks.NewCfnNodegroup(stack, new(id+"Group"), &awseks.CfnNodegroupProps{
				ClusterName: cluster.ClusterRef().ClusterName, NodeRole: nodes.Role().RoleArn(), Subnets: &[]any{"subnet-1"},
			})
		}
		if addOn != nil {
			name := strings.ToLower(id)
			class := addOn.AddNodeClass(name, &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})
			addOn.AddNodePool(name, &k.NodePoolProps{NodeClass: class})
		}
	}
	for _, statement := range a.later {
		statement()
	}
}

// listIdentifiers lists each resource of an assembly by logical id and physical name,
// except CDK's cluster, provider and nested stack resources.
func listIdentifiers(t *testing.T, outdir string) []string {
	type template struct {
		Resources map[string]struct {
			Type       string
			Properties object
		}
	}
	var lines []string
	files := slices.Concat(must(filepath.Glob(outdir+"/*.template.json")), must(filepath.Glob(outdir+"/*/*.template.json")))
	for _, file := range files {
		if strings.Contains(file, "awscdkawseks") {
			continue
		}
		for id, resource := range decodeJSON[template](t, readTextFile(t, file)).Resources {
			isAgent := resource.Type == "AWS::EKS::Addon"
			if strings.HasPrefix(id, "Cluster") && !isAgent || resource.Type == "AWS::CloudFormation::Stack" {
				continue
			}
			line := strings.TrimSuffix(filepath.Base(file), ".template.json") + " " + id
			for _, property := range stringSlice("Name", "PolicyName", "ManagedPolicyName", "QueueName", "Release", "Path") {
				if name := resource.Properties[property]; name != nil {
					line += " " + marshalJSON(name)
				}
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

func synthReleasedApp(t *testing.T, seed uint64) string {
	f := newFixtureWithContext(t, false, object{"@aws-cdk/core:failSynthOnValidationErrors": false, "@aws-cdk/aws-ec2:restrictDefaultSecurityGroup": false})
	app := &releasedApp{fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
	app.build()
	return *f.app.Synth(nil).Directory()
}

// The first release, commit 09bc2b5, wrote testdata/released-ids.txt from these same apps. Never refresh it.
// The seeds that it omits generate cyclic stack dependencies. One line is omitted: in app 3, whose cluster
// is named late, that release missed the node group and wrote a second access entry for its role.
func TestRandomAppsKeepTheirReleasedIDs(t *testing.T) {
	released := map[string][]string{}
	for line := range strings.Lines(readTextFile(t, "testdata", "released-ids.txt")) {
		seed, identifier, _ := strings.Cut(strings.TrimSpace(line), " ")
		released[seed] = append(released[seed], identifier)
	}
	for _, seed := range slices.Sorted(maps.Keys(released)) {
		t.Run(seed, func(t *testing.T) {
			now := listIdentifiers(t, synthReleasedApp(t, must(strconv.ParseUint(seed, 10, 64))))
			// The patches that keep the CRDs' owner, and the update guard, are the only resources added since that release.
			now = slices.DeleteFunc(now, func(line string) bool {
				return strings.Contains(line, "CRDOwner") || strings.Contains(line, guardPrefix)
			})
			assertEqualJSON(t, now, released[seed])
		})
	}
}

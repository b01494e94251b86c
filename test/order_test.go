package test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawseks"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
)

// A dependencyGraph maps each logical id to its direct dependencies.
type dependencyGraph map[string][]string

var referencePattern = regexp.MustCompile(`"Ref":"(\w+)"|"Fn::GetAtt":\["(\w+)"`)

// buildDependencyGraph reads DependsOn and references. Each resource also depends on all resources of its stack's dependencies.
func buildDependencyGraph(stacks ...awscdk.Stack) dependencyGraph {
	resources := func(stack awscdk.Stack) object {
		all, _ := (*assertions.Template_FromStack(stack, nil).ToJSON())["Resources"].(object) // This also fails on a dependency cycle.
		return all
	}
	g := dependencyGraph{}
	for _, stack := range stacks {
		stackResources := resources(stack)
		var earlier []string
		for _, dependency := range *stack.Dependencies() {
			for id := range resources(dependency) {
				earlier = append(earlier, id)
			}
		}
		for id, resource := range stackResources {
			g[id] = slices.Clone(earlier)
			explicit, _ := resource.(object)["DependsOn"].([]any)
			for _, other := range explicit {
				g[id] = append(g[id], strings.Trim(marshalJSON(other), `"`))
			}
			for _, match := range referencePattern.FindAllStringSubmatch(marshalJSON(resource), -1) {
				g[id] = append(g[id], match[1]+match[2])
			}
		}
	}
	return g
}

func (g dependencyGraph) findLogicalIDs(t *testing.T, pattern string) (ids []string) {
	t.Helper()
	for id := range g {
		if regexp.MustCompile(pattern).MatchString(id) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		t.Fatalf("no resource matches %s", pattern)
	}
	return ids
}

// assertDependsOn checks that the resources matching later depend, directly or transitively, on all resources matching each pattern in earlier.
func (g dependencyGraph) assertDependsOn(t *testing.T, later string, earlier ...string) {
	t.Helper()
	reached := map[string]bool{}
	for queue := g.findLogicalIDs(t, later); len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if !reached[next] {
				reached[next], queue = true, append(queue, next)
			}
		}
	}
	for _, pattern := range earlier {
		for _, id := range g.findLogicalIDs(t, pattern) {
			if !reached[id] {
				t.Errorf("%s does not depend on %s", later, id)
			}
		}
	}
}

func TestResourcesDependOnPrerequisites(t *testing.T) {
	// The stacks of the controller, the node identity and the add-on; the cluster is in 0.
	layouts := map[string][3]int{"one stack": {0, 0, 0}, "separate Karpenter stack": {1, 1, 1}, "one stack per construct": {1, 2, 3}, "separate node identity stack": {0, 1, 0}}
	for _, kind := range stringSlice("awseks", "awseksv2", "aws-auth") {
		for name, layout := range layouts {
			if kind == "aws-auth" && name != "one stack" {
				continue
			}
			t.Run(kind+", "+name, func(t *testing.T) {
				f := newFixture(t)
				stacks := []awscdk.Stack{f.stack}
				for _, id := range stringSlice("B", "C", "D")[:slices.Max(layout[:])] {
					stacks = append(stacks, newStack(f.app, id, region))
				}
				var cluster interfacesawseks.IClusterRef
				var addGroup func()
				access := "^KarpenterNodeAccess"
				if kind == "awseksv2" {
					c := newV2Cluster(f.stack, withKubectl(f))
					cluster, addGroup = c, func() { c.AddNodegroupCapacity(new("System"), nil) }
				} else {
					mode := awseks.AuthenticationMode_API_AND_CONFIG_MAP
					if kind == "aws-auth" {
						mode, access = "", "^ClusterAwsAuth"
					}
					c := newV1Cluster(f.stack, mode)
					cluster, addGroup = c, func() { c.AddNodegroupCapacity(new("System"), nil) }
				}
				controller := k.NewKarpenterControllerIdentity(stacks[layout[0]], "Controller", &controllerProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
				nodes := k.NewKarpenterNodeIdentity(stacks[layout[1]], "Nodes", &nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
				addOn := k.NewKarpenterAddOn(stacks[layout[2]], "AddOn", &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: k.LogicalIDsByPath})
				pool := addOn.AddNodePool("p", &k.NodePoolProps{NodeClass: addOn.AddNodeClass("c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})})
				awscdk.NewCfnWaitConditionHandle(stacks[len(stacks)-1], new("Workload"), nil).Node().AddDependency(pool)
				addGroup() // The node group is deliberately added after the add-on.

				g := buildDependencyGraph(stacks...)
				policies := "^Controller(Nodes|Cluster)Policy"
				g.assertDependsOn(t, "^AddOnChart", "^AddOnCRDs", policies, "PodIdentityAssociation", "PodIdentityAgent", "^ClusterNodegroupSystem")
				g.assertDependsOn(t, "NodeClassc", "^AddOnChart", policies, "^NodesPassRole", "^NodesInstanceProfile", "^NodesRole", access)
				g.assertDependsOn(t, "NodePoolp", "NodeClassc")
				g.assertDependsOn(t, "^Workload", "NodePoolp")
				f.assertWarnings()
				assertEqualJSON(t, k.AuditOf(f.app).Findings(), []any{})
			})
		}
	}
}

func TestAuditRequiresComputeForController(t *testing.T) {
	f := newFixture(t)
	f.installAddOn(controllerProps{Cluster: newV2Cluster(f.stack, withKubectl(f))}, k.KarpenterAddOnProps{})
	f.assertFinding("no-compute", "no node group", "AddNodegroupCapacity")

	for namespace, warning := range map[string][]string{"kube-system": nil, "apps": {"no node group"}} {
		f = newFixture(t)
		cluster := newV2Cluster(f.stack, withKubectl(f))
		f.installAddOn(controllerProps{Cluster: cluster, Credentials: k.CredentialsIRSA}, k.KarpenterAddOnProps{})
		addFargateProfile(cluster, namespace, map[string]*string{})
		buildDependencyGraph(f.stack).assertDependsOn(t, "^AddOnChart", "^ClusterfargateprofileProfile", "OidcProvider")
		f.assertFinding("no-compute", warning...)
	}
}

func TestStackLayoutsHaveNoCycles(t *testing.T) {
	// The stacks of the cluster, the controller, the node identity and the add-on; "A/N" is nested in A.
	for _, layout := range []string{"A A/N A/N A", "A A A/N A", "A A A A/N", "A A B A/N", "A/N A/N B A", "A/N A/M A/L A/M", "A A C B"} {
		t.Run(layout, func(t *testing.T) {
			f := newFixture(t)
			stacks := map[string]awscdk.Stack{}
			in := func(part int) awscdk.Stack {
				path := strings.Fields(layout)[part]
				top, nested, isNested := strings.Cut(path, "/")
				if stacks[top] == nil {
					stacks[top] = newStack(f.app, top, region)
				}
				if isNested && stacks[path] == nil {
					stacks[path] = awscdk.NewNestedStack(stacks[top], &nested, nil)
				}
				return stacks[path]
			}
			f.stack = in(0)
			cluster := newV2Cluster(f.stack, withKubectl(f))
			cluster.AddNodegroupCapacity(new("System"), nil)
			controller := k.NewKarpenterControllerIdentity(in(1), "Controller", &controllerProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
			nodes := k.NewKarpenterNodeIdentity(in(2), "Nodes", &nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
			addOn := k.NewKarpenterAddOn(in(3), "AddOn", &k.KarpenterAddOnProps{Controller: controller})
			addOn.AddNodePool("p", &k.NodePoolProps{NodeClass: addOn.AddNodeClass("c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})})
			for _, stack := range stacks {
				buildDependencyGraph(stack)
			}
			assertEqualJSON(t, k.AuditOf(f.app).Findings(), []any{})
		})
	}
}

func TestIAMInAnEarlierStack(t *testing.T) {
	f := newFixture(t)
	roles := f.stack
	role := newPodIdentityRole(roles, "Role")
	nodes := f.newNodeIdentity("Nodes", nodeProps{ControllerRole: role, ClusterAccess: k.ClusterAccessNone})
	f.stack = newStack(f.app, "Later", region)
	addOn := k.NewKarpenterAddOn(f.stack, "AddOn", &k.KarpenterAddOnProps{Controller: f.newControllerIdentity(controllerProps{Cluster: importKubectlCluster(f, true), Role: role})})
	addOn.AddNodeClass("c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})
	buildDependencyGraph(roles, f.stack).assertDependsOn(t, "^AddOnNodeClass", "^NodesPassRole")
}

func TestChartDoesNotDependOnLaterStackNodeGroup(t *testing.T) {
	f := newFixture(t)
	clusterStack := f.stack
	cluster := newV2Cluster(clusterStack, withKubectl(f))
	cluster.AddNodegroupCapacity(new("System"), nil)
	f.stack = newStack(f.app, "Karpenter", region)
	i := f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{})
	awseksv2.NewNodegroup(newStack(f.app, "Later", region), new("Group"), &awseksv2.NodegroupProps{Cluster: cluster, NodeRole: i.identity.Role()})
	buildDependencyGraph(clusterStack, f.stack).assertDependsOn(t, "^AddOnChart", "^ClusterNodegroupSystem")

	assertPanicsWith(t, func() {
		k.NewKarpenterAddOn(clusterStack, "TooEarly", &k.KarpenterAddOnProps{Controller: i.controller})
	}, "deployed after this one")
}

func TestFargateSelectorMatchesPodLabels(t *testing.T) {
	for credentials, expected := range map[k.Credentials][]string{k.CredentialsIRSA: nil, k.CredentialsPodIdentity: {"pod-identity-on-fargate error"}} {
		f := newFixture(t)
		cluster := addFargateProfile(newV2Cluster(f.stack, withKubectl(f)), "kube-system", map[string]*string{"compute": new("fargate")})
		f.installAddOn(controllerProps{Cluster: cluster, Credentials: credentials}, k.KarpenterAddOnProps{
			HelmValues: object{"podLabels": object{"compute": "fargate"}, "dnsPolicy": "Default"},
		})
		if assertEqualJSON(t, f.listFindingSeverities(), expected); expected == nil {
			f.assertWarnings()
		}
	}
}

func TestFargateSelectorMatchesReleaseName(t *testing.T) {
	for release, warning := range map[string][]string{"scaler": nil, "": {"no node group"}} {
		f := newFixture(t)
		cluster := addFargateProfile(newV2Cluster(f.stack, withKubectl(f)), "kube-system", map[string]*string{"app.kubernetes.io/instance": new("scaler")})
		f.installAddOn(controllerProps{Cluster: cluster, Credentials: k.CredentialsIRSA}, k.KarpenterAddOnProps{ReleaseName: release})
		f.assertFinding("no-compute", warning...)
	}
}

func TestFargateLabelsOnAnAwseksCluster(t *testing.T) {
	for label, warning := range map[string][]string{"fargate": nil, "other": {"no node group"}} {
		f := newFixture(t)
		cluster := newV1Cluster(f.stack, "")
		cluster.AddFargateProfile(new("Profile"), &awseks.FargateProfileOptions{
			Selectors: &[]*awseks.Selector{{Namespace: new("kube-system"), Labels: &map[string]*string{"compute": &label}}},
		})
		f.installAddOn(controllerProps{Cluster: cluster, Credentials: k.CredentialsIRSA}, k.KarpenterAddOnProps{HelmValues: object{"podLabels": object{"compute": "fargate"}}})
		f.assertFinding("no-compute", warning...)
	}
}

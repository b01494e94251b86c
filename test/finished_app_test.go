package test

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// These tests modify the app after the library's constructors have run: with lazy values, setters, aspects and overrides.

// lazyList is a producer for awscdk.Lazy_List.
type lazyList struct{ items []string }

func (l *lazyList) Produce() *[]*string { return jsii.Strings(l.items...) }

// funcAspect is an aspect that calls visit for each construct.
type funcAspect struct{ visit func(constructs.IConstruct) }

func (v *funcAspect) Visit(c constructs.IConstruct) { v.visit(c) }

func getCfnRole(role awsiam.IRole) awsiam.CfnRole { return role.Node().DefaultChild().(awsiam.CfnRole) }

func getCfnCluster(cluster awseksv2.Cluster) awseksv2.CfnCluster {
	return cluster.Node().DefaultChild().(awseksv2.CfnCluster)
}

func addCfnNodeGroup(scope constructs.Construct, cluster, roleARN *string) {
	awseks.NewCfnNodegroup(scope, new("Group"), &awseks.CfnNodegroupProps{ClusterName: cluster, NodeRole: roleARN, Subnets: &[]any{"subnet-1"}})
}

func TestLazyClusterNameResolvesInPolicyTrustAndChart(t *testing.T) {
	f := newFixture(t)
	name := &lazyString{"unfinished"}
	cluster := awseksv2.Cluster_FromClusterAttributes(f.stack, new("C"), &awseksv2.ClusterAttributes{
		ClusterName: awscdk.Lazy_String(name, nil), KubectlProvider: importKubectlCluster(f, false).KubectlProvider(),
	})
	f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{HelmValues: object{"settings": object{"clusterName": "final"}}})
	name.value = "final"

	f.assertDecision(audit.Allowed, "controller", "eks:DescribeCluster", "arn:aws:eks:"+region+":"+account+":cluster/final")
	assertContains(t, marshalJSON(f.getControllerTrustPolicy()), "cluster/final")
	assertContains(t, marshalJSON(f.findResource(chartType, "AddOnChart").Properties["Values"]), `clusterName\":\"final`)
	assertEqualJSON(t, strings.Contains(marshalJSON(f.synthTemplate().ToJSON()), "unfinished"), false)
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestLazyRoleNameResolvesInWarning(t *testing.T) {
	f := newFixture(t)
	name := &lazyString{"unfinished"}
	f.newNodeIdentity("Nodes", nodeProps{
		ControllerRole: newPodIdentityRole(f.stack, "C").WithoutPolicyUpdates(nil),
		Role:           awsiam.Role_FromRoleName(f.stack, new("R"), awscdk.Lazy_String(name, nil), nil),
	})
	name.value = "final"
	f.assertWarnings("role/final")
}

func TestDefaultSubnetsResolveAtSynth(t *testing.T) {
	f := newFixture(t)
	vpc := awsec2.NewVpc(f.stack, new("Vpc"), &awsec2.VpcProps{MaxAzs: new(3.0), NatGateways: new(1.0)})
	cluster := newV2Cluster(f.stack, withKubectl(f), func(p *awseksv2.ClusterProps) { p.Vpc = vpc })
	ids := &lazyList{}
	getCfnCluster(cluster).SetResourcesVpcConfig(&awseksv2.CfnCluster_ResourcesVpcConfigProperty{SubnetIds: awscdk.Lazy_List(ids, nil)})
	ids.items = append(ids.items, *(*vpc.PrivateSubnets())[0].SubnetId())
	f.installAddOn(controllerProps{Cluster: cluster}, k.KarpenterAddOnProps{}).addDefaultClass(object{})
	ids.items = append(ids.items, *(*vpc.PrivateSubnets())[2].SubnetId())

	for _, value := range []any{f.findManifest("AddOnNodeClass").Spec["subnetSelectorTerms"], f.findResource("AWS::EKS::Cluster", "").Properties["ResourcesVpcConfig"]} {
		assertContains(t, marshalJSON(value), "PrivateSubnet1", "PrivateSubnet3")
		assertEqualJSON(t, strings.Contains(marshalJSON(value), "PrivateSubnet2"), false)
	}
}

func TestRoleNameSetAfterConstructorIsUsed(t *testing.T) {
	for name, rename := range map[string]func(*fixture, awsiam.CfnRole){
		"SetRoleName": func(_ *fixture, role awsiam.CfnRole) { role.SetRoleName(new("late")) },
		"override":    func(_ *fixture, role awsiam.CfnRole) { role.AddPropertyOverride(new("RoleName"), "late") },
		"aspect": func(f *fixture, role awsiam.CfnRole) {
			awscdk.Aspects_Of(f.app).Add(&funcAspect{func(c constructs.IConstruct) {
				if c == constructs.IConstruct(role) {
					role.SetRoleName(new("late"))
				}
			}}, &awscdk.AspectOptions{Priority: new(5000.0)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			rename(f, getCfnRole(f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack)}).Role()))
			f.assertPassRole(audit.Allowed, iamARN+"role/late")
			assertEqualJSON(t, f.findResource(accessEntryType, "").Properties["PrincipalArn"], iamARN+"role/late")
			assertEqualJSON(t, f.listFindingSeverities(), nil)
		})
	}
}

// With or without aspect stabilization, reconcile includes the constructs that an aspect adds anywhere in the tree.
func TestNodeGroupAddedByAspectIsDetected(t *testing.T) {
	for _, stabilized := range []bool{true, false} {
		f := newFixtureWithContext(t, false, object{"@aws-cdk/core:aspectStabilization": stabilized})
		role := newWorkerRole(f.stack, "R", "/")
		f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack), Role: role})
		last := newStack(f.app, "Last", region)
		awscdk.Aspects_Of(last).Add(&funcAspect{func(c constructs.IConstruct) {
			if c == constructs.IConstruct(last) {
				addCfnNodeGroup(last, new("demo"), role.RoleArn())
			}
		}}, nil)
		f.assertResourceCount(accessEntryType, 0)
	}
}

func TestClusterNamedAfterConstructorKeepsNodeGroups(t *testing.T) {
	f := newFixture(t)
	cluster, role := newV2Cluster(f.stack, withKubectl(f)), newWorkerRole(f.stack, "R", "/")
	cluster.AddNodegroupCapacity(new("System"), &awseksv2.NodegroupOptions{NodeRole: role})
	controller := f.newControllerIdentity(controllerProps{Cluster: cluster})
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: role})
	k.NewKarpenterAddOn(f.stack, "AddOn", &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: k.LogicalIDsByPath})
	getCfnCluster(cluster).SetName(new("late"))

	buildDependencyGraph(f.stack).assertDependsOn(t, "^AddOnChart", "^ClusterNodegroupSystem")
	assertEqualJSON(t, strings.Contains(marshalJSON(f.synthTemplate().ToJSON()), "KarpenterNodeAccess"), false)
	f.assertDecision(audit.Allowed, "controller", "eks:DescribeCluster", "arn:aws:eks:"+region+":"+account+":cluster/late")
	f.assertWarnings()
}

func TestClusterRenamedAfterConstructorFailsSynth(t *testing.T) {
	for name, rename := range map[string]func(awseksv2.CfnCluster){
		"override": func(c awseksv2.CfnCluster) { c.AddPropertyOverride(new("Name"), "second") },
		"SetName":  func(c awseksv2.CfnCluster) { c.SetName(new("second")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cluster := newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) { p.ClusterName = new("first") })
			f.stack = newStack(f.app, "Later", region)
			f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: f.newControllerIdentity(controllerProps{Cluster: cluster}).Role()})
			rename(getCfnCluster(cluster))
			assertContains(t, strings.Join(f.listFindingSeverities(), ","), "cluster-renamed error")
			assertPanicsWith(t, func() { f.app.Synth(nil) }, "first", "second", "ClusterName")
		})
	}

	// The fix: omit ClusterName from the cluster's props.
	f := newFixture(t)
	cluster := newV2Cluster(f.stack)
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: f.newControllerIdentity(controllerProps{Cluster: cluster}).Role()})
	getCfnCluster(cluster).AddPropertyOverride(new("Name"), "second")
	assertEqualJSON(t, f.listFindingSeverities(), nil)
	assertContains(t, marshalJSON(f.getControllerTrustPolicy()), "cluster/second")
}

func TestCfnClusterConfigSetAfterConstructorIsUsed(t *testing.T) {
	f := newFixture(t)
	cluster := newCfnCluster(f.stack, "")
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, RoleName: new("nodes")})
	cluster.SetAccessConfig(&awseks.CfnCluster_AccessConfigProperty{AuthenticationMode: new("API")})
	cluster.SetKubernetesNetworkConfig(&awseks.CfnCluster_KubernetesNetworkConfigProperty{IpFamily: new("ipv6")})
	f.assertResourceCount(accessEntryType, 1)
	f.assertDecision(audit.Allowed, "nodes", "ec2:AssignIpv6Addresses", "*")
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestLibraryMetadataIsMergedWithUserMetadata(t *testing.T) {
	f := newFixture(t)
	controller := f.newControllerIdentity(controllerProps{})
	controller.Role().AddToPrincipalPolicy(awsiam.PolicyStatement_FromJson(object{"Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "*"}))
	f.stack.TemplateOptions().SetMetadata(&object{"Owner": "platform"})
	assertContains(t, strings.Join(f.listFindingSeverities(), ","), "request-denied error")
	metadata := decodeJSON[struct{ Metadata object }](t, readTextFile(t, *f.app.Outdir(), "Main.template.json")).Metadata
	assertEqualJSON(t, []any{metadata["Owner"], metadata["KarpenterIdentity"] != nil}, []any{"platform", true})
}

func TestRemovedOrDisabledIdentityHasNoFindings(t *testing.T) {
	for name, disableConstruct := range map[string]func(*fixture, constructs.IConstruct){
		"removed": func(f *fixture, c constructs.IConstruct) { f.stack.Node().TryRemoveChild(c.Node().Id()) },
		"under a false condition": func(f *fixture, c constructs.IConstruct) {
			falseCondition := awscdk.NewCfnCondition(f.stack, new("No"+*c.Node().Id()), &awscdk.CfnConditionProps{Expression: awscdk.Fn_ConditionEquals("a", "b")})
			awscdk.Aspects_Of(c).Add(&funcAspect{func(c constructs.IConstruct) {
				if resource, ok := c.(awscdk.CfnResource); ok {
					resource.CfnOptions().SetCondition(falseCondition)
				}
			}}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cluster, shared := importCluster(f.stack), newWorkerRole(f.stack, "Shared", "/")
			controller := f.newControllerIdentity(controllerProps{Cluster: cluster})
			disableConstruct(f, f.newNodeIdentity("Own", nodeProps{Cluster: cluster, ControllerRole: controller.Role()}))
			disableConstruct(f, f.newNodeIdentity("First", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: shared}))
			disableConstruct(f, f.newNodeIdentity("Brought", nodeProps{
				Cluster: cluster, ControllerRole: controller.Role(), Role: importRole(f.stack, "R", "role/brought"),
				InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileName(f.stack, new("P"), new("brought")),
			}))
			f.newNodeIdentity("Second", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: shared})
			disableConstruct(f, k.NewKarpenterControllerIdentity(f.stack, "Spare", &controllerProps{Cluster: cluster, KarpenterVersion: "1.14", Namespace: "spare"}))
			assertEqualJSON(t, f.listFindingSeverities(), nil)
			f.assertWarnings()
			// The remaining identity owns the shared access entry.
			assertEqualJSON(t, f.findResource(accessEntryType, "").Properties["PrincipalArn"], f.findResource("AWS::IAM::Role", "Shared").ARN)
		})
	}
}

func TestInvalidManifestInOtherStackKeepsFindings(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{PermissionsBoundary: newBoundaryWithoutSSM(t, f.stack)})
	awscdk.NewCfnResource(newStack(f.app, "Other", region), new("Odd"), &awscdk.CfnResourceProps{
		Type: new(manifestType), Properties: &object{"ClusterName": "other", "Manifest": "[{not: [json"},
	})
	assertContains(t, strings.Join(f.listFindingSeverities(), ","), "request-denied error")
}

func TestAuditIncludesInputAddedAfterFindings(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
	k.AuditOf(f.app).AddSCP("harmless", []byte(`{"Statement": {"Effect": "Deny", "Action": "organizations:*", "Resource": "*"}}`))
	f.app.Synth(nil)
	k.AuditOf(f.app).AddSCP("no-fleets", []byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "*"}}`))
	assertContains(t, strings.Join(f.listFindingSeverities(), ","), "request-denied error")
	assertPanicsWith(t, func() { f.app.Synth(nil) }, "SCP no-fleets")

	f = newFixture(t)
	f.newControllerIdentity(controllerProps{})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
	f.newNodeIdentity("Nodes", nodeProps{Role: newPodIdentityRole(f.stack, "R"), ControllerRole: importRole(f.stack, "C", "role/controller")})
	assertContains(t, strings.Join(f.listFindingSeverities(), ","), "node-role-trust error")
}

func TestPendingLookupIsReported(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{Role: awsiam.Role_FromLookup(f.stack, new("R"), &awsiam.RoleLookupOptions{RoleName: new("nodes")})})
	findings := k.AuditOf(f.app).Findings()
	assertEqualJSON(t, len(findings), 1)
	assertContains(t, findings[0].Message, "did not run", "lookup", "Main/Nodes")
}

func TestPendingLookupKeepsValidationErrors(t *testing.T) {
	f := newFixture(t)
	role := awsiam.Role_FromLookup(f.stack, new("R"), &awsiam.RoleLookupOptions{RoleName: new("nodes")})
	assertPanicsWith(t, func() { f.newNodeIdentity("Nodes", nodeProps{Role: role, OS: 7}) }, "OS:")

	i := newFixture(t).installDefaultAddOn()
	assertPanicsWith(t, func() { i.addDefaultClass(object{"role": "dummy-value-for-/eks/role"}) }, "must come from Identity")
}

func TestCustomizedRolesInReportMode(t *testing.T) {
	f := newFixture(t)
	f.stack = newStack(f.app, "Custom", region)
	awsiam.Role_CustomizeRoles(f.stack, &awsiam.CustomizeRolesOptions{PreventSynthesis: new(false)})
	controller := f.newControllerIdentity(controllerProps{})
	f.newNodeIdentity("Nodes", nodeProps{ControllerRole: controller.Role()})
	f.newNodeIdentity("Windows", nodeProps{ControllerRole: controller.Role(), Role: newWorkerRole(f.stack, "R", "/"), OS: k.OSWindows})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
	f.assertWarnings()
	assertContains(t, readTextFile(t, *f.app.Outdir(), "iam-policy-report.txt"), "iam:PassRole", "ec2:CreateFleet")
}

type (
	roleWrapper    struct{ awsiam.IRole }
	keyWrapper     struct{ awskms.IKey }
	clusterWrapper struct{ awseks.ICluster }
)

func TestTypedNilPropsAreRejectedByName(t *testing.T) {
	runRejectionCases(t, map[string]rejectionCase{
		"role":    {func(f *fixture) { f.newNodeIdentity("Nodes", nodeProps{Role: (*roleWrapper)(nil)}) }, stringSlice("Main/Nodes", "Role: ", "nil")},
		"cluster": {func(f *fixture) { f.newControllerIdentity(controllerProps{Cluster: (*clusterWrapper)(nil)}) }, stringSlice("Cluster: ", "nil")},
		"in a list": {
			func(f *fixture) { f.newControllerIdentity(controllerProps{EBSKeys: []awskms.IKey{(*keyWrapper)(nil)}}) }, stringSlice("EBSKeys: ", "nil"),
		},
		"zero controller": {func(f *fixture) {
			k.NewKarpenterAddOn(f.stack, "A", &k.KarpenterAddOnProps{Controller: &k.KarpenterControllerIdentity{}})
		}, stringSlice("Controller: ", "not created by its constructor")},
		"zero identity": {func(f *fixture) {
			f.installDefaultAddOn().AddNodeClass("c", &k.NodeClassProps{Identity: &k.KarpenterNodeIdentity{}})
		}, stringSlice("Identity: ")},
		"scope": {func(*fixture) { k.NewKarpenterNodeIdentity((*k.KarpenterAddOn)(nil), "N", &nodeProps{}) }, stringSlice("scope: nil")},
	})
}

type panickingCluster struct{ awseksv2.ICluster }

func (*panickingCluster) Vpc() awsec2.IVpc { panic("a fault in Go") }

func TestAttributeLookupRecoversOnlyCDKExceptions(t *testing.T) {
	f := newFixture(t)
	i := f.installAddOn(controllerProps{Cluster: importKubectlCluster(f, true)}, k.KarpenterAddOnProps{})
	nodes := f.newNodeIdentity("Other", nodeProps{ControllerRole: i.controller.Role(), Cluster: &panickingCluster{importKubectlCluster(newSiblingFixture(f), true)}})
	defer func() { assertEqualJSON(t, recover(), "a fault in Go") }()
	k.NewNodeClass(f.stack, "c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})
}

// newSiblingFixture returns a fixture for a second stack of the same app.
func newSiblingFixture(f *fixture) *fixture {
	return &fixture{T: f.T, app: f.app, stack: newStack(f.app, "Beside", region)}
}

func TestAWSAuthCrossStackFixSynthesizes(t *testing.T) {
	f := newFixture(t)
	cluster := newV1Cluster(f.stack, "")
	cluster.AddNodegroupCapacity(new("System"), nil)
	later := newSiblingFixture(f)
	assertPanicsWith(t, func() {
		later.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: importRole(later.stack, "C", "role/c")})
	}, "move to that stack this identity, the KarpenterControllerIdentity")

	controller := f.newControllerIdentity(controllerProps{Cluster: cluster})
	nodes := f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
	addOn := k.NewKarpenterAddOn(later.stack, "AddOn", &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: k.LogicalIDsByPath})
	addOn.AddNodeClass("c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})
	buildDependencyGraph(f.stack, later.stack).assertDependsOn(t, "^AddOnNodeClass", "^ClusterAwsAuth")
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

// Values that are unresolved in a constructor are compared at synthesis, and rejected with the same error format.
func TestConflictingLazyValuesFailSynth(t *testing.T) {
	lazy := func(text string) *string { return awscdk.Lazy_String(&lazyString{text}, nil) }
	runRejectionCases(t, map[string]rejectionCase{
		"Helm values": {func(f *fixture) {
			f.installAddOn(controllerProps{}, k.KarpenterAddOnProps{HelmValues: object{"settings": object{"clusterName": lazy("other")}}})
			f.app.Synth(nil)
		}, stringSlice("KarpenterAddOn Main/AddOn", "settings.clusterName", "other", "demo")},
		"another controller": {func(f *fixture) {
			i := f.installDefaultAddOn()
			nodes := f.newNodeIdentity("Other", nodeProps{ControllerRole: awsiam.Role_FromRoleName(f.stack, new("R"), lazy("other"), nil)})
			i.AddNodeClass("c", &k.NodeClassProps{Identity: nodes, Spec: newAMIAliasSpec("al2023@latest")})
			f.app.Synth(nil)
		}, stringSlice("NodeClass Main/AddOn/NodeClass-c", "role/other", "not this add-on's controller")},
		"one role for Linux and Windows": {func(f *fixture) {
			cluster := importCluster(f.stack)
			linux := f.newNodeIdentity("Linux", nodeProps{Cluster: cluster})
			f.newNodeIdentity("Windows", nodeProps{Cluster: cluster, Role: importRole(f.stack, "R", "role/late"), OS: k.OSWindows})
			getCfnRole(linux.Role()).SetRoleName(new("late"))
			f.app.Synth(nil)
		}, stringSlice("Main/Linux", "another for Windows")},
	})
}

// Token strings repeat in the next Node.js process, so they must not be cache keys across apps.
func TestAppAfterJSIICloseSharesNoState(t *testing.T) {
	for _, name := range stringSlice("first", "second") {
		jsii.Close()
		f := newFixture(t)
		cluster := newCfnCluster(f.stack, "API")
		cluster.SetName(&name)
		assertEqualJSON(t, f.newControllerIdentity(controllerProps{Cluster: cluster}).HelmValues()["settings"].(object)["clusterName"], name)
		assertEqualJSON(t, f.listFindingSeverities(), nil)
	}
}

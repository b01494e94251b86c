package test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	guardPrefix = "KarpenterUpdateGuard"
	guardType   = "Custom::KarpenterUpdateGuard"
)

type guardProperties struct {
	Resources []object
	Declared  []struct{ Cluster, Items string }
	Allowed   []string
}

func readResources(stack awscdk.Stack) map[string]object {
	resources := map[string]object{}
	declared, _ := (*assertions.Template_FromStack(stack, nil).ToJSON())["Resources"].(object)
	for id, resource := range declared {
		resources[id], _ = resource.(object)
	}
	return resources
}

func readGuard(t *testing.T, stack awscdk.Stack) guardProperties {
	t.Helper()
	guard := readResources(stack)[guardPrefix]
	if guard == nil {
		t.Fatalf("%s has no guard", *stack.Node().Path())
	}
	return decodeJSON[guardProperties](t, marshalJSON(guard["Properties"]))
}

func (g guardProperties) findResource(t *testing.T, kind string) object {
	t.Helper()
	index := slices.IndexFunc(g.Resources, func(resource object) bool { return resource["Kind"] == kind })
	if index < 0 {
		t.Fatalf("the guard lists no %s: %v", kind, g.Resources)
	}
	return g.Resources[index]
}

func addDefaultPool(karpenter *k.Karpenter) {
	karpenter.AddNodePool("default", &k.NodePoolProps{NodeClass: karpenter.AddNodeClass("default", &k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest")})})
}

func TestGuardRunsFirstAndListsDeployedLogicalIDs(t *testing.T) {
	for _, hasAWSAuth := range []bool{false, true} {
		f := newFixtureWithContext(t, true, nil)
		props := k.KarpenterProps{}
		if hasAWSAuth {
			props.Cluster = newV1Cluster(f.stack, "")
		} else {
			props.Cluster = newDeployableCluster(f.stack, nil)
		}
		karpenter := f.newKarpenter(props)
		addDefaultPool(karpenter)
		karpenter.Nodes().InstanceProfile().Node().DefaultChild().(awscdk.CfnResource).OverrideLogicalId(new("KarpenterOwnID"))

		dependencies, resources := buildDependencyGraph(f.stack), readResources(f.stack)
		assertEqualJSON(t, dependencies[guardPrefix], stringSlice(guardPrefix+"Function"))
		for id := range resources {
			if strings.HasPrefix(id, "Karpenter") && !strings.HasPrefix(id, guardPrefix) || strings.Contains(id, "AwsAuth") {
				dependencies.assertDependsOn(t, "^"+id+"$", "^"+guardPrefix+"$")
			}
		}
		dependencies.assertDependsOn(t, "^KarpenterReleasekarpentercrd", "^"+guardPrefix+"Release")
		dependencies.assertDependsOn(t, "PodIdentityAssociation", "^"+guardPrefix+"Release")

		var kinds []any
		for _, listed := range readGuard(t, f.stack).Resources {
			kinds = append(kinds, listed["Kind"])
			if id, hasID := listed["LogicalId"].(string); hasID && resources[id] == nil {
				t.Errorf("the template has no %s", id)
			}
		}
		access := map[bool]string{false: "AccessEntry", true: "AwsAuthMapping"}[hasAWSAuth]
		assertEqualJSON(t, kinds, stringSlice(access, "InstanceProfile", "NodeClass", "NodePool", "Release"))
		assertEqualJSON(t, readGuard(t, f.stack).findResource(t, access)["Profile"], "<KarpenterOwnID>")
	}
}

func TestGuardIsReadOnlyAndIsNeverSentADelete(t *testing.T) {
	f := newFixture(t)
	addDefaultPool(f.newKarpenter(k.KarpenterProps{}))
	f.assertDecision(audit.Allowed, guardPrefix+"Role", "ec2:DescribeInstances", "*")
	f.assertDecision(audit.Denied, guardPrefix+"Role", "ec2:TerminateInstances", "*")
	f.assertDecision(audit.Denied, guardPrefix+"Role", "eks:DescribeAccessEntry", "*")
	customResourceCount := 0
	for id, resource := range readResources(f.stack) {
		if strings.HasPrefix(id, guardPrefix) && strings.HasPrefix(resource["Type"].(string), "Custom::") {
			customResourceCount++
			assertEqualJSON(t, []any{resource["DeletionPolicy"], resource["UpdateReplacePolicy"]}, stringSlice("Retain", "Retain"))
		}
	}
	assertEqualJSON(t, customResourceCount, 3)
	f.assertHasResource(guardType, object{"ServiceTimeout": "180"})
}

func TestGuardCanDescribeEntryOfProvidedRole(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack), Role: importRole(f.stack, "Role", "role/team/own")})
	entry := readGuard(t, f.stack).findResource(t, "AccessEntry")
	assertEqualJSON(t, []any{entry["Principal"], entry["ClusterName"]}, stringSlice(iamARN+"role/team/own", "demo"))
	f.assertDecision(audit.Allowed, guardPrefix+"Role", "eks:DescribeAccessEntry", "arn:aws:eks:"+region+":"+account+":access-entry/demo/role/own/1")
}

func TestGuardReadsContextKeys(t *testing.T) {
	const enabledKey, allowedKey = "karpenter-identity:updateGuard", "karpenter-identity:allowUpdate"
	install := func(context object) *fixture {
		f := newFixtureWithContext(t, false, context)
		addDefaultPool(f.newKarpenter(k.KarpenterProps{}))
		return f
	}
	for _, value := range []any{false, "false"} {
		if template := marshalJSON(readResources(install(object{enabledKey: value}).stack)); strings.Contains(template, guardPrefix) {
			t.Errorf("%#v left the guard in %s", value, template)
		}
	}
	assertEqualJSON(t, readGuard(t, install(object{enabledKey: "true", allowedKey: "OIDCProvider, NodePool"}).stack).Allowed, stringSlice("OIDCProvider", "NodePool"))
	assertPanicsWith(t, func() { install(object{enabledKey: "off"}) }, enabledKey, `"off" is not a boolean`)
	assertPanicsWith(t, func() { install(object{allowedKey: "Provider"}) }, allowedKey, "OIDCProvider")
}

func TestGuardRoleInheritsBoundaryPathAndTags(t *testing.T) {
	const boundaryARN = iamARN + "policy/limits"
	importBoundary := func(f *fixture) awsiam.IManagedPolicy {
		return awsiam.ManagedPolicy_FromManagedPolicyArn(f.stack, new("Boundary"), new(boundaryARN))
	}
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{})
	awsiam.PermissionsBoundary_Of(f.stack).Apply(importBoundary(f))
	awscdk.Tags_Of(f.app).Add(new("team"), new("web"), nil)
	role := f.findResource("AWS::IAM::Role", guardPrefix).Properties
	assertEqualJSON(t, []any{role["PermissionsBoundary"], role["Tags"]}, []any{boundaryARN, []object{{"Key": "team", "Value": "web"}}})

	f = newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{PermissionsBoundary: importBoundary(f), Path: new("/team/")})
	role = f.findResource("AWS::IAM::Role", guardPrefix).Properties
	assertEqualJSON(t, []any{role["PermissionsBoundary"], role["Path"]}, stringSlice(boundaryARN, "/team/"))
}

func TestClusterStackGuardListsObjectsOfOtherStacks(t *testing.T) {
	f := newFixture(t)
	cluster := newDeployableCluster(f.stack, nil)
	addOns, other := newStack(f.app, "AddOns", region), newStack(f.app, "Other", region)
	addDefaultPool(k.NewKarpenter(addOns, "Karpenter", &k.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.1"}))
	otherKarpenter := k.NewKarpenter(other, "Karpenter", &k.KarpenterProps{Cluster: newDeployableCluster(other, nil), KarpenterVersion: "1.14.1"})
	otherKarpenter.AddNodeClass("other", &k.NodeClassProps{Spec: newAMIAliasSpec("al2023@latest")})

	assertEqualJSON(t, readGuard(t, f.stack).Declared, []object{{"Cluster": "<ClusterEB0386A7>", "Items": "NodeClass/default NodePool/default Release/karpenter"}})
	assertEqualJSON(t, len(*f.stack.Dependencies()), 0)
	assertEqualJSON(t, len(readGuard(t, other).Declared), 0)
}

func TestGuardCoversNestedStacks(t *testing.T) {
	f := newFixtureWithContext(t, true, nil)
	cluster := newDeployableCluster(f.stack, nil)
	nested := awscdk.NewNestedStack(f.stack, new("Team"), nil)
	addDefaultPool(k.NewKarpenter(nested, "Karpenter", &k.KarpenterProps{Cluster: cluster, KarpenterVersion: "1.14.1"}))

	stackID, poolID, _ := strings.Cut(readGuard(t, f.stack).findResource(t, "NodePool")["LogicalId"].(string), "/")
	assertEqualJSON(t, []any{readResources(f.stack)[stackID]["Type"], readResources(nested)[poolID]["Type"]}, stringSlice("AWS::CloudFormation::Stack", manifestType))
	dependencies := buildDependencyGraph(f.stack)
	dependencies.assertDependsOn(t, "^"+stackID, "^"+guardPrefix+"$")
	assertEqualJSON(t, dependencies[guardPrefix], stringSlice(guardPrefix+"Function"))
}

func TestGuardComparesAClusterNameByItsDeployedValue(t *testing.T) {
	f := newFixture(t)
	name := awscdk.NewCfnParameter(f.stack, new("Name"), nil).ValueAsString()
	f.newNodeIdentity("Nodes", nodeProps{Cluster: awseksv2.Cluster_FromClusterAttributes(f.stack, new("Cluster"), &awseksv2.ClusterAttributes{ClusterName: name})})
	assertEqualJSON(t, readGuard(t, f.stack).findResource(t, "AccessEntry")["Cluster"], object{"Ref": "Name"})
}

func TestTeamTemplateChangesWhenTheControllerRoleIsReplaced(t *testing.T) {
	synthesize := func(path *string) (controllerRole object, teamTemplate string) {
		f := newFixture(t)
		controller := k.NewKarpenterControllerIdentity(f.stack, "Controller", &controllerProps{
			Cluster: importCluster(f.stack), KarpenterVersion: "1.14.1", Path: path,
		})
		team := newStack(f.app, "Team", region)
		k.NewKarpenterNodeIdentity(team, "Nodes", &nodeProps{ControllerRole: controller.Role()})
		return readGuard(t, f.stack).findResource(t, "ControllerRole"), marshalJSON(readResources(team))
	}
	oldRole, oldTeam := synthesize(nil)
	newRole, newTeam := synthesize(new("/karpenter/"))
	assertContains(t, oldTeam, "Fn::GetStackOutput")
	if oldTeam == newTeam || oldRole["Name"] == newRole["Name"] {
		t.Errorf("the team's template or the guard's %v is unchanged", newRole)
	}
}

func TestSharedClusterResourcesAreRetained(t *testing.T) {
	f := newFixture(t)
	f.newKarpenter(k.KarpenterProps{Cluster: newDeployableCluster(f.stack, nil), AddOn: &k.KarpenterAddOnProps{RemovalPolicy: awscdk.RemovalPolicy_DESTROY}})
	f.assertHasResource("AWS::EKS::Addon", object{"AddonName": "eks-pod-identity-agent", "PreserveOnDelete": true})
	crds := f.findResource(chartType, "KarpenterReleasekarpentercrd")
	assertEqualJSON(t, readResources(f.stack)[crds.LogicalID]["DeletionPolicy"], "Retain")
	assertEqualJSON(t, decodeJSON[object](t, crds.Properties["Values"]), object{"additionalAnnotations": object{"helm.sh/resource-policy": "keep"}})

	f = newFixture(t)
	f.newKarpenter(k.KarpenterProps{KarpenterVersion: "1.1.0"})
	assertEqualJSON(t, f.findResource(chartType, "KarpenterReleasekarpentercrd").Properties["Values"], nil)

	f = newFixture(t)
	f.newKarpenter(k.KarpenterProps{Cluster: newDeployableCluster(f.stack, nil), Controller: &controllerProps{Credentials: k.CredentialsIRSA}})
	provider := readGuard(t, f.stack).findResource(t, "OIDCProvider")
	assertEqualJSON(t, []any{provider["Required"], readResources(f.stack)[provider["LogicalId"].(string)]["Type"]}, []any{true, "AWS::IAM::OIDCProvider"})
}

func TestAccessEntrySharedAcrossStacksIsRetained(t *testing.T) {
	for _, c := range []struct {
		name           string
		isInOtherStack bool
		secondAccess   k.ClusterAccess
		expectedPolicy any
	}{
		{name: "two identities in one stack"},
		{name: "two stacks", isInOtherStack: true, expectedPolicy: "RetainExceptOnCreate"},
		{name: "two stacks, one with ClusterAccessNone", isInOtherStack: true, secondAccess: k.ClusterAccessNone, expectedPolicy: "RetainExceptOnCreate"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			ownerStack := f.stack
			props := nodeProps{Cluster: newV2Cluster(f.stack), Role: newWorkerRole(f.stack, "Shared", "/"), ControllerRole: f.ensureControllerRole()}
			f.newNodeIdentity("First", props)
			if c.isInOtherStack {
				f.stack = newStack(f.app, "Team", region)
			}
			props.ClusterAccess = c.secondAccess
			f.newNodeIdentity("Second", props)
			entry := f.findResource(accessEntryType, "")
			assertEqualJSON(t, readResources(ownerStack)[entry.LogicalID]["DeletionPolicy"], c.expectedPolicy)
		})
	}
}

func TestStableIdentitiesHaveTheLogicalIDsOfAKarpenter(t *testing.T) {
	listIDs := func(f *fixture) (ids []string) {
		resources := readResources(f.stack)
		for _, id := range slices.Sorted(maps.Keys(resources)) {
			ids = append(ids, id+" "+marshalJSON(resources[id]["Properties"].(object)["PolicyName"]))
		}
		return ids
	}
	f := newFixture(t)
	importKey(f, "Key", keyARN).GrantDecrypt(f.newKarpenter(k.KarpenterProps{Controller: &controllerProps{InterruptionQueue: importQueue(f)}}).Nodes())
	expected := listIDs(f)

	for _, wrapperID := range stringSlice("", "Team") {
		f := newFixture(t)
		cluster, scope := importKubectlCluster(f, true), constructs.Construct(f.stack)
		if wrapperID != "" {
			scope = constructs.NewConstruct(scope, &wrapperID)
		}
		controller := k.NewKarpenterControllerIdentity(scope, cmp.Or(wrapperID, "Any"), &controllerProps{
			Cluster: cluster, KarpenterVersion: "1.14.1", InterruptionQueue: importQueue(f), LogicalIDs: k.LogicalIDsStable,
		})
		nodes := k.NewKarpenterNodeIdentity(scope, "Nodes", &nodeProps{Cluster: cluster, ControllerRole: controller.Role(), LogicalIDs: k.LogicalIDsStable})
		importKey(f, "Key", keyARN).GrantDecrypt(nodes)
		k.NewKarpenterAddOn(scope, "AddOn", &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: k.LogicalIDsStable})
		assertEqualJSON(t, listIDs(f), expected)
	}
}

func TestLogicalIDsOfIdentitiesAreValidated(t *testing.T) {
	runRejectionCases(t, map[string]rejectionCase{
		"invalid value":     {build: func(f *fixture) { f.newNodeIdentity("Nodes", nodeProps{LogicalIDs: 9}) }, expectedSubstrings: stringSlice("LogicalIDs: 9")},
		"under a Karpenter": {build: func(f *fixture) { f.newKarpenter(k.KarpenterProps{Nodes: &nodeProps{LogicalIDs: k.LogicalIDsByPath}}) }, expectedSubstrings: stringSlice("always stable")},
		"same id as a Karpenter's": {
			build: func(f *fixture) {
				cluster := importKubectlCluster(f, true)
				karpenter := f.newKarpenter(k.KarpenterProps{Cluster: cluster})
				f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: karpenter.Controller().Role(), LogicalIDs: k.LogicalIDsStable})
			},
			expectedSubstrings: stringSlice("Main/Karpenter/Nodes has the same id and cluster", "another id"),
		},
	})
}

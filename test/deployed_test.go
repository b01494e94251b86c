package test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// These tests compare the templates of a deployed stack and of its next version.

// kubernetesIDs returns the logical ids of the stack's charts and manifests.
func (f *fixture) kubernetesIDs() []string {
	var ids []string
	for _, kind := range stringSlice(chartType, manifestType) {
		ids = slices.AppendSeq(ids, maps.Keys(*f.synthTemplate().FindResources(&kind, nil)))
	}
	slices.Sort(ids)
	return ids
}

// A platformApp describes the edits to an app. Its zero value is the deployed app.
type platformApp struct {
	addOnID, clusterName, release string
	wrapped, swapped, namedLate   bool
}

func (p platformApp) synthLogicalIDs(t *testing.T, scheme k.LogicalIDs) []string {
	f := newFixture(t)
	cluster := newV2Cluster(f.stack, withKubectl(f), func(props *awseksv2.ClusterProps) {
		if p.clusterName != "" && !p.namedLate {
			props.ClusterName = &p.clusterName
		}
	})
	controller := f.newControllerIdentity(controllerProps{Cluster: cluster})
	var scope constructs.Construct = f.stack
	if p.wrapped {
		scope = constructs.NewConstruct(scope, new("Wrapper"))
	}
	addOn := k.NewKarpenterAddOn(scope, "AddOn"+p.addOnID, &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: scheme, ReleaseName: p.release})
	if p.namedLate {
		getCfnCluster(cluster).SetName(&p.clusterName)
	}
	platformStack := f.stack
	f.stack = newStack(f.app, "Team", region)
	identities := []*k.KarpenterNodeIdentity{
		f.newNodeIdentity("Blue", nodeProps{Cluster: cluster, ControllerRole: controller.Role()}),
		f.newNodeIdentity("Green", nodeProps{Cluster: cluster, ControllerRole: controller.Role()}),
	}
	if p.swapped {
		slices.Reverse(identities)
	}
	class := addOn.AddNodeClass("a-b", &k.NodeClassProps{Identity: identities[0], Spec: newAMIAliasSpec("al2023@latest")})
	addOn.AddNodeClass("ab", &k.NodeClassProps{Identity: identities[1], Spec: newAMIAliasSpec("al2023@latest")})
	addOn.AddNodePool("ab", &k.NodePoolProps{NodeClass: class})
	team := f.kubernetesIDs()
	f.stack = platformStack
	return append(f.kubernetesIDs(), team...)
}

func TestStableIDsSurviveOrdinaryEdits(t *testing.T) {
	deployed := platformApp{}.synthLogicalIDs(t, k.LogicalIDsStable)
	// Deployed stacks have these logical ids. They must never change.
	assertEqualJSON(t, deployed, stringSlice(
		"KarpenterReleasekarpenter12708EB21FE85E30", "KarpenterReleasekarpentercrdED3050072B2BD76E",
		"KarpenterNodeClassab45AC898B9396072C", "KarpenterNodeClassabB4550FBD48B938EC", "KarpenterNodePoolab3BB677A02F152F27",
	))
	byPath := platformApp{}.synthLogicalIDs(t, k.LogicalIDsByPath)
	for name, edited := range map[string]platformApp{"renamed": {addOnID: "2"}, "wrapped": {wrapped: true}, "other identities": {swapped: true}} {
		assertEqualJSON(t, edited.synthLogicalIDs(t, k.LogicalIDsStable), deployed)
		if slices.Equal(edited.synthLogicalIDs(t, k.LogicalIDsByPath), byPath) {
			t.Errorf("%s: the edit does not change the ids of LogicalIDsByPath, so the case tests nothing", name)
		}
	}
	assertEqualJSON(t, platformApp{}.synthLogicalIDs(t, 0), byPath)

	named := platformApp{clusterName: "demo"}.synthLogicalIDs(t, k.LogicalIDsStable)
	assertEqualJSON(t, named, stringSlice(
		"KarpenterReleasekarpenter3A948A229347474A", "KarpenterReleasekarpentercrd84CCF165C4AD2691",
		"KarpenterNodeClassab04B3EBC583FAD8FD", "KarpenterNodeClassabAEA5919DE37CE6F3", "KarpenterNodePoolabA875C7F5209FA539",
	))
	assertEqualJSON(t, platformApp{clusterName: "demo", namedLate: true}.synthLogicalIDs(t, k.LogicalIDsStable), named)
	otherRelease := platformApp{clusterName: "demo", release: "other"}.synthLogicalIDs(t, k.LogicalIDsStable)
	assertEqualJSON(t, []bool{otherRelease[0] == named[0], otherRelease[2] == named[2]}, []bool{false, true})
}

func TestRemovalPolicySetsDeletionPolicy(t *testing.T) {
	policies := func(f *fixture) map[string]any {
		found := map[string]any{}
		for _, kind := range stringSlice(chartType, manifestType) {
			for id, resource := range *f.synthTemplate().FindResources(&kind, nil) {
				found[id[:len(id)-8]] = (*resource)["DeletionPolicy"]
			}
		}
		return found
	}
	f := newFixture(t)
	i := f.installAddOn(controllerProps{}, k.KarpenterAddOnProps{AdoptExisting: true})
	i.AddNodePool("p", &k.NodePoolProps{NodeClass: i.addDefaultClass(object{})})
	assertEqualJSON(t, policies(f), object{"AddOnCRDs": "Retain", "AddOnChart": "Retain", "AddOnNodeClassdefaultManifest": "Retain", "AddOnNodePoolpManifest": "Retain"})
	f.assertWarnings()

	f = newFixture(t)
	i = f.installDefaultAddOn()
	i.AddNodePool("p", &k.NodePoolProps{NodeClass: i.addDefaultClass(object{}), RemovalPolicy: awscdk.RemovalPolicy_RETAIN})
	assertEqualJSON(t, policies(f), object{"AddOnCRDs": "Retain", "AddOnChart": "Delete", "AddOnNodeClassdefaultManifest": "Delete", "AddOnNodePoolpManifest": "Retain"})

	assertPanicsWith(t, func() {
		newFixture(t).installAddOn(controllerProps{}, k.KarpenterAddOnProps{AdoptExisting: true, RemovalPolicy: awscdk.RemovalPolicy_RETAIN_ON_UPDATE_OR_DELETE})
	}, "conflicts with AdoptExisting")

	assertPanicsWith(t, func() {
		newFixture(t).installAddOn(controllerProps{}, k.KarpenterAddOnProps{RemovalPolicy: awscdk.RemovalPolicy_SNAPSHOT, LogicalIDs: 9})
	}, "RemovalPolicy: SNAPSHOT", "LogicalIDs: 9")
}

func TestClusterAccessWithNodeGroupOnCreatedRole(t *testing.T) {
	build := func(access k.ClusterAccess, withGroup bool) *fixture {
		f := newFixture(t)
		nodes := f.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(f.stack), ClusterAccess: access})
		if withGroup {
			addCfnNodeGroup(f.stack, new("demo"), nodes.Role().RoleArn())
		}
		return f
	}
	deployed := build(0, false).findResource(accessEntryType, "")

	f := build(0, true)
	f.assertResourceCount(accessEntryType, 0)
	assertContains(t, readGuard(t, f.stack).Declared[0].Items, "AccessEntry/Main:NodesRole") // So the guard rejects this as an update.

	f = build(k.ClusterAccessOwnEntry, true)
	entry := f.findResource(accessEntryType, "")
	assertEqualJSON(t, []any{entry.LogicalID, entry.Properties["Type"]}, []any{deployed.LogicalID, deployed.Properties["Type"]})
	buildDependencyGraph(f.stack).assertDependsOn(t, "^Group", "^KarpenterNodeAccess")
	f.assertWarnings()

	f = build(k.ClusterAccessNodeGroup, true)
	f.assertResourceCount(accessEntryType, 0)
	f.assertWarnings()
	assertEqualJSON(t, f.listFindingSeverities(), nil)

	assertPanicsWith(t, func() { build(k.ClusterAccessNodeGroup, false).app.Synth(nil) }, "no managed node group", "ClusterAccessNone")
	assertPanicsWith(t, func() {
		f := newFixture(t)
		role := newWorkerRole(f.stack, "R", "/")
		addCfnNodeGroup(f.stack, new("demo"), role.RoleArn())
		later := newSiblingFixture(f)
		later.newNodeIdentity("Nodes", nodeProps{Cluster: importCluster(later.stack), Role: role, ClusterAccess: k.ClusterAccessOwnEntry})
		f.app.Synth(nil)
	}, "Main/Group", "use ClusterAccessNodeGroup")
}

func TestOtherKarpenterVersionKeepsPermissionsOnDowngrade(t *testing.T) {
	for other, expected := range map[string]audit.Outcome{"": audit.Denied, "1.14.1": audit.Allowed} {
		f := newFixture(t)
		f.installAddOn(controllerProps{KarpenterVersion: "1.6.2", OtherKarpenterVersion: other}, k.KarpenterAddOnProps{})
		f.assertDecision(expected, "controller", "iam:ListInstanceProfiles", "*")
		f.assertDecision(expected, "controller", "ec2:DescribeInstanceStatus", "*", "aws:RequestedRegion", region)
		f.assertResourceCount(eventRuleType, map[audit.Outcome]float64{audit.Denied: 4, audit.Allowed: 5}[expected])
		f.assertHasResource(chartType, object{"Release": "karpenter", "Version": "1.6.2"})
		assertEqualJSON(t, f.listFindingSeverities(), nil)
	}
	assertPanicsWith(t, func() { newFixture(t).newControllerIdentity(controllerProps{OtherKarpenterVersion: "latest"}) }, "OtherKarpenterVersion:")
}

// This test runs the CDK CLI offline, on a cluster whose name is a deploy-time token.
func TestCDKDiffListsGrantedActions(t *testing.T) {
	synthesize := func(reboot bool) string {
		f := newFixture(t)
		f.stack = newStack(f.app, "Anywhere", "")
		cluster := newCfnCluster(f.stack, "API")
		cluster.SetName(nil)
		f.newControllerIdentity(controllerProps{Cluster: cluster, KarpenterVersion: "1.15", AllowNodeReboot: reboot})
		return *f.app.Synth(nil).Directory()
	}
	deployed := filepath.Join(synthesize(false), "Anywhere.template.json")
	command := exec.CommandContext(t.Context(), "make", "-s", "-C", "..", "cdk",
		"ARGS=diff Anywhere --security-only --no-color --template "+deployed+" --app "+synthesize(true))
	command.Env = append(os.Environ(), "CI=true")
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	_, changes, _ := strings.Cut(string(out), "IAM Statement Changes")
	assertContains(t, changes, "ec2:RebootInstances")
}

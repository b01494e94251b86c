package test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/spec"
)

// A revision is one state of a user's program. The zero value is the one that is deployed first.
type revision struct {
	addOnID, nodesID  string
	controller        controllerProps
	nodes             nodeProps
	addOn             k.KarpenterAddOnProps
	tags              object
	gitOps, nodeGroup bool
	// ownStack puts everything but the cluster into a stack of its own, and teamStack the class and the pool.
	ownStack, teamStack bool
	teamLifecycle       k.NodePoolProps
	// acknowledgedRule is acknowledged on the stack Main.
	acknowledgedRule string
	omitsGuard       bool
}

// synthesize returns the revision's cloud assembly directory.
func (r revision) synthesize(t *testing.T) string {
	t.Helper()
	f := newFixtureWithContext(t, false, object{updateGuardKey: !r.omitsGuard})
	cluster := newV2Cluster(f.stack, withKubectl(f))
	cluster.AddNodegroupCapacity(new("System"), nil)
	if r.acknowledgedRule != "" {
		awscdk.Validations_Of(f.stack).Acknowledge(&awscdk.Acknowledgment{Id: new("KarpenterIdentity::" + r.acknowledgedRule), Reason: new("test")})
	}
	stack := f.stack
	if r.ownStack {
		stack = newStack(f.app, "Karpenter", region)
	}
	r.controller.Cluster, r.controller.KarpenterVersion = cluster, cmp.Or(r.controller.KarpenterVersion, "1.14.1")
	r.addOn.Controller = k.NewKarpenterControllerIdentity(stack, "Controller", &r.controller)
	r.nodes.Cluster, r.nodes.ControllerRole = cluster, r.addOn.Controller.Role()
	nodes := k.NewKarpenterNodeIdentity(stack, cmp.Or(r.nodesID, "Nodes"), &r.nodes)
	if r.nodeGroup {
		cluster.AddNodegroupCapacity(new("Extra"), &awseksv2.NodegroupOptions{NodeRole: nodes.Role()})
	}
	var addOn interface {
		AddNodeClass(name string, props *k.NodeClassProps) *k.NodeClass
		AddNodePool(name string, props *k.NodePoolProps) *k.NodePool
	}
	if r.gitOps {
		addOn = k.NewKarpenterGitOps(stack, cmp.Or(r.addOnID, "GitOps"), &k.KarpenterGitOpsProps{Controller: r.addOn.Controller})
	} else {
		r.addOn.LogicalIDs = cmp.Or(r.addOn.LogicalIDs, k.LogicalIDsByPath)
		addOn = k.NewKarpenterAddOn(stack, cmp.Or(r.addOnID, "AddOn"), &r.addOn)
	}
	class := k.NodeClassProps{Identity: nodes, Spec: object{"amiSelectorTerms": []any{object{"alias": "al2023@latest"}}, "tags": r.tags}}
	if r.teamStack {
		team, pool := newStack(f.app, "Team", region), r.teamLifecycle
		class.AdoptExisting, class.RemovalPolicy = pool.AdoptExisting, pool.RemovalPolicy
		pool.NodeClass = k.NewNodeClass(team, "general", &class)
		k.NewNodePool(team, "web", &pool)
	} else {
		addOn.AddNodePool("web", &k.NodePoolProps{NodeClass: addOn.AddNodeClass("general", &class)})
	}
	return *f.app.Synth(nil).Directory()
}

// assertDiffFindings checks the severity and rule of each error and warning that diff reports for deploying next over deployed.
func assertDiffFindings(t *testing.T, deployed, next string, expected ...string) {
	t.Helper()
	report := must(audit.Diff(audit.Input{Paths: stringSlice(deployed)}, audit.Input{Paths: stringSlice(next)}))
	var actual []string
	for _, f := range report.Findings {
		if f.Severity != audit.SeverityInfo {
			actual = append(actual, string(f.Severity)+" "+f.Rule)
		}
	}
	slices.Sort(actual)
	if !slices.Equal(slices.Compact(actual), expected) {
		t.Errorf("expected %q, got: %s", expected, formatReport(report))
	}
}

const retainPolicy = awscdk.RemovalPolicy_RETAIN

// The deployed app has no guard, so of these edits only one that installs the release again is rejected.
func TestDiffOfCommonEdits(t *testing.T) {
	deployed := revision{omitsGuard: true}.synthesize(t)
	for name, c := range map[string]struct {
		next     revision
		expected []string
	}{
		"no change":       {revision{}, nil},
		"the add-on's id": {revision{addOnID: "Other"}, stringSlice("error guard-rejects")},
		"stable ids in one step": {revision{addOn: k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable, AdoptExisting: true}},
			stringSlice("error deleted-while-declared")},
		"the release's name": {revision{addOn: k.KarpenterAddOnProps{ReleaseName: "scaler"}}, stringSlice("error release-renamed")},
		"the namespace":      {revision{controller: controllerProps{Namespace: "karpenter"}}, stringSlice("error release-renamed")},
		"a node group":       {revision{nodeGroup: true}, stringSlice("error access-lost")},
		"a node group with ClusterAccessOwnEntry": {revision{nodeGroup: true, nodes: nodeProps{ClusterAccess: k.ClusterAccessOwnEntry}}, nil},
		"tags":              {revision{tags: object{"team": "a"}}, stringSlice("warning nodes-replaced")},
		"the identity's id": {revision{nodesID: "Other"}, stringSlice("error access-lost", "warning nodes-replaced")},
		"the node role's name": {revision{nodes: nodeProps{RoleName: new("nodes")}},
			stringSlice("error access-lost", "warning permission-gap")},
		"the controller's role": {revision{controller: controllerProps{RoleName: new("controller")}},
			stringSlice("warning permission-gap")},
		"an upgrade":                             {revision{controller: controllerProps{KarpenterVersion: "1.15.0"}}, nil},
		"a downgrade":                            {revision{controller: controllerProps{KarpenterVersion: "1.11.0"}}, stringSlice("warning permission-gap")},
		"a downgrade with OtherKarpenterVersion": {revision{controller: controllerProps{KarpenterVersion: "1.11.0", OtherKarpenterVersion: "1.14.1"}}, nil},
		"GitOps in one step":                     {revision{gitOps: true}, stringSlice("error deleted-while-declared")},
		"IRSA":                                   {revision{controller: controllerProps{Credentials: k.CredentialsIRSA}}, nil},
	} {
		t.Run(name, func(t *testing.T) { assertDiffFindings(t, deployed, c.next.synthesize(t), c.expected...) })
	}
}

func TestDiffOfAnUpgradeThatMayReplaceNodes(t *testing.T) {
	assertDiffFindings(t, revision{controller: controllerProps{KarpenterVersion: "1.11.0"}}.synthesize(t), revision{}.synthesize(t), "warning version-changed")
}

func TestDiffAcceptsSafeMigrationSteps(t *testing.T) {
	adopting := k.NodePoolProps{AdoptExisting: true, RemovalPolicy: retainPolicy}
	for name, revisions := range map[string][]revision{
		"to stable ids, and then a rename": {
			{},
			{addOn: k.KarpenterAddOnProps{RemovalPolicy: retainPolicy}},
			{addOn: k.KarpenterAddOnProps{RemovalPolicy: retainPolicy, LogicalIDs: k.LogicalIDsStable, AdoptExisting: true}},
			{addOn: k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable}},
			{addOn: k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable}, addOnID: "Other"},
		},
		"to a team's stack": {
			{addOn: k.KarpenterAddOnProps{RemovalPolicy: retainPolicy}},
			{teamStack: true, teamLifecycle: adopting},
			{teamStack: true},
		},
		"downgrade": {
			{controller: controllerProps{KarpenterVersion: "1.11.0", OtherKarpenterVersion: "1.14.1"}},
			{controller: controllerProps{KarpenterVersion: "1.11.0"}},
		},
		"to GitOps, and then a rename": {
			{addOn: k.KarpenterAddOnProps{RemovalPolicy: retainPolicy}}, {gitOps: true}, {gitOps: true, addOnID: "Other"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			deployed := revisions[0].synthesize(t)
			for _, r := range revisions[1:] {
				next := r.synthesize(t)
				assertDiffFindings(t, deployed, next)
				deployed = next
			}
		})
	}
}

// A template from get-template has neither its stack name nor the other stacks that it references.
func TestDiffOfEachFetchedStack(t *testing.T) {
	deployed := revision{ownStack: true, teamStack: true}
	changed := deployed
	changed.addOnID, changed.tags = "Other", object{"team": "a"}
	unchanged, next := deployed.synthesize(t), changed.synthesize(t)
	for stack, expected := range map[string][]string{
		"Main": nil, "Karpenter": stringSlice("error guard-rejects"), "Team": stringSlice("warning nodes-replaced"),
	} {
		fetched := filepath.Join(t.TempDir(), "deployed.json")
		if err := os.WriteFile(fetched, []byte(`{"TemplateBody": `+readTextFile(t, unchanged, stack+".template.json")+`}`), 0o600); err != nil {
			t.Fatal(err)
		}
		assertEqualJSON(t, must(audit.Diff(audit.Input{Paths: stringSlice(fetched)}, audit.Input{Paths: stringSlice(unchanged)})).Findings, []any{})
		assertDiffFindings(t, fetched, next, expected...)
	}
}

// The program is the one that wrote format-1.json, with that release's default requirements, as the changelog advises.
func TestDiffOfAnUpgradeOfThisLibrary(t *testing.T) {
	f := newFixture(t)
	i := f.installAddOn(controllerProps{EBSKeys: []awskms.IKey{importKey(f, "Key", keyARN)}}, k.KarpenterAddOnProps{})
	i.AddNodePool("default", &k.NodePoolProps{NodeClass: i.addDefaultClass(object{}), Spec: newTypedPool(
		spec.In(spec.LabelCapacityType, spec.OnDemand), spec.In(spec.LabelArch, spec.AMD64), spec.In(spec.LabelOS, spec.Linux),
	)})
	unnamed := newCfnCluster(constructs.NewConstruct(f.stack, new("Unnamed")), "API")
	unnamed.SetName(nil)
	second := k.NewKarpenterControllerIdentity(f.stack, "Second", &controllerProps{
		Cluster: unnamed, KarpenterVersion: "1.0", InterruptionQueue: importQueue(f),
	})
	f.newNodeIdentity("Brought", nodeProps{Cluster: unnamed, ControllerRole: second.Role(), Role: importRole(f.stack, "Role", "role/own")})
	app, deployedTemplate := f.app, "testdata/format-1.json"

	cdkOut := *app.Synth(nil).Directory()
	if err := audit.SafeChange(deployedTemplate, cdkOut); err != nil {
		t.Fatal(err)
	}
}

func TestDiffAppliesAcknowledgementsExceptToLostNodes(t *testing.T) {
	deployed := revision{omitsGuard: true}.synthesize(t)
	drifted := revision{tags: object{"team": "a"}, acknowledgedRule: "nodes-replaced"}
	assertEqualJSON(t, audit.SafeChange(deployed, drifted.synthesize(t)), nil)
	moved := revision{addOn: k.KarpenterAddOnProps{LogicalIDs: k.LogicalIDsStable, AdoptExisting: true}, acknowledgedRule: "deleted-while-declared"}
	assertContains(t, fmt.Sprint(audit.SafeChange(deployed, moved.synthesize(t), "deleted-while-declared")), "Nodes are lost", "error deleted-while-declared")
}

func TestSafeChange(t *testing.T) {
	deployed, next := revision{}.synthesize(t), revision{tags: object{"team": "a"}}.synthesize(t)
	err := audit.SafeChange(deployed, next)
	if err == nil {
		t.Fatal("SafeChange returned nil for a change that replaces every node")
	}
	assertContains(t, err.Error(), "nodes-replaced", "AddOn/NodeClass-general", "pool web", "Fix:")
	assertEqualJSON(t, audit.SafeChange(deployed, next, "nodes-replaced"), nil)
	assertContains(t, audit.SafeChange(deployed, next, "node-replaced").Error(), "no such rule")
	assertContains(t, audit.SafeChange("missing.json", next).Error(), "missing.json")
}

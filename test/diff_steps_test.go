package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	allowUpdateKey = "karpenter-identity:allowUpdate"
	updateGuardKey = "karpenter-identity:updateGuard"
	referencesKey  = "@aws-cdk/core:defaultCrossStackReferences"
)

func diffDirs(deployedDir, nextDir string) *audit.Report {
	return must(audit.Diff(audit.Input{Paths: stringSlice(deployedDir)}, audit.Input{Paths: stringSlice(nextDir)}))
}

// formatReport returns the verdict, the errors and the warnings.
func formatReport(report *audit.Report) string {
	var text strings.Builder
	text.WriteString(report.Verdict)
	for _, f := range report.Findings {
		if f.Severity != audit.SeverityInfo {
			fmt.Fprintf(&text, "\n  %s %s: %s", f.Severity, f.Rule, f.Message)
		}
	}
	return text.String()
}

// Each case is an edit that the guard rejects, and the deployments that diff's fix recommends.
func TestDiffAcceptsTheStepsForEachRejectedEdit(t *testing.T) {
	type step struct {
		app      editableApp
		warnings []string
	}
	replaced := stringSlice("warning nodes-replaced")
	roleName, strong, both := new("controller"), object{referencesKey: "strong"}, object{referencesKey: "both"}
	for _, c := range []struct {
		name               string
		deployed, rejected editableApp
		code, fix          string
		steps              []step
	}{
		{
			name: "a pool moves to another stack", rejected: editableApp{webStack: teamStack}, code: "still-declared", fix: "AdoptExisting",
			steps: []step{
				{app: editableApp{removalPolicy: retainPolicy}},
				{app: editableApp{webStack: teamStack, adoptExisting: true}},
				{app: editableApp{webStack: teamStack}},
			},
		},
		{
			name: "a retained pool moves to a nested stack", deployed: editableApp{removalPolicy: retainPolicy},
			rejected: editableApp{webStack: nestedStack}, code: "rollback-deletes", fix: "AdoptExisting",
			steps: []step{{app: editableApp{webStack: nestedStack, adoptExisting: true}}, {app: editableApp{webStack: nestedStack}}},
		},
		{
			name: "GitOps replaces the add-on", rejected: editableApp{isGitOps: true}, code: "still-declared", fix: "for GitOps",
			steps: []step{{app: editableApp{removalPolicy: retainPolicy}}, {app: editableApp{isGitOps: true}}},
		},
		{
			name: "a provided profile, with a new class", deployed: editableApp{isUnified: true},
			rejected: editableApp{isUnified: true, identity: providedProfile}, code: "identity-in-use", fix: "AddNodeIdentity",
			steps: []step{
				{app: editableApp{isUnified: true, hasSecondIdentity: true, hasSecondClass: true}, warnings: replaced},
				{app: editableApp{isUnified: true, identity: providedProfile, hasSecondClass: true, omitsGeneralClass: true}},
			},
		},
		{
			name: "a provided profile, with the same class, on aws-auth", deployed: editableApp{cluster: clusterAWSAuth, isUnified: true},
			rejected: editableApp{cluster: clusterAWSAuth, isUnified: true, hasSecondIdentity: true, generalUsesSecond: true},
			code:     "identity-not-deployed", fix: "deploy the second identity alone",
			steps: []step{
				{app: editableApp{cluster: clusterAWSAuth, isUnified: true, hasSecondIdentity: true}},
				{app: editableApp{cluster: clusterAWSAuth, isUnified: true, hasSecondIdentity: true, generalUsesSecond: true}, warnings: replaced},
				{app: editableApp{cluster: clusterAWSAuth, isUnified: true, identity: providedProfile}},
			},
		},
		{
			name: "a node group takes the role", rejected: editableApp{hasNodeGroup: true}, code: "access-still-needed", fix: "ClusterAccessOwnEntry",
			steps: []step{{app: editableApp{hasNodeGroup: true, clusterAccess: k.ClusterAccessOwnEntry}}},
		},
		{
			name:     "the owner of a shared entry is removed",
			deployed: editableApp{karpenterStack: platformStack, identity: sharedRole, hasTeam: true, teamIdentity: sharedRole, teamStack: teamStack, clusterAccess: k.ClusterAccessNone, webStack: teamStack},
			rejected: editableApp{karpenterStack: platformStack, identity: sharedRole, webStack: teamStack}, code: "entry-exists", fix: "ClusterAccessNone",
			steps: []step{
				{app: editableApp{
					karpenterStack: platformStack, identity: sharedRole, clusterAccess: k.ClusterAccessNone,
					hasTeam: true, teamIdentity: sharedRole, teamStack: teamStack, retainsTeamEntry: true, webStack: teamStack,
				}},
				{app: editableApp{karpenterStack: platformStack, identity: sharedRole, clusterAccess: k.ClusterAccessNone, webStack: teamStack}, warnings: stringSlice("warning removed")},
			},
		},
		{
			name: "the OIDC provider is kept", deployed: editableApp{credentials: k.CredentialsIRSA}, code: "oidc-provider", fix: "OpenIdConnectProvider()",
			steps: []step{{app: editableApp{keepsOIDCProvider: true}}},
		},
		{
			name: "the OIDC provider is deleted", deployed: editableApp{credentials: k.CredentialsIRSA}, code: "oidc-provider", fix: "allowUpdate=OIDCProvider",
			steps: []step{{app: editableApp{context: object{allowUpdateKey: "OIDCProvider"}}, warnings: stringSlice("warning removed")}, {}},
		},
		{
			name:     "the controller's role is replaced under strong references",
			deployed: editableApp{context: strong, hasTeam: true, teamStack: teamStack},
			rejected: editableApp{context: strong, hasTeam: true, teamStack: teamStack, controllerRoleName: roleName},
			code:     "controller-role", fix: "defaultCrossStackReferences=both",
			steps: []step{
				{app: editableApp{context: both, hasTeam: true, teamStack: teamStack}},
				{
					app:      editableApp{context: object{referencesKey: "both", allowUpdateKey: "ControllerRole"}, hasTeam: true, teamStack: teamStack, controllerRoleName: roleName},
					warnings: stringSlice("warning permission-gap"),
				},
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			deployedDir := c.deployed.synthesize(t).dir
			report := diffDirs(deployedDir, c.rejected.synthesize(t).dir)
			if report.Count(audit.SeverityError) != 1 || report.Count(audit.SeverityWarning) > 0 {
				t.Fatalf("expected only the guard's rejection, got: %s", formatReport(report))
			}
			assertContains(t, report.Verdict+report.Findings[0].Message+report.Findings[0].Fix, "rejected before anything changes", "["+c.code+"]", c.fix)
			for _, s := range c.steps {
				nextDir := s.app.synthesize(t).dir
				assertDiffFindings(t, deployedDir, nextDir, s.warnings...)
				deployedDir = nextDir
			}
		})
	}
}

func TestDiffReportsChangesNotRejectedByGuard(t *testing.T) {
	unguarded := object{updateGuardKey: false}
	for _, c := range []struct {
		name           string
		deployed, next editableApp
		verdict        string
		expected       []string
	}{
		{
			name: "the deployed app has no guard", deployed: editableApp{context: unguarded}, next: editableApp{webStack: teamStack},
			verdict: "Nodes are lost: those of pool web.", expected: stringSlice("error deleted-while-declared"),
		},
		{
			name: "the guard is turned off", next: editableApp{context: unguarded, webStack: teamStack},
			verdict: "Nodes are lost: those of pool web.", expected: stringSlice("error deleted-while-declared"),
		},
		{
			name: "the kind is allowed", next: editableApp{context: object{allowUpdateKey: "NodePool"}, webStack: teamStack},
			verdict: "Nodes are lost: those of pool web.", expected: stringSlice("error deleted-while-declared"),
		},
		{
			name: "an earlier stack is deployed", deployed: editableApp{hasTeam: true, teamStack: teamStack},
			next:     editableApp{hasTeam: true, teamStack: teamStack, teamIdentity: namedRole, omitsWebPool: true},
			verdict:  "The update guard rejects the deployment, but other stacks can change first. Nodes are drained: those of pool web.",
			expected: stringSlice("error guard-rejects", "warning removed"),
		},
		{
			name: "a strong reference", deployed: editableApp{context: object{referencesKey: "strong"}, hasTeam: true, teamStack: teamStack},
			next: editableApp{
				context: object{referencesKey: "strong", allowUpdateKey: "ControllerRole"}, hasTeam: true, teamStack: teamStack, controllerRoleName: new("controller"),
			},
			verdict: "The deployment fails.", expected: stringSlice("error export-in-use", "warning permission-gap"),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			deployedDir, nextDir := c.deployed.synthesize(t).dir, c.next.synthesize(t).dir
			assertDiffFindings(t, deployedDir, nextDir, c.expected...)
			assertEqualJSON(t, diffDirs(deployedDir, nextDir).Verdict, c.verdict)
		})
	}
}

func TestDiffAcceptsMovingKarpenter(t *testing.T) {
	for _, c := range []struct {
		name string
		// changesName imports the cluster by its name before the move, and by a parameter after it.
		changesName, changesStack bool
		// parameterDefault is the default value of that parameter, or nil.
		parameterDefault any
	}{
		{name: "to another stack", changesStack: true},
		{name: "from a name to a token", changesName: true},
		{name: "from a name to a token whose value is known", changesName: true, parameterDefault: "demo"},
	} {
		// A nil oldAddOn or newAddOn omits that Karpenter.
		synthesize := func(t *testing.T, oldAddOn, newAddOn *k.KarpenterAddOnProps) string {
			f := newFixture(t)
			var oldCluster, newCluster awseksv2.ICluster
			if c.changesName {
				oldCluster, newCluster = importKubectlCluster(f, true), importClusterByParameter(f.stack, c.parameterDefault)
			} else {
				defined := newV2Cluster(f.stack, withKubectl(f))
				defined.AddNodegroupCapacity(new("System"), nil)
				oldCluster, newCluster = defined, defined
			}
			install := func(stack awscdk.Stack, id string, props *k.KarpenterProps) {
				props.KarpenterVersion = "1.14.1"
				karpenter := k.NewKarpenter(stack, id, props)
				karpenter.AddNodePool("web", &k.NodePoolProps{NodeClass: karpenter.AddNodeClass("general", &k.NodeClassProps{Spec: newTagSelectorClassSpec()})})
			}
			if oldAddOn != nil {
				install(f.stack, "Karpenter", &k.KarpenterProps{Cluster: oldCluster, AddOn: oldAddOn})
			}
			if stack := f.stack; newAddOn != nil {
				if c.changesStack {
					stack = newStack(f.app, "Target", region)
				}
				install(stack, "Moved", &k.KarpenterProps{Cluster: newCluster, AddOn: newAddOn, Controller: &controllerProps{ServiceAccountName: "karpenter-moved"}})
			}
			return *f.app.Synth(nil).Directory()
		}
		t.Run(c.name, func(t *testing.T) {
			deployed, moved := synthesize(t, &k.KarpenterAddOnProps{}, nil), synthesize(t, nil, &k.KarpenterAddOnProps{})
			both := synthesize(t, &k.KarpenterAddOnProps{RemovalPolicy: retainPolicy}, &k.KarpenterAddOnProps{AdoptExisting: true})
			assertDiffFindings(t, deployed, moved, "error guard-rejects")
			assertDiffFindings(t, deployed, both, "warning nodes-replaced")
			assertDiffFindings(t, both, moved)
		})
	}
}

func TestDiffPredictsNoRejectionOfAnotherClusterAfterTheAddOnIsRemoved(t *testing.T) {
	synthesize := func(clusterName string, hasAddOn bool) string {
		f := newFixture(t)
		cluster := newV2Cluster(f.stack, withKubectl(f), func(props *awseksv2.ClusterProps) { props.ClusterName = &clusterName })
		cluster.AddNodegroupCapacity(new("System"), nil)
		controller := f.newControllerIdentity(controllerProps{Cluster: cluster, KarpenterVersion: "1.14.1"})
		f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: controller.Role()})
		if hasAddOn {
			k.NewKarpenterAddOn(f.stack, "AddOn", &k.KarpenterAddOnProps{Controller: controller})
		}
		return *f.app.Synth(nil).Directory()
	}
	assertDiffFindings(t, synthesize("old", false), synthesize("new", true), "error cluster-replaced")
}

func importClusterByParameter(stack awscdk.Stack, defaultValue any) awseksv2.ICluster {
	return awseksv2.Cluster_FromClusterAttributes(stack, new("ClusterByParameter"), &awseksv2.ClusterAttributes{
		ClusterName: awscdk.NewCfnParameter(stack, new("ClusterName"), &awscdk.CfnParameterProps{Default: defaultValue}).ValueAsString(),
		KubectlProvider: awseksv2.KubectlProvider_FromKubectlProviderAttributes(stack, new("KubectlByParameter"),
			&awseksv2.KubectlProviderAttributes{ServiceToken: new("arn:aws:lambda:" + region + ":" + account + ":function:kubectl")}),
	})
}

func TestDiffKeepsTheEntryOfADeletedNodeGroup(t *testing.T) {
	deployed := editableApp{cluster: clusterV1, hasNodeGroup: true}
	next := editableApp{cluster: clusterV1, clusterAccess: k.ClusterAccessNone}
	assertDiffFindings(t, deployed.synthesize(t).dir, next.synthesize(t).dir)
}

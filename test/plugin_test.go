package test

import (
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/constructs-go/constructs/v10"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const withoutSSM = `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "NotAction": "ssm:*", "Resource": "*"}]}`

func newBoundaryWithoutSSM(t *testing.T, scope constructs.Construct) awsiam.ManagedPolicy {
	return awsiam.NewManagedPolicy(scope, new("Boundary"), &awsiam.ManagedPolicyProps{
		ManagedPolicyName: new("limits"), Document: awsiam.PolicyDocument_FromJson(decodeJSON[object](t, withoutSSM)),
	})
}

// listFindingSeverities returns the rule and severity of each error and warning that synthesis reports.
func (f *fixture) listFindingSeverities() (all []string) {
	for _, finding := range k.AuditOf(f.app).Findings() {
		if finding.Severity != audit.SeverityInfo {
			all = append(all, finding.Rule+" "+string(finding.Severity))
		}
	}
	return all
}

func TestBoundaryFromAnySourceFailsSynth(t *testing.T) {
	for name, build := range map[string]func(*fixture){
		"prop": func(f *fixture) {
			f.newControllerIdentity(controllerProps{PermissionsBoundary: newBoundaryWithoutSSM(t, f.stack)})
		},
		"PermissionsBoundary_Of": func(f *fixture) {
			f.newControllerIdentity(controllerProps{})
			awsiam.PermissionsBoundary_Of(f.stack).Apply(newBoundaryWithoutSSM(t, f.stack))
		},
		"context, defined in another stack": func(f *fixture) {
			newBoundaryWithoutSSM(t, f.stack)
			f.stack = awscdk.NewStack(f.app, new("Bounded"), &awscdk.StackProps{PermissionsBoundary: awscdk.PermissionsBoundary_FromName(new("limits"))})
			f.newControllerIdentity(controllerProps{})
		},
		"nested stack": func(f *fixture) {
			limits := newBoundaryWithoutSSM(t, f.stack)
			f.stack = awscdk.NewNestedStack(awscdk.NewNestedStack(f.stack, new("Outer"), nil), new("Inner"), nil)
			f.newControllerIdentity(controllerProps{PermissionsBoundary: limits})
		},
		"stage": func(f *fixture) {
			f.newControllerIdentity(controllerProps{}) // The same names, without a boundary.
			f.stack = newStack(awscdk.NewStage(f.app, new("Prod"), nil), "Main", region)
			f.newControllerIdentity(controllerProps{PermissionsBoundary: newBoundaryWithoutSSM(t, f.stack)})
		},
		"document from Go": func(f *fixture) {
			limits := awsiam.ManagedPolicy_FromManagedPolicyName(f.stack, new("B"), new("limits"))
			f.newControllerIdentity(controllerProps{PermissionsBoundary: limits})
			k.AuditOf(f.stack).AddPolicy(*limits.ManagedPolicyArn(), []byte(withoutSSM))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			build(f)
			assertEqualJSON(t, f.listFindingSeverities(), stringSlice("request-denied error"))
			assertPanicsWith(t, func() { f.app.Synth(nil) },
				*f.stack.Node().Path()+"/Controller", "ssm:GetParameter", "permissions boundary", "failed to discover AMIs for alias")
		})
	}
}

func TestDenyFromAnotherStackFailsSynth(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{})
	awsiam.NewPolicy(newStack(f.app, "Security", region), new("Guard"), &awsiam.PolicyProps{
		Roles:    &[]awsiam.IRole{f.ensureControllerRole()},
		Document: awsiam.PolicyDocument_FromJson(object{"Statement": []any{object{"Effect": "Deny", "Action": "iam:PassRole", "Resource": "*"}}}),
	})
	// Without a controller identity, the controller's other requests are not checked.
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("role-not-passable error"))
	assertPanicsWith(t, func() { f.app.Synth(nil) }, "Main/Nodes", "explicit Deny")
}

func TestAcknowledgementSuppressesMatchingFinding(t *testing.T) {
	for id, passes := range map[string]bool{"request-denied": true, "request-denied[ssm:GetParameter]": true, "request-denied[ec2:CreateFleet]": false} {
		f := newFixture(t)
		controller := f.newControllerIdentity(controllerProps{PermissionsBoundary: newBoundaryWithoutSSM(t, f.stack)})
		awscdk.Validations_Of(controller).Acknowledge(&awscdk.Acknowledgment{Id: new("KarpenterIdentity::" + id), Reason: new("AMIs are selected by id")})
		if passes {
			assertContains(t, readTextFile(t, *f.app.Synth(nil).Directory(), "validation-report.json"), "AMIs are selected by id")
		} else {
			assertPanicsWith(t, func() { f.app.Synth(nil) }, "KarpenterIdentity::request-denied[ssm:GetParameter]")
		}
	}
}

func TestUnreadableBoundaryWarnsOnce(t *testing.T) {
	f := newFixtureWithContext(t, false, object{"@aws-cdk/core:permissionsBoundary": object{"name": "limits"}})
	f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(controllerProps{}).Role()})
	report := readTextFile(t, *f.app.Synth(nil).Directory(), "validation-report.json")
	assertContains(t, report, "policy/limits", "AddPolicy")
	assertEqualJSON(t, strings.Count(report, `"ruleName"`), 1)
}

func TestSCPsAndSnapshotsFromGo(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{})
	k.AuditOf(f.app).AddSCP("no-fleets", []byte(`{"Statement": {"Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "*"}}`))
	assertPanicsWith(t, func() { f.app.Synth(nil) }, "SCP no-fleets")
	assertPanicsWith(t, func() { k.AuditOf(f.app).AddSCP("bad", []byte("{}")) }, "bad: not a policy")

	// An import by name omits the role's IAM path, which the account snapshot contains.
	f = newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{Role: awsiam.Role_FromRoleName(f.stack, new("R"), new("nodes"), nil)})
	k.AuditOf(f.app).AddFile("account.json", []byte(readTextFile(t, "../karpenternodeidentity/audit/testdata/account.json")))
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("role-not-passable error"))
}

func TestAuditChecksOnlyLibraryConstructs(t *testing.T) {
	addUserClass := func(f *fixture, cluster awseksv2.ICluster) {
		profile := awsiam.NewInstanceProfile(f.stack, new("Own"), &awsiam.InstanceProfileProps{Role: newWorkerRole(f.stack, "OwnRole", "/")})
		cluster.AddManifest(new("Class"), &object{"kind": "EC2NodeClass", "metadata": object{"name": "own"}, "spec": object{"instanceProfile": profile.InstanceProfileName()}})
	}
	f := newFixture(t)
	cluster := importKubectlCluster(f, false)
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster})
	addUserClass(f, cluster)
	assertEqualJSON(t, f.listFindingSeverities(), nil)

	f = newFixture(t)
	cluster = importKubectlCluster(f, false)
	f.newControllerIdentity(controllerProps{Cluster: cluster})
	addUserClass(f, cluster)
	assertPanicsWith(t, func() { f.app.Synth(nil) }, "role-not-passable", "Main/Cluster/manifest-Class")
}

func TestAuditChecksProvidedRoles(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{Role: newPodIdentityRole(f.stack, "R")})
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("node-role-trust error", "node-role-permissions error", "node-role-permissions error", "node-role-permissions warning"))

	f = newFixture(t)
	f.newControllerIdentity(controllerProps{Role: newWorkerRole(f.stack, "R", "/")})
	assertEqualJSON(t, f.listFindingSeverities(), stringSlice("controller-trust error"))
}

func TestNodeIdentityWithoutClusterWarns(t *testing.T) {
	for access, expected := range map[k.ClusterAccess][]string{0: {"node-cluster-access warning"}, k.ClusterAccessNone: nil} {
		f := newFixture(t)
		f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(controllerProps{Cluster: newV2Cluster(f.stack)}).Role(), ClusterAccess: access})
		assertEqualJSON(t, f.listFindingSeverities(), expected)
	}
}

func TestVersionWarningIsReportedOnce(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{KarpenterVersion: "1.99"})
	assertEqualJSON(t, strings.Count(readTextFile(t, *f.app.Synth(nil).Directory(), "validation-report.json"), "is newer than"), 1)
}

func TestUnreadableTemplateOnlyWarns(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{})
	awscdk.NewCfnResource(f.stack, new("Odd"), &awscdk.CfnResourceProps{Type: new("AWS::IAM::Role"), Properties: &object{"RoleName": object{"Fn::Join": stringSlice("a")}}})
	assertContains(t, readTextFile(t, *f.app.Synth(nil).Directory(), "validation-report.json"), "audit-failed", "Resources.Odd")
}

func TestGitOpsFilesMatchGeneratedNames(t *testing.T) {
	f := newFixture(t)
	cluster := newV2Cluster(f.stack)
	f.newNodeIdentity("Nodes", nodeProps{Cluster: cluster, ControllerRole: f.newControllerIdentity(controllerProps{Cluster: cluster}).Role()})
	k.AuditOf(f.app).AddFile("values.yaml", []byte("settings: {clusterName: Cluster-a1, interruptionQueue: Main-Queue-b2}\nserviceAccount: {name: karpenter}"))
	k.AuditOf(f.app).AddFile("class.yaml", []byte("kind: EC2NodeClass\nspec: {instanceProfile: Main-NodesInstanceProfileE32467D2-A1b2C3d4E5f6}"))
	assertEqualJSON(t, k.AuditOf(f.app).Findings(), []any{})
}

func TestCredentialsNoneSkipsTrustCheck(t *testing.T) {
	f := newFixture(t)
	role := awsiam.NewRole(f.stack, new("R"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("eks.amazonaws.com"), nil)})
	f.newControllerIdentity(controllerProps{Role: role, Credentials: k.CredentialsNone})
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

func TestRebootFeatureGatesRequirePermission(t *testing.T) {
	for name, c := range map[string]struct {
		repair, reboot, allowed bool
		expected                []string
	}{
		"both gates, allowed":     {true, true, true, nil},
		"both gates, not allowed": {true, true, false, stringSlice("request-denied warning")},
		"repair alone":            {true, false, false, nil},
		"reboot alone":            {false, true, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			settings := object{"featureGates": object{"nodeRepair": c.repair}, "awsFeatureGates": object{"rebootForRepair": c.reboot}}
			f.installAddOn(controllerProps{KarpenterVersion: "1.15.0", AllowNodeReboot: c.allowed}, k.KarpenterAddOnProps{HelmValues: object{"settings": settings}})
			assertEqualJSON(t, f.listFindingSeverities(), c.expected)
		})
	}
}

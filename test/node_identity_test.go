package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awss3"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsssm"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func TestDefaultIdentity(t *testing.T) {
	f := newFixture(t)
	nodes := f.newNodeIdentity("Nodes", nodeProps{})
	if _, l2 := nodes.InstanceProfile().(awsiam.InstanceProfile); !l2 || nodes.InstanceProfile().Role() != nodes.Role() {
		t.Error("the profile is not an L2 construct that contains the role")
	}
	// A default policy that references the profile must not create a dependency cycle.
	nodes.Role().AddToPrincipalPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
		Actions: jsii.Strings("iam:GetInstanceProfile"), Resources: &[]*string{nodes.InstanceProfile().InstanceProfileArn()},
	}))

	role, profile := f.findResource("AWS::IAM::Role", "Nodes"), f.findResource("AWS::IAM::InstanceProfile", "Nodes")
	f.synthTemplate().HasResource(new("AWS::IAM::InstanceProfile"), object{"DependsOn": []any{guardPrefix, role.LogicalID}})
	if role.Properties["RoleName"] != nil || profile.Properties["InstanceProfileName"] != nil {
		t.Error("RoleName or InstanceProfileName is set, expected a generated name")
	}
	assertEqualJSON(t, f.stack.Resolve(nodes.NodeClassSpec(), nil), object{"instanceProfile": object{"Ref": profile.LogicalID}})
	f.assertPassRole(audit.Allowed, role.ARN)
	f.assertPassRole(audit.Denied, iamARN+"role/other")
	f.assertDecision(audit.Denied, "controller", "iam:PassRole", role.ARN, "iam:PassedToService", "lambda.amazonaws.com")
	f.assertWarnings()
}

func TestNodeIdentityUsesProvidedRoleOrProfile(t *testing.T) {
	const arn = iamARN + "role/team/own"
	profileARN := new(iamARN + "instance-profile/team/own-profile")
	for name, c := range map[string]struct {
		props    func(*fixture) nodeProps
		profiles float64
	}{
		"role": {func(f *fixture) nodeProps {
			return nodeProps{Role: importRole(f.stack, "R", "role/team/own"), InstanceProfileName: new("own-profile"), Path: new("/team/")}
		}, 1},
		"profile with its role": {func(f *fixture) nodeProps {
			return nodeProps{InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileAttributes(f.stack, new("P"),
				&awsiam.InstanceProfileAttributes{InstanceProfileArn: profileARN, Role: importRole(f.stack, "R", "role/team/own")})}
		}, 0},
		"profile with a separate Role prop": {func(f *fixture) nodeProps {
			return nodeProps{
				InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileArn(f.stack, new("P"), profileARN),
				Role:            awsiam.Role_FromRoleName(f.stack, new("R"), new("team/own"), nil),
			}
		}, 0},
		"profile and the same role imported again": {func(f *fixture) nodeProps {
			return nodeProps{
				InstanceProfile: awsiam.NewInstanceProfile(f.stack, new("P"),
					&awsiam.InstanceProfileProps{Role: importRole(f.stack, "R", "role/team/own"), InstanceProfileName: new("own-profile")}),
				Role: importRole(f.stack, "Again", "role/team/own"),
			}
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			props := c.props(f)
			props.Cluster = importCluster(f.stack)
			nodes := f.newNodeIdentity("Nodes", props)
			f.assertResourceCount("AWS::IAM::Role", 1) // The controller role.
			f.assertResourceCount("AWS::IAM::InstanceProfile", c.profiles)
			f.assertPassRole(audit.Allowed, arn)
			f.assertPassRole(audit.Denied, iamARN+"role/own")
			f.assertHasResource("AWS::EKS::AccessEntry", object{"PrincipalArn": arn})
			if c.profiles == 0 {
				assertEqualJSON(t, nodes.NodeClassSpec(), object{"instanceProfile": "own-profile"})
			}
			f.assertWarnings()
		})
	}
}

func TestPassRoleInEveryPartition(t *testing.T) {
	for _, stackRegion := range []string{"", "given"} {
		for region, service := range map[string]string{
			"us-east-1": "ec2.amazonaws.com", "us-gov-west-1": "ec2.amazonaws.com", "cn-north-1": "ec2.amazonaws.com.cn", "us-iso-east-1": "ec2.c2s.ic.gov",
		} {
			f := newFixture(t)
			f.stack = newStack(f.app, "Placed", strings.ReplaceAll(stackRegion, "given", region))
			f.newNodeIdentity("Nodes", nodeProps{})
			model := must(audit.Load(audit.Input{Paths: []string{*f.app.Synth(nil).Directory()}, Region: region}))
			roles := must(model.Resources("AWS::IAM::Role"))
			role := roles[slices.IndexFunc(roles, func(r audit.Resource) bool { return strings.HasPrefix(r.LogicalID, "Nodes") })]
			for _, to := range []string{"ec2.amazonaws.com", service} {
				request := audit.Request{Action: "iam:PassRole", Resource: role.ARN, Context: map[string][]string{"iam:PassedToService": {to}}}
				if actual := must(model.Decide("controller", request)); actual.Outcome != audit.Allowed {
					t.Errorf("%s to %s: %+v", region, to, actual)
				}
				if stackRegion != "" {
					assertContains(t, marshalJSON(role.Properties["AssumeRolePolicyDocument"]), `"`+to+`"`)
				}
			}
		}
	}
}

func TestControllerInAnotherStack(t *testing.T) {
	f := newFixture(t)
	controller, controllerStack := f.ensureControllerRole(), f.stack
	f.stack = newStack(f.app, "Other", region)
	f.newNodeIdentity("Nodes", nodeProps{ControllerRole: controller})
	f.assertPassRole(audit.Allowed, f.findResource("AWS::IAM::Role", "Nodes").ARN)
	if n := len(*controllerStack.Dependencies()); n != 0 {
		t.Errorf("the controller's stack depends on %d others", n)
	}
}

func TestPolicyNamesDifferAcrossStacksAndRegions(t *testing.T) {
	names := map[any]bool{}
	for _, stackAndRegion := range [][2]string{{"A", region}, {"B", region}, {"A", "us-east-1"}} {
		f := newFixture(t)
		f.stack = newStack(f.app, stackAndRegion[0], stackAndRegion[1])
		f.newNodeIdentity("Nodes", nodeProps{ControllerRole: importRole(f.stack, "C", "role/controller")})
		policy := f.findResource("AWS::IAM::Policy", "NodesPassRole")
		assertEqualJSON(t, policy.Properties["Roles"], stringSlice("controller"))
		names[policy.Properties["PolicyName"]] = true
	}
	if len(names) != 3 {
		t.Errorf("names collide: %v", names)
	}
}

func TestThirtyIdentitiesFitTheInlineQuota(t *testing.T) {
	f := newFixture(t)
	f.stack = newStack(f.app, "China", "cn-northwest-1")
	controller := f.newControllerIdentity(controllerProps{})
	for i := range 30 {
		f.newNodeIdentity(fmt.Sprint("Nodes", i), nodeProps{ControllerRole: controller.Role(), RoleName: new(fmt.Sprintf("%064d", i))})
	}
	size := 0
	for _, policy := range f.listResources("AWS::IAM::Policy") {
		size += len(marshalJSON(policy.Properties["PolicyDocument"]))
	}
	if f.assertResourceCount("AWS::IAM::Policy", 30); size > 10240 {
		t.Errorf("inline policies have %d characters", size)
	}
}

func TestImmutableControllerRoleWarnsOfPassRole(t *testing.T) {
	for expectedReason, controller := range map[string]func(*fixture) awsiam.IRole{
		"is immutable": func(f *fixture) awsiam.IRole {
			return awsiam.Role_FromRoleArn(f.stack, new("C"), new(iamARN+"role/c"), &awsiam.FromRoleArnOptions{Mutable: new(false)})
		},
		"is immutable, so": func(f *fixture) awsiam.IRole { return newPodIdentityRole(f.stack, "C").WithoutPolicyUpdates(nil) },
		"is in account 444455556666": func(f *fixture) awsiam.IRole {
			return awsiam.Role_FromRoleArn(f.stack, new("C"), new("arn:aws:iam::444455556666:role/c"), nil)
		},
		"is in account 777788889999": func(f *fixture) awsiam.IRole {
			return newPodIdentityRole(awscdk.NewStack(f.app, new("Far"), &awscdk.StackProps{Env: &awscdk.Environment{Account: new("777788889999"), Region: new(region)}}), "C")
		},
	} {
		f := newFixture(t)
		f.newNodeIdentity("Nodes", nodeProps{ControllerRole: controller(f), Role: importRole(f.stack, "R", "role/own")})
		f.assertResourceCount("AWS::IAM::Policy", 0)
		f.assertWarnings(expectedReason, `"Action":"iam:PassRole"`, iamARN+"role/own", "[ack: KarpenterIdentity:pass-role-not-granted]")
		for _, finding := range k.AuditOf(f.app).Findings() {
			if strings.Contains(finding.Message, "PassRole") {
				t.Errorf("%s: %+v", expectedReason, finding)
			}
		}
	}
}

func TestCustomizedRolesHaveNoFindings(t *testing.T) {
	f := newFixture(t)
	f.stack = newStack(f.app, "Custom", region)
	awsiam.Role_CustomizeRoles(f.stack, &awsiam.CustomizeRolesOptions{
		UsePrecreatedRoles: &map[string]*string{"Controller/Role": new("made-controller"), "Nodes/Role": new("made-nodes")},
	})
	f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(controllerProps{}).Role()})
	f.assertResourceCount("AWS::IAM::Policy", 0)
	f.assertResourceCount("AWS::IAM::ManagedPolicy", 0)
	assertContains(t, readTextFile(t, *f.app.Outdir(), "iam-policy-report.txt"), "iam:PassRole", "ec2:CreateFleet")
}

func TestNodeIdentitySupportsGrantsTagsAndDependencies(t *testing.T) {
	f := newFixture(t)
	nodes := f.newNodeIdentity("Nodes", nodeProps{RoleName: new("nodes")})
	bucket := awss3.NewBucket(nodes, new("Bucket"), &awss3.BucketProps{})
	awss3.Bucket_FromBucketName(f.stack, new("Data"), new("data")).GrantRead(nodes, nil)
	awscdk.Tags_Of(nodes).Add(new("team"), new("blue"), nil)
	awscdk.NewCfnWaitConditionHandle(f.stack, new("After"), nil).Node().AddDependency(nodes)

	assertContains(t, *bucket.Node().Path(), "Main/Nodes/Bucket")
	f.assertDecision(audit.Allowed, "nodes", "s3:GetObject", "arn:aws:s3:::data/x")
	f.assertHasResource("AWS::IAM::Role", object{"RoleName": "nodes", "Tags": []any{object{"Key": "team", "Value": "blue"}}})
	f.synthTemplate().HasResource(new("AWS::CloudFormation::WaitConditionHandle"), object{
		"DependsOn": assertions.Match_ArrayWith(&[]any{assertions.Match_StringLikeRegexp(new("NodesPassRole"))}),
	})
}

func TestPropsAreLeftUnchanged(t *testing.T) {
	f := newFixture(t)
	names, inline := make([]string, 1, 9), map[string]awsiam.PolicyDocument{}
	names[0] = " AmazonEBSCSIDriverPolicy"
	props := nodeProps{ControllerRole: f.ensureControllerRole(), ManagedPolicyNames: names, InlinePolicies: inline, IPFamily: k.IPFamilyV6}
	k.NewKarpenterNodeIdentity(f.stack, "Nodes", &props)
	assertEqualJSON(t, []any{names[:2], len(inline), props.Role, props.ClusterAccess}, []any{stringSlice(" AmazonEBSCSIDriverPolicy", ""), 0, nil, 0})
}

func TestNodeIdentityWarnings(t *testing.T) {
	f := newFixture(t)
	arn := awscdk.NewCfnParameter(f.stack, new("Arn"), nil).ValueAsString()
	both := newWorkerRole(f.stack, "Both", "/")
	f.newNodeIdentity("Both2", nodeProps{ControllerRole: both, Role: both})
	f.newNodeIdentity("Role", nodeProps{Role: awsiam.Role_FromRoleArn(f.stack, new("R"), arn, nil)})
	f.newNodeIdentity("Profile", nodeProps{Role: importRole(f.stack, "R2", "role/r"), InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileArn(f.stack, new("P"), arn)})
	f.assertFinding("controller-is-node-role", "every node can launch", "ControllerRole")
	f.assertWarnings("Role is imported by an ARN", "InstanceProfile is imported by an ARN")

	f = newFixture(t)
	name := awscdk.NewCfnParameter(f.stack, new("Name"), nil).ValueAsString()
	f.newNodeIdentity("ByName", nodeProps{Role: awsiam.Role_FromRoleName(f.stack, new("R"), name, nil)})
	f.newNodeIdentity("Tokens", nodeProps{RoleName: name, InstanceProfileName: name, Path: new("/" + *name + "/")})
	acknowledged := f.newNodeIdentity("Acknowledged", nodeProps{ManagedPolicyNames: stringSlice("CloudwatchAgentServerPolicy")})
	awscdk.Validations_Of(acknowledged).Acknowledge(&awscdk.Acknowledgment{Id: new("Annotation::KarpenterIdentity:policy-name"), Reason: new("test")})
	f.assertWarnings()
}

func TestNodeIdentityRejectsInvalidProps(t *testing.T) {
	withProps := func(props nodeProps) func(*fixture) { return func(f *fixture) { f.newNodeIdentity("Nodes", props) } }
	runRejectionCases(t, map[string]rejectionCase{
		"nil props":     {func(f *fixture) { k.NewKarpenterNodeIdentity(f.stack, "Nodes", nil) }, stringSlice("Main/Nodes", "ControllerRole")},
		"no controller": {func(f *fixture) { k.NewKarpenterNodeIdentity(f.stack, "Nodes", &nodeProps{}) }, stringSlice("ControllerRole: missing")},
		"profile with no known role": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{InstanceProfile: awsiam.InstanceProfile_FromInstanceProfileName(f.stack, new("P"), new("p"))})
		}, stringSlice("InstanceProfile", "set Role")},
		"profile and another role": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{InstanceProfile: awsiam.NewInstanceProfile(f.stack, new("P"), nil), Role: newWorkerRole(f.stack, "R", "/")})
		}, stringSlice("InstanceProfile, Role", "Main/R/Resource")},
		"policy props with a provided role": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Role: newWorkerRole(f.stack, "R", "/"), ManagedPolicyNames: stringSlice("X"), OmitSSMPolicy: true})
		}, stringSlice("ManagedPolicyNames, OmitSSMPolicy", "attach")},
		"name and path with a provided profile": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{InstanceProfile: awsiam.NewInstanceProfile(f.stack, new("P"), nil), Path: new("/a/"), InstanceProfileName: new("p")})
		}, stringSlice("InstanceProfileName, Path")},
		"double slash": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Role: awsiam.Role_FromRoleName(f.stack, new("R"), new("/team/r"), nil)})
		}, stringSlice(`"//"`)},
		"wildcard in a provided role's path": {func(f *fixture) { f.newNodeIdentity("Nodes", nodeProps{Role: newWorkerRole(f.stack, "R", "/*/")}) }, stringSlice("other roles")},
		"role of another account": {func(f *fixture) {
			f.newNodeIdentity("Nodes", nodeProps{Role: awsiam.Role_FromRoleArn(f.stack, new("R"), new("arn:aws:iam::444455556666:role/r"), nil)})
		}, stringSlice("444455556666")},
		"an ARN among the names": {withProps(nodeProps{ManagedPolicyNames: stringSlice("arn:aws:iam::aws:policy/X")}), stringSlice("is an ARN", "ManagedPolicies")},
		"wildcard path":          {withProps(nodeProps{Path: new("/a*/")}), stringSlice("Path")},
		"long path":              {withProps(nodeProps{Path: new("/" + strings.Repeat("a", 511) + "/")}), stringSlice("513")},
		"several invalid props": {
			withProps(nodeProps{
				RoleName: new(strings.Repeat("a", 65)), InstanceProfileName: new("a b\x1b"), Path: new("team"),
				OS: 7, IPFamily: 7, ClusterAccess: 7, ManagedPolicyNames: stringSlice(" "), ManagedPolicies: []awsiam.IManagedPolicy{nil},
			}),
			stringSlice("RoleName:", "at most 64", `"a b\x1b"`, "Path:", "OS:", "IPFamily:", "ClusterAccess:", "ManagedPolicyNames:", "ManagedPolicies:"),
		},
	})
}

// CDK returns a dummy value until the CLI has performed a lookup. Synthesis must succeed with it.
func TestPendingLookupsSynthesize(t *testing.T) {
	f := newFixture(t)
	lookUp := func(name string) awsiam.IRole {
		return awsiam.Role_FromLookup(f.stack, &name, &awsiam.RoleLookupOptions{RoleName: &name})
	}
	cluster := awseks.CfnCluster_FromClusterName(f.stack, new("C"), awsssm.StringParameter_ValueFromLookup(f.stack, new("/eks/name"), nil, nil))
	controller := f.newControllerIdentity(controllerProps{Cluster: cluster, Role: lookUp("controller")})
	f.newNodeIdentity("Linux", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: lookUp("linux")})
	f.newNodeIdentity("Windows", nodeProps{Cluster: cluster, ControllerRole: controller.Role(), Role: lookUp("windows"), OS: k.OSWindows})
	f.assertWarnings()
	assertEqualJSON(t, f.listFindingSeverities(), nil)
}

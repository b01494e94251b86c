package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awskms"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const ec2ARN = "arn:aws:ec2:" + region + ":"

func importVpcWithID(scope constructs.Construct, id string) awsec2.IVpc {
	return awsec2.Vpc_FromVpcAttributes(scope, &id, &awsec2.VpcAttributes{
		VpcId: &id, AvailabilityZones: jsii.Strings(region + "a"), PrivateSubnetIds: jsii.Strings("subnet-0" + id[len(id)-1:]),
		PrivateSubnetRouteTableIds: jsii.Strings("rtb-1"),
	})
}

// installRestrictedController installs Karpenter on an imported cluster in vpc-1, and returns a function that adds one class.
func (f *fixture) installRestrictedController(props controllerProps) func(spec object) {
	props.Cluster = awseks.Cluster_FromClusterAttributes(f.stack, new("Cluster"), &awseks.ClusterAttributes{
		ClusterName: new("demo"), KubectlRoleArn: new(iamARN + "role/kubectl"), KubectlLayer: importKubectlLayer(f.stack),
		Vpc: importVpcWithID(f.stack, "vpc-1"), ClusterSecurityGroupId: new("sg-01"),
	})
	controller := f.newControllerIdentity(props)
	addOn := k.NewKarpenterAddOn(f.stack, "AddOn", &k.KarpenterAddOnProps{Controller: controller, LogicalIDs: k.LogicalIDsStable})
	nodes := f.newNodeIdentity("Nodes", nodeProps{Cluster: props.Cluster, ControllerRole: controller.Role()})
	return func(spec object) {
		if spec["amiSelectorTerms"] == nil {
			spec["amiSelectorTerms"] = []any{object{"alias": "al2023@latest"}}
		}
		addOn.AddNodeClass("default", &k.NodeClassProps{Identity: nodes, Spec: spec})
	}
}

func newAMIOwnerSpec(owner string) object {
	return object{"amiFamily": "AL2023", "amiSelectorTerms": []any{object{"name": "gold", "owner": owner}}}
}

// assertFindingsContain checks that the audit's findings contain each substring or, if none is passed, that there are no findings.
func (f *fixture) assertFindingsContain(words ...string) {
	f.Helper()
	var all []string
	for _, finding := range k.AuditOf(f.app).Findings() {
		all = append(all, fmt.Sprint(finding.Severity, " ", finding.Rule, " ", finding.ConstructPath, ": ", finding.Message, " ", finding.Fix))
	}
	if len(words) == 0 && len(all) > 0 {
		f.Errorf("unexpected findings: %q", all)
	}
	assertContains(f.T, strings.Join(all, "\n"), words...)
}

func TestLaunchRestrictionsDenyOtherVpcsAndOwners(t *testing.T) {
	f := newFixture(t)
	vpc := awsec2.Vpc_FromVpcAttributes(f.stack, new("Vpc"), &awsec2.VpcAttributes{VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings(region + "a")})
	f.installRestrictedController(controllerProps{LaunchVpc: vpc, AMIOwners: []string{" Amazon", "self", "4444-5555-6666"}})(object{})
	f.assertFindingsContain()
	for _, action := range []string{"ec2:CreateFleet", "ec2:RunInstances"} {
		// A shared VPC and its subnets have their owner's account.
		f.assertDecision(audit.Allowed, "controller", action, ec2ARN+"777788889999:subnet/subnet-1", "ec2:Vpc", ec2ARN+"777788889999:vpc/vpc-1")
		f.assertDecision(audit.Denied, "controller", action, ec2ARN+account+":subnet/subnet-1", "ec2:Vpc", ec2ARN+account+":vpc/vpc-2")
		for owner, expected := range map[string]audit.Outcome{"amazon": audit.Allowed, account: audit.Allowed, "444455556666": audit.Allowed, "777788889999": audit.Denied} {
			f.assertDecision(expected, "controller", action, ec2ARN+":image/ami-1", "ec2:Owner", owner)
		}
	}
}

func TestLaunchVpcAndAMIOwnersAreIndependent(t *testing.T) {
	f := newFixture(t)
	f.newControllerIdentity(controllerProps{AMIOwners: []string{"amazon"}})
	f.assertDecision(audit.Allowed, "controller", "ec2:RunInstances", ec2ARN+account+":subnet/subnet-1")
	f.assertDecision(audit.Denied, "controller", "ec2:RunInstances", ec2ARN+":snapshot/snap-1", "ec2:Owner", account)

	f = newFixture(t)
	f.newControllerIdentity(controllerProps{LaunchVpc: importVpcWithID(f.stack, "vpc-1")})
	f.assertDecision(audit.Allowed, "controller", "ec2:RunInstances", ec2ARN+":snapshot/snap-1")
	f.assertDecision(audit.Denied, "controller", "ec2:RunInstances", ec2ARN+account+":security-group/sg-1", "ec2:Vpc", ec2ARN+account+":vpc/vpc-2")
}

func TestLaunchRestrictionsKeepLogicalIDs(t *testing.T) {
	listLogicalIDs := func(props controllerProps) string {
		f := newFixture(t)
		if props.AMIOwners != nil {
			props.LaunchVpc = awsec2.Vpc_FromVpcAttributes(f.stack, new("Vpc"), &awsec2.VpcAttributes{VpcId: new("vpc-1"), AvailabilityZones: jsii.Strings("a")})
		}
		f.installRestrictedController(props)(object{})
		var ids []string
		for id := range (*f.synthTemplate().ToJSON())["Resources"].(object) {
			ids = append(ids, id)
		}
		slices.Sort(ids)
		return strings.Join(ids, " ")
	}
	// Only one policy document differs, and IAM updates it atomically.
	assertEqualJSON(t, listLogicalIDs(controllerProps{AMIOwners: []string{"amazon"}}), listLogicalIDs(controllerProps{}))
}

func TestLaunchRestrictionsRejectConflictingProps(t *testing.T) {
	owners := func(owners ...string) controllerProps { return controllerProps{AMIOwners: owners} }
	runRejectionCases(t, map[string]rejectionCase{
		"an alias": {func(f *fixture) { f.installRestrictedController(owners("self"))(object{}) }, stringSlice("al2023@latest", "amazon", "AMIOwners")},
		"another owner": {func(f *fixture) {
			f.installRestrictedController(owners("amazon", "self"))(newAMIOwnerSpec("444455556666"))
		}, stringSlice("444455556666", "AMIOwners")},
		"invalid owner": {func(f *fixture) { f.newControllerIdentity(owners("*")) }, stringSlice("AMIOwners", "12 digits")},
		"invalid VPC id": {func(f *fixture) {
			f.newControllerIdentity(controllerProps{LaunchVpc: importVpcWithID(f.stack, "vpc-*")})
		}, stringSlice("LaunchVpc")},
		"the default subnets": {
			func(f *fixture) {
				f.installRestrictedController(controllerProps{LaunchVpc: importVpcWithID(f.stack, "vpc-2")})(object{})
			},
			stringSlice("subnetSelectorTerms", "securityGroupSelectorTerms", "vpc-1", "LaunchVpc"),
		},
		"too many owners": {func(f *fixture) {
			var accountIDs []string
			for i := range 300 {
				accountIDs = append(accountIDs, fmt.Sprintf("%012d", i))
			}
			f.newControllerIdentity(owners(accountIDs...))
		}, stringSlice("AMIOwners", "6144")},
	})

	f := newFixture(t)
	f.installRestrictedController(owners("self"))(newAMIOwnerSpec(account))
	f.assertFindingsContain()

	f = newFixture(t)
	f.newControllerIdentity(owners("602401143452"))
	f.assertWarnings("ami-owner-alias")
}

func TestAuditReportsLaunchRestrictionConflicts(t *testing.T) {
	for _, usesOtherVpc := range []bool{false, true} {
		f := newFixture(t)
		launchVpc := awsec2.NewVpc(f.stack, new("Ours"), &awsec2.VpcProps{MaxAzs: new(1.0)})
		groupVpc := launchVpc
		if usesOtherVpc {
			groupVpc = awsec2.NewVpc(f.stack, new("Theirs"), &awsec2.VpcProps{MaxAzs: new(1.0)})
		}
		group := awsec2.NewSecurityGroup(f.stack, new("Group"), &awsec2.SecurityGroupProps{Vpc: groupVpc})
		f.installRestrictedController(controllerProps{LaunchVpc: launchVpc})(object{
			"subnetSelectorTerms":        []any{object{"id": (*launchVpc.PrivateSubnets())[0].SubnetId()}},
			"securityGroupSelectorTerms": []any{object{"id": group.SecurityGroupId()}},
		})
		if usesOtherVpc {
			f.assertFindingsContain("error request-denied", "spec.securityGroupSelectorTerms", "Group", "LaunchVpc")
		} else {
			f.assertFindingsContain()
		}
	}

	f := newFixture(t)
	f.installRestrictedController(controllerProps{AMIOwners: []string{"self"}})(newAMIOwnerSpec("self"))
	k.AuditOf(f.app).AddFile("git.yaml", []byte(`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: elsewhere},
 spec: {instanceProfile: other, amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}`))
	f.assertFindingsContain("error request-denied", "node class elsewhere", "AMIOwners")
}

func TestBoundaryDocumentAllowsRequiredActions(t *testing.T) {
	for name, c := range map[string]struct {
		region string
		ipv6   bool
	}{"explicit environment": {region, false}, "environment-agnostic, with IPv6": {"", true}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.stack = newStack(f.app, "Bounded", c.region)
			props := controllerProps{
				Cluster: newCfnCluster(f.stack, "API"), KarpenterVersion: "1.14.1", OtherKarpenterVersion: "1.6.0", ManageInstanceProfiles: true,
				EBSKeys: []awskms.IKey{awskms.NewKey(f.stack, new("Key"), nil)}, AMIOwners: []string{"amazon", "self"},
			}
			family := k.IPFamilyV4
			if c.ipv6 {
				family = k.IPFamilyV6
				props.Cluster.(awseks.CfnCluster).SetKubernetesNetworkConfig(&awseks.CfnCluster_KubernetesNetworkConfigProperty{IpFamily: new("ipv6")})
			}
			document := k.BoundaryDocument(f.stack, &k.BoundaryProps{Controller: &props, NodeRoleNames: []string{"karpenter/*"}, IPFamily: family})
			props.PermissionsBoundary = awsiam.NewManagedPolicy(f.stack, new("Boundary"), &awsiam.ManagedPolicyProps{Document: document})
			f.newNodeIdentity("Nodes", nodeProps{
				Cluster: props.Cluster, ControllerRole: f.newControllerIdentity(props).Role(), Path: new("/karpenter/"), PermissionsBoundary: props.PermissionsBoundary,
			})
			f.synthTemplate() // Synthesis fails on a dependency cycle.
			f.assertFindingsContain()
			f.assertPassRole(audit.Denied, iamARN+"role/admin")
		})
	}
	boundary := func(props *k.BoundaryProps) func(*fixture) {
		return func(f *fixture) { k.BoundaryDocument(f.stack, props) }
	}
	runRejectionCases(t, map[string]rejectionCase{
		"no props":   {boundary(nil), stringSlice("Controller", "KarpenterVersion")},
		"no version": {boundary(&k.BoundaryProps{Controller: &controllerProps{}}), stringSlice("KarpenterVersion")},
		"an ARN": {
			boundary(&k.BoundaryProps{Controller: &controllerProps{KarpenterVersion: "1.14"}, NodeRoleNames: []string{iamARN + "role/nodes"}}),
			stringSlice("NodeRoleNames", "not an ARN"),
		},
	})
}

func TestAuditChecksOtherKarpenterVersion(t *testing.T) {
	f := newFixture(t)
	props := controllerProps{KarpenterVersion: "1.11.0"}
	props.PermissionsBoundary = awsiam.NewManagedPolicy(f.stack, new("Boundary"), &awsiam.ManagedPolicyProps{
		Document: k.BoundaryDocument(f.stack, &k.BoundaryProps{Controller: &props}),
	})
	props.OtherKarpenterVersion = "1.12.0"
	f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(props).Role()})
	f.assertFindingsContain("ec2:DescribeInstanceStatus, which Karpenter 1.12.0 needs")
}

func TestAddSCPToAppliesToOneStageOrStack(t *testing.T) {
	const scp = `{"Statement": {"Effect": "Deny", "Action": "pricing:*", "Resource": "*"}}`
	for scope, expected := range map[string][]string{
		"Prod": {"Prod/A", "Prod/B"}, "Prod/B": {"Prod/B"}, "Prod/B/Nested": {"Prod/B"}, "Prod2": {"Prod2/A", "Prod2/B"},
		"": {"Prod/A", "Prod/B", "Prod2/A", "Prod2/B"},
	} {
		f := newFixture(t)
		scopes := map[string]constructs.Construct{"": f.app}
		for _, name := range []string{"Prod", "Prod2"} {
			scopes[name] = awscdk.NewStage(f.app, &name, nil)
			for _, id := range []string{"A", "B"} {
				f.stack = newStack(scopes[name], id, region)
				scopes[name+"/"+id] = f.stack
				f.newControllerIdentity(controllerProps{RoleName: new(name + id)})
			}
		}
		scopes["Prod/B/Nested"] = awscdk.NewNestedStack(scopes["Prod/B"], new("Nested"), nil)
		k.AuditOf(f.app).AddSCPTo(scopes[scope], "no pricing", []byte(scp))
		// The check command reports the same findings for the cloud assembly.
		for _, findings := range [][]audit.Finding{k.AuditOf(f.app).Findings(), must(f.loadModel().Check()).Findings} {
			var actual []string
			for _, finding := range findings {
				if finding.Action == "pricing:GetProducts" {
					actual = append(actual, strings.TrimSuffix(finding.ConstructPath, "/Controller"))
					assertEqualJSON(t, finding.RelatedLine, 1)
				}
			}
			assertEqualJSON(t, actual, expected)
		}
	}
	runRejectionCases(t, map[string]rejectionCase{
		"a construct":    {func(f *fixture) { k.AuditOf(f.app).AddSCPTo(newPodIdentityRole(f.stack, "Role"), "scp", []byte(scp)) }, stringSlice("Main/Role", "Stack_Of")},
		"another app":    {func(f *fixture) { k.AuditOf(f.app).AddSCPTo(newFixture(f.T).stack, "scp", []byte(scp)) }, stringSlice("another app")},
		"invalid policy": {func(f *fixture) { k.AuditOf(f.app).AddSCPTo(f.stack, "scp", []byte("{")) }, stringSlice("scp")},
	})
}

func TestOmitCNIPolicyAppliesToProvidedRole(t *testing.T) {
	for _, omit := range []bool{false, true} {
		f := newFixture(t)
		role := awsiam.NewRole(f.stack, new("Own"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)})
		for _, name := range []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"} {
			role.AddManagedPolicy(awsiam.ManagedPolicy_FromAwsManagedPolicyName(&name))
		}
		f.newNodeIdentity("Nodes", nodeProps{ControllerRole: f.newControllerIdentity(controllerProps{}).Role(), Role: role, OmitCNIPolicy: omit})
		if omit {
			f.assertFindingsContain()
		} else {
			f.assertFindingsContain("warning node-role-permissions", "OmitCNIPolicy")
		}
	}
}

func TestControllerInlineQuotaCountsAllStacks(t *testing.T) {
	f := newFixture(t)
	role := f.newControllerIdentity(controllerProps{}).Role()
	for team := range 3 {
		f.stack = newStack(f.app, fmt.Sprint("Team", team), region)
		var parameters []string
		for i := range 4 {
			parameters = append(parameters, fmt.Sprintf("/%d/%d/%s", team, i, strings.Repeat("x", 900)))
		}
		f.newNodeIdentity("Nodes", nodeProps{ControllerRole: role, AMIParameters: parameters})
	}
	f.assertFindingsContain("error iam-quota", "10240")
}

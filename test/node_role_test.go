package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awseks"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseksv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

func (f *fixture) formatManagedPolicies() string {
	arns := marshalJSON(f.findResource("AWS::IAM::Role", "Nodes").Properties["ManagedPolicyArns"])
	return strings.NewReplacer("arn:aws:iam::aws:policy/", "", `"`, "").Replace(arns)
}

func TestManagedPolicies(t *testing.T) {
	const required = "[AmazonEKSWorkerNodePolicy,AmazonEC2ContainerRegistryPullOnly"
	for expected, props := range map[string]nodeProps{
		required + ",AmazonEKS_CNI_Policy]": {ManagedPolicyNames: stringSlice("AmazonEKS_CNI_Policy")},
		required + "]":                      {OmitCNIPolicy: true, OmitSSMPolicy: true},
		required + ",service-role/AmazonEBSCSIDriverPolicy,AmazonEBSCSIDriverPolicyV2,AmazonSQSReadOnlyAccess]": {
			OmitCNIPolicy: true, OmitSSMPolicy: true, ManagedPolicyNames: stringSlice(
				" AmazonEBSCSIDriverPolicy\t", "service-role/AmazonEBSCSIDriverPolicy", "AmazonEBSCSIDriverPolicyV2", "AmazonSQSReadOnlyAccess"),
		},
	} {
		f := newFixture(t)
		f.newNodeIdentity("Nodes", props)
		assertEqualJSON(t, f.formatManagedPolicies(), expected)
		f.assertWarnings()
	}
}

func TestMisspelledPolicyNamesWarn(t *testing.T) {
	for misspelledName, expectedSuggestion := range map[string]string{
		"AWSXRayWriteOnlyAccess":      "AWSXrayWriteOnlyAccess",
		"CloudWatchAgnetServerPolicy": "CloudWatchAgentServerPolicy",
		"CloudWatchAgentServer":       "CloudWatchAgentServerPolicy",
		"AmazonEFSCSIDriverPolcy":     `"AmazonEFSCSIDriverPolicy"`,
		"AmazonEKS_CNI_IPv6_Policy":   "IPFamilyV6",
	} {
		f := newFixture(t)
		f.newNodeIdentity("Nodes", nodeProps{ManagedPolicyNames: stringSlice(misspelledName)})
		f.assertWarnings(expectedSuggestion)
		assertContains(t, f.formatManagedPolicies(), misspelledName)
	}
}

func TestMoreThanTwentyPoliciesWarn(t *testing.T) {
	for extra, warning := range map[int][]string{17: nil, 18: {"21 managed policies", "InlinePolicies"}} {
		f := newFixture(t)
		props := nodeProps{ManagedPolicies: []awsiam.IManagedPolicy{awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("Extra0"))}}
		for i := range extra {
			props.ManagedPolicies = append(props.ManagedPolicies, awsiam.ManagedPolicy_FromAwsManagedPolicyName(new(fmt.Sprint("Extra", i))))
		}
		f.newNodeIdentity("Nodes", props)
		f.assertFinding("iam-quota", warning...)
	}
}

func newAllowDocument(actions ...string) awsiam.PolicyDocument {
	return awsiam.PolicyDocument_FromJson(object{"Statement": []any{object{"Effect": "Allow", "Action": actions, "Resource": "*"}}})
}

func TestNodeRolePropsAreApplied(t *testing.T) {
	f := newFixture(t)
	managed := func(id string, actions ...string) awsiam.IManagedPolicy {
		return awsiam.NewManagedPolicy(f.stack, &id, &awsiam.ManagedPolicyProps{Document: newAllowDocument(actions...)})
	}
	f.newNodeIdentity("Nodes", nodeProps{
		RoleName: new("nodes"), InstanceProfileName: new("profile"), Path: new("/team/"),
		ManagedPolicies:     []awsiam.IManagedPolicy{managed("Own", "sns:Publish")},
		InlinePolicies:      map[string]awsiam.PolicyDocument{"Own": newAllowDocument("s3:GetObject", "sqs:SendMessage")},
		PermissionsBoundary: managed("Boundary", "ec2:*", "ecr:*", "eks:*", "sns:*", "s3:*"),
	})
	f.assertHasResource("AWS::IAM::InstanceProfile", object{"InstanceProfileName": "profile", "Path": "/team/"})
	f.assertPassRole(audit.Allowed, iamARN+"role/team/nodes")
	f.assertDecision(audit.Allowed, "nodes", "sns:Publish", "*")
	f.assertDecision(audit.Allowed, "nodes", "s3:GetObject", "*")
	f.assertDecision(audit.Denied, "nodes", "sqs:SendMessage", "*")
}

func TestIPv6PermissionsFollowIPFamily(t *testing.T) {
	v6 := func(f *fixture) awseksv2.Cluster {
		return newV2Cluster(f.stack, func(p *awseksv2.ClusterProps) { p.IpFamily = awseksv2.IpFamily_IP_V6 })
	}
	for name, c := range map[string]struct {
		props    func(*fixture) nodeProps
		expected audit.Outcome
	}{
		"default":  {func(f *fixture) nodeProps { return nodeProps{Cluster: newV2Cluster(f.stack)} }, audit.Denied},
		"prop":     {func(*fixture) nodeProps { return nodeProps{IPFamily: k.IPFamilyV6} }, audit.Allowed},
		"awseksv2": {func(f *fixture) nodeProps { return nodeProps{Cluster: v6(f)} }, audit.Allowed},
		"omitted":  {func(f *fixture) nodeProps { return nodeProps{Cluster: v6(f), OmitCNIPolicy: true} }, audit.Denied},
		"import": {func(f *fixture) nodeProps {
			return nodeProps{Cluster: awseks.Cluster_FromClusterAttributes(f.stack, new("C"), &awseks.ClusterAttributes{ClusterName: new("c"), IpFamily: awseks.IpFamily_IP_V6})}
		}, audit.Allowed},
		"CfnCluster": {func(f *fixture) nodeProps {
			cluster := newCfnCluster(f.stack, "API")
			cluster.SetKubernetesNetworkConfig(&awseks.CfnCluster_KubernetesNetworkConfigProperty{IpFamily: new("ipv6")})
			return nodeProps{Cluster: cluster}
		}, audit.Allowed},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			props := c.props(f)
			props.RoleName = new("nodes")
			f.newNodeIdentity("Nodes", props)
			for _, action := range stringSlice("ec2:AssignIpv6Addresses", "ec2:UnassignIpv6Addresses") {
				f.assertDecision(c.expected, "nodes", action, "arn:aws:ec2:"+region+":"+account+":network-interface/eni-1")
			}
			assertEqualJSON(t, strings.Contains(f.formatManagedPolicies(), "AmazonEKS_CNI_Policy"), !props.OmitCNIPolicy)
		})
	}
}

func TestPolicyProvidedByNameAndARNIsAttachedOnce(t *testing.T) {
	f := newFixture(t)
	f.newNodeIdentity("Nodes", nodeProps{ManagedPolicies: []awsiam.IManagedPolicy{
		awsiam.ManagedPolicy_FromManagedPolicyArn(f.stack, new("P"), new("arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy")),
	}})
	assertEqualJSON(t, strings.Count(f.formatManagedPolicies(), "AmazonEKS_CNI_Policy"), 1)
}

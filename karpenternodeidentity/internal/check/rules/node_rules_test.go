package rules_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestNodeClassIdentityOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"profile by ARN": {
			edits:    []string{audittest.Identity, "instanceProfile: arn:aws:iam::111122223333:instance-profile/profile"},
			expected: []audittest.Expectation{audittest.Error("node-class-identity", "spec.instanceProfile to profile")},
		},
		"no identity": {edits: []string{audittest.Identity, ""}, expected: []audittest.Expectation{audittest.Error("node-class-identity", "exactly one")}},
		"unknown profile": {
			edits:    []string{audittest.Identity, "instanceProfile: elsewhere"},
			expected: []audittest.Expectation{audittest.Info("node-class-identity", "--node-role")},
		},
		"empty profile": {
			edits:    []string{"Roles: [!Ref Nodes]", "Roles: []"},
			expected: []audittest.Expectation{audittest.Error("node-class-identity", "contains no role")},
		},
	})
}

func TestNodeRoleTrustOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"trust": {
			edits:    []string{`!Sub "ec2.${AWS::URLSuffix}"`, "eks.amazonaws.com"},
			expected: []audittest.Expectation{audittest.Error("node-role-trust", "sts:AssumeRole")},
		},
	})
}

func TestNodeRolePermissionsOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"worker": {
			edits:    []string{"AmazonEKSWorkerNodePolicy", "AWSXrayWriteOnlyAccess", "al2023@", "al2@"},
			expected: []audittest.Expectation{audittest.Error("node-role-permissions", "eks:DescribeCluster", "AmazonEKSWorkerNodePolicy")},
		},
		"registry": {
			edits:    addBoundary("nodes", `{Effect: Allow, Action: ["ec2:*", "eks:*"], Resource: "*"}`),
			expected: []audittest.Expectation{audittest.Error("node-role-permissions", "ecr:BatchGetImage", "boundary")},
		},
		"IPv6": {
			edits: []string{"ipv4", "ipv6"}, expected: []audittest.Expectation{audittest.Error("node-role-permissions", "ec2:AssignIpv6Addresses")},
		},
		"IPv6 with a CNI role": {
			edits: []string{"ipv4", "ipv6", moreResources, "CNI: {Type: AWS::EKS::Addon, Properties: {ClusterName: !Ref Cluster, AddonName: vpc-cni, ServiceAccountRoleArn: x}}"},
		},
	})
}

func TestNodeClusterAccessOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"no access": {edits: []string{entry, audittest.IgnoredType}, expected: []audittest.Expectation{audittest.Error("node-cluster-access", "no access")}},
		"standard entry": {
			edits:    []string{", Type: EC2_LINUX", ""},
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "STANDARD", "EC2_LINUX")},
		},
		"Windows on Linux": {
			edits: []string{"al2023@", "windows2022@"}, expected: []audittest.Expectation{audittest.Error("node-cluster-access", "EC2_WINDOWS")},
		},
		"entry on CONFIG_MAP": {
			edits:    []string{"API_AND_CONFIG_MAP", "CONFIG_MAP"},
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "API_AND_CONFIG_MAP")},
		},
		"node group": {
			edits: []string{entry, audittest.IgnoredType, moreResources, "Group: {Type: AWS::EKS::Nodegroup, Properties: {ClusterName: !Ref Cluster, NodeRole: !GetAtt Nodes.Arn}}"},
		},
		"aws-auth": {edits: addAWSAuth(roleARNWithoutPath, nodeGroups)},
		"aws-auth with a path": {
			edits:    addAWSAuth("${Nodes.Arn}", nodeGroups),
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "path", ":role/nodes")},
		},
		"aws-auth as an admin": {
			edits: addAWSAuth(roleARNWithoutPath, "system:masters"), expected: []audittest.Expectation{audittest.Error("node-cluster-access", "system:nodes")},
		},
		"aws-auth ignored": {
			edits:    append(addAWSAuth(roleARNWithoutPath, nodeGroups), "API_AND_CONFIG_MAP", "API"),
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "no access")},
		},
		"aws-auth for Windows": {
			edits:    append(addAWSAuth(roleARNWithoutPath, nodeGroups), "al2023@", "windows2022@"),
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "eks:kube-proxy-windows")},
		},
		"principal unknown": {
			edits:    []string{"PrincipalArn: !GetAtt Nodes.Arn", "PrincipalArn: !ImportValue far"},
			expected: []audittest.Expectation{audittest.Info("node-cluster-access", "only at deployment")},
		},
		"entry by name": {
			edits:    []string{"PrincipalArn: !GetAtt Nodes.Arn", "PrincipalArn: !Ref Nodes"},
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "only an ARN")},
		},
		"access in a nested stack": {
			edits:    []string{entry, audittest.IgnoredType, moreResources, "Far: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: far.yaml, Parameters: {Role: !GetAtt Nodes.Arn}}}"},
			expected: []audittest.Expectation{audittest.Info("node-cluster-access", "from Far")},
		},
		"an unrelated nested stack": {
			edits:    []string{entry, audittest.IgnoredType, moreResources, "Far: {Type: AWS::CloudFormation::Stack}"},
			expected: []audittest.Expectation{audittest.Error("node-cluster-access", "no access")},
		},
	})
}

func TestHopLimitOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"a driver without role":     {edits: addDriverOnNodeRole, expected: []audittest.Expectation{audittest.Warning("hop-limit", "aws-ebs-csi-driver", "Pod Identity")}},
		"a driver with hop limit 2": {edits: append(addDriverOnNodeRole, moreSpec, "metadataOptions: {httpPutResponseHopLimit: 2}")},
	})
}

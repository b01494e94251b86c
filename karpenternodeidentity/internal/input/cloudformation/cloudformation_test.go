package cloudformation_test

import (
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/input/inputtest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func TestReaderResolvesRoleReferences(t *testing.T) {
	m := inputtest.BuildModel(t, map[string]string{"stack.yaml": `
Resources:
  Role: {Type: "AWS::IAM::Role", Properties: {RoleName: nodes, Path: /team/}}
  Entry: {Type: "AWS::EKS::AccessEntry", Properties: {ClusterName: shop, PrincipalArn: !GetAtt Role.Arn}}
  Policy:
    Type: AWS::IAM::Policy
    Properties: {PolicyName: p, Roles: [!Ref Role], PolicyDocument: {Statement: {Effect: Allow, Action: "s3:*", Resource: "*"}}}
`})
	access := inputtest.RequireOne(t, m.ClusterAccesses)
	if access.RoleARN != "arn:aws:iam::111122223333:role/team/nodes" || access.Type != "STANDARD" {
		t.Errorf("got an access entry of type %s for %s", access.Type, access.RoleARN)
	}
	if policy := inputtest.RequireOne(t, inputtest.RequireOne(t, m.Roles).Inline); policy.InlineName != "p" {
		t.Errorf("got inline policy %q, expected p", policy.InlineName)
	}
}

func TestReaderRecordsUnreadableResources(t *testing.T) {
	for _, tc := range []struct {
		name, resource       string
		expectedContents     model.ResourceKinds
		expectedProblemCount int
	}{
		{name: "missing nested stack", resource: `R: {Type: "AWS::CloudFormation::Stack"}`, expectedContents: model.AllResources},
		{
			name: "Fn::ForEach", resource: `"Fn::ForEach::R": [N, [a], {R: {Type: "AWS::IAM::Policy"}}]`,
			expectedContents: model.PolicyResources,
		},
		{
			name: "malformed function", resource: `R: {Type: "AWS::EKS::AccessEntry", Properties: {PrincipalArn: !Join [a]}}`,
			expectedContents: model.ClusterResources, expectedProblemCount: 1,
		},
	} {
		m := inputtest.BuildModel(t, map[string]string{"stack.yaml": "Resources:\n  " + tc.resource})
		gap := inputtest.RequireOne(t, m.OpaqueSections)
		if gap.Kinds != tc.expectedContents || len(m.InputErrors) != tc.expectedProblemCount || len(m.ClusterAccesses) != 0 {
			t.Errorf("%s: got contents %v, %d problems and %d access entries", tc.name, gap.Kinds, len(m.InputErrors), len(m.ClusterAccesses))
		}
	}
}

package test

import (
	"slices"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsssm"

	k "github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const (
	ssmCorePolicy      = "AmazonSSMManagedInstanceCore"
	secretParameterARN = "arn:aws:ssm:" + region + ":" + account + ":parameter/shop/secret"
)

func TestNodeRoleReadsParametersOnlyWithTheManagedPolicy(t *testing.T) {
	for _, c := range []struct {
		name                   string
		props                  nodeProps
		boundary               *k.BoundaryProps
		expectedInlinePolicies int
		expectedRead           audit.Outcome
	}{
		{name: "default", expectedInlinePolicies: 1, expectedRead: audit.Denied},
		{name: "OmitSSMPolicy", props: nodeProps{OmitSSMPolicy: true}, expectedRead: audit.Denied},
		{name: "managed policy", props: nodeProps{ManagedPolicyNames: stringSlice(ssmCorePolicy)}, expectedRead: audit.Allowed},
		{
			name: "managed policy and OmitSSMPolicy", props: nodeProps{ManagedPolicyNames: stringSlice(ssmCorePolicy), OmitSSMPolicy: true},
			expectedRead: audit.Allowed,
		},
		{
			name: "default boundary", props: nodeProps{ManagedPolicyNames: stringSlice(ssmCorePolicy)},
			boundary: &k.BoundaryProps{}, expectedRead: audit.Denied,
		},
		{
			name: "boundary with AllowParameterReads", props: nodeProps{ManagedPolicyNames: stringSlice(ssmCorePolicy)},
			boundary: &k.BoundaryProps{AllowParameterReads: true}, expectedRead: audit.Allowed,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			c.props.RoleName = new("nodes")
			if c.boundary != nil {
				c.boundary.Controller = &controllerProps{KarpenterVersion: "1.14.6"}
				c.props.PermissionsBoundary = awsiam.NewManagedPolicy(f.stack, new("Boundary"), &awsiam.ManagedPolicyProps{
					Document: k.BoundaryDocument(f.stack, c.boundary),
				})
			}
			f.newNodeIdentity("Nodes", c.props)
			f.assertDecision(c.expectedRead, "nodes", "ssm:GetParameter", secretParameterARN)
			f.assertDecision(c.expectedRead, "nodes", "ssm:GetParameters", secretParameterARN)
			policies, _ := f.findResource("AWS::IAM::Role", "Nodes").Properties["Policies"].([]any)
			assertEqualJSON(t, len(policies), c.expectedInlinePolicies)
			if c.expectedInlinePolicies > 0 {
				for _, action := range stringSlice("ssm:UpdateInstanceInformation", "ssmmessages:OpenDataChannel", "ec2messages:GetMessages") {
					f.assertDecision(audit.Allowed, "nodes", action, "*")
				}
			}
		})
	}
}

func TestSynthWarnsOfUserDataThatReadsADeniedParameter(t *testing.T) {
	for _, c := range []struct {
		name                 string
		isGranted            bool
		props                nodeProps
		expectedFindingCount int
	}{
		{name: "default role", expectedFindingCount: 1},
		{name: "GrantRead", isGranted: true},
		{name: "managed policy", props: nodeProps{ManagedPolicyNames: stringSlice(ssmCorePolicy)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			karpenter := f.newKarpenter(k.KarpenterProps{Nodes: &c.props})
			parameter := awsssm.NewStringParameter(f.stack, new("Token"), &awsssm.StringParameterProps{StringValue: new("value")})
			if c.isGranted {
				parameter.GrantRead(karpenter.Nodes())
			}
			classSpec := newAMIAliasSpec("al2023@latest")
			classSpec["userData"] = "#!/bin/bash\naws ssm get-parameter --name " + *parameter.ParameterName()
			karpenter.AddNodeClass("default", &k.NodeClassProps{Spec: classSpec})
			isOtherRule := func(finding audit.Finding) bool { return finding.Rule != "user-data-parameter-denied" }
			assertEqualJSON(t, len(slices.DeleteFunc(k.AuditOf(f.stack).Findings(), isOtherRule)), c.expectedFindingCount)
		})
	}
}

package rules_test

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestRequestDeniedOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"valid template": {},
		"action missing": {
			edits:    []string{"iam:ListInstanceProfiles, ", ""},
			expected: []audittest.Expectation{audittest.Error("request-denied", "iam:ListInstanceProfiles", "Terminating")},
		},
		"non-blocking action missing": {
			edits: []string{", pricing:GetProducts", ""}, expected: []audittest.Expectation{audittest.Warning("request-denied", "pricing:GetProducts")},
		},
		"isolated": {
			edits: []string{", pricing:GetProducts", "", "iam:ListInstanceProfiles, ", "", `"settings": {`, `"settings": {"isolatedVPC": true, `},
		},
		"earlier version": {edits: []string{"iam:ListInstanceProfiles, ", "", "1.14.1", "1.6.0"}},
		"one finding for each action": {
			edits:    []string{`"ec2:RunInstances", `, ""},
			expected: []audittest.Expectation{audittest.Error("request-denied", "ec2:RunInstances", "RunInstancesAuthCheckFailed")},
		},
		"condition": {
			edits: []string{`"owned"`, `"shared"`},
			expected: []audittest.Expectation{
				audittest.Error("request-denied", "ec2:TerminateInstances", "statement Delete", "= shared", `has "owned"`), audittest.Error("request-denied", "ec2:DeleteLaunchTemplate")},
		},
		"boundary": {
			edits:    addBoundary("controller", `{Effect: Allow, NotAction: "ssm:*", Resource: "*"}`),
			expected: []audittest.Expectation{audittest.Error("request-denied", "ssm:GetParameter", "permissions boundary Limits", "failed to discover AMIs for alias")},
		},
		"no alias, no parameter": {edits: append(addDeny("ssm:GetParameter", ""), "alias: al2023@latest", "id: ami-1")},
		"explicit deny": {
			edits:    addDeny("ec2:CreateFleet", ""),
			expected: []audittest.Expectation{audittest.Error("request-denied", "explicit Deny", "statement Guard")},
		},
		"required tag missing": {
			edits:    addDeny("ec2:CreateLaunchTemplate", `"Null": {aws:RequestTag/team: true}`),
			expected: []audittest.Expectation{audittest.Error("request-denied", "Null aws:RequestTag/team", "spec.tags")},
		},
		"required tag in the spec": {
			edits: append(addDeny("ec2:CreateLaunchTemplate", `"Null": {aws:RequestTag/team: true}`), moreSpec, "tags: {team: blue}"),
		},
		"dry run without a pool tag": {
			edits:    addDeny("ec2:CreateLaunchTemplate", "StringNotEquals: {aws:RequestTag/karpenter.sh/nodepool: default}"),
			expected: []audittest.Expectation{audittest.Error("request-denied", "ec2:CreateLaunchTemplate")},
		},
		"Spot unused": {
			edits: []string{audittest.MoreStatements, `- {Effect: Deny, Action: ec2:RunInstances, Resource: "arn:*:ec2:*:*:spot-instances-request/*"}`},
		},
		"Spot used": {
			edits:    []string{audittest.MoreStatements, `- {Effect: Deny, Action: ec2:RunInstances, Resource: "arn:*:ec2:*:*:spot-instances-request/*"}`, "[on-demand]", "[spot]"},
			expected: []audittest.Expectation{audittest.Error("request-denied", "Spot")},
		},
		"role mode": {
			edits: []string{audittest.Identity, "role: nodes"},
			expected: []audittest.Expectation{
				audittest.Error("request-denied", "iam:CreateInstanceProfile"), audittest.Error("request-denied", "iam:TagInstanceProfile"), audittest.Error("request-denied", "iam:AddRoleToInstanceProfile"),
				audittest.Error("request-denied", "iam:RemoveRoleFromInstanceProfile"), audittest.Error("request-denied", "iam:DeleteInstanceProfile")},
		},
		"parameters of another AMI": {
			edits:    []string{"aws/service/*", "aws/service/eks/optimized-ami/*/amazon-linux-2/*"},
			expected: []audittest.Expectation{audittest.Error("request-denied", "al2023")},
		},
		"Spot by exclusion": {
			edits:    []string{audittest.MoreStatements, `- {Effect: Deny, Action: ec2:RunInstances, Resource: "arn:*:ec2:*:*:spot-instances-request/*"}`, "operator: In", "operator: NotIn"},
			expected: []audittest.Expectation{audittest.Error("request-denied", "Spot")},
		},
	})
}

func TestPolicyNameSharedOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"duplicate policy name": {
			edits: []string{moreResources, "More: {Type: AWS::IAM::Policy, Properties: {PolicyName: rest, Roles: [!Ref Controller], " +
				`PolicyDocument: {Statement: {Effect: Allow, Action: "s3:GetObject", Resource: "*"}}}}`},
			expected: []audittest.Expectation{audittest.Warning("policy-name-shared", "rest", "More")},
		},
	})
}

func TestRoleNotPassableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"another role passable": {
			edits:    []string{audittest.Passable, audittest.OtherRole},
			expected: []audittest.Expectation{audittest.Error("role-not-passable", "role nodes", "node class default", "role/other")},
		},
		"role ARN without its path": {
			edits:    []string{audittest.Passable, `!Sub "` + roleARNWithoutPath + `"`},
			expected: []audittest.Expectation{audittest.Error("role-not-passable", "role/team/nodes")},
		},
	})
}

func TestPassAnyRoleOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"any role": {edits: []string{audittest.Passable, `"*"`}, expected: []audittest.Expectation{audittest.Warning("pass-any-role", "iam:PassRole")}},
	})
}

func TestPassToAnyServiceOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"any service": {
			edits:    []string{"Condition: {StringEquals: {iam:PassedToService: ec2.amazonaws.com}}", ""},
			expected: []audittest.Expectation{audittest.Warning("pass-to-any-service", "iam:PassRole")},
		},
	})
}

func TestControllerTrustOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"no TagSession": {
			edits: []string{", sts:TagSession", ""}, expected: []audittest.Expectation{audittest.Error("controller-trust", "sts:TagSession")},
		},
		"trust namespace": {
			edits:    []string{"kubernetes-namespace: kube-system", "kubernetes-namespace: karpenter"},
			expected: []audittest.Expectation{audittest.Error("controller-trust", `has "kube-system"`)},
		},
		"IRSA": {edits: useIRSA("kube-system:karpenter")},
		"IRSA subject": {
			edits:    useIRSA("karpenter:karpenter"),
			expected: []audittest.Expectation{audittest.Error("controller-trust", "sts:AssumeRoleWithWebIdentity", "kube-system:karpenter")},
		},
	})
}

func TestEBSKeyUnreachableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"key policy not in the input": {
			edits:    []string{moreSpec, formatVolume(`"1234"`)},
			expected: []audittest.Expectation{audittest.Warning("ebs-key-unreachable", "kms:CreateGrant", "key/1234")},
		},
		"key not granted": {
			edits:    []string{moreSpec, formatVolume("alias/disks"), moreResources, formatKey(accountARN)},
			expected: []audittest.Expectation{audittest.Error("ebs-key-unreachable", "kms:Decrypt")},
		},
		"key granted by IAM": {
			edits: []string{moreSpec, formatVolume("alias/disks"), moreResources, formatKey(accountARN), audittest.MoreStatements, allowKMS},
		},
		"key policy allows the role": {edits: []string{moreSpec, formatVolume("alias/disks"), moreResources, formatKey("!GetAtt Controller.Arn")}},
		"key policy excludes the role": {
			edits:    []string{moreSpec, formatVolume("alias/disks"), moreResources, formatKey(audittest.OtherRole), audittest.MoreStatements, allowKMS},
			expected: []audittest.Expectation{audittest.Error("ebs-key-unreachable", "key policy")},
		},
	})
}

func TestAMIParameterUnreachableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"parameter": {
			edits:    []string{"alias: al2023@latest", "ssmParameter: /amis/gold"},
			expected: []audittest.Expectation{audittest.Error("ami-parameter-unreachable", "ssm:GetParameter", "parameter/amis/gold")},
		},
		"public parameter": {edits: []string{"alias: al2023@latest", "ssmParameter: /aws/service/x"}},
	})
}

func TestIAMQuotaOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"managed size": {
			edits:    []string{`"Sid": "Launch"`, `"Sid": "` + strings.Repeat("a", 6000) + `"`},
			expected: []audittest.Expectation{audittest.Error("iam-quota", "6144")},
		},
		"white space": {edits: []string{`"Sid": "Launch"`, strings.Repeat(" ", 6000) + `"Sid": "Launch"`}},
		"inline size": {
			edits:    []string{audittest.MoreStatements, "- {Effect: Allow, Action: a:b, Resource: " + strings.Repeat("a", 10000) + "}"},
			expected: []audittest.Expectation{audittest.Error("iam-quota", "10240")},
		},
		"attachments": {
			edits:    []string{"      ManagedPolicyArns:\n", "      ManagedPolicyArns:\n        - " + strings.Join(strings.Split("abcdefghijklmnopqr", ""), "\n        - ") + "\n"},
			expected: []audittest.Expectation{audittest.Warning("iam-quota", "21 managed")},
		},
	})
}

func TestControllerIsNodeRoleOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"one role for both": {
			edits: []string{"Roles: [!Ref Nodes]", "Roles: [!Ref Controller]", audittest.Passable, "!GetAtt Controller.Arn", "PrincipalArn: !GetAtt Nodes.Arn", "PrincipalArn: !GetAtt Controller.Arn",
				"Principal: {Service: pods.eks.amazonaws.com}", "Principal: {Service: [pods.eks.amazonaws.com, ec2.amazonaws.com]}", audittest.MoreStatements, `- {Effect: Allow, Action: ["ecr:*", "eks-auth:*", "ec2:*"], Resource: "*"}`},
			expected: []audittest.Expectation{audittest.Warning("controller-is-node-role", "every node")},
		},
	})
}

func TestBoundaryUnreadableOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"boundary by parameter": {
			edits:    []string{"RoleName: nodes", "RoleName: nodes\n      PermissionsBoundary: !Ref Limits"},
			expected: []audittest.Expectation{audittest.Warning("boundary-unreadable", "--parameter"), audittest.Warning("dangling-reference", "Limits")},
		},
		"unreadable boundary": {
			edits:    []string{"RoleName: nodes", "RoleName: nodes\n      PermissionsBoundary: &b arn:aws:iam::111122223333:policy/limits", "  Profile:", "  Later: {Type: T, Properties: {B: *b}}\n  Profile:"},
			expected: []audittest.Expectation{audittest.Warning("boundary-unreadable", "policy/limits", "--policy")},
		},
	})
}

func TestRoleMissingOnTemplate(t *testing.T) {
	runTemplateCases(t, map[string]templateCase{
		"role not in the snapshot": {
			edits: []string{audittest.Identity, "role: typo", audittest.MoreStatements, `- {Effect: Allow, Action: "iam:*InstanceProfile", Resource: "*"}`, audittest.Passable, "arn:aws:iam::111122223333:role/typo",
				"apiVersion: v1\n", "RoleDetailList: [{RoleName: other, Arn: " + audittest.OtherRole + "}]\n---\n"},
			expected: []audittest.Expectation{audittest.Warning("role-missing", "Role typo"), audittest.Error("node-cluster-access", "typo")},
		},
	})
}

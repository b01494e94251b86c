package authz_test

import (
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestCallerAppliesAllPolicyLayers(t *testing.T) {
	denyWithoutTeamTag := formatDeny("*", "StringNotEquals", "aws:PrincipalTag/team", "platform")
	for _, tc := range []struct {
		name                    string
		identity, boundary, scp string
		imported                bool
		tags                    map[string]string
		expected                iam.Outcome
	}{
		{name: "identity policy allows", identity: allowAll, expected: iam.Allowed},
		{name: "no Allow", identity: modeltest.FormatAllow("s3:*", "*"), expected: iam.Denied},
		{name: "imported role may have other policies", identity: modeltest.FormatAllow("s3:*", "*"), imported: true, expected: iam.Unknown},
		{name: "boundary lacks the action", identity: allowAll, boundary: modeltest.FormatAllow("s3:*", "*"), expected: iam.Denied},
		{
			name: "SCP exempts the role's ARN", identity: allowAll, scp: formatDeny("*", "ArnNotLike", "aws:PrincipalArn", "arn:aws:iam::*:role/controller"),
			expected: iam.Allowed,
		},
		{name: "SCP applies only to IAM users", identity: allowAll, scp: formatDeny("*", "StringLike", "aws:username", "*"), expected: iam.Allowed},
		{name: "required tag is set", identity: allowAll, scp: denyWithoutTeamTag, tags: map[string]string{"team": "platform"}, expected: iam.Allowed},
		{name: "required tag is missing", identity: allowAll, scp: denyWithoutTeamTag, tags: map[string]string{}, expected: iam.Denied},
		{name: "tags are unknown", identity: allowAll, scp: denyWithoutTeamTag, expected: iam.Unknown},
		{
			name: "session tag may be set", identity: allowAll, tags: map[string]string{},
			scp: formatDeny("*", "StringNotEquals", "aws:PrincipalTag/eks-cluster-name", "demo"), expected: iam.Unknown,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(tc.identity)
			role := f.inst.Role
			role.Tags = tc.tags
			if tc.imported {
				role.Origin = model.Imported
			}
			if tc.boundary != "" {
				role.Boundary = f.parsePolicy(tc.boundary)
			}
			if tc.scp != "" {
				f.builder.SCPs = []*model.Policy{f.parsePolicy(allowAll, tc.scp)}
			}
			verdict := authz.NewControllerCaller(f.builder.Finish(), f.inst).Decide(iam.Request{Action: "ec2:DescribeSubnets", Resource: "*"})
			if verdict.Outcome != tc.expected {
				t.Errorf("outcome = %v, expected %v", verdict.Outcome, tc.expected)
			}
		})
	}
}

func TestCallerExpandsGeneratedRoleName(t *testing.T) {
	for _, tc := range []struct {
		exemptRoles string
		expected    iam.Outcome
	}{
		{exemptRoles: "app-*", expected: iam.Allowed},
		{exemptRoles: "*-controller-*", expected: iam.Allowed},
		{exemptRoles: "admin-*", expected: iam.Denied},
	} {
		t.Run(tc.exemptRoles, func(t *testing.T) {
			f := newFixture(allowAll, formatDeny("*", "ArnNotLike", "aws:PrincipalArn", modeltest.FormatIAMARN("role/"+tc.exemptRoles)))
			role, name := f.inst.Role, symbolic.NewGenerated("controller", "")
			role.Name, role.GeneratedNameSymbol, role.ARN = name, name, modeltest.FormatIAMARN("role/"+name)
			verdict := authz.NewCaller(f.builder.Finish(), role, modeltest.Env).Decide(iam.Request{Action: "ec2:DescribeImages", Resource: "*"})
			if verdict.Outcome != tc.expected {
				t.Errorf("outcome = %v, expected %v", verdict.Outcome, tc.expected)
			}
		})
	}
}

func TestCallerAppliesKeyPolicy(t *testing.T) {
	for _, tc := range []struct {
		name, identityAction, keyPrincipal string
		expected                           iam.Outcome
	}{
		{name: "key delegates to IAM", identityAction: "kms:*", keyPrincipal: "root", expected: iam.Allowed},
		{name: "key delegates but the role lacks the action", identityAction: "s3:*", keyPrincipal: "root", expected: iam.Denied},
		{name: "key allows the role directly", identityAction: "s3:*", keyPrincipal: "role/controller", expected: iam.Allowed},
		{name: "key allows only another role", identityAction: "kms:*", keyPrincipal: "role/admin", expected: iam.Denied},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(modeltest.FormatAllow(tc.identityAction, "*"))
			policy := f.parsePolicy(formatPrincipalAllow("kms:*", "AWS", modeltest.FormatIAMARN(tc.keyPrincipal)))
			f.builder.Keys = []*model.KMSKey{{Source: f.inst.Source, ARN: keyARN, Policy: policy}}
			m := f.builder.Finish()
			if verdict := authz.NewControllerCaller(m, f.inst).DecideWithResourcePolicy(m, iam.Request{Action: "kms:Decrypt", Resource: keyARN}); verdict.Outcome != tc.expected {
				t.Errorf("outcome = %v, expected %v", verdict.Outcome, tc.expected)
			}
		})
	}
}

func TestSymbolsBecomeWildcards(t *testing.T) {
	for _, tc := range []struct{ name, value, expected string }{
		{name: "literal", value: "role/nodes", expected: "role/nodes"},
		{name: "parameter", value: "role/" + symbolic.NewOpaque("Prefix", "") + "-nodes", expected: "role/*-nodes"},
		{name: "generated name", value: "role/" + symbolic.NewGenerated("KarpenterNodeRoleForTeamA", ""), expected: "role/*KarpenterNodeRoleFor*"},
		{name: "generated key id", value: ":key/" + symbolic.NewGenerated("VolumeKey", ""), expected: ":key/*"},
	} {
		if actual := strings.ReplaceAll(authz.ReplaceSymbolsWithWildcards(tc.value), permissions.Wildcard, "*"); actual != tc.expected {
			t.Errorf("%s: pattern = %q, expected %q", tc.name, actual, tc.expected)
		}
	}
}

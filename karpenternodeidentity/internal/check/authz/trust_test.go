package authz_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

func TestTrustPolicyDenials(t *testing.T) {
	const issuer = "oidc.eks.eu-west-1.amazonaws.com/id/DEMO"
	formatIRSAStatement := func(issuer, serviceAccount string) string {
		return fmt.Sprintf(`{"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity", "Principal": {"Federated": %q},
			"Condition": {"StringEquals": {"%s:sub": "system:serviceaccount:kube-system:%s"}}}`,
			modeltest.FormatIAMARN("oidc-provider/"+issuer), issuer, serviceAccount)
	}
	allowAssumeOnly := formatPrincipalAllow("sts:AssumeRole", "Service", authz.PodIdentityService)
	allowPods := formatPrincipalAllow("sts:*", "Service", authz.PodIdentityService)
	irsa, podIdentity := model.ServiceAccountBinding{}, model.ServiceAccountBinding{PodIdentity: true}
	for _, tc := range []struct {
		name, statement string
		bindings        []model.ServiceAccountBinding
		// expectedActions has "" for a denial caused by a missing OIDC provider.
		expectedActions []string
	}{
		{name: "Pod Identity", statement: allowPods, bindings: []model.ServiceAccountBinding{podIdentity}},
		{
			name: "Pod Identity without sts:TagSession", statement: allowAssumeOnly, bindings: []model.ServiceAccountBinding{podIdentity},
			expectedActions: []string{"sts:TagSession"},
		},
		{name: "session tags disabled", statement: allowAssumeOnly, bindings: []model.ServiceAccountBinding{{PodIdentity: true, NoSessionTags: true}}},
		{name: "Pod Identity overrides the IRSA annotation", statement: allowPods, bindings: []model.ServiceAccountBinding{irsa, podIdentity}},
		{name: "IRSA", statement: formatIRSAStatement(issuer, "karpenter"), bindings: []model.ServiceAccountBinding{irsa}},
		{
			name: "IRSA for another service account", statement: formatIRSAStatement(issuer, "other"),
			bindings: []model.ServiceAccountBinding{irsa}, expectedActions: []string{"sts:AssumeRoleWithWebIdentity"},
		},
		{
			name: "IRSA for another cluster", statement: formatIRSAStatement(issuer+"2", "karpenter"), bindings: []model.ServiceAccountBinding{irsa},
			expectedActions: []string{""},
		},
		{name: "unknown trust policy", bindings: []model.ServiceAccountBinding{irsa}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			f.inst.Cluster = &model.Cluster{Source: modeltest.NewSnapshotSource(), Name: "demo", Issuer: issuer}
			if tc.statement != "" {
				f.inst.Role.Trust = f.parsePolicy(tc.statement)
			}
			for _, binding := range tc.bindings {
				binding.Namespace, binding.ServiceAccount = "kube-system", "karpenter"
				f.inst.ControllerBindings = append(f.inst.ControllerBindings, &binding)
			}
			var actual []string
			for _, denial := range f.decide().Trust.Denials {
				actual = append(actual, denial.Request.Action)
			}
			if !slices.Equal(actual, tc.expectedActions) {
				t.Errorf("denied actions = %q, expected %q", actual, tc.expectedActions)
			}
		})
	}
}

func TestNodeRoleMustTrustEC2(t *testing.T) {
	for _, tc := range []struct {
		service  string
		expected bool
	}{
		{service: "ec2.amazonaws.com", expected: true},
		{service: "eks.amazonaws.com"},
	} {
		f := newFixture()
		f.node.Role.Trust = f.parsePolicy(formatPrincipalAllow("sts:AssumeRole", "Service", tc.service))
		if actual := f.decide().Trust.AllowsEC2[f.node.Role]; actual != tc.expected {
			t.Errorf("with principal %s, EC2 is allowed = %t, expected %t", tc.service, actual, tc.expected)
		}
	}
}

func TestQueuePolicyMustAllowEventBridge(t *testing.T) {
	for _, tc := range []struct {
		name, allowedService, eventSource string
		expectedDeniedCount               int
	}{
		{name: "allowed", allowedService: "events.amazonaws.com", eventSource: "aws.ec2"},
		{name: "denied", allowedService: "sns.amazonaws.com", eventSource: "aws.ec2", expectedDeniedCount: 1},
		{name: "rule for unrelated events", allowedService: "sns.amazonaws.com", eventSource: "aws.s3"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			policy := f.parsePolicy(formatPrincipalAllow("sqs:SendMessage", "Service", tc.allowedService))
			f.inst.Queue = &model.Queue{ARN: queueARN, Policies: []iam.Policy{policy.Policy}}
			f.inst.EventRules = []*model.EventRule{{Pattern: document.Object{"source": []any{tc.eventSource}}}}
			if actual := f.decide().DeniedEventRules; len(actual) != tc.expectedDeniedCount {
				t.Errorf("%d rules are denied, expected %d", len(actual), tc.expectedDeniedCount)
			}
		})
	}
}

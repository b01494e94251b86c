package model_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestSelectorTermsMatchOnlyDefinitely(t *testing.T) {
	group := &model.NetworkResource{ID: "sg-1", Name: "nodes", Tags: map[string]string{"cluster": "demo", "team": symbolic.NewOpaque("Team", "")}}
	for _, tc := range []struct {
		name     string
		term     document.Object
		expected bool
	}{
		{name: "id", term: document.Object{"id": "sg-1"}, expected: true},
		{name: "other id", term: document.Object{"id": "sg-2"}},
		{name: "name", term: document.Object{"name": "nodes"}, expected: true},
		{name: "tag wildcard", term: document.Object{"tags": document.Object{"cluster": "*"}}, expected: true},
		{name: "one of two tags is missing", term: document.Object{"tags": document.Object{"cluster": "demo", "tier": "*"}}},
		{name: "unresolved tag value", term: document.Object{"tags": document.Object{"team": "web"}}},
		{name: "empty term", term: document.Object{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if actual := group.IsSelectedBy([]any{tc.term}); actual != tc.expected {
				t.Errorf("selected = %t, expected %t", actual, tc.expected)
			}
		})
	}
}

func TestEventPatternMatching(t *testing.T) {
	event := permissions.Event{Source: "aws.ec2", DetailType: "EC2 Spot Instance Interruption Warning"}
	for _, tc := range []struct {
		name     string
		pattern  any
		expected bool
	}{
		{name: "source only", pattern: document.Object{"source": []any{"aws.ec2"}}, expected: true},
		{name: "other detail type", pattern: document.Object{"source": []any{"aws.ec2"}, "detail-type": []any{"Other"}}},
		{name: "prefix", pattern: document.Object{"detail-type": []any{document.Object{"prefix": "EC2 Spot"}}}, expected: true},
		{name: "other prefix", pattern: document.Object{"detail-type": []any{document.Object{"prefix": "EBS"}}}},
		{name: "other filter type", pattern: document.Object{"source": []any{document.Object{"anything-but": "aws.s3"}}}, expected: true},
		{name: "no pattern"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if actual := (&model.EventRule{Pattern: tc.pattern}).MayMatchEvent(event); actual != tc.expected {
				t.Errorf("matches = %t, expected %t", actual, tc.expected)
			}
		})
	}
}

func TestSettingLocationFollowsPrecedence(t *testing.T) {
	newLayer := func(file string, settings document.Object) model.ValuesLayer {
		return model.ValuesLayer{Source: modeltest.NewFileSource(file), Values: document.Object{"settings": settings}}
	}
	release := &model.Release{
		Chart: &model.Chart{Source: modeltest.NewFileSource("release.yaml")},
		Layers: []model.ValuesLayer{
			newLayer("base.yaml", document.Object{"clusterName": "base", "a/b": true, "interruptionQueue": "base"}),
			newLayer("prod.yaml", document.Object{"clusterName": "prod"}),
		},
		EnvVariables: map[string]model.EnvVariable{"interruptionQueue": {Source: modeltest.NewFileSource("env.yaml")}},
	}
	for _, tc := range []struct{ key, expectedFile, expectedPointer string }{
		{key: "interruptionQueue", expectedFile: "env.yaml"},
		{key: "clusterName", expectedFile: "prod.yaml", expectedPointer: "/settings/clusterName"},
		{key: "a/b", expectedFile: "base.yaml", expectedPointer: "/settings/a~1b"},
		{key: "unset", expectedFile: "release.yaml"},
	} {
		if _, source := release.LocateSetting(tc.key); source.File != tc.expectedFile || source.Pointer != tc.expectedPointer {
			t.Errorf("%s is at %s%s, expected %s%s", tc.key, source.File, source.Pointer, tc.expectedFile, tc.expectedPointer)
		}
	}
}

func TestTaintSyntaxesAreEquivalent(t *testing.T) {
	expected := []karpenter.Taint{{Key: "gpu", Value: "true", Effect: "NoSchedule"}}
	for _, tc := range []struct {
		name  string
		taint document.Object
	}{
		{name: "CloudFormation", taint: document.Object{"Key": "gpu", "Value": "true", "Effect": "NO_SCHEDULE"}},
		{name: "EKS API", taint: document.Object{"key": "gpu", "value": "true", "effect": "NO_SCHEDULE"}},
		{name: "eksctl", taint: document.Object{"key": "gpu", "value": "true", "effect": "NoSchedule"}},
	} {
		if actual := model.ParseTaints([]any{tc.taint}); !slices.Equal(actual, expected) {
			t.Errorf("%s: taints = %v, expected %v", tc.name, actual, expected)
		}
	}
}

func TestAccessPolicyARNsDistinguishUnknownFromEmpty(t *testing.T) {
	for _, tc := range []struct {
		name     string
		policies any
		expected []string
	}{
		{name: "unresolved list", policies: symbolic.NewOpaque("Policies", "")},
		{name: "no list", expected: []string{}},
		{name: "namespace scope is skipped", expected: []string{"cluster-wide"}, policies: []any{
			document.Object{"PolicyArn": "cluster-wide", "AccessScope": document.Object{"Type": "cluster"}},
			document.Object{"PolicyArn": "namespaced", "AccessScope": document.Object{"Type": "namespace"}},
		}},
	} {
		if actual := model.ParseAccessPolicyARNs(tc.policies, "PolicyArn"); !reflect.DeepEqual(actual, tc.expected) {
			t.Errorf("%s: ARNs = %#v, expected %#v", tc.name, actual, tc.expected)
		}
	}
}

func TestFindAllowedResourcesUsesExplicitCustomerAllows(t *testing.T) {
	for _, tc := range []struct {
		name, statement, policyARN string
		expected                   []string
	}{
		{name: "exact action", statement: modeltest.FormatAllow("iam:PassRole", "*"), expected: []string{"*"}},
		{name: "action prefix", statement: modeltest.FormatAllow("iam:Pass*", "*"), expected: []string{"*"}},
		{name: "service wildcard", statement: modeltest.FormatAllow("iam:*", "*")},
		{name: "AWS managed policy", statement: modeltest.FormatAllow("iam:PassRole", "*"), policyARN: "arn:aws:iam::aws:policy/Example"},
		{name: "Deny", statement: `{"Effect": "Deny", "Action": "iam:PassRole", "Resource": "*"}`},
		{name: "NotResource", statement: `{"Effect": "Allow", "Action": "iam:PassRole", "NotResource": "arn:aws:iam::*:role/admin"}`},
	} {
		policy := modeltest.MustParsePolicy(model.Source{}, tc.statement)
		policy.ARN = tc.policyARN
		if actual := (model.Policies{policy}).FindAllowedResources(model.PassRole); !slices.Equal(actual, tc.expected) {
			t.Errorf("%s: resources = %v, expected %v", tc.name, actual, tc.expected)
		}
	}
}

package model_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestRoleLookupMatchesNameAndAccount(t *testing.T) {
	b := model.NewBuilder(partition.Overrides{})
	prod, dev := modeltest.NewStackSource("prod", "prod"), modeltest.NewStackSource("dev", "dev")
	prodRole, devRole := modeltest.AddRole(b, prod, "Nodes"), modeltest.AddRole(b, dev, "Nodes")
	m := b.Finish()
	for _, tc := range []struct {
		name, roleName, arn string
		from                model.Source
		expected            *model.Role
	}{
		{name: "name in the same stack", roleName: "Nodes", from: dev, expected: devRole},
		{name: "name in another letter case", roleName: "NODES", from: prod, expected: prodRole},
		{name: "ARN with a path", arn: modeltest.FormatIAMARN("role/team/Nodes"), from: prod, expected: prodRole},
		{name: "ARN in another account", arn: "arn:aws:iam::444455556666:role/Nodes", from: prod},
		{name: "unknown name", roleName: "Other", from: prod},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if actual := m.FindRole(tc.roleName, tc.arn, tc.from); actual != tc.expected {
				t.Errorf("role = %#v, expected %#v", actual, tc.expected)
			}
		})
	}
	if len(m.Roles) != 2 {
		t.Errorf("lookups changed the roles to %v", m.Roles)
	}
}

func TestRoleIsMissingOnlyFromSnapshotOfItsAccount(t *testing.T) {
	b := model.NewBuilder(partition.Overrides{})
	deployed := modeltest.AddRole(b, modeltest.NewSnapshotSource(), "deployed")
	m, file := b.Finish(), modeltest.NewFileSource("class.yaml")
	for _, tc := range []struct {
		name     string
		role     *model.Role
		expected bool
	}{
		{name: "role in the snapshot", role: deployed},
		{name: "same account", role: model.NewImportedRole("", modeltest.FormatIAMARN("role/nodes"), file), expected: true},
		{name: "other account", role: model.NewImportedRole("", "arn:aws:iam::444455556666:role/nodes", file)},
		{name: "unresolved name", role: model.NewImportedRole(symbolic.NewOpaque("RoleName", ""), "", file)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if actual := m.IsMissingFromSnapshot(tc.role); actual != tc.expected {
				t.Errorf("missing = %t, expected %t", actual, tc.expected)
			}
		})
	}
}

func TestFindRoleAccessMatchesRoleAndCluster(t *testing.T) {
	arn := modeltest.FormatIAMARN("role/nodes")
	for _, tc := range []struct {
		name, cluster, roleARN string
		expectedCount          int
	}{
		{name: "same role and cluster", cluster: "demo", roleARN: arn, expectedCount: 1},
		{name: "mapping without a cluster name", roleARN: arn, expectedCount: 1},
		{name: "ARN with a path", cluster: "demo", roleARN: modeltest.FormatIAMARN("role/team/nodes"), expectedCount: 1},
		{name: "other cluster", cluster: "other", roleARN: arn},
		{name: "other account", cluster: "demo", roleARN: "arn:aws:iam::444455556666:role/nodes"},
		{name: "unresolved ARN", cluster: "demo", roleARN: symbolic.NewOpaque("RoleArn", "")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, stack := model.NewBuilder(partition.Overrides{}), modeltest.NewStackSource("", "app")
			role := modeltest.AddRole(b, stack, "nodes")
			b.ClusterAccesses = []*model.ClusterAccess{{Source: stack, Cluster: tc.cluster, RoleARN: tc.roleARN}}
			if actual := b.Finish().FindRoleAccess(role, arn, "demo", stack); len(actual) != tc.expectedCount {
				t.Errorf("found %d entries, expected %d", len(actual), tc.expectedCount)
			}
		})
	}
}

func TestReleaseBindingsPreferClosestAnnotation(t *testing.T) {
	for _, tc := range []struct {
		name                           string
		annotationFiles, expectedFiles []string
	}{
		{name: "same file", annotationFiles: []string{"prod/account.yaml", "prod/values.yaml"}, expectedFiles: []string{"prod/values.yaml"}},
		{name: "same directory", annotationFiles: []string{"dev/account.yaml", "prod/account.yaml"}, expectedFiles: []string{"prod/account.yaml"}},
		{
			name: "other directories", annotationFiles: []string{"a/account.yaml", "b/account.yaml"},
			expectedFiles: []string{"a/account.yaml", "b/account.yaml"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := model.NewBuilder(partition.Overrides{})
			for _, file := range tc.annotationFiles {
				b.Bindings = append(b.Bindings, &model.ServiceAccountBinding{Source: modeltest.NewFileSource(file), ServiceAccount: "karpenter", Role: &model.Role{}})
			}
			release := &model.Release{Chart: &model.Chart{Source: modeltest.NewFileSource("prod/values.yaml")}, ServiceAccount: "karpenter"}
			if actual := collectFiles(b.Finish().FindReleaseBindings(release)); !slices.Equal(actual, tc.expectedFiles) {
				t.Errorf("bindings are from %v, expected %v", actual, tc.expectedFiles)
			}
		})
	}
}

func TestFindApplicableSCPsHonorsScope(t *testing.T) {
	m := &model.Model{SCPs: []*model.Policy{{Source: modeltest.NewFileSource("scp.json")}}}
	for _, tc := range []struct {
		name, scope   string
		stack         *model.Stack
		expectedCount int
	}{
		{name: "stack name", scope: "app", stack: modeltest.NewStackSource("prod", "app").Stack, expectedCount: 1},
		{name: "stage path", scope: "prod", stack: modeltest.NewStackSource("prod", "app").Stack, expectedCount: 1},
		{name: "stage with the scope as prefix", scope: "prod", stack: modeltest.NewStackSource("production", "app").Stack},
		{name: "no stack", scope: "prod"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m.SCPScopes = map[string]string{"scp.json": tc.scope}
			if actual := m.FindApplicableSCPs(tc.stack); len(actual) != tc.expectedCount {
				t.Errorf("found %d SCPs, expected %d", len(actual), tc.expectedCount)
			}
		})
	}
}

func TestFindEventRulesByTarget(t *testing.T) {
	const queueARN = "arn:aws:sqs:eu-west-1:111122223333:interruptions"
	for _, tc := range []struct {
		name, target  string
		queueDefined  bool
		expectedCount int
	}{
		{name: "literal target", target: queueARN, expectedCount: 1},
		{name: "other target", target: queueARN + "-dlq", queueDefined: true},
		{name: "unresolved target and a defined queue", target: symbolic.NewOpaque("QueueArn", ""), queueDefined: true, expectedCount: 1},
		{name: "unresolved target and an undefined queue", target: symbolic.NewOpaque("QueueArn", "")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, stack := model.NewBuilder(partition.Overrides{}), modeltest.NewStackSource("", "app")
			b.EventRules = []*model.EventRule{{Source: stack, Targets: []string{tc.target, tc.target}}}
			if tc.queueDefined {
				b.AddQueue(&model.Queue{Source: stack, ARN: queueARN})
			}
			if actual := b.Finish().FindEventRulesByTarget(queueARN, stack); len(actual) != tc.expectedCount {
				t.Errorf("found %d rules, expected %d", len(actual), tc.expectedCount)
			}
		})
	}
}

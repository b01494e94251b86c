package model_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/partition"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestFinishResolvesNodeRoleOfClass(t *testing.T) {
	for _, tc := range []struct {
		name           string
		spec           launch.NodeClassSpec
		expectedRole   string
		expectedOrigin model.RoleOrigin
	}{
		{name: "defined role", spec: launch.NodeClassSpec{"role": " nodes "}, expectedRole: "nodes", expectedOrigin: model.Planned},
		{name: "undefined role", spec: launch.NodeClassSpec{"role": "other"}, expectedRole: "other", expectedOrigin: model.Imported},
		{name: "defined profile", spec: launch.NodeClassSpec{"instanceProfile": "profile"}, expectedRole: "nodes", expectedOrigin: model.Planned},
		{name: "undefined profile", spec: launch.NodeClassSpec{"instanceProfile": "other"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, stack := model.NewBuilder(partition.Overrides{}), modeltest.NewStackSource("", "app")
			class := modeltest.AddClass(b, stack, "default", tc.spec)
			b.AddProfile(&model.InstanceProfile{Source: stack, Name: "profile", RoleName: "nodes"})
			modeltest.AddRole(b, stack, "nodes")
			b.Finish()
			if role := cmp.Or(class.Role, &model.Role{}); role.Name != tc.expectedRole || role.Origin != tc.expectedOrigin {
				t.Errorf("role = %q with origin %d, expected %q with origin %d", role.Name, role.Origin, tc.expectedRole, tc.expectedOrigin)
			}
		})
	}
}

func TestFinishResolvesManagedPolicies(t *testing.T) {
	arn := modeltest.FormatIAMARN("policy/controller")
	partialARN := "arn:aws:iam::" + partition.UnknownEnv.Account + ":policy/controller"
	for _, tc := range []struct {
		name, attachedARN, definedARN, overrideARN string
		expectedFile                               string
		expectedUnreadable                         bool
	}{
		{name: "defined in the input", attachedARN: arn, definedARN: arn, expectedFile: "defined.json"},
		{name: "override replaces the definition", attachedARN: arn, definedARN: arn, overrideARN: arn, expectedFile: "override.json"},
		{name: "override matches an ARN with a symbol", attachedARN: partialARN, overrideARN: arn, expectedFile: "override.json"},
		{name: "undefined", attachedARN: arn, expectedFile: "app.template.json", expectedUnreadable: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, statement := model.NewBuilder(partition.Overrides{}), modeltest.FormatAllow("ec2:CreateFleet", "*")
			role := modeltest.AddRole(b, modeltest.NewStackSource("", "app"), "controller")
			role.ManagedARNs, role.BoundaryARN = []string{tc.attachedARN, tc.attachedARN}, tc.attachedARN
			if tc.definedARN != "" {
				b.AddPolicy(tc.definedARN, modeltest.MustParsePolicy(modeltest.NewFileSource("defined.json"), statement))
			}
			if tc.overrideARN != "" {
				b.OverridePolicy(tc.overrideARN, modeltest.MustParsePolicy(modeltest.NewFileSource("override.json"), statement))
			}
			m := b.Finish()
			if len(role.Managed) != 1 || role.Boundary != role.Managed[0] {
				t.Fatalf("managed = %v and boundary = %v, expected the same single policy", role.Managed, role.Boundary)
			}
			if p := role.Managed[0]; p.File != tc.expectedFile || p.Unreadable != tc.expectedUnreadable {
				t.Errorf("file = %s and unreadable = %t, expected %s and %t", p.File, p.Unreadable, tc.expectedFile, tc.expectedUnreadable)
			}
			if tc.overrideARN != "" && !m.UsedPolicyOverrides[tc.overrideARN] {
				t.Error("the override is not marked as used")
			}
		})
	}
}

func TestFinishAssignsPoolsToNearestClass(t *testing.T) {
	b := model.NewBuilder(partition.Overrides{})
	prod, dev := modeltest.NewStackSource("prod", "prod"), modeltest.NewStackSource("dev", "dev")
	class := modeltest.AddClass(b, prod, "default", nil)
	modeltest.AddClass(b, dev, "default", nil)
	expected := []*model.NodePool{
		modeltest.AddPool(b, prod, "same-stack", "default"),
		modeltest.AddPool(b, modeltest.NewStackSource("prod", "team"), "same-stage", "default"),
	}
	modeltest.AddPool(b, dev, "other-stage", "default")
	modeltest.AddPool(b, prod, "other-class", "gpu")
	modeltest.AddPool(b, prod, "auto-mode", "default").AutoMode = true
	if actual := b.Finish().FindPools(class); !slices.Equal(actual, expected) {
		t.Errorf("pools = %v, expected %v", actual, expected)
	}
}

func TestLabelIsUniqueAcrossStacks(t *testing.T) {
	b := model.NewBuilder(partition.Overrides{})
	for _, id := range []struct{ stack, logicalID string }{{"prod", "Nodes"}, {"dev", "Nodes"}, {"dev", "Controller"}} {
		role := modeltest.AddRole(b, modeltest.NewStackSource("", id.stack), id.logicalID)
		role.Name = symbolic.NewGenerated(id.logicalID, id.stack)
	}
	var actual []string
	for _, role := range b.Finish().Roles {
		actual = append(actual, role.Label())
	}
	if expected := []string{"prod/Nodes", "dev/Nodes", "Controller"}; !slices.Equal(actual, expected) {
		t.Errorf("labels = %v, expected %v", actual, expected)
	}
}

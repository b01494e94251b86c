package authz_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/metadata"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

func TestControllerRequestNeeds(t *testing.T) {
	withProfile := func(f *fixture) { f.addClass(launch.NodeClassSpec{"instanceProfile": "nodes"}) }
	for _, tc := range []struct {
		name     string
		setup    func(*fixture)
		action   string
		expected authz.Need
	}{
		{name: "launch", setup: withProfile, action: "ec2:CreateFleet", expected: authz.Required},
		{name: "spec.instanceProfile", setup: withProfile, action: "iam:CreateInstanceProfile", expected: authz.Unused},
		{
			name: "spec.role", setup: func(f *fixture) { f.addClass(launch.NodeClassSpec{"role": "nodes"}) },
			action: "iam:CreateInstanceProfile", expected: authz.Required,
		},
		{name: "no queue", setup: withProfile, action: "sqs:ReceiveMessage", expected: authz.Unused},
		{name: "queue", setup: func(f *fixture) { f.inst.QueueARN = queueARN }, action: "sqs:ReceiveMessage", expected: authz.Required},
		{name: "endpoint lookup", setup: withProfile, action: "eks:DescribeCluster", expected: authz.Required},
		{
			name: "static endpoint",
			setup: func(f *fixture) {
				f.addClass(launch.NodeClassSpec{"amiFamily": "Bottlerocket"})
				f.inst.HasStaticEndpoint = true
			},
			action: "eks:DescribeCluster", expected: authz.Possible,
		},
		{name: "action added after 1.0", setup: withProfile, action: "ec2:DescribeInstanceStatus", expected: authz.Required},
		{
			name: "unknown version omits newer actions", setup: func(f *fixture) { f.inst.Version = nil }, action: "ec2:DescribeInstanceStatus",
			expected: authz.Unused,
		},
		{
			name: "unknown version keeps common actions", setup: func(f *fixture) { f.inst.Version = nil }, action: "ec2:CreateFleet",
			expected: authz.Required,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(allowAll)
			tc.setup(f)
			if actual := findMaxNeed(f.decide().Controller, tc.action); actual != tc.expected {
				t.Errorf("need for %s = %d, expected %d", tc.action, actual, tc.expected)
			}
		})
	}
}

func TestInstanceTypeDenialDependsOnPool(t *testing.T) {
	for _, tc := range []struct {
		name              string
		poolTypes         []any
		expectedNeed      authz.Need
		expectedAllDenied bool
	}{
		{name: "no type is denied", poolTypes: []any{"m5.large"}, expectedNeed: authz.Unused},
		{name: "one type is denied", poolTypes: []any{"m5.large", "c5.large"}, expectedNeed: authz.Possible},
		{name: "all types are denied", poolTypes: []any{"c5.large"}, expectedNeed: authz.Required, expectedAllDenied: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(allowAll, formatDeny("ec2:RunInstances", "StringLike", permissions.InstanceTypeKey, "c5.*"))
			f.addClass(launch.NodeClassSpec{"instanceProfile": "nodes"})
			requirement := document.Object{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": tc.poolTypes}
			pool := modeltest.AddPool(f.builder, f.inst.Source, "general", "default")
			pool.Spec = document.Object{"template": document.Object{"spec": document.Object{"requirements": []any{requirement}}}}
			denials := model.Filter(filterDenials(f.decide().Controller), func(d authz.Decision) bool { return !d.DryRun })
			if actual := findMaxNeed(denials, "ec2:RunInstances"); actual != tc.expectedNeed {
				t.Errorf("need of the denied request = %d, expected %d", actual, tc.expectedNeed)
			}
			for _, d := range denials {
				if d.TypeDenial == nil || d.TypeDenial.AllDenied != tc.expectedAllDenied || !slices.Equal(d.TypeDenial.DeniedTypes, []string{"c5.large"}) {
					t.Fatalf("type denial = %+v, expected c5.large with all denied = %t", d.TypeDenial, tc.expectedAllDenied)
				}
				if !tc.expectedAllDenied && len(d.TypeDenial.SuggestedRequirements) == 0 {
					t.Error("no requirements are suggested")
				}
			}
		})
	}
}

func TestDenialFromAssumedKeyIsOnlyPossible(t *testing.T) {
	f := newFixture(allowAll, formatDeny("ec2:RunInstances", "Bool", permissions.EncryptedKey, "false"))
	f.addClass(launch.NodeClassSpec{"blockDeviceMappings": []any{
		document.Object{"deviceName": "/dev/xvda", "ebs": document.Object{"volumeSize": "20Gi"}},
	}})
	denials := filterDenials(f.decide().Controller)
	if len(denials) == 0 {
		t.Fatal("an unencrypted volume is not denied")
	}
	for _, d := range denials {
		if d.Need != authz.Possible || !slices.Contains(d.AssumedKeys, permissions.EncryptedKey) {
			t.Errorf("need = %d with assumed keys %v, expected a possible denial that assumes %s", d.Need, d.AssumedKeys, permissions.EncryptedKey)
		}
	}
}

func TestPassRoleScope(t *testing.T) {
	nodeARN := modeltest.FormatIAMARN("role/nodes")
	for _, tc := range []struct {
		name                                                string
		statements                                          []string
		expectedNoRole, expectedAnyRole, expectedAnyService bool
	}{
		{name: "no permission", expectedNoRole: true},
		{name: "wildcard", statements: []string{modeltest.FormatAllow(model.PassRole, "*")}, expectedAnyRole: true, expectedAnyService: true},
		{name: "one role", statements: []string{modeltest.FormatAllow(model.PassRole, nodeARN)}, expectedAnyService: true},
		{name: "one role and one service", statements: []string{
			modeltest.FormatAllow(model.PassRole, nodeARN), formatDeny(model.PassRole, "StringNotEquals", "iam:PassedToService", "ec2.amazonaws.com"),
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			scope := newFixture(tc.statements...).decide().PassRoleScope
			noRole, anyRole, anyService := scope.UnknownRoleVerdict.Outcome == iam.Denied, len(scope.AnyRoleReasons) > 0, len(scope.AnyServiceReasons) > 0
			if noRole != tc.expectedNoRole || anyRole != tc.expectedAnyRole || anyService != tc.expectedAnyService {
				t.Errorf("no role, any role, any service = %t, %t, %t, expected %t, %t, %t",
					noRole, anyRole, anyService, tc.expectedNoRole, tc.expectedAnyRole, tc.expectedAnyService)
			}
		})
	}
}

func TestPolicySettingsCombineMetadataAndClasses(t *testing.T) {
	f := newFixture()
	f.inst.Metadata = &model.ControllerMetadata{EBSKeys: []string{keyARN}, Raw: metadata.Controller{OtherVersion: "1.13.0"}}
	f.addClass(launch.NodeClassSpec{"role": "nodes", "blockDeviceMappings": []any{
		document.Object{"ebs": document.Object{"kmsKeyID": "1234"}}, document.Object{"ebs": document.Object{"kmsKeyID": "12345"}},
	}})
	settings, nodes := authz.DerivePolicySettings(f.builder.Finish(), f.inst)
	if expected := []string{keyARN, keyARN + "5"}; !slices.Equal(settings.EBSKeys, expected) {
		t.Errorf("EBS keys = %v, expected %v", settings.EBSKeys, expected)
	}
	if !settings.Has(permissions.ManageInstanceProfiles) {
		t.Error("spec.role did not enable ManageInstanceProfiles")
	}
	if len(settings.OtherVersions) != 1 || settings.OtherVersions[0].Minor != 13 {
		t.Errorf("other versions = %v, expected 1.13", settings.OtherVersions)
	}
	if expected := (permissions.NodePermissions{Roles: []string{f.node.ARN}, IPv4: true}); !reflect.DeepEqual(nodes, expected) {
		t.Errorf("nodes = %+v, expected %+v", nodes, expected)
	}
}

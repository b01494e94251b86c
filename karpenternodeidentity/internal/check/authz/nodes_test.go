package authz_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/launch"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model/modeltest"
)

func TestNodeRequestNeeds(t *testing.T) {
	const assignIPv4 = "ec2:AssignPrivateIpAddresses"
	withIPv6 := func(f *fixture) { f.inst.Cluster = &model.Cluster{IPv6: true} }
	withFamily := func(family string) func(*fixture) {
		return func(f *fixture) { f.addClass(launch.NodeClassSpec{"amiFamily": family}) }
	}
	for _, tc := range []struct {
		name     string
		setup    func(*fixture)
		action   string
		expected authz.Need
	}{
		{name: "AL2023 does not describe the cluster", setup: withFamily("AL2023"), action: "eks:DescribeCluster", expected: authz.Unused},
		{name: "Bottlerocket describes the cluster", setup: withFamily("Bottlerocket"), action: "eks:DescribeCluster", expected: authz.Required},
		{name: "CNI may use the node role", setup: withFamily("AL2023"), action: assignIPv4, expected: authz.Possible},
		{name: "IPv6 cluster needs IPv6", setup: withIPv6, action: permissions.AssignIPv6, expected: authz.Required},
		{name: "IPv6 cluster does not need IPv4", setup: withIPv6, action: assignIPv4, expected: authz.Unused},
		{
			name: "Windows has no CNI daemon", setup: func(f *fixture) { f.node.OperatingSystems = []string{launch.Windows} }, action: assignIPv4,
			expected: authz.Unused,
		},
		{
			name: "CNI has a dedicated role",
			setup: func(f *fixture) {
				f.builder.AddAddon(&model.Addon{Source: f.inst.Source, Cluster: "demo", Name: "vpc-cni"}, true)
			},
			action: assignIPv4, expected: authz.Unused,
		},
		{
			name: "Auto Mode only may pull images", setup: func(f *fixture) { f.inst.AutoMode = true }, action: "ecr:BatchGetImage",
			expected: authz.Possible,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture()
			tc.setup(f)
			var decisions []authz.Decision
			for _, task := range f.decide().NodeTasks {
				decisions = append(decisions, task.Decisions...)
			}
			if actual := findMaxNeed(filterDenials(decisions), tc.action); actual != tc.expected {
				t.Errorf("need of the denied %s = %d, expected %d", tc.action, actual, tc.expected)
			}
		})
	}
}

func TestUserDataParameterReadsUseNodeRole(t *testing.T) {
	f := newFixture(allowAll)
	f.node.Role.Inline = model.Policies{f.parsePolicy(modeltest.FormatAllow("ssm:GetParameter", "arn:aws:ssm:*:*:parameter/public/*"))}
	f.addClass(launch.NodeClassSpec{"userData": "aws ssm get-parameter --name /public/config\naws ssm get-parameter --name /private/config\n"})
	var actual []iam.Outcome
	for _, read := range f.decide().ParameterReads {
		actual = append(actual, read.Outcome)
	}
	if expected := []iam.Outcome{iam.Allowed, iam.Denied}; !slices.Equal(actual, expected) {
		t.Errorf("outcomes = %v, expected %v", actual, expected)
	}
}

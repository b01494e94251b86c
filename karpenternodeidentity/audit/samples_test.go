package audit_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

// The samples are other projects' templates, and are kept outside this one.
func TestSamples(t *testing.T) {
	const dir = "../../../shared/samples"
	if _, err := os.Stat(dir); err != nil {
		t.Skip("the samples are not next to this checkout:", err)
	}
	blueprints := []audittest.Expectation{
		audittest.Warning("interruption-not-routed", `"C2 Instance State-change`), audittest.Warning("pass-to-any-service", "iam:PassRole"), audittest.Info("interruption-not-routed", "Capacity Reservation")}
	snapshot := []audittest.Expectation{
		audittest.Warning("request-denied", "ec2:RunInstances", "Spot"), audittest.Warning("request-denied", "ec2:CreateTags", "Spot"), audittest.Warning("request-denied", "ec2:CreateTags", "StringEquals", "= *"),
		audittest.Warning("pass-to-any-service", "iam:PassRole"), audittest.Warning("controller-is-node-role", "demo-nodes")}
	placement := []audittest.Expectation{audittest.Warning("request-denied", "ec2:DescribePlacementGroups"), audittest.Warning("request-denied", "ec2:CreateFleet", "placement")}
	for _, c := range []struct {
		file, version, region string
		expected              []audittest.Expectation
	}{
		{file: "upstream/karpenter-1.0.yaml", version: "1.0"},
		{file: "upstream/karpenter-1.6.yaml", version: "1.6"},
		{file: "upstream/karpenter-1.7.yaml", version: "1.7"},
		{file: "upstream/karpenter-1.14.yaml", version: "1.14"},
		{file: "upstream/karpenter-1.14.yaml", version: "1.14", region: "cn-north-1"},
		{
			file:     "upstream/karpenter-1.0.yaml",
			version:  "1.0",
			region:   "cn-north-1",
			expected: []audittest.Expectation{audittest.Error("role-not-passable", "ec2.amazonaws.com.cn")},
		},
		{
			file:     "upstream/karpenter-1.6.yaml",
			version:  "1.7",
			expected: []audittest.Expectation{audittest.Error("request-denied", "iam:ListInstanceProfiles")},
		},
		{
			file:    "upstream/karpenter-1.7.yaml",
			version: "1.12",
			expected: slices.Concat(placement, []audittest.Expectation{audittest.Warning("request-denied", "ec2:RunInstances", "placement"),
				audittest.Warning("request-denied", "ec2:DescribeInstanceStatus"), audittest.Info("interruption-not-routed", "Capacity Reservation")}),
		},
		{file: "blueprints-default.template.json", expected: blueprints},
		{
			file:     "blueprints-own-profile.template.json",
			expected: slices.Concat(blueprints, []audittest.Expectation{audittest.Error("role-not-passable", "MyRole"), audittest.Error("node-cluster-access", "MyRole")}),
		},
		{
			file: "cdk-eks-karpenter-default.template.json",
			expected: []audittest.Expectation{
				audittest.Error("request-denied", "eks:DescribeCluster"), audittest.Error("request-denied", "iam:ListInstanceProfiles"), audittest.Error("request-denied", "iam:GetInstanceProfile"),
				audittest.Error("request-denied", "iam:AddRoleToInstanceProfile"), audittest.Error("request-denied", "iam:RemoveRoleFromInstanceProfile"), audittest.Error("request-denied", "iam:DeleteInstanceProfile"),
				audittest.Warning("request-denied", "ec2:DescribeInstanceStatus"), audittest.Info("interruption-not-routed", "Capacity Reservation")},
		},
		{file: "account-snapshot.json", version: "1.0.3", expected: snapshot},
		{
			file:    "account-snapshot.json",
			version: "1.12",
			expected: slices.Concat(snapshot, placement, []audittest.Expectation{
				audittest.Error("request-denied", "iam:ListInstanceProfiles"), audittest.Warning("request-denied", "ec2:DescribeInstanceStatus"), audittest.Warning("request-denied", "ec2:DescribeCapacityReservations")}),
		},
	} {
		t.Run(c.file+" "+c.version+" "+c.region, func(t *testing.T) {
			audittest.AssertFindings(t, audit.Input{Paths: []string{filepath.Join(dir, c.file)}, KarpenterVersion: c.version, Region: c.region}, c.expected...)
		})
	}
}

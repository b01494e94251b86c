package audit_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/audittest"
)

func TestDiffReportsAutoModeChanges(t *testing.T) {
	for expected, next := range map[string][]audit.File{
		"":                    {audittest.AutoCluster, audittest.AutoNodes},
		"access-lost":         {audittest.EditFile(audittest.AutoCluster, "!GetAtt Nodes.Arn", audittest.AccountPrefix+"role/other"), audittest.AutoNodes},
		"node-cluster-access": {audittest.EditFile(audittest.AutoCluster, "AutoNodePolicy", "ViewPolicy"), audittest.AutoNodes},
		"request-denied":      {audittest.EditFile(audittest.AutoCluster, ", arn:aws:iam::aws:policy/AmazonEKSComputePolicy", ""), audittest.AutoNodes},
		"nodes-replaced":      {audittest.AutoCluster, audittest.AddAutoClassField("ephemeralStorage: {size: 100Gi}")},
		"update-refused":      {audittest.AutoCluster, audittest.EditFile(audittest.AutoNodes, "role: shop-nodes", "role: other")},
		"compute-lost":        {audittest.EditFile(audittest.AutoCluster, "Enabled: true", "Enabled: false"), audittest.AutoNodes},
	} {
		report, err := audit.Diff(audittest.NewAutoModeInput(audittest.AutoCluster, audittest.AutoNodes), audittest.NewAutoModeInput(next...))
		if err != nil {
			t.Fatal(err)
		}
		isExpected := func(f audit.Finding) bool { return f.Rule == expected }
		if expected == "" && len(report.Findings) > 0 || expected != "" && !slices.ContainsFunc(report.Findings, isExpected) {
			t.Errorf("expected %q, got %v", expected, report.Findings)
		}
	}
}

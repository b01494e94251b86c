package report_test

import (
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

func TestReportDeduplicatesByTypedFields(t *testing.T) {
	for _, c := range []struct {
		name        string
		second      report.Finding
		isDuplicate bool
	}{
		{name: "equal", isDuplicate: true},
		{name: "other text", second: report.Finding{Message: "other", Fix: "other"}, isDuplicate: true},
		{name: "other severity", second: report.Finding{Severity: report.Info}},
		{name: "other action", second: report.Finding{Action: "ec2:CreateFleet"}},
		{name: "other source", second: report.Finding{Source: model.Source{File: "other.yaml"}}},
		{name: "other related field", second: report.Finding{Related: model.Source{}.Child("spec")}},
		{name: "other subject", second: report.Finding{Subject: report.Subject{Name: "other"}}},
		{name: "other principal", second: report.Finding{Principal: "other"}},
		{name: "other cluster", second: report.Finding{Cluster: "other"}},
		{name: "other variant", second: report.Finding{Variant: "other"}},
		{name: "other policy", second: report.Finding{Reason: iam.Reason{Policy: "other"}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var collector report.Collector
			pass := collector.NewPass(report.Rule{ID: "rule", Severity: report.Error})
			if first, second := pass.Report(report.Finding{}), pass.Report(c.second); (first == second) != c.isDuplicate {
				t.Errorf("got the indexes %d and %d, expected isDuplicate = %v", first, second, c.isDuplicate)
			}
		})
	}
}

func TestFinishSortsFindingsAndListsLimitsFirst(t *testing.T) {
	run := func(pass *report.Pass, subject string) {
		pass.Report(report.Finding{Message: subject})
		pass.Skipf("skipped")
		pass.Limitf("limit")
	}
	var collector report.Collector
	report.Run(&collector, []report.Analyzer[string]{
		{ID: "low", Severity: report.Info, Run: run},
		{ID: "high", Severity: report.Error, Run: run},
	}, "subject")
	result := collector.Finish()
	if f := result.Findings; len(f) != 2 || f[0].Rule != "high" || f[0].Severity != report.Error || f[0].Message != "Subject" {
		t.Errorf("got the findings %+v, expected the error first", f)
	}
	if expected := []string{"limit", "skipped"}; !slices.Equal(result.NotChecked, expected) {
		t.Errorf("NotChecked is %q, expected %q", result.NotChecked, expected)
	}
}

func TestLogicalIDsIncludeResourcesAndSymbols(t *testing.T) {
	finding := report.Finding{
		Source: model.Source{LogicalID: "Role"}, Resources: []string{"Policy"},
		Message: "Word Role Policy " + symbolic.NewOpaque("Key.Arn", ""),
	}
	for id, expected := range map[string]bool{"Role": true, "Policy": true, "Key": true, "Word": false} {
		if slices.Contains(finding.LogicalIDs(), id) != expected {
			t.Errorf("got %q, expected the presence of %s to be %v", finding.LogicalIDs(), id, expected)
		}
	}
}

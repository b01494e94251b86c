package rules

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

// collectNewFindings returns the findings of check that only the next state has, and adds its new coverage lines to pass.
func collectNewFindings(pass *report.Pass, a *analysis) (added []report.Finding) {
	u := a.Update
	if u.Next.Report == nil {
		pass.Skipf("The new input contains no Karpenter controller, so its permissions are not audited.")
		return nil
	}
	known := cmp.Or(u.Old.Report, new(report.Report))
	inPlace := func(f report.Finding) string {
		return changeset.JoinKey(f.Source.LogicalID, f.Source.DisplayName, f.ComparisonKey())
	}
	same, _, nextOnly := changeset.PairBy(known.Findings, u.Next.Report.Findings, inPlace, report.Finding.ComparisonKey) // A finding that only moves to another resource is not new.
	for _, f := range nextOnly {
		if u.IsVersionAssumed && f.Severity == report.Error && slices.ContainsFunc(f.Denied, dependsOnVersion) {
			f.Severity = report.Warning
		}
		if a.Suppressed[f.Rule] || a.Suppressed[formatSuppressionKey(f.Rule, f.Subject.Name)] {
			continue
		}
		if pools := findLockedOutPools(u, f); len(pools) > 0 {
			f.LosesNodes = true
			a.Results = append(a.Results, result{source: f.Source, impact: impact{effect: nodesLost, pools: pools}})
		}
		added = append(added, f)
	}
	_, _, unchecked := changeset.PairBy(known.NotChecked, u.Next.Report.NotChecked, func(sentence string) string { return sentence })
	for _, line := range unchecked {
		pass.Skipf("%s", line)
	}
	if len(same) > 0 {
		pass.Checkedf("Findings that both inputs have are omitted (%d); check shows them.", len(same))
	}
	return added
}

// findLockedOutPools returns the pools whose running nodes have a role that the new finding f of check locks out.
func findLockedOutPools(u *changeset.Update, f report.Finding) []*model.NodePool {
	if f.Severity != report.Error || !f.LocksOutNodes {
		return nil
	}
	var pools []*model.NodePool
	for _, class := range u.Old.Model.Classes {
		if class.Role != nil && strings.EqualFold(class.Role.Name, f.Subject.Name) && class.MayShareEnvironment(f.Source) {
			pools = append(pools, u.ListKeptPools(class)...)
		}
	}
	return pools
}

// formatSuppressionKey returns the key in Suppressed for the findings of a rule of check about one subject.
func formatSuppressionKey(rule, subject string) string {
	return changeset.JoinKey(rule, strings.ToLower(subject))
}

// suppressMissingEntity suppresses the findings of check that report e as missing from the next state.
func suppressMissingEntity(a *analysis, e *changeset.Entity) {
	switch {
	case e.Kind == changeset.Entry:
		a.Suppressed[formatSuppressionKey("node-cluster-access", e.Name)] = true
	case e.Kind == changeset.Addon && e.Name == permissions.PodIdentityAgent:
		a.Suppressed["pod-identity-agent-missing"] = true
	case e.Kind == changeset.Association:
		a.Suppressed[formatSuppressionKey("helm-mismatch", rules.ServiceAccountSetting.Name)] = true
	case e.IsClass():
		a.Suppressed["node-class-missing"] = true
	}
}

var oldestRequests = sync.OnceValue(func() []permissions.Request { return permissions.NewExampleScenario(karpenter.Version{}).Requests() })

// dependsOnVersion reports whether a request is one that the oldest release does not send.
func dependsOnVersion(r permissions.Request) bool {
	return !slices.ContainsFunc(oldestRequests(), func(other permissions.Request) bool { return other.Call == r.Call })
}

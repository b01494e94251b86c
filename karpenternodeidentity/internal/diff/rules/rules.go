// Package rules contains the rules of diff, which report the impact of an update on Karpenter and its nodes.
// Each rule has its own file, and none depends on the input format.
package rules

import (
	"cmp"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

type analyzer = report.Analyzer[*analysis]

// analyzers run in this order. rollbackDeletes and changeUnanalyzed read the results of earlier rules.
var analyzers = []analyzer{
	guardRejects, deletedWhileDeclared, deletedWhileUsed, alreadyExists, accessLost, releaseRenamed, clusterReplaced, updateRefused, exportInUse,
	credentialsStale, removed, leftBehind, nodesReplaced, computeLost, declaredTwice, settingsDropped, rollbackDeletes,
	referenceStale, permissionGap, changeUnread, changeUnanalyzed,
	versionChanged, launchesChanged, permissionsChanged,
}

// Rules returns the rules that are specific to diff.
func Rules() []report.Rule { return report.ListRules(analyzers) }

// Analyze runs the rules on u. It returns an error if the old or the next state is invalid.
func Analyze(u *changeset.Update) (*report.Report, error) {
	var collector report.Collector
	coverage := collector.NewPass(report.Rule{})
	for _, assumption := range u.Assumptions {
		coverage.Skipf("%s", assumption)
	}
	a := &analysis{Update: u, Suppressed: map[string]bool{}}
	report.Run(&collector, analyzers, a)
	findings := mergeByFix(collector.Report.Findings, a.Results)
	addStackResources(findings, u)
	findings = append(findings, collectNewFindings(coverage, a)...)
	// Values are resolved lazily, so the rules may be the first to read a malformed one.
	if err := cmp.Or(u.Old.Err(), u.Next.Err()); err != nil {
		return nil, err
	}
	if len(findings) == 0 && u.Old.IsEmpty() && u.Next.IsEmpty() {
		return nil, discovery.ErrNothingToCheck
	}
	dependencies := model.Filter(u.Old.Resources, func(r *changeset.Resource) bool { return r.Usage.IsRequired })
	coverage.Checkedf("Compared %s that Karpenter or its nodes depend on, and %s.",
		textfmt.FormatCount(len(dependencies), "resource"), textfmt.FormatCount(len(u.Old.Model.Pools), "pool"))
	coverage.Skipf("Manual changes, and resources that other tools deploy.")
	collector.Report.Findings, collector.Report.Verdict = findings, formatVerdict(a.Results, findings)
	return collector.Finish(), nil
}

// addStackResources sets the Resources of each finding to all those of its file, as a cause or a fix may name any of them.
func addStackResources(findings []report.Finding, u *changeset.Update) {
	logicalIDsByFile := map[string][]string{}
	for _, resource := range slices.Concat(u.Old.Resources, u.Next.Resources) {
		logicalIDsByFile[resource.File] = append(logicalIDsByFile[resource.File], resource.LogicalID)
	}
	for i := range findings {
		findings[i].Resources = logicalIDsByFile[findings[i].Source.File]
	}
}

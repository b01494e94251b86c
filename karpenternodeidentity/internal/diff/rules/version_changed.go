package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var versionChanged = analyzer{
	ID: "version-changed", Severity: report.Warning,
	Summary:     "Karpenter gets another minor version.",
	Description: "It is a warning when the upgrade guide announces drift, and when a downgrade deletes objects that the input has.",
	Run:         runVersionChanged,
}

func runVersionChanged(pass *report.Pass, a *analysis) {
	for _, controller := range a.Update.Controllers {
		if old, next := controller.Old, controller.Next; old.Version != nil && next.Version != nil && old.Version.Minor != next.Version.Minor {
			reportVersionChange(pass, a, *old.Version, next)
		}
	}
}

func reportVersionChange(pass *report.Pass, a *analysis, from karpenter.Version, next *discovery.Installation) {
	u := a.Update
	to := *next.Version
	var nodeImpact impact
	f := report.Finding{
		Subject:  newSubject(from.String(), to.String()),
		Severity: report.Info, Message: fmt.Sprintf("Karpenter goes from %s to %s.", from, to),
		Fix: "Read Karpenter's upgrade guide for each minor version in between.",
	}
	if karpenter.UpgradeCausesDrift(from, to) {
		nodeImpact = newPartialReplacement(u.FilterPoolsByCluster(changeset.GetControllerCluster(next), u.Remaining.Pools))
		f.Severity, f.Fix = report.Warning, f.Fix+" "+driftFix
		f.Symptom = fmt.Sprintf("Its upgrade guide says that 1.%d marks existing nodes as drifted, which replaces those of %s.",
			karpenter.CABundleDriftSince, formatPools(nodeImpact.pools))
	}
	if dropped := karpenter.FindRemovedCRDs(from, to); len(dropped) > 0 {
		f.Symptom = fmt.Sprintf("The older CRD chart lacks %s, so any such objects are deleted.", textfmt.FormatList(dropped))
		if len(u.Old.Model.Overlays) > 0 && to.Minor < karpenter.OverlayGate.Since {
			f.Severity = report.Warning
		}
	}
	source := next.Source
	if next.Release != nil {
		source = next.Release.Source
	}
	a.report(pass, source, nodeImpact, f)
}

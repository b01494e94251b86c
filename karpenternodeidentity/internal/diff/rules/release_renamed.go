package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var releaseRenamed = analyzer{
	ID: "release-renamed", Severity: report.Error,
	Summary: "One of Karpenter's releases gets another name or namespace.",
	Description: "Helm installs a second release. That fails on the objects that the first one owns, or leaves two controllers. " +
		"It is a warning when the chart is retained on both sides, as the release may then have been transferred manually.",
	Run: runReleaseRenamed,
}

func runReleaseRenamed(pass *report.Pass, a *analysis) {
	for _, old := range listOldEntities(a.Update, changeset.Renamed) {
		checkRename(pass, a, old, old.Successors[0])
	}
}

func checkRename(pass *report.Pass, a *analysis, old, next *changeset.Entity) {
	u := a.Update
	nodeImpact := impact{effect: deploymentFails, symptom: old.Terms().DeploymentFails + ` with "invalid ownership metadata", as the first release owns objects of the same names.`}
	f := report.Finding{
		Message: fmt.Sprintf("%s becomes %s. Helm installs that as a second release.", old.Label, next.Label),
		Fix:     formatRenameFix(u.Remediation.DescribeRetention(old.Resource), u.Remediation.DescribeAdoption(next.Resource)),
	}
	switch isIndependent := old.IsController() && !shareObjects(u, old, next); {
	case old.Resource.Removal.PrecedesCreation && old.OwnsCRDs():
		nodeImpact = getDeletionImpact(u, old)
	case old.Resource.Removal.PrecedesCreation, isIndependent && old.IsDeleted(): // The new release takes over when the old one is uninstalled.
		return
	case isIndependent:
		nodeImpact = impact{symptom: "Nothing uninstalls the first, so two controllers run, and one of them is in no " + old.Terms().Stack + "."}
	}
	// Retaining both Karpenter releases is step 1 of the fix.
	deletesController := slices.ContainsFunc(listOldEntities(u, changeset.Renamed), func(e *changeset.Entity) bool {
		return e.IsController() && !e.Resource.Retained && u.MayBeSameCluster(e.ClusterRef(), old.ClusterRef())
	})
	if old.Resource.Retained && next.Resource.Retained && !deletesController {
		f.Severity, nodeImpact = report.Warning, withoutEffect(nodeImpact)
		nodeImpact.symptom += " That does not happen if steps 2 and 3 were done, which the input does not show."
	}
	a.reportEntity(pass, next.Source, old, nodeImpact, f)
}

// formatRenameFix returns the fix, from the clauses on how to retain the old release and adopt the new one.
func formatRenameFix(keep, adopt string) string {
	return fmt.Sprintf("Keep the name and the namespace. To change them: (1) %s; "+
		"(2) uninstall the controller's release manually, but never that of the CRDs, of which you delete only Helm's secrets; "+
		"(3) put the new release and namespace into the meta.helm.sh annotations of Karpenter's CRDs; "+
		"(4) with this change, %s.", keep, adopt)
}

// shareObjects reports whether two releases of Karpenter's chart create objects with the same name.
func shareObjects(u *changeset.Update, oldEntity, nextEntity *changeset.Entity) bool {
	old, next := findRelease(u.Old, oldEntity), findRelease(u.Next, nextEntity)
	if old == nil || next == nil {
		return false
	}
	sameAccount := old.CreatesServiceAccount && next.CreatesServiceAccount &&
		old.Namespace == next.Namespace && old.ServiceAccount == next.ServiceAccount
	return sameAccount || karpenter.FullName(old.Name, old.Values) == karpenter.FullName(next.Name, next.Values)
}

// findRelease matches by source, because a release whose version comes from its image tag has a copy of its chart.
func findRelease(s *changeset.State, e *changeset.Entity) *model.Release {
	return model.First(model.Filter(s.Model.Releases, func(r *model.Release) bool { return r.Source == e.Source }))
}

package rules

import (
	"fmt"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var leftBehind = analyzer{
	ID: "left-behind", Severity: report.Warning,
	Summary: "A pool, a class or a release stays in the cluster, in no stack.",
	Description: "It is a warning when the object is renamed or dropped within a resource that stays: `kubectl apply --prune` " +
		"deletes no custom resource. It is information when the resource is retained.",
	Run: runLeftBehind,
}

func runLeftBehind(pass *report.Pass, a *analysis) {
	for _, old := range listOldEntities(a.Update, changeset.Orphaned) {
		suppressMissingEntity(a, old)
		switch {
		case old.Resource == nil || old.Kind != changeset.Release && !old.BelongsToKarpenter():
		case old.Resource.IsRemoved():
			a.reportEntity(pass, old.Source, old, impact{}, report.Finding{
				Severity: report.Info, Message: fmt.Sprintf("%s and is retained, so %s stays in the cluster.", old.Resource.Removal.Cause, old.Label),
				Fix: "Adopt it in the stack or tool that manages it next. Deleting a pool drains its nodes, and uninstalling the CRDs deletes every pool.",
			})
		default:
			reportUnprunedEntity(pass, a, old)
		}
	}
}

func reportUnprunedEntity(pass *report.Pass, a *analysis, old *changeset.Entity) {
	f := report.Finding{
		Subject: newSubject(old.Label),
		Message: fmt.Sprintf("resource %s no longer declares %s, but updating it deletes nothing: kubectl prunes no custom resource, "+
			"and Helm uninstalls nothing.", old.LogicalID, old.Label),
		Symptom: "It stays in the cluster, in no " + old.Terms().Stack + ".",
		Fix:     "Keep its name, or delete it manually once nothing uses it.",
	}
	switch {
	case old.OwnsCRDs():
		f.Fix = "Keep it, or have a new owner adopt it. Do not delete it: every node pool would be deleted too."
	case old.IsPool():
		f.Symptom = "It stays in the cluster, in no " + old.Terms().Stack + ", and keeps launching nodes."
		f.Fix = fmt.Sprintf("Keep its name or, after the deployment, run `kubectl delete nodepool %s`, which drains its nodes.", old.Object.Name)
	}
	a.report(pass, old.Resource.Other.Source, impact{}, f)
}

package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/rules"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var computeLost = analyzer{
	ID: "compute-lost", Severity: report.Error,
	Summary: "The controller loses the last node group or Fargate profile that it can run on, or EKS Auto Mode is turned off.",
	Description: "The group or profile is removed, scales to 0, or no longer matches the chart's tolerations and node selector. That is a warning, because " +
		"nodes may come from elsewhere. Turning Auto Mode off is an error, as EKS then terminates its nodes.",
	Run: runComputeLost,
}

func runComputeLost(pass *report.Pass, a *analysis) {
	u := a.Update
	checkAutoModeDisabled(pass, a)
	for _, controller := range u.Controllers {
		before := rules.FindControllerHosts(u.Old.Model, controller.Old)
		isOrphaned := func(host model.Source) bool {
			r := u.Old.FindResource(host)
			return r == nil || r.IsRemoved() && !r.Removal.Deletes
		}
		if controller.Old.AutoMode || len(before) == 0 || len(rules.FindControllerHosts(u.Next.Model, controller.Next)) > 0 || slices.ContainsFunc(before, isOrphaned) ||
			u.IsOnDeletedCluster(changeset.GetControllerCluster(controller.Old)) {
			continue
		}
		a.Suppressed["no-compute"] = true
		a.report(pass, before[0], impact{}, report.Finding{
			Severity: report.Warning,
			Message:  fmt.Sprintf("the controller runs on %s, and after the update no node group or Fargate profile in the input can schedule it.", before[0].Address()),
			Symptom:  "The chart's node affinity excludes Karpenter's own nodes, so no node is launched, replaced or drained any more.",
			Fix:      "Keep that compute resource, or first add another node group for the controller.",
		})
	}
}

func checkAutoModeDisabled(pass *report.Pass, a *analysis) {
	u := a.Update
	for old, next := range pairClusters(u) {
		if old.AutoMode && !next.AutoMode {
			pools := model.Filter(u.Old.Model.Pools, func(pool *model.NodePool) bool {
				return pool.AutoMode && model.MayShareCluster(pool.Cluster, pool.Source, old.Name, old.Source)
			})
			a.report(pass, next.Source, impact{nodesLost, pools, "EKS terminates every node that Auto Mode launched."}, report.Finding{
				Subject: newSubject(old.Name),
				Message: fmt.Sprintf("cluster %s turns EKS Auto Mode off.", old.Name),
				Fix:     "Keep Auto Mode enabled, or first move the pods to other nodes and remove its node pools.",
			})
		}
	}
}

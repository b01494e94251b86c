package rules

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var clusterReplaced = analyzer{
	ID: "cluster-replaced", Severity: report.Error,
	Summary:     "The cluster is deleted, and an empty one replaces it.",
	Description: "Its logical id, its name, its role or another property that cannot be updated changes.",
	Run:         runClusterReplaced,
}

func runClusterReplaced(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range listOldEntities(u, changeset.Deleted) {
		if next := findReplacementCluster(u, old); next != nil {
			a.report(pass, next.Source, getDeletionImpact(u, old), report.Finding{
				Subject: newSubject(old.Label, old.LogicalID),
				Message: old.DescribeDeletion(old.Label) + ", and an empty cluster replaces it.",
				Fix: "Keep the cluster's resource, name and role. To move to a new cluster, deploy it as a second cluster, move the " +
					"workloads, and then remove this one.",
			})
		}
	}
}

// findReplacementCluster returns the new cluster that replaces old, or nil.
func findReplacementCluster(u *changeset.Update, old *changeset.Entity) *changeset.Entity {
	if old.Kind != changeset.Cluster {
		return nil
	}
	return model.First(model.Filter(u.Next.Entities.All, func(next *changeset.Entity) bool {
		return next.Kind == changeset.Cluster && next.Resource.IsCreated() && u.MayBeSameCluster(old.ClusterRef(), next.ClusterRef()) &&
			(next.OwnerKey() == old.OwnerKey() || !old.Resource.IsReplaced() && !next.Resource.IsReplaced())
	}))
}

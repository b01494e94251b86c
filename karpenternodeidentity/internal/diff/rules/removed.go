package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var removed = analyzer{
	ID: "removed", Severity: report.Error,
	Summary: "A pool, a class, one of Karpenter's charts, the cluster or its OIDC provider is removed.",
	Description: "That may well be intended, so it is a warning: a removed pool is drained. It is an error when the CRDs or the cluster " +
		"are deleted while there are pools, which loses their nodes. Remove the pools in an earlier deployment.",
	Run: runRemoved,
}

func runRemoved(pass *report.Pass, a *analysis) {
	u := a.Update
	var removedEntities []*changeset.Entity
	for _, old := range listOldEntities(u, changeset.Deleted) {
		switch {
		case old.Kind == changeset.Cluster && findReplacementCluster(u, old) == nil:
			a.report(pass, old.Source, getRemovalImpact(u, old), report.Finding{
				Subject:  newSubject(old.Label),
				Severity: report.Warning, Message: old.DescribeDeletion(old.Label) + ".",
				Fix: "If that is intended, remove the node pools in an earlier deployment, so that Karpenter terminates its instances.",
			})
		case mayAffectNodes(u, old) && len(listDependents(u, old)) == 0:
			removedEntities = append(removedEntities, old)
		}
	}
	const intended = "If that is intended, first make sure that the pods can be scheduled on other nodes."
	formatRetentionFix := formatRetentionFix(u, " To keep it, ", removedEntities)
	for _, old := range removedEntities {
		f := report.Finding{Severity: report.Warning, Message: old.DescribeDeletion(old.Label) + ".", Fix: intended + formatRetentionFix}
		if old.IsClass() && len(u.Old.Model.Pools) > 0 && len(u.ListPools(old.Object)) == 0 {
			f.Severity, f.Symptom = report.Info, "No pool in the input uses it. Its deletion waits for any nodes that it has launched."
		}
		if old.OwnsCRDs() {
			f.Fix = "If that is intended, remove the node pools in an earlier deployment, which drains their nodes." + formatRetentionFix
		}
		a.reportEntity(pass, old.Source, old, getRemovalImpact(u, old), f)
	}
	reportRemovedOIDCProviders(pass, a)
	for old, next := range pairPools(u) {
		if before := document.GetString(old.Spec, "replicas"); before != "" && before != "0" && document.GetString(getSpec(next), "replicas") == "0" {
			a.Suppressed[formatSuppressionKey("pool-unsatisfiable", "NodePool/"+old.Name)] = true
			a.report(pass, next.Source, getDeletionImpact(u, u.Old.Entities.FindByObject(old.Object)).withLossAs(nodesDrained), report.Finding{
				Severity: report.Warning,
				Subject:  newSubject(old.Name, "replicas"),
				Message:  fmt.Sprintf("the replicas of node pool %s go from %s to 0.", old.Name, before), Fix: intended, Related: next.Child("spec", "replicas"),
			})
		}
	}
}

// getRemovalImpact returns the impact of deleting an entity that nothing in the input needs afterwards.
func getRemovalImpact(u *changeset.Update, old *changeset.Entity) impact {
	nodeImpact := getDeletionImpact(u, old)
	switch {
	case old.IsPool() && slices.ContainsFunc(u.FilterPoolsByCluster(old.ClusterRef(), u.DeclaredPools), func(pool *model.NodePool) bool { return pool.Name == old.Object.Name }):
		nodeImpact.symptom += " The app still declares it, in a stack that is not updated."
	case old.IsPool():
		return nodeImpact.withLossAs(nodesDrained)
	case len(nodeImpact.pools) == 0: // They may have been removed in an earlier deployment.
		return nodeImpact.withLossAs(unknownEffect)
	}
	return nodeImpact
}

// reportRemovedOIDCProviders reports the deleted OIDC providers of EKS clusters, which roles outside the input may trust.
func reportRemovedOIDCProviders(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range u.Old.Resources {
		isForCluster := old.OIDCIssuer != "" && (old.Usage.IsRequired || strings.Contains(old.OIDCIssuer, "oidc.eks."))
		if isForCluster && old.Other == nil && old.Removal.Deletes && !slices.ContainsFunc(u.Old.Entities.All, isDeletedCluster) {
			a.report(pass, old.Source, impact{}, report.Finding{
				Severity: report.Warning, Message: fmt.Sprintf("%s, so %s deletes the cluster's OIDC provider.", old.Removal.Cause, old.Removal.Deleter),
				Symptom: "Every pod that uses IRSA on that cluster loses its credentials, whichever app deploys it.",
				Fix: "If another workload uses IRSA, keep the provider: in CDK, call OpenIdConnectProvider() on the cluster. " +
					"Otherwise accept this finding.",
			})
		}
	}
}

// mayAffectNodes reports whether deleting old may affect nodes although nothing in the input depends on it.
func mayAffectNodes(u *changeset.Update, old *changeset.Entity) bool {
	if old.Kind == changeset.Profile { // Node classes outside the input may refer to it.
		return len(u.Old.Model.Classes) == 0 && slices.ContainsFunc(u.Old.Model.NodeMetadata, func(identity *model.NodeMetadata) bool {
			return identity.Profile == old.Name
		})
	}
	return old.IsPool() || old.IsClass() || old.IsController() || old.OwnsCRDs()
}

package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var rollbackDeletes = analyzer{
	ID: "rollback-deletes", Severity: report.Error,
	Summary: "A rollback would delete a live release or object, or the identity of nodes that were launched meanwhile.",
	Description: "A failed deployment deletes the resources that it created, unless they have `DeletionPolicy: Retain`. That is an error " +
		"when it loses nodes: a new resource adopts a pool or the CRDs, or a class switches to a role or profile that the same stack " +
		"creates. It is a warning for another object, and information when no old template shows that the object exists.",
	Run: runRollbackDeletes,
}

func runRollbackDeletes(pass *report.Pass, a *analysis) {
	u := a.Update
	for old, next := range pairClasses(u) {
		checkNewIdentity(pass, a, old, next)
	}
	const undo = ", and remove that setting in the next deployment."
	for _, old := range listOldEntities(u, changeset.Kept) {
		for _, next := range listCreatedSuccessors(old) {
			if findCollision(u, old) == nil && !isDeletedWhileDeclared(old) && !next.Resource.Retained && !next.Resource.Preserved {
				a.reportEntity(pass, next.Source, next, getDeletionImpact(u, next).withLossAs(nodesLostInRollback), report.Finding{
					Severity: report.Warning,
					Message: fmt.Sprintf("resource %s takes over %s. If anything else in this deployment fails, the rollback %s it.",
						next.LogicalID, next.Label, next.DeletionVerb()),
					Fix: textfmt.Capitalize(u.Remediation.DescribeAdoption(next.Resource)) + undo,
				})
			}
		}
	}
	// The cluster may have a node class or node pool that is not in the old state.
	for _, next := range u.Next.Entities.All {
		if next.IsNew && (next.IsClass() || next.IsPool()) && next.Overwrites() && next.Resource.IsCreated() && !next.Resource.Retained {
			a.reportEntity(pass, next.Source, next, impact{}, report.Finding{
				Severity: report.Info,
				Message:  fmt.Sprintf("if the cluster already has %s, %s takes it over, and a rollback deletes it.", next.Label, next.LogicalID),
				Fix:      "If so, " + u.Remediation.DescribeAdoption(next.Resource) + undo,
			})
		}
	}
}

// checkNewIdentity reports a class that switches to a role, profile or access entry which the same stack update creates.
// Karpenter launches nodes with it at once, and a rollback deletes it without waiting for them to be replaced.
func checkNewIdentity(pass *report.Pass, a *analysis, old *model.NodeClass, findNextObject *model.Object) {
	u := a.Update
	classResource, pools := u.Next.FindResource(findNextObject.Source), u.ListKeptPools(old)
	next := model.First(model.Filter(u.Next.Model.Classes, func(class *model.NodeClass) bool { return class.Object == findNextObject }))
	if classResource == nil || next == nil || len(pools) == 0 || isRoleChangeRejected(u, old, findNextObject) ||
		findCollision(u, u.Old.Entities.FindByObject(old.Object)) != nil ||
		old.Field("role") == next.Field("role") && old.Field("instanceProfile") == next.Field("instanceProfile") {
		return
	}
	isAlreadyLost := slices.ContainsFunc(a.Results, func(r result) bool { return r.impact.effect == nodesLost && slices.Contains(r.impact.pools, pools[0]) })
	created := model.First(model.Filter(u.Next.Entities.All, func(e *changeset.Entity) bool {
		isIdentity := hasProfile(next, e) || isRole(e, next.Role) || e.Kind == changeset.Entry && next.Role != nil && strings.EqualFold(e.Name, next.Role.Name)
		return isIdentity && e.IsNew && e.Resource != nil && e.Resource.Group == classResource.Group && e.Resource.IsCreated() && !e.Resource.Retained
	}))
	if created == nil || isAlreadyLost {
		return
	}
	nodeImpact := impact{nodesLostInRollback, pools, "If the deployment fails later, the nodes that were launched meanwhile are locked out."}
	f := report.Finding{
		Subject: newSubject(old.Name, created.Label),
		Message: fmt.Sprintf("node class %s switches to %s, which this update creates and a rollback deletes.", old.Name, created.Label),
		Fix:     "Deploy the new identity first, and then switch the class. Or give it to a new node class, and point the pools at that class.",
	}
	// The documented move of a whole Karpenter disables the rollback, which no template shows.
	if slices.ContainsFunc(u.StartedTransfers, func(transfer changeset.Transfer) bool { return transfer.Adopter.Key == classResource.Key }) {
		nodeImpact, f.Severity, f.Fix = withoutEffect(nodeImpact), report.Info, "Deploy with --no-rollback, or deploy the new identity first."
	}
	a.report(pass, next.Source, nodeImpact, f)
}

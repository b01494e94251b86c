package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

var updateRefused = analyzer{
	ID: "update-refused", Severity: report.Error,
	Summary: "An immutable field changes.",
	Description: "Those are a class's `spec.role` before Karpenter 1.7, the group and kind in a pool's `nodeClassRef`, whether a pool has " +
		"`replicas`, a resource's type, and a custom resource's `ServiceToken`. For `spec.role` in EKS Auto Mode it is a warning.",
	Run: runUpdateRefused,
}

func runUpdateRefused(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range listOldEntities(u, changeset.Undetermined) {
		if next := old.Resource.Other; next.Apply.ImmutableProperty != "" {
			a.reportEntity(pass, next.Source, old, failedDeployment, report.Finding{
				Subject: newSubject(next.LogicalID),
				Message: fmt.Sprintf("the %s of %s changes, which cannot be updated.", next.Apply.ImmutableProperty, next.LogicalID),
				Fix: fmt.Sprintf("Keep the %s, and the resources that it refers to. Or move the resource's contents to a new resource, by the steps "+
					"that diff gives for that.", next.Apply.ImmutableProperty),
			})
		}
	}
	rejected := impact{effect: deploymentFails, symptom: "The API server rejects the change, and the deployment fails."}
	for old, next := range pairClasses(u) {
		if old.AutoMode && symbolic.IsDifferent(old.Field("role"), document.GetString(getSpec(next), "role")) {
			a.report(pass, next.Source, impact{effect: unknownEffect, symptom: "The last published CRD rejects that change, so the deployment may fail."}, report.Finding{
				Severity: report.Warning, Related: next.Child("spec", "role"),
				Subject: newSubject(old.Name),
				Message: fmt.Sprintf("node class %s of EKS Auto Mode sets, removes or changes spec.role.", old.Name),
				Fix:     "Add a node class with another name, and point the pools at it.",
			})
		}
		if isRoleChangeRejected(u, old, next) {
			a.report(pass, next.Source, rejected, report.Finding{
				Subject: newSubject(old.Name),
				Message: fmt.Sprintf("node class %s sets, removes or changes spec.role, which Karpenter before 1.%d does not allow.",
					old.Name, karpenter.ClassRoleChangesSince),
				Fix: fmt.Sprintf("Add a node class with another name and point the pools at it, or upgrade to Karpenter 1.%d or later first.",
					karpenter.ClassRoleChangesSince),
				Related: next.Child("spec", "role"),
			})
		}
	}
	for old, next := range pairPools(u) {
		if change := describeImmutablePoolChange(old, next); change != "" {
			a.report(pass, next.Source, rejected, report.Finding{
				Subject: newSubject(old.Name, change),
				Message: fmt.Sprintf("node pool %s %s, which Karpenter does not allow.", old.Name, change),
				Fix:     "Add a pool with another name, and remove this one in a later deployment, which drains its nodes.",
			})
		}
	}
}

func describeImmutablePoolChange(old *model.NodePool, next *model.Object) string {
	if (old.Spec["replicas"] == nil) != (getSpec(next)["replicas"] == nil) {
		return "gains or loses replicas"
	}
	for _, field := range []string{"group", "kind"} {
		keys := []string{"template", "spec", "nodeClassRef", field}
		if before := document.GetString(old.Spec, keys...); before != "" && symbolic.IsDifferent(before, document.GetString(getSpec(next), keys...)) {
			return "changes nodeClassRef." + field
		}
	}
	return ""
}

// isRoleChangeRejected reports whether a node class changes spec.role under a Karpenter version in which that field is immutable.
func isRoleChangeRejected(u *changeset.Update, old *model.NodeClass, next *model.Object) bool {
	return symbolic.IsDifferent(old.Field("role"), document.GetString(getSpec(next), "role")) &&
		slices.ContainsFunc(u.Next.Installations(), func(in *discovery.Installation) bool {
			return in.Version != nil && !in.Version.ChangesClassRole() &&
				slices.ContainsFunc(in.Classes, func(class *model.NodeClass) bool { return class.Object == next })
		})
}

package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var changeUnanalyzed = analyzer{
	ID: "change-unjudged", Severity: report.Warning,
	Summary: "A dependency of Karpenter or its nodes changes, and no rule analyzes the change.",
	Description: "Dependencies are the resources that they name, refer to or select, and the resources attached to those, such as a route. Every changed " +
		"property of those, and every changed Helm value, is known to have no impact, is analyzed by another rule, or is reported here. " +
		"So is a condition that cannot be decided.",
	Run: runChangeUnanalyzed,
}

func runChangeUnanalyzed(pass *report.Pass, a *analysis) {
	u := a.Update
	if len(u.Remaining.Installations)+len(u.Remaining.Pools) == 0 || slices.ContainsFunc(u.Old.Entities.All, isDeletedCluster) {
		return // Another rule reports the removal of Karpenter.
	}
	for _, edit := range u.ListUnanalyzedEdits() {
		isReported := func(r result) bool { return edit.Other == nil && r.source.DeployedBy == edit.DeployedBy }
		if edit.Apply.ImmutableProperty == "" && !slices.ContainsFunc(a.Results, isReported) {
			reportUnanalyzed(pass, a, edit.Source, newSubject(edit.LogicalID),
				fmt.Sprintf("resource %s (%s) %s", edit.LogicalID, edit.Type.Name, edit.Description), edit.Property)
		}
	}
	for _, old := range u.Old.Resources {
		if old.Usage.IsRequired && old.Other != nil && old.Other.Apply.UnresolvedCondition != "" {
			reportUnresolvedCondition(pass, a, old)
		}
	}
	for _, old := range listOldEntities(u, changeset.Kept) {
		if next := old.Successor(); old.Resource == nil && old.BelongsToKarpenter() || old.Resource != nil && old.Resource.Usage.IsRequired {
			if paths := findUnanalyzedPaths(u, old, next); len(paths) > 0 {
				reportUnanalyzed(pass, a, next.Source, newSubject(old.Label, paths...), fmt.Sprintf("%s changes in %s", old.Label, textfmt.FormatFullList(paths)), "")
			}
		}
	}
	for _, controller := range u.Controllers {
		checkUndecidedPermissions(pass, a, controller.Old, controller.Next)
	}
}

func isDeletedCluster(e *changeset.Entity) bool {
	return e.Kind == changeset.Cluster && e.Action == changeset.Deleted && e.Resource.Usage.IsRequired
}

func reportUnanalyzed(pass *report.Pass, a *analysis, source model.Source, subject report.Subject, description, property string) {
	f := report.Finding{
		Subject: subject,
		Message: description + ". Karpenter or its nodes depend on it, and diff does not analyze this change.",
		Fix:     "Review its impact on running nodes and on launches, and then accept this finding.",
	}
	if property != "" {
		f.Related = source.Child("Properties", strings.Split(property, ".")[0])
	}
	a.report(pass, source, impact{effect: unknownEffect}, f)
}

func reportUnresolvedCondition(pass *report.Pass, a *analysis, old *changeset.Resource) {
	u := a.Update
	f := report.Finding{
		Subject: newSubject(old.LogicalID, "Condition"),
		Message: fmt.Sprintf("resource %s comes under the condition %s, which cannot be decided. If the condition is false, the resource is removed.",
			old.LogicalID, old.Other.Apply.UnresolvedCondition),
		Fix: "Set the condition's parameters with --parameter.",
	}
	if entities := u.Old.Entities.ListByResource(old); len(entities) > 0 && !old.Retained {
		f.Symptom = getDeletionImpact(u, entities[0]).symptom
	}
	a.report(pass, old.Other.Source, impact{effect: unknownEffect}, f)
}

// analyzedPathsByKind lists, for each Kubernetes kind, the paths that have no impact or that other rules compare.
var analyzedPathsByKind = map[string][]string{
	"ec2nodeclass":   {"spec"},
	"nodeclass":      {"spec"},
	"nodepool":       {"spec"},
	"nodeoverlay":    {"spec"},
	"serviceaccount": {"imagePullSecrets", "secrets"},
	"configmap":      {"data.mapRoles", "data.mapUsers", "data.mapAccounts"},
}

// findUnanalyzedPaths returns the changes inside a release's values or an object that no other rule compares.
func findUnanalyzedPaths(u *changeset.Update, old, next *changeset.Entity) []string {
	switch {
	case old.IsController():
		before, after := findRelease(u.Old, old), findRelease(u.Next, next)
		if before == nil || after == nil || before.Live {
			return nil
		}
		known := slices.Concat(karpenter.AnalyzedValues, findDroppedSettings(u, old, next))
		if after.Setting("clusterEndpoint") == nil { // Without it the controller calls eks:DescribeCluster, which check verifies.
			known = append(known, "settings.clusterEndpoint")
		}
		return changeset.FindChangedPaths(karpenter.WithoutIRSA(before.Values), karpenter.WithoutIRSA(after.Values), known)
	case old.IsCRDChart():
		paths := changeset.FindChangedPaths(old.Chart.CRDValues, next.Chart.CRDValues, []string{"additionalAnnotations", "webhook"})
		hasSameVersion := func(r *model.Release) bool { return r.Version == next.Chart.Version }
		if old.Chart.Version != next.Chart.Version && !slices.ContainsFunc(u.Next.Model.Releases, hasSameVersion) {
			paths = append(paths, "its version, which is not the controller's")
		}
		return paths
	case old.BelongsToKarpenter(), old.IsAWSAuth(), old.IsObject("ServiceAccount"), old.IsObject("Namespace"), old.IsObject("NodeOverlay"):
		known := []string{"metadata", "status"}
		if old.IsObject("Namespace") && strings.Contains(document.EncodeJSON(next.Object.Body), "pod-security") {
			known = []string{"metadata.annotations", "status"}
		}
		if getSpec(old.Object) != nil && getSpec(next.Object) != nil || !old.BelongsToKarpenter() {
			known = append(known, analyzedPathsByKind[strings.ToLower(old.Object.Kind)]...)
		}
		return changeset.FindChangedPaths(old.Object.Body, next.Object.Body, known)
	}
	return nil
}

// checkUndecidedPermissions reports controller requests that were allowed in the old state and cannot be evaluated in the next.
func checkUndecidedPermissions(pass *report.Pass, a *analysis, old, next *discovery.Installation) {
	u := a.Update
	wasAllowed := map[string]bool{}
	for _, d := range u.Old.ListDecisions(old) {
		wasAllowed[getCallKey(d)] = wasAllowed[getCallKey(d)] || d.Outcome == iam.Allowed
	}
	for _, d := range u.Old.ListDecisions(old) {
		wasAllowed[getCallKey(d)] = wasAllowed[getCallKey(d)] && d.Outcome == iam.Allowed
	}
	var actions []string
	for _, d := range u.Next.ListDecisions(next) {
		if d.Need == authz.Required && d.Outcome == iam.Unknown && wasAllowed[getCallKey(d)] {
			actions = append(actions, d.Action)
		}
	}
	if len(actions) > 0 {
		reportUnanalyzed(pass, a, next.Source, newSubject(next.Role.Name, actions...),
			fmt.Sprintf("the input no longer shows that %s is allowed %s", next.Role, textfmt.FormatList(actions)), "")
	}
}

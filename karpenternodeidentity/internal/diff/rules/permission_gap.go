package rules

import (
	"fmt"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/authz"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var permissionGap = analyzer{
	ID: "permission-gap", Severity: report.Warning,
	Summary: "For part of the deployment, the running controller lacks a permission.",
	Description: "A policy shrinks while the old controller still runs, as in a downgrade, or the chart does not wait for the " +
		"policy that its new version needs.",
	Run: runPermissionGap,
}

func runPermissionGap(pass *report.Pass, a *analysis) {
	for _, controller := range a.Update.Controllers {
		checkEarlyRevocation(pass, a, controller.Old, controller.Next)
		checkLateGrant(pass, a, controller.Old, controller.Next)
	}
}

// checkEarlyRevocation reports actions that the old controller still calls after its policies have stopped allowing them.
func checkEarlyRevocation(pass *report.Pass, a *analysis, old, next *discovery.Installation) {
	u := a.Update
	isDeniedAfterUpdate := map[string]bool{}
	for _, d := range u.Next.ListDecisions(next) {
		isDeniedAfterUpdate[getCallKey(d)] = isDeniedAfterUpdate[getCallKey(d)] || d.Outcome == iam.Denied
	}
	before := authz.NewCaller(u.Old.Model, old.WithAssignedPolicies(old.Role), old.Env)
	during := authz.NewCaller(u.Next.Model, buildInterimRole(u, old, next), next.Env)
	var actions []string
	for _, d := range u.Old.ListDecisions(old) {
		// The feature grants this action, but the controller calls it only for a node class.
		isUnused := d.Purpose == permissions.RoleMode && d.Class == nil && len(old.Classes) > 0 || passesUnusedRole(u, d)
		if d.Need == authz.Required && !isUnused && !isDeniedAfterUpdate[getCallKey(d)] && isAllowedOnlyForFirst(before, during, d) && !changesAfterChart(u, old, next, d) {
			actions = append(actions, d.Action)
		}
	}
	if len(actions) == 0 {
		return
	}
	f := report.Finding{
		Variant: "early revocation",
		Message: fmt.Sprintf("%s loses %s while the running controller still calls those actions.",
			old.Role, textfmt.FormatFullList(textfmt.Deduplicate(actions))),
		Symptom: "Those requests are denied until the chart and the node classes are updated too.",
		Fix:     "Use two deployments: make the change while the role keeps its old permissions, and then remove them.",
	}
	switch {
	case !mayBeSameRole(old.Role, next.Role):
		f.Message = fmt.Sprintf("the policies of the controller move to another role, while the running pods still use the old %s.",
			old.Role)
		f.Symptom = "Their requests are denied until they have restarted. Nodes keep running."
		f.Fix = "Deploy this when a few minutes without new nodes are acceptable."
	case old.Version != nil && next.Version != nil && old.Version.String() != next.Version.String():
		f.Message = fmt.Sprintf("%s loses %s while Karpenter %s, which needs that, still runs.",
			old.Role, textfmt.FormatFullList(textfmt.Deduplicate(actions)), old.Version)
		f.Symptom = fmt.Sprintf("Those requests are denied until the pods run %s.", next.Version)
		if next.Metadata != nil {
			f.Fix = fmt.Sprintf("Set OtherKarpenterVersion to %q on the KarpenterControllerIdentity for this deployment, "+
				"and remove it in the next.", old.Version)
		}
	}
	reportGap(pass, a, next, actions, f)
}

// passesUnusedRole reports whether a request passes a node role that none of the old state's pools launches with.
func passesUnusedRole(u *changeset.Update, d authz.Decision) bool {
	mayUseRole := func(class *model.NodeClass) bool {
		return (class.Role == nil || symbolic.MayEqual(class.Role.ARN, d.Resource)) && len(u.ListPools(class.Object)) > 0
	}
	return d.Action == model.PassRole && len(u.Old.Model.Pools) > 0 && len(u.Old.Model.Classes) > 0 && !slices.ContainsFunc(u.Old.Model.Classes, mayUseRole)
}

func reportGap(pass *report.Pass, a *analysis, next *discovery.Installation, actions []string, f report.Finding) {
	actions = textfmt.Deduplicate(actions)
	f.Subject = newSubject(next.Role.Name, actions...)
	if len(actions) == 1 {
		f.Action = actions[0]
	}
	a.report(pass, next.Source, impact{}, f)
}

func getCallKey(d authz.Decision) string { return changeset.JoinKey(string(d.Call), d.Action) }

// isAllowedOnlyForFirst reports whether d's request is allowed for first and denied for second.
func isAllowedOnlyForFirst(first, second authz.Caller, d authz.Decision) bool {
	return second.Decide(d.Request.Request).Outcome == iam.Denied && first.Decide(d.Request.Request).Outcome == iam.Allowed
}

// buildInterimRole returns the old controller's role as it is between the update phase and the cleanup phase.
func buildInterimRole(u *changeset.Update, old, next *discovery.Installation) *model.Role {
	roleResource := u.Old.FindRoleResource(old.Role)
	isRoleRemoved := roleResource != nil && roleResource.IsRemoved()
	during := *old.Role
	during.Inline, during.Managed = nil, nil
	if mayBeSameRole(old.Role, next.Role) {
		during = *next.WithAssignedPolicies(next.Role)
	} else if kept := u.FindNextRole(old.Role); kept != nil {
		during = *kept
	}
	existsUntilCleanup := func(p *model.Policy) bool {
		r := u.Old.FindResource(p.Source)
		if r != nil && len(r.Type.AttachesBy) > 0 {
			return r.IsRemoved() && !r.Removal.PrecedesCreation
		}
		return isRoleRemoved
	}
	during.Inline = slices.Concat(during.Inline, model.Filter(old.Policies(), existsUntilCleanup))
	return &during
}

// findGrantingPolicy returns the resource of the policy that allows a request, or nil.
func findGrantingPolicy(s *changeset.State, in *discovery.Installation, d authz.Decision) *changeset.Resource {
	for _, p := range in.Policies() {
		if d.Outcome == iam.Allowed && len(d.Reasons) > 0 && p.Name == d.Reasons[0].Policy {
			return s.FindResource(p.Source)
		}
	}
	return nil
}

func findChartResource(s *changeset.State, in *discovery.Installation) *changeset.Resource {
	if in.Release == nil {
		return nil
	}
	return s.FindResource(in.Release.Source)
}

// changesAfterChart reports whether the policy that allowed a request waits for the chart.
func changesAfterChart(u *changeset.Update, old, next *discovery.Installation, d authz.Decision) bool {
	policy, chart := findGrantingPolicy(u.Old, old, d), findChartResource(u.Next, next)
	return policy != nil && chart != nil && !policy.IsRemoved() && policy.Other.Apply.WaitsFor(chart)
}

// checkLateGrant reports actions that the next controller may call before its policies allow them.
func checkLateGrant(pass *report.Pass, a *analysis, old, next *discovery.Installation) {
	u := a.Update
	chart := findChartResource(u.Next, next)
	if chart == nil || old.Release == nil || !mayBeSameRole(old.Role, next.Role) || !restartsPods(old.Release, next.Release) {
		return
	}
	before := authz.NewCaller(u.Old.Model, old.WithAssignedPolicies(old.Role), old.Env)
	after := authz.NewCaller(u.Next.Model, next.WithAssignedPolicies(next.Role), next.Env)
	calledBefore := map[string]bool{}
	for _, d := range u.Old.ListDecisions(old) {
		calledBefore[getCallKey(d)] = true
	}
	var actions, policies []string
	for _, d := range u.Next.ListDecisions(next) {
		comesWithChart := d.Class == nil || old.Release.Version != next.Release.Version
		if d.Need != authz.Required || calledBefore[getCallKey(d)] || !comesWithChart || !isAllowedOnlyForFirst(after, before, d) {
			continue
		}
		if policy := findGrantingPolicy(u.Next, next, d); policy != nil && policy.Stack == chart.Stack && !chart.Apply.WaitsFor(policy) {
			actions, policies = append(actions, d.Action), append(policies, policy.LogicalID)
		}
	}
	if len(actions) > 0 {
		reportGap(pass, a, next, actions, report.Finding{
			Variant: "late grant",
			Message: fmt.Sprintf("the updated controller needs %s, but %s does not wait for %s, where that is granted.",
				textfmt.FormatFullList(textfmt.Deduplicate(actions)), chart.LogicalID, textfmt.FormatList(policies)),
			Symptom: "Its pods may start first, and be denied until the policy is deployed.",
			Fix:     textfmt.Capitalize(u.Remediation.DescribeDependency(chart, policies)) + ", or deploy the policy first.",
		})
	}
}

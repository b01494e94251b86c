package rules

import (
	"fmt"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var permissionsChanged = analyzer{
	ID: "permissions-changed", Severity: report.Info,
	Summary: "A controller or node role gains or loses permissions.",
	Description: "Policies are compared by action, resource and condition, so statements that are only moved or regrouped do " +
		"not show. Policies that are one `Fn::Sub` string are included, which `cdk diff --security-only` skips.",
	Run: runPermissionsChanged,
}

func runPermissionsChanged(pass *report.Pass, a *analysis) {
	u := a.Update
	name := func(r usedRole) string { return changeset.JoinKey(r.Env.Account, strings.ToLower(r.Name)) }
	pairingKey := func(r usedRole) string { return r.pairingKey }
	pairs, removedEntities, added := changeset.PairBy(listUsedRoles(u.Old), listUsedRoles(u.Next), name, pairingKey)
	// A role that only one state uses may still be defined in the other.
	for _, old := range removedEntities {
		pairs = append(pairs, changeset.Pair[usedRole]{Old: old, Next: usedRole{Role: findRoleAfterUpdate(u, old.Role), use: old.use}})
	}
	for _, next := range added {
		from := next.Source
		from.Stack = nil
		pairs = append(pairs, changeset.Pair[usedRole]{Old: usedRole{Role: u.Old.Model.FindRole(next.Name, next.ARN, from), use: next.use}, Next: next})
	}
	for _, role := range pairs {
		reported := role.Next
		if reported.Role == nil {
			reported = role.Old
		}
		gains, losses, rescoped := describeChange(listGrants(role.Old.Role), listGrants(role.Next.Role))
		reportGrants(pass, a, reported, "gains", gains, "Make sure that each added permission is intended.")
		reportGrants(pass, a, reported, "loses", losses, "Make sure that no other workload that uses this role needs those permissions.")
		reportGrants(pass, a, reported, "gets other conditions:", rescoped, "Make sure that the new conditions allow only the intended requests.")
	}
}

// A usedRole is a controller's or a node's role, with its policies.
type usedRole struct {
	*model.Role
	// use is "controller" or "node". pairingKey identifies where the role is used, and pairs it with its replacement.
	use, pairingKey string
}

// findRoleAfterUpdate returns the next version of old or, if old is retained, a copy without the deleted policies. It may return nil.
func findRoleAfterUpdate(u *changeset.Update, old *model.Role) *model.Role {
	if r := u.Old.FindRoleResource(old); r == nil || !r.IsRemoved() || r.Removal.Deletes {
		return u.FindNextRole(old)
	}
	isKept := func(p *model.Policy) bool {
		r := u.Old.FindResource(p.Source)
		return r == nil || !r.Removal.Deletes
	}
	retained := *old
	retained.Inline, retained.Managed = model.Filter(old.Inline, isKept), model.Filter(old.Managed, isKept)
	return &retained
}

func reportGrants(pass *report.Pass, a *analysis, role usedRole, verb, description, fix string) {
	if description == "" {
		return
	}
	label := role.use + " " + role.String()
	if role.Origin == model.Synthetic {
		label = role.String()
	}
	a.report(pass, role.Source, impact{}, report.Finding{
		Subject: newSubject(label, verb, description), Message: fmt.Sprintf("%s %s %s.", label, verb, description), Fix: fix,
	})
}

func listUsedRoles(s *changeset.State) []usedRole {
	var all []usedRole
	seen := map[*model.Role]bool{nil: true}
	add := func(original *model.Role, role usedRole) {
		if !seen[original] {
			seen[original] = true
			all = append(all, role)
		}
	}
	for _, in := range s.Installations() {
		add(in.Role, usedRole{in.WithAssignedPolicies(in.Role), "controller", changeset.JoinKey("controller", in.HostClusterName)})
	}
	for _, class := range s.Model.Classes {
		add(class.Role, usedRole{class.Role, "node", changeset.JoinKey("class", class.Cluster, class.Name)})
	}
	for _, in := range s.Installations() {
		for _, n := range in.Nodes {
			add(n.Role, usedRole{n.Role, "node", changeset.JoinKey("node", in.HostClusterName, n.Role.LogicalID)})
		}
	}
	return all
}

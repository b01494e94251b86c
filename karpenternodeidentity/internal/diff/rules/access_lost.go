package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var accessLost = analyzer{
	ID: "access-lost", Severity: report.Error,
	Summary: "A role loses its access to the cluster while nodes use it.",
	Description: "Its access entry or aws-auth mapping is removed, or the instance profile of running nodes is. Nodes keep their role " +
		"and profile until they are replaced, so it does not help that the node class gets others in the same deployment.",
	Run: runAccessLost,
}

func runAccessLost(pass *report.Pass, a *analysis) {
	u := a.Update
	for old, access := range pairAccesses(u) {
		if old.Method != model.ViaEKS && isAccessEffective(u.Old, old) && !mayKeepAccess(u, old, access.Old, access.Next) {
			reportLostAccess(pass, a, old, access.Next)
		}
	}
	for _, old := range u.Old.Model.Profiles {
		if r := u.Old.FindResource(old.Source); r != nil && r.Usage.IsRequired && !r.IsRemoved() && old.Role != nil {
			checkProfileRole(pass, a, u.Old.Entities.ListByResource(r)[0], u.Next.Model.FindProfile(old.Name, r.Other.Source))
		}
	}
	for _, old := range listOldEntities(u, changeset.Deleted) {
		if old.Kind != changeset.Profile || len(listDependents(u, old)) > 0 {
			continue
		}
		for _, class := range u.Old.Model.Classes {
			if hasProfile(class, old) && (class.Role == nil || !a.Suppressed[formatSuppressionKey("node-cluster-access", class.Role.Name)]) {
				reportUnreferencedIdentity(pass, a, old.Source, old.Label, old.DescribeDeletion(old.Label), u.ListKeptPools(class), false)
			}
		}
	}
}

func checkProfileRole(pass *report.Pass, a *analysis, old *changeset.Entity, next *model.InstanceProfile) {
	if next != nil && next.Role == nil {
		a.report(pass, next.Source, getDeletionImpact(a.Update, old), report.Finding{Subject: newSubject(old.Label), Message: old.Label + " loses its role.", Fix: "Keep an IAM role in the instance profile."})
	}
}

// isRetainedAccess reports whether an access entry or the aws-auth ConfigMap remains in the cluster although the next state omits it.
func isRetainedAccess(u *changeset.Update, old *model.ClusterAccess) bool {
	r := u.Old.FindResource(old.Source)
	if r == nil || old.Method == model.ViaEKS {
		return old.Live && old.Method != model.ViaEKS && !declaresAWSAuth(u, old)
	}
	return slices.ContainsFunc(u.Old.Entities.ListByResource(r), func(e *changeset.Entity) bool {
		return (e.Kind == changeset.Entry || e.IsAWSAuth()) && (e.Action == changeset.Orphaned || e.Action == changeset.Undetermined)
	})
}

// declaresAWSAuth reports whether either state writes the ConfigMap that contains the mapping live.
func declaresAWSAuth(u *changeset.Update, live *model.ClusterAccess) bool {
	return live.Method == model.ViaAWSAuth && slices.ContainsFunc(slices.Concat(u.Old.Entities.All, u.Next.Entities.All), func(e *changeset.Entity) bool {
		return e.IsAWSAuth() && !e.Live && u.MayBeSameCluster(e.ClusterRef(), changeset.GetAccessCluster(live))
	})
}

func reportLostAccess(pass *report.Pass, a *analysis, old *model.ClusterAccess, after []*model.ClusterAccess) {
	u := a.Update
	role, r := iam.BaseName(old.RoleARN), u.Old.FindResource(old.Source)
	cause := fmt.Sprintf("the aws-auth mapping of role %s is removed", role)
	fix := "Keep the mapping, or first give the role an access entry, in a separate deployment."
	switch {
	case isEntry(old) && r != nil && r.IsRemoved():
		cause = fmt.Sprintf("%s, so %s deletes the access entry of role %s", r.Removal.Cause, r.Removal.Deleter, role)
		fix = fmt.Sprintf("Keep the entry. To transfer its ownership, %s.", u.Remediation.DescribeRetention(r))
	case isEntry(old):
		cause, fix = fmt.Sprintf("the access entry of role %s is removed", role), "Keep the entry."
	case slices.ContainsFunc(after, func(a *model.ClusterAccess) bool { return !isAccessEffective(u.Next, a) }):
		cause = fmt.Sprintf("the authentication mode API ignores the aws-auth mapping of role %s", role)
	}
	var pools []*model.NodePool
	for _, class := range filterClassesByRole(u, old, u.Old.Model.Classes) {
		pools = append(pools, u.ListKeptPools(class)...)
	}
	users := listRoleUsers(u, old, u.Remaining.Classes, u.Remaining.Installations)
	groups := model.Filter(after, func(a *model.ClusterAccess) bool { return a.Method == model.ViaEKS })
	for _, group := range groups {
		users = append(users, "node group "+group.LogicalID)
	}
	a.Suppressed[formatSuppressionKey("node-cluster-access", role)] = true
	if len(users) == 0 {
		hasTransferredClass := checkTransferredClasses(pass, a, old, cause)
		reportUnreferencedIdentity(pass, a, old.Source, role, cause, pools, !hasTransferredClass && len(listRoleUsers(u, old, nil, u.Old.Installations())) > 0)
		return
	}
	if isEntry(old) && len(groups) > 0 {
		fix = "Keep the entry: a node group does not create an access entry while one exists, and does not restore one that is deleted. " +
			"On a KarpenterNodeIdentity, set ClusterAccess: ClusterAccessOwnEntry."
	}
	nodeImpact := impact{nodesLost, pools, lockoutSymptom}
	if len(groups) == 0 && !mayHaveNodes(u, pools) {
		nodeImpact = impact{symptom: "No running node of the input's pools has that role, but new ones cannot join the cluster."}
	}
	a.report(pass, old.Source, nodeImpact, report.Finding{
		Subject: newSubject(role, users...),
		Message: fmt.Sprintf("%s, while that role is used by %s.", cause, textfmt.FormatList(users)), Fix: fix,
	})
}

// checkTransferredClasses checks the node classes that used old's role before another stack adopted them, and reports whether there are any.
func checkTransferredClasses(pass *report.Pass, a *analysis, old *model.ClusterAccess, cause string) (found bool) {
	u := a.Update
	claims := model.Filter(u.Old.Model.Objects, func(o *model.Object) bool { return o.Kind == "NodeClaim" })
	for _, transfer := range u.CompletedTransfers {
		if transfer.Class == nil || !isAccessForRole(old, transfer.Class.Role) {
			continue
		}
		found = true
		drifted := model.Filter(claims, func(claim *model.Object) bool {
			return document.GetString(getSpec(claim), "nodeClassRef", "name") == transfer.Class.Name &&
				slices.ContainsFunc(document.GetList(claim.Body, "status", "conditions"), func(condition any) bool {
					return document.GetString(condition, "type") == "Drifted" && document.GetBool(condition, "status")
				})
		})
		f := report.Finding{
			Subject: newSubject(iam.BaseName(old.RoleARN), transfer.Class.Name),
			Fix:     "Wait until no node claim is Drifted, and add the output of `kubectl get nodeclaims -o yaml` to the old side.",
		}
		switch {
		case len(drifted) > 0:
			f.Message = fmt.Sprintf("%s, while node claim %s of class %s has not been replaced yet.", cause, drifted[0].Name, transfer.Class.Name)
			a.report(pass, old.Source, impact{nodesLost, u.ListPools(transfer.Class.Object), lockoutSymptom}, f)
		case len(claims) == 0:
			f.Message = fmt.Sprintf("%s, and the input does not show whether nodes of class %s still have that role.", cause, transfer.Class.Name)
			reportPossibleLockout(pass, a, old.Source, f)
		}
	}
	return found
}

// reportPossibleLockout reports the deletion of a node identity that nodes may still have, although the input shows none.
func reportPossibleLockout(pass *report.Pass, a *analysis, source model.Source, f report.Finding) {
	if r := a.Update.Old.FindResource(source); r != nil && r.Removal.IsGuarded {
		f.Severity, f.Fix = report.Info, "Wait until no node claim is Drifted."
		a.report(pass, source, impact{symptom: "If any do, the update guard rejects the deployment."}, f)
		return
	}
	f.Severity = report.Warning
	a.report(pass, source, impact{effect: unknownEffect, symptom: "Nodes that have the role are locked out."}, f)
}

const newIdentityFix = "Use two deployments. First add the new role or instance profile, keeping the old one, and a new node class that uses " +
	"it, and point the pools at that class. Once no node claim is Drifted, remove the old class, and the old role or profile with its access."

// reportUnreferencedIdentity reports the deletion of the named role or profile, which the next state does not use but running nodes still have.
// mayHaveOthers is set if the input has no node class, so pools outside the input may use it.
func reportUnreferencedIdentity(pass *report.Pass, a *analysis, source model.Source, name, cause string, pools []*model.NodePool, mayHaveOthers bool) {
	const symptom = "They are locked out before they are replaced or get the new role, and their pods cannot be drained."
	switch {
	case len(pools) > 0 || mayHaveOthers && addsNodeRole(a.Update):
		a.report(pass, source, impact{nodesLost, pools, symptom}, report.Finding{
			Subject: newSubject(name, formatPools(pools)),
			Message: fmt.Sprintf("%s, while running nodes of %s still need it.", cause, formatPools(pools)), Fix: newIdentityFix,
		})
	case mayHaveOthers:
		reportPossibleLockout(pass, a, source, report.Finding{
			Subject: newSubject(name),
			Message: cause + ", and the input does not show whether running nodes still have that role.",
			Fix:     "Make sure that no node class has that role and no node claim is Drifted, and then accept this finding.",
		})
	}
}

// addsNodeRole reports whether the next state has a node role that the old state lacks. No running node can have it yet.
func addsNodeRole(u *changeset.Update) bool {
	oldNames := map[string]bool{}
	for _, in := range u.Old.Installations() {
		for _, node := range in.Nodes {
			oldNames[strings.ToLower(node.Role.Name)] = true
		}
	}
	return slices.ContainsFunc(u.Next.Installations(), func(in *discovery.Installation) bool {
		return slices.ContainsFunc(in.Nodes, func(node *discovery.Node) bool { return !oldNames[strings.ToLower(node.Role.Name)] })
	})
}

func isEntry(a *model.ClusterAccess) bool { return a.Method == model.ViaAccessEntry }

// getAuthenticationMode returns the authentication mode of a's cluster, or "" if s does not define the cluster.
func getAuthenticationMode(s *changeset.State, a *model.ClusterAccess) string {
	if cluster := s.Model.FindCluster(a.Cluster, a.Source); cluster != nil {
		return cluster.AuthenticationMode
	}
	return ""
}

// isAccessEffective reports whether the cluster's authentication mode uses the access entry or aws-auth mapping.
func isAccessEffective(s *changeset.State, a *model.ClusterAccess) bool {
	return a.Method != model.ViaAWSAuth || getAuthenticationMode(s, a) != permissions.EntriesOnly
}

// mayKeepAccess reports whether the role of old may still have cluster access after the update.
func mayKeepAccess(u *changeset.Update, old *model.ClusterAccess, before, after []*model.ClusterAccess) bool {
	grantsAccess := func(next *model.ClusterAccess) bool {
		if next.Method == model.ViaEKS {
			// A node group creates an access entry only if its role has none, and does not recreate one that is deleted later.
			return !slices.ContainsFunc(before, isEntry) && getAuthenticationMode(u.Next, next) != permissions.ConfigMapOnly
		}
		return isAccessEffective(u.Next, next)
	}
	mayMatchOld := func(next *model.ClusterAccess) bool {
		isOpaque := symbolic.ContainsOpaque(next.RoleARN) || symbolic.ContainsOpaque(old.RoleARN)
		hasSameOwner := next.LogicalID == old.LogicalID && next.Method == old.Method
		return isOpaque && hasSameOwner && symbolic.MayEqual(next.RoleARN, old.RoleARN) && grantsAccess(next)
	}
	isRetained := func(access *model.ClusterAccess) bool { return isRetainedAccess(u, access) }
	// EKS does not delete a node group's access entry with the node group.
	mode := getAuthenticationMode(u.Old, old)
	hasEntryByEKS := mode != "" && mode != permissions.ConfigMapOnly && !slices.ContainsFunc(before, isEntry) &&
		slices.ContainsFunc(before, func(a *model.ClusterAccess) bool { return a.Method == model.ViaEKS })
	return hasEntryByEKS || slices.ContainsFunc(after, grantsAccess) || slices.ContainsFunc(before, isRetained) ||
		slices.ContainsFunc(u.Next.Model.ClusterAccesses, mayMatchOld)
}

func isAccessForRole(a *model.ClusterAccess, r *model.Role) bool {
	return r != nil && (r.ARN == a.RoleARN || strings.EqualFold(r.Name, iam.BaseName(a.RoleARN)))
}

func filterClassesByRole(u *changeset.Update, a *model.ClusterAccess, classes []*model.NodeClass) []*model.NodeClass {
	return model.Filter(classes, func(class *model.NodeClass) bool {
		return isAccessForRole(a, class.Role) && u.MayBeSameCluster(changeset.GetObjectCluster(class.Object), changeset.GetAccessCluster(a))
	})
}

// listRoleUsers returns the labels of the node classes that use a's role. A controller with
// no node class in the input is assumed to launch nodes with each of its node roles.
func listRoleUsers(u *changeset.Update, a *model.ClusterAccess, classes []*model.NodeClass, installations []*discovery.Installation) []string {
	var users []string
	for _, class := range filterClassesByRole(u, a, classes) {
		users = append(users, "node class "+class.Name)
	}
	for _, in := range installations {
		launches := slices.ContainsFunc(in.Nodes, func(n *discovery.Node) bool { return isAccessForRole(a, n.Role) })
		if launches && len(in.Classes) == 0 && u.MayBeSameCluster(changeset.GetControllerCluster(in), changeset.GetAccessCluster(a)) {
			users = append(users, "Karpenter's nodes")
		}
	}
	return users
}

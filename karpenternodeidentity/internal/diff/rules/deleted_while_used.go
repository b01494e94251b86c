package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/textfmt"
)

var deletedWhileUsed = analyzer{
	ID: "deleted-while-used", Severity: report.Error,
	Summary: "A resource is deleted that a node pool, a node class or the controller still needs.",
	Description: "That is the CRDs, a node class, a role or its policy, an instance profile, the queue, the controller's namespace, service " +
		"account or association, or an add-on that nodes need. Retained resources count as dependents too.",
	Run: runDeletedWhileUsed,
}

func runDeletedWhileUsed(pass *report.Pass, a *analysis) {
	u := a.Update
	var required []*changeset.Entity
	users := map[*changeset.Entity][]string{}
	for _, old := range listOldEntities(u, changeset.Deleted) {
		if users[old] = listDependents(u, old); len(users[old]) > 0 {
			required = append(required, old)
		}
	}
	fix := "Keep it until nothing needs it." + formatRetentionFix(u, " To transfer its ownership, ", required)
	for _, old := range required {
		suppressMissingEntity(a, old)
		a.reportEntity(pass, old.Source, old, getDeletionImpact(u, old), report.Finding{
			Message: fmt.Sprintf("%s, while it is still needed by %s.", old.DescribeDeletion(old.Label), textfmt.FormatList(users[old])), Fix: fix,
		})
	}
}

// formatRetentionFix returns start followed by the steps to retain the entities whose resources are removed, or "" if there are none.
func formatRetentionFix(u *changeset.Update, start string, entities []*changeset.Entity) string {
	var leaving []*changeset.Resource
	for _, e := range entities {
		if e.Resource != nil && e.Resource.IsRemoved() {
			leaving = append(leaving, e.Resource)
		}
	}
	if len(leaving) == 0 {
		return ""
	}
	return start + u.Remediation.DescribeRetention(leaving...) + "."
}

// listDependents returns the labels of the entities that depend on old and still exist after the update.
func listDependents(u *changeset.Update, old *changeset.Entity) []string {
	if old.IsPool() || old.Kind == changeset.Cluster {
		return nil
	}
	var users []string
	add := func(uses bool, ref changeset.ClusterRef, kind, name string) {
		if uses && u.MayBeSameCluster(old.ClusterRef(), ref) {
			users = append(users, kind+name)
		}
	}
	isClusterWide := old.OwnsCRDs() || old.Kind == changeset.Addon && slices.Contains(changeset.NodeAddons, old.Name)
	isClass := old.IsClass()
	for _, pool := range u.Remaining.Pools {
		add(isClusterWide || isClass && pool.Class == old.Object.Name, changeset.GetObjectCluster(pool.Object), "node pool ", pool.Name)
	}
	for _, class := range u.Remaining.Classes {
		isOrphaned := u.Old.Entities.FindByObject(class.Object) != nil
		uses := isClusterWide || isRole(old, class.Role) || hasProfile(class, old) || isOrphaned && isPolicyOf(old, class.Role)
		add(uses, changeset.GetObjectCluster(class.Object), "node class ", class.Name)
	}
	for _, release := range u.Remaining.Releases {
		add(isRequiredByRelease(old, release), changeset.ClusterRef{Cluster: release.Cluster, At: release.Source}, "Helm release ", release.Name)
	}
	for i, in := range u.Remaining.Installations {
		credentials, isOrphaned := findActiveBinding(in), i >= len(u.Next.Installations())
		isAgent := old.Kind == changeset.Addon && old.Name == permissions.PodIdentityAgent && credentials != nil && credentials.PodIdentity
		isOnlyBinding := old.Kind == changeset.Association && (credentials == nil || isOrphaned) && old.Name == getServiceAccount(in)
		add(isRole(old, in.Role) || isOnlyBinding || isAgent || isOrphaned && isPolicyOf(old, in.Role), changeset.GetControllerCluster(in), "the controller", "")
	}
	if len(users) == 0 && old.Kind == changeset.Role {
		for _, left := range listOldEntities(u, changeset.Orphaned) {
			add(left.Kind == changeset.Profile && slices.Contains(left.Resource.Usage.References, old.Resource), left.ClusterRef(), "the retained ", left.Label)
		}
	}
	return users
}

func isRole(e *changeset.Entity, r *model.Role) bool {
	return e.Kind == changeset.Role && r != nil && strings.EqualFold(r.Name, e.Name)
}

func isPolicyOf(e *changeset.Entity, r *model.Role) bool {
	isPolicy := e.Kind == changeset.ManagedPolicy || e.Kind == changeset.InlinePolicy
	return isPolicy && r != nil && slices.ContainsFunc(r.Policies(), func(p *model.Policy) bool { return p.DeployedBy == e.DeployedBy })
}

func isRequiredByRelease(e *changeset.Entity, release *model.Release) bool {
	switch {
	case e.Kind == changeset.Queue:
		return release.QueueName() == e.Name
	case e.IsObject("Namespace"):
		return release.Namespace == e.Object.Name
	case e.IsObject("ServiceAccount"):
		return release.Namespace == e.Object.Namespace && release.ServiceAccount == e.Object.Name
	}
	return e.OwnsCRDs()
}

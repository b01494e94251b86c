package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/karpenter/permissions"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/report"
)

var alreadyExists = analyzer{
	ID: "already-exists", Severity: report.Error,
	Summary: "A resource is created while its old version still exists.",
	Description: "CloudFormation creates before it deletes. An access entry, an association, an add-on, a manifest without " +
		"`Overwrite`, and a role, profile, policy, queue or cluster with a fixed name therefore cannot get another logical id, " +
		"or be replaced under the same name. Nor can a stack create the entry that EKS made for a node group. It is a warning " +
		"for a new CRD chart, as the CRDs may have been transferred to it manually.",
	Run: runAlreadyExists,
}

func runAlreadyExists(pass *report.Pass, a *analysis) {
	u := a.Update
	for _, old := range listOldEntities(u, changeset.Kept) {
		if next := findCollision(u, old); next != nil {
			reportCollision(pass, a, old, next)
		}
	}
	for _, next := range u.Next.Entities.All {
		if next.IsNew && next.IsCRDChart() && next.Resource != nil {
			checkNewCRDChart(pass, a, next)
		}
	}
	for group, access := range pairAccesses(u) {
		if group.Method == model.ViaEKS {
			checkNodeGroupEntry(pass, a, group, access)
		}
	}
}

// findCollision returns the successor of old that cannot be created because old still exists, or nil.
func findCollision(u *changeset.Update, old *changeset.Entity) *changeset.Entity {
	r := old.Resource
	return model.First(model.Filter(listCreatedSuccessors(old), func(next *changeset.Entity) bool {
		isRemovedFirst := r != nil && (r.Removal.PrecedesCreation || mayBeDeletedFirst(u, old, next) || r.Preserved && r.IsRemoved() && u.Order.Precedes(r.Group, next.Resource.Group))
		return !isRemovedFirst && !next.Overwrites()
	}))
}

// mayBeDeletedFirst reports whether old's stack can delete it before another stack creates next.
func mayBeDeletedFirst(u *changeset.Update, old, next *changeset.Entity) bool {
	return old.Resource != nil && next.Resource != nil && isDeletedWhileDeclared(old) && u.MayBeRemovedFirst(old.Resource, next.Resource)
}

func reportCollision(pass *report.Pass, a *analysis, old, next *changeset.Entity) {
	u := a.Update
	f := report.Finding{
		Subject: newSubject(old.Label, next.Resource.FormatRelativeLabel(old.Resource)),
		Message: fmt.Sprintf("%s already exists, and %s creates it again.", old.Label, next.Resource.FormatRelativeLabel(old.Resource)),
		Fix:     u.Remediation.DescribeMove(old, next),
	}
	if next.Resource.IsReplaced() {
		f.Message = fmt.Sprintf("%s already exists, and %s: the new one is created before the old is deleted.", old.Label, next.Resource.DescribeReplacement())
		if property := next.Resource.ReplacedBy[0]; property != changeset.ForcedReplacement {
			f.Related, f.Fix = next.Resource.Child("Properties", property), formatReplacementFix(old, property)
		}

	}
	if old.Kind == changeset.Object {
		f.Symptom = formatRollbackSymptom(next.Source, ` with "AlreadyExists"`)
	}
	if isDeletedWhileDeclared(old) && old.Resource != nil && old.Resource.Group != next.Resource.Group {
		f.Symptom += strings.TrimRight(" If the old stack is deployed or destroyed first, it is deleted instead. "+getDeletionImpact(u, old).symptom, " ")
	}
	a.reportEntity(pass, next.Source, old, failedDeployment, f)
}

func formatReplacementFix(old *changeset.Entity, property string) string {
	if old.Kind == changeset.Entry {
		return fmt.Sprintf("Keep %s. For nodes that need another access entry type, add a new role with an entry and a node class "+
			"of its own, move the pools to that class, and remove the old role once its nodes are gone.", property)
	}
	if old.Kind == changeset.Cluster {
		return fmt.Sprintf("Keep %s. To move to a new cluster, deploy it as a second cluster.", property)
	}
	if old.Kind == changeset.Association || old.Kind == changeset.Addon {
		return fmt.Sprintf("Keep %s, or remove the %s in one deployment and add it again in the next.", property, old.Kind)
	}
	return fmt.Sprintf("Keep %s, or add a second %s with another name, and remove this one once nothing uses it.", property, old.Kind)
}

// checkNewCRDChart checks a CRD chart that is added after the main chart has installed the CRDs without Helm ownership metadata.
func checkNewCRDChart(pass *report.Pass, a *analysis, next *changeset.Entity) {
	u := a.Update
	before := model.Filter(u.Old.Entities.All, func(old *changeset.Entity) bool {
		return old.Kind == changeset.Release && u.MayBeSameCluster(old.ClusterRef(), next.ClusterRef())
	})
	installedCRDs := func(old *changeset.Entity) bool {
		return old.IsController() && old.Resource != nil && !old.Chart.SkipsCRDs
	}
	if !slices.ContainsFunc(before, installedCRDs) || slices.ContainsFunc(before, (*changeset.Entity).IsCRDChart) {
		return
	}
	a.report(pass, next.Source, impact{}, report.Finding{
		Severity: report.Warning,
		Message: fmt.Sprintf("Karpenter's CRDs already exist, as its main chart installed them, and %s creates them again. "+
			"The input does not show whether their Helm ownership metadata was updated.", next.Label),
		Symptom: `Unless it was, the deployment fails with "invalid ownership metadata".`,
		Fix: fmt.Sprintf("Give each of Karpenter's CRDs the label app.kubernetes.io/managed-by=Helm and the annotations "+
			"meta.helm.sh/release-name=%s and meta.helm.sh/release-namespace=%s. Then %s, or a rollback deletes every node pool.",
			next.Chart.Name, next.Chart.Namespace, u.Remediation.DescribeAdoption(next.Resource)),
	})
}

// checkNodeGroupEntry reports a new access entry for a role that already has one from a managed node group.
func checkNodeGroupEntry(pass *report.Pass, a *analysis, group *model.ClusterAccess, access changeset.Pair[[]*model.ClusterAccess]) {
	entry := model.First(model.Filter(access.Next, isEntry))
	if entry == nil || slices.ContainsFunc(access.Old, isEntry) || getAuthenticationMode(a.Update.Old, group) == permissions.ConfigMapOnly {
		return
	}
	a.report(pass, entry.Source, failedDeployment, report.Finding{
		Subject: newSubject(iam.BaseName(group.RoleARN), group.LogicalID),
		Message: fmt.Sprintf("the access entry of role %s already exists, and %s creates it again. EKS made it for %s, and does not "+
			"delete it with the node group. The input does not show whether an earlier deployment deleted the entry.",
			iam.BaseName(group.RoleARN), entry.LogicalID, group.LogicalID),
		Symptom: "Unless one did, the deployment fails" + entry.Terms().AndRollsBack + ".",
		Fix: "Run `aws eks list-access-entries`. If the role has none, this deployment restores it: accept the finding. Otherwise omit " +
			"the entry: on a KarpenterNodeIdentity, set ClusterAccess: ClusterAccessNodeGroup while the node group is " +
			"present, and ClusterAccessNone once it is deleted.",
	})
}

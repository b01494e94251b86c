package rules

import (
	"iter"
	"strings"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/aws/iam"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/diff/changeset"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/document"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
)

func getSpec(object *model.Object) document.Object { return document.GetObject(object.Body, "spec") }

// findNextObject returns the next version of object, or nil if either spec is unknown.
func findNextObject(u *changeset.Update, object *model.Object) *model.Object {
	old := u.Old.Entities.FindByObject(object)
	if old == nil || old.Action != changeset.Kept || getSpec(object) == nil || getSpec(old.Successor().Object) == nil {
		return nil
	}
	return old.Successor().Object
}

// pairClasses yields each old node class that is kept, with its next version.
func pairClasses(u *changeset.Update) iter.Seq2[*model.NodeClass, *model.Object] {
	return func(yield func(*model.NodeClass, *model.Object) bool) {
		for _, old := range u.Old.Model.Classes {
			if next := findNextObject(u, old.Object); next != nil && !yield(old, next) {
				return
			}
		}
	}
}

// pairPools yields each old node pool that is kept, with its next version.
func pairPools(u *changeset.Update) iter.Seq2[*model.NodePool, *model.Object] {
	return func(yield func(*model.NodePool, *model.Object) bool) {
		for _, old := range u.Old.Model.Pools {
			if next := findNextObject(u, old.Object); next != nil && !yield(old, next) {
				return
			}
		}
	}
}

// pairClusters yields each old cluster that is kept, with its next version.
func pairClusters(u *changeset.Update) iter.Seq2[*model.Cluster, *model.Cluster] {
	return func(yield func(old, next *model.Cluster) bool) {
		for _, old := range u.Old.Model.Clusters {
			if r := u.Old.FindResource(old.Source); r != nil && !r.IsRemoved() {
				if next := u.Next.Model.FindCluster(old.Name, r.Other.Source); next != nil && !yield(old, next) {
					return
				}
			}
		}
	}
}

// pairAccesses yields each old access, with all accesses of its role to that cluster in each state.
func pairAccesses(u *changeset.Update) iter.Seq2[*model.ClusterAccess, changeset.Pair[[]*model.ClusterAccess]] {
	return func(yield func(*model.ClusterAccess, changeset.Pair[[]*model.ClusterAccess]) bool) {
		oldByRole, nextByRole := indexAccessesByRole(u.Old.Model), indexAccessesByRole(u.Next.Model)
		for _, old := range u.Old.Model.ClusterAccesses {
			onCluster := func(a *model.ClusterAccess) bool {
				return u.MayBeSameCluster(changeset.GetAccessCluster(a), changeset.GetAccessCluster(old))
			}
			all := changeset.Pair[[]*model.ClusterAccess]{Old: model.Filter(oldByRole[getRoleKey(old)], onCluster), Next: model.Filter(nextByRole[getRoleKey(old)], onCluster)}
			if !u.IsOnDeletedCluster(changeset.GetAccessCluster(old)) && !yield(old, all) {
				return
			}
		}
	}
}

func getRoleKey(a *model.ClusterAccess) string { return strings.ToLower(iam.BaseName(a.RoleARN)) }

func indexAccessesByRole(m *model.Model) map[string][]*model.ClusterAccess {
	byRole := map[string][]*model.ClusterAccess{}
	for _, a := range m.ClusterAccesses {
		byRole[getRoleKey(a)] = append(byRole[getRoleKey(a)], a)
	}
	return byRole
}

// listOldEntities returns the old entities that have the given action.
func listOldEntities(u *changeset.Update, action changeset.Action) []*changeset.Entity {
	return model.Filter(u.Old.Entities.All, func(e *changeset.Entity) bool { return e.Action == action })
}

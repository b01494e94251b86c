package changeset

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/check/discovery"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// An Action is what an update does to an old entity.
type Action int

// The actions.
const (
	// Kept means that a resource, possibly a different one, still declares the entity.
	Kept Action = iota
	Deleted
	// Orphaned means that the entity is no longer declared, and is not deleted.
	Orphaned
	// Renamed means that a Karpenter Helm release gets a different name or namespace.
	Renamed
	// Undetermined means that the entity's resource cannot be updated, or that its next version cannot be read.
	Undetermined
	DeletedWithCluster
)

func (u *Update) assignActions() {
	for _, next := range u.Next.Entities.All {
		next.IsNew = true
	}
	for _, old := range u.Old.Entities.All {
		old.Successors = u.findSuccessors(old)
		for _, next := range old.Successors {
			next.IsNew = false
		}
		for _, next := range u.Next.Entities.findExactMatches(old) {
			if isChartReplaced(old, next) {
				old.replacementChart, next.IsNew = next.Chart.ChartName, false
			}
		}
		if old.Kind == Cluster && old.IsDestroyed() {
			u.deletedClusters = append(u.deletedClusters, old)
		}
	}
	for _, old := range u.Old.Entities.All {
		old.Action = u.determineAction(old)
	}
}

func (u *Update) determineAction(old *Entity) Action {
	r := old.Resource
	switch {
	case u.IsOnDeletedCluster(old.ClusterRef()):
		return DeletedWithCluster
	case r != nil && r.Other != nil && (r.Other.Apply.ImmutableProperty != "" || r.Other.Apply.HasOpaqueManifest):
		return Undetermined
	case len(old.Successors) > 0:
		return Kept
	}
	if r != nil && old.replacementChart == "" && (old.IsController() || old.IsCRDChart()) {
		if renamed := model.First(model.Filter(u.Next.Entities.All, func(next *Entity) bool {
			return next.IsNew && next.Resource != nil && next.Chart != nil && next.Chart.ChartName == old.Chart.ChartName &&
				u.MayBeSameCluster(old.ClusterRef(), next.ClusterRef())
		})); renamed != nil {
			old.Successors = []*Entity{renamed}
			return Renamed
		}
	}
	if old.IsDeleted() {
		return Deleted
	}
	return Orphaned
}

// findSuccessors returns the next entities that match old exactly or, if there are none, those that may match it.
func (u *Update) findSuccessors(old *Entity) []*Entity {
	isCandidate := func(next *Entity) bool {
		return u.MayBeSameCluster(old.ClusterRef(), next.ClusterRef()) && !isChartReplaced(old, next)
	}
	if exactMatches := model.Filter(u.Next.Entities.findExactMatches(old), isCandidate); len(exactMatches) > 0 {
		return exactMatches
	}
	candidates := u.Next.Entities.byKey[old.key()]
	if old.Resource != nil && !old.Resource.IsRemoved() {
		candidates = slices.Concat(u.Next.Entities.ListByResource(old.Resource), candidates)
	}
	return model.Filter(candidates, func(next *Entity) bool {
		mayMatch := next.Kind == old.Kind && (next.key() == old.key() || symbolic.MayEqual(next.Name, old.Name))
		return mayMatch && isCandidate(next) && len(u.Old.Entities.findExactMatches(next)) == 0
	})
}

// isChartReplaced reports whether a Karpenter release gets a different chart, which deletes all objects of the old chart.
func isChartReplaced(old, next *Entity) bool {
	return (old.IsController() || old.IsCRDChart()) && next.Chart != nil && next.Chart.ChartName != "" &&
		!symbolic.MayEqual(old.Chart.ChartName, next.Chart.ChartName)
}

// IsDeleted reports whether the update deletes an old entity that its resource no longer declares.
func (e *Entity) IsDeleted() bool {
	switch r := e.Resource; {
	case r == nil:
		return len(e.Successors) == 0 && !e.Live
	case e.replacementChart != "":
		return true
	case r.IsRemoved():
		return r.Removal.Deletes
	case e.Object != nil:
		return r.Other.Apply.Prunes != nil && r.Other.Apply.Prunes(e.Object)
	}
	return e.Kind == InlinePolicy
}

// IsDestroyed reports whether an old entity is deleted and has no successor.
func (e *Entity) IsDestroyed() bool { return len(e.Successors) == 0 && e.IsDeleted() }

// Successor returns the most likely next version of an old entity, or nil.
func (e *Entity) Successor() *Entity {
	inPlace := model.Filter(e.Successors, func(next *Entity) bool { return next.OwnerKey() == e.OwnerKey() })
	// Kustomize's overlays give one name several objects.
	unchanged := model.Filter(inPlace, func(next *Entity) bool {
		return len(inPlace) > 1 && e.Object != nil && reflect.DeepEqual(next.Object.Body, e.Object.Body)
	})
	return cmp.Or(model.First(unchanged), model.First(inPlace), model.First(e.Successors))
}

// DescribeDeletion returns a clause that explains why an old entity is deleted. The clause refers to the entity as label.
func (e *Entity) DescribeDeletion(label string) string {
	switch r := e.Resource; {
	case e.replacementChart != "":
		return fmt.Sprintf("%s gets the chart %s, so Helm deletes all that %s made", label, e.replacementChart, e.Chart.ChartName)
	case r == nil:
		return label + " is removed"
	case r.IsRemoved():
		return fmt.Sprintf("%s, so %s %s %s", r.Removal.Cause, r.Removal.Deleter, e.DeletionVerb(), label)
	case e.Object != nil:
		return fmt.Sprintf("%s no longer lists %s, so kubectl prunes it", e.LogicalID, label)
	}
	return fmt.Sprintf("%s no longer names %s, which is then deleted", e.LogicalID, label)
}

// DeletionVerb returns "uninstalls" for a Helm release, and otherwise "deletes".
func (e *Entity) DeletionVerb() string {
	if e.Kind == Release {
		return "uninstalls"
	}
	return "deletes"
}

// An Inventory lists the Karpenter objects and installations that exist after an update.
type Inventory struct {
	Classes       []*model.NodeClass
	Pools         []*model.NodePool
	Releases      []*model.Release
	Installations []*discovery.Installation
}

func (u *Update) findRemaining() {
	u.poolsByClass = map[string][]*model.NodePool{}
	for _, pool := range u.Old.Model.Pools {
		u.poolsByClass[pool.Class] = append(u.poolsByClass[pool.Class], pool)
	}
	isOrphaned := func(old *Entity) bool { return old != nil && old.Action == Orphaned }
	isReleaseOrphaned := func(r *model.Release) bool {
		owner := u.Old.FindResource(r.Source)
		return owner != nil && slices.ContainsFunc(u.Old.Entities.ListByResource(owner), isOrphaned)
	}
	old, next := u.Old.Model, u.Next.Model
	u.Remaining = Inventory{
		Classes:  slices.Concat(next.Classes, model.Filter(old.Classes, func(c *model.NodeClass) bool { return isOrphaned(u.Old.Entities.FindByObject(c.Object)) })),
		Pools:    slices.Concat(next.Pools, model.Filter(old.Pools, func(p *model.NodePool) bool { return isOrphaned(u.Old.Entities.FindByObject(p.Object)) })),
		Releases: slices.Concat(next.Releases, model.Filter(old.Releases, isReleaseOrphaned)),
		Installations: slices.Concat(u.Next.Installations(), model.Filter(u.Old.Installations(), func(in *discovery.Installation) bool {
			return in.Release != nil && isReleaseOrphaned(in.Release)
		})),
	}
}

// IsOnDeletedCluster reports whether ref, from the old state, refers to a cluster that is deleted.
func (u *Update) IsOnDeletedCluster(ref ClusterRef) bool {
	return slices.ContainsFunc(u.deletedClusters, func(lost *Entity) bool { return lost.Name == ref.Cluster && u.MayBeSameCluster(lost.ClusterRef(), ref) })
}

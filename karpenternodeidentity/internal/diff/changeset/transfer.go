package changeset

import (
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/model"
	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/symbolic"
)

// A Transfer is a resource that is still declared, although another app or stack has adopted its entities.
type Transfer struct {
	// Resource is from the old state. It is excluded from the next state or, for a completed transfer, from the old state.
	*Resource
	// Entity is the first entity that Resource declares, and Adopter is the resource that now owns it.
	Entity  *Entity
	Adopter *Resource
	// Class is set if the entity is a node class.
	Class *model.NodeClass
}

// FindTransfers returns the transfers that this update starts, and the earlier ones whose old resource it removes. Those
// resources no longer describe the cluster, so an adapter excludes them before it calls [Update.Resolve].
func (u *Update) FindTransfers() (now, earlier []Transfer) {
	old, next := u.Old.findEntities(), u.Next.findEntities()
	for _, r := range u.Old.Resources {
		if r.Other != nil && !r.IsReplaced() {
			now = append(now, u.findTransfer(r, next, func(adopter *Resource) bool { return adopter.Apply.Overwrites && adopter.IsCreated() })...)
		} else if r.Other == nil && !r.Removal.Deletes {
			earlier = append(earlier, u.findTransfer(r, old, func(adopter *Resource) bool { return adopter.Other != nil && !adopter.IsReplaced() && !adopter.Assumed })...)
		}
	}
	return now, earlier
}

// findTransfer returns one transfer if all of r's entities belong to Karpenter and are declared by a resource that satisfies isAdopter.
func (u *Update) findTransfer(r *Resource, side EntitySet, isAdopter func(*Resource) bool) []Transfer {
	var adopter *Entity
	for _, e := range side.ListByResource(r) {
		adopter = model.First(model.Filter(side.byKey[e.key()], func(other *Entity) bool {
			return e.BelongsToKarpenter() && other.Resource != nil && isTransferTarget(e, other) && isAdopter(other.Resource) &&
				other.MayShareEnvironment(e.Source) && (getStageName(e.Source) == "" || getStageName(e.Source) == getStageName(other.Source))
		}))
		if adopter == nil {
			return nil
		}
	}
	if adopter == nil {
		return nil
	}
	first := side.ListByResource(r)[0]
	class := model.First(model.Filter(u.Old.Model.Classes, func(class *model.NodeClass) bool { return class.Object == first.Object }))
	return []Transfer{{r, first, adopter.Resource, class}}
}

// isTransferTarget reports whether other is on the cluster of e in another group or,
// if e is retained, in another resource of the same group, perhaps under another expression for the cluster's name.
func isTransferTarget(e, other *Entity) bool {
	if other.Resource.Group != e.Resource.Group {
		return other.Cluster == e.Cluster
	}
	isRetained := e.Resource.Retained || e.Resource.Other != nil && e.Resource.Other.Retained
	return isRetained && other.Resource != e.Resource && symbolic.MayEqual(other.Cluster, e.Cluster)
}

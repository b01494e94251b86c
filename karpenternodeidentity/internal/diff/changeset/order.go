package changeset

// An Order has, for each group of the next state, all groups that are certainly deployed before it.
// Groups that it does not relate can be deployed in either order, or concurrently.
type Order map[string]map[string]bool

// Precedes reports whether the group earlier is certainly deployed before the group later.
func (o Order) Precedes(earlier, later string) bool { return o[later][earlier] }

// MayBeRemovedFirst reports whether the cleanup of an old resource's group can finish before another group creates next.
func (u *Update) MayBeRemovedFirst(old, next *Resource) bool {
	_, isDeployed := u.Order[old.Group]
	return isDeployed && old.Group != next.Group && !u.Order.Precedes(next.Group, old.Group)
}

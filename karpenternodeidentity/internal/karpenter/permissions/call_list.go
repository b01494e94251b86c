package permissions

import "slices"

// Call describes an entry of the call table, independently of the release and the scenario.
type Call struct {
	ID      CallID
	Actions []string
	// Since is the first minor release that sends the call. Before is the first minor release that no longer sends it, or 0.
	Since, Before int
	Purpose       Purpose
	Effect        Effect
}

// ListCalls returns the entries of the call table, in order.
func ListCalls() []Call {
	entries := make([]Call, len(calls))
	for i, c := range calls {
		entries[i] = Call{
			ID: c.id, Actions: slices.Clone(c.actions), Since: c.since, Before: c.before, Purpose: c.purpose, Effect: c.effect,
		}
	}
	return entries
}

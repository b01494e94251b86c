package symbolic

// Truth is a value of three-valued logic. The order makes min "and" and max "or".
type Truth int

// The truth values.
const (
	No Truth = iota
	Maybe
	Yes
)

// FromBool converts b to [Yes] or [No].
func FromBool(b bool) Truth {
	if b {
		return Yes
	}
	return No
}

// Not swaps [Yes] and [No].
func (t Truth) Not() Truth { return Yes - t }

// String returns "no", "maybe" or "yes".
func (t Truth) String() string { return [...]string{"no", "maybe", "yes"}[t] }

// Any returns the logical OR of predicate over items, or [No] if items is empty.
func Any[T any](items []T, predicate func(T) Truth) Truth {
	result := No
	for _, item := range items {
		result = max(result, predicate(item))
		if result == Yes {
			break
		}
	}
	return result
}

// All returns the logical AND of predicate over items, or [Yes] if items is empty.
func All[T any](items []T, predicate func(T) Truth) Truth {
	return Any(items, func(item T) Truth { return predicate(item).Not() }).Not()
}

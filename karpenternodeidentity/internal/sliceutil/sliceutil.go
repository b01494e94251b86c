// Package sliceutil has the slice functions that the standard library lacks.
package sliceutil

import (
	"cmp"
	"slices"
)

// SortedUnique returns a sorted copy of values without duplicates.
func SortedUnique[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

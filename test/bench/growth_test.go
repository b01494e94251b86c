package bench

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

// measureAllocations returns how many objects and bytes a function allocates.
func measureAllocations(run func()) (objects, bytes float64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc)
}

// measureCheckAllocations returns the allocations of auditing in, which must have a finding that names the faulty item.
func measureCheckAllocations(t *testing.T, in audit.Input) (objects, bytes float64) {
	t.Helper()
	return measureAllocations(func() {
		report, err := audit.Check(in)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(report.Findings, func(f audit.Finding) bool { return strings.Contains(f.Message, faultyName) }) {
			t.Fatalf("no finding names the faulty item: %.2000v", report.Findings)
		}
	})
}

// Sizes range from a fifth of the base size to twice it. Subtracting the measurements removes the fixed cost.
func TestCheckAllocationsGrowLinearly(t *testing.T) {
	measureCheckAllocations(t, generateResources(newInputDirectory(t), 100)) // The warm-up run excludes one-time initialization.
	for _, d := range dimensions {
		t.Run(d.name, func(t *testing.T) {
			small, middle, large := d.baseSize/5, d.baseSize*3/5, 2*d.baseSize
			smallObjects, smallBytes := measureCheckAllocations(t, d.generateInput(newInputDirectory(t), small))
			middleObjects, middleBytes := measureCheckAllocations(t, d.generateInput(newInputDirectory(t), middle))
			largeObjects, largeBytes := measureCheckAllocations(t, d.generateInput(newInputDirectory(t), large))
			compare := func(unit string, atSmall, atMiddle, atLarge, tolerance float64) {
				smallInputRate, largeInputRate := (atMiddle-atSmall)/float64(middle-small), (atLarge-atMiddle)/float64(large-middle)
				if largeInputRate > tolerance*smallInputRate {
					t.Errorf("an item allocates %.0f %s up to %d items, but %.0f up to %d", smallInputRate, unit, middle, largeInputRate, large)
				}
			}
			compare("objects", smallObjects, middleObjects, largeObjects, 1.3)
			compare("bytes", smallBytes, middleBytes, largeBytes, 2) // Buffers, lists and maps grow by doubling.
		})
	}
}

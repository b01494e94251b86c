package karpenter

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/internal/sliceutil"
)

//go:embed values.txt
var chartValuesFile string

// A MinorRange is the minor releases from First to Last, both included.
type MinorRange struct{ First, Last int }

// ParseMinorRange parses a range in a generated file: "3-14", or "3-" for a range that includes [NewestMinor].
func ParseMinorRange(input string) MinorRange {
	bounds := ParseRange(input, [2]int{0, NewestMinor})
	return MinorRange{bounds[0], bounds[1]}
}

// Contains reports whether the release 1.minor is in the range.
func (r MinorRange) Contains(minor int) bool { return r.First <= minor && minor <= r.Last }

// ChartValues maps the path of each of the chart's values to the minor releases that may have it.
var ChartValues = sync.OnceValue(func() map[string]MinorRange {
	values := map[string]MinorRange{
		// Helm passes "global" to a subchart, and an umbrella chart often toggles it with "enabled".
		"global": {0, NewestMinor}, "enabled": {0, NewestMinor},
		"postInstallHook": {0, 0}, // Only early patches of 1.0 have it.
	}
	for line := range strings.Lines(chartValuesFile) {
		if path, minors, _ := strings.Cut(strings.TrimSpace(line), " "); path != "#" {
			values[path] = ParseMinorRange(minors)
		}
	}
	// These were added between two of the releases that the generator reads.
	for _, gate := range []*Switch{ReservedCapacityGate, StaticCapacityGate} {
		values[gate.String()] = MinorRange{gate.Since, values[gate.String()].Last}
	}
	return values
})

// ListValueKeys returns the chart's keys directly below prefix, which is "" or ends with a dot. A free-form map has none.
func ListValueKeys(prefix string) []string {
	var keys []string
	for path := range ChartValues() {
		if key, isBelow := strings.CutPrefix(path, prefix); isBelow && !strings.Contains(key, ".") {
			keys = append(keys, key)
		}
	}
	return sliceutil.SortedUnique(keys)
}

// EnumSetting is a Helm value with a fixed set of valid strings. With any other string, the controller exits at startup.
type EnumSetting struct {
	Path          string
	AllowedValues []string
}

// EnumSettings mirrors the validation in operator/options.
var EnumSettings = []EnumSetting{
	{"logLevel", []string{"debug", "info", "error"}},
	{"settings.preferencePolicy", []string{"Respect", "Ignore"}},
	{"settings.minValuesPolicy", []string{"Strict", "BestEffort"}},
}

// ParseRange parses "4", "4-8" or "4-" in a generated file. A bound that is not a number takes its value from fallback.
func ParseRange(input string, fallback [2]int) [2]int {
	first, last, isRange := strings.Cut(input, "-")
	if !isRange {
		last = first
	}
	for i, bound := range []string{first, last} {
		if number, err := strconv.Atoi(bound); err == nil {
			fallback[i] = number
		}
	}
	return fallback
}

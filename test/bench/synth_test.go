//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
)

// measurePairs returns the CPU seconds of an app without and with the identities. The two run concurrently, as the speed of
// a shared machine varies more from one run to the next than they differ.
func measurePairs(b *testing.B, app string, count int, flags ...string) (baseline, withIdentities []float64) {
	b.Helper()
	for range count {
		without := startCommand(b, 0, append([]string{app, "-out", b.TempDir()}, flags...)...)
		with := startCommand(b, 0, append([]string{app, "-out", b.TempDir(), "-identities"}, flags...)...)
		baseline = append(baseline, without().cpu)
		withIdentities = append(withIdentities, with().cpu)
	}
	return baseline, withIdentities
}

func zipWith(a, b []float64, combine func(a, b float64) float64) (out []float64) {
	for i := range a {
		out = append(out, combine(a[i], b[i]))
	}
	return out
}

func BenchmarkSynthOverhead(b *testing.B) {
	app := buildBinary(b, "./app")
	measureCommand(b, 0, app, "-out", b.TempDir()) // Fills jsii's package cache.
	baseline, withIdentities := measurePairs(b, app, 21)
	ratios := zipWith(withIdentities, baseline, func(a, b float64) float64 { return a / b })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(computeMedian(baseline), "bare-cpu-s")
	b.ReportMetric(computeMedian(withIdentities), "ours-cpu-s")
	b.ReportMetric(computeMedian(ratios), "ratio")
	b.ReportMetric(slices.Min(ratios), "ratio-min")
	b.ReportMetric(slices.Max(ratios), "ratio-max")
}

// CDK's template validation is disabled, so that the difference is the library's overhead.
func BenchmarkStacks(b *testing.B) {
	app := buildBinary(b, "./app")
	for _, stacks := range []int{20, 200} {
		b.Run(fmt.Sprint(stacks), func(b *testing.B) {
			baseline, withIdentities := measurePairs(b, app, 3, "-validate=false", fmt.Sprint("-stacks=", stacks))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(computeMedian(baseline), "bare-cpu-s")
			b.ReportMetric(computeMedian(withIdentities), "ours-cpu-s")
			b.ReportMetric(1000*computeMedian(zipWith(withIdentities, baseline, func(a, b float64) float64 { return a - b }))/float64(stacks), "our-ms/stack")
		})
	}
}

// countJSIICalls counts the requests that an app sends to Node.js, each of which jsii logs on a line that starts with "> ".
func countJSIICalls(b *testing.B, app string, flags ...string) int {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), app, append(flags, "-validate=false", "-out", b.TempDir())...)
	cmd.Env = append(os.Environ(), "JSII_DEBUG=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatal(err)
	}
	return bytes.Count(out, []byte("\n> "))
}

func BenchmarkCallsIntoCDK(b *testing.B) {
	app := buildBinary(b, "./app")
	const stacks = 20
	count := fmt.Sprint("-stacks=", stacks)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(countJSIICalls(b, app, count, "-identities")-countJSIICalls(b, app, count))/stacks, "our-calls/stack")
}

// Identities that share a role must resolve to one access entry.
func BenchmarkSharedRole(b *testing.B) {
	app := buildBinary(b, "./app")
	for _, nested := range []int{14, 50, 100} {
		b.Run(fmt.Sprint(nested), func(b *testing.B) {
			var own, shared []float64
			for range 3 {
				flags := []string{app, "-identities", "-validate=false", fmt.Sprint("-nested=", nested), "-out"}
				own = append(own, measureCommand(b, 0, append(flags, b.TempDir())...).cpu)
				shared = append(shared, measureCommand(b, 0, append(flags, b.TempDir(), "-shared")...).cpu)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(computeMedian(own), "own-roles-cpu-s")
			b.ReportMetric(computeMedian(shared), "shared-role-cpu-s")
			b.ReportMetric(computeMedian(shared)/computeMedian(own), "ratio")
		})
	}
}

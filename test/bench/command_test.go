//go:build linux

package bench

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/cdkkarpenteridentity/cdk-karpenter-identity/karpenternodeidentity/audit"
)

const commandPackage = "../../karpenternodeidentity/cmd/karpenter-identity"

var scale = flag.Int("scale", 1, "multiplier for the base sizes of the growth benchmarks")

// resetPeakMemory resets this process's peak RSS, because Linux initializes a child's peak RSS from its parent's.
func resetPeakMemory(b *testing.B) {
	b.Helper()
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Log("peak memory may include the benchmark's own:", err)
	}
}

// measureMedianUsage runs command runCount times, and returns the median resource usage.
func measureMedianUsage(b *testing.B, runCount, expectedExitCode int, command ...string) resourceUsage {
	b.Helper()
	resetPeakMemory(b)
	var cpu, wall, megabytes []float64
	for range runCount {
		c := measureCommand(b, expectedExitCode, command...)
		cpu, wall, megabytes = append(cpu, c.cpu), append(wall, c.wall), append(megabytes, c.megabytes)
	}
	return resourceUsage{computeMedian(cpu), computeMedian(wall), computeMedian(megabytes)}
}

func buildCheckCommand(binary string, args ...string) []string {
	return append([]string{binary, "check"}, args...)
}

// measureMegabytes returns the total size of the directory's files.
func (f inputDirectory) measureMegabytes() (size float64) {
	f.requireNoError(filepath.Walk(f.path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += float64(info.Size()) / (1 << 20)
		}
		return err
	}))
	return size
}

func reportUsage(b *testing.B, f inputDirectory, c resourceUsage) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(f.measureMegabytes(), "input-MB")
	b.ReportMetric(1000*c.cpu, "cpu-ms")
	b.ReportMetric(c.megabytes, "peak-MB")
}

func Benchmark500Resources(b *testing.B) {
	f := newInputDirectory(b)
	c := measureMedianUsage(b, 51, 0, buildCheckCommand(buildBinary(b, commandPackage), f.writeDocuments("stack.json", newPaddedBlueprint(f, 500).template))...)
	reportUsage(b, f, c)
	b.ReportMetric(1000*c.wall, "wall-ms")
}

// compareSizes reports the resource usage at ten times the base size of d, and its ratio to that at the base size.
func compareSizes(b *testing.B, d dimension, expectedExitCode int, command func(audit.Input) []string) {
	b.Run(d.name, func(b *testing.B) {
		size, f := *scale*d.baseSize, newInputDirectory(b)
		baseUsage := measureMedianUsage(b, 3, expectedExitCode, command(d.generateInput(newInputDirectory(b), size))...)
		tenfoldUsage := measureMedianUsage(b, 1, expectedExitCode, command(d.generateInput(f, 10*size))...)
		reportUsage(b, f, tenfoldUsage)
		b.ReportMetric(1000*baseUsage.cpu, "usual-cpu-ms")
		b.ReportMetric(tenfoldUsage.cpu/baseUsage.cpu, "ratio")
	})
}

func BenchmarkGrowth(b *testing.B) {
	binary := buildBinary(b, commandPackage)
	for _, d := range dimensions {
		compareSizes(b, d, 1, func(in audit.Input) []string { return buildCheckCommand(binary, buildArguments(in)...) })
	}
}

// BenchmarkDiffGrowth compares an input with itself, so that every resource is matched and compared.
func BenchmarkDiffGrowth(b *testing.B) {
	binary := buildBinary(b, commandPackage)
	for _, d := range dimensions {
		if slices.Contains([]string{"resources", "node-roles", "stacks-with-Karpenter"}, d.name) {
			compareSizes(b, d, 0, func(in audit.Input) []string { return []string{binary, "diff", in.Paths[0], in.Paths[0]} })
		}
	}
}

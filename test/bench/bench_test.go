//go:build linux

// Package bench measures whole processes. docs/performance.md has the method and the figures.
package bench

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func buildBinary(b *testing.B, pkg string) string {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "binary")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, pkg).CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// A resourceUsage is the CPU seconds, wall seconds and peak memory of a process and its children: Node.js, for a CDK app.
type resourceUsage struct{ cpu, wall, megabytes float64 }

func measureCommand(b *testing.B, expectedExitCode int, command ...string) resourceUsage {
	b.Helper()
	return startCommand(b, expectedExitCode, command...)()
}

// startCommand starts a command, and returns a function that waits for it and returns its resource usage.
func startCommand(b *testing.B, expectedExitCode int, command ...string) func() resourceUsage {
	b.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = &out, &out
	start := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	return func() resourceUsage {
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != expectedExitCode {
			b.Fatalf("%v\n%s", err, &out)
		}
		c := resourceUsage{cpu: (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), wall: time.Since(start).Seconds()}
		if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
			c.megabytes = float64(usage.Maxrss) / 1024
		}
		return c
	}
}

func computeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// softMemoryLimit is the heap size at which the garbage collector starts to run more often.
	softMemoryLimit = 1400 << 20
	// hardMemoryLimit keeps the process under 2 GB for an input that passes the parser's limits but still needs more memory.
	hardMemoryLimit = 1800 << 20
)

var errMemory = fmt.Errorf("this input needs more memory than the limit of %d MiB; pass only the part that concerns Karpenter",
	hardMemoryLimit>>20)

// manageMemory delays the first garbage collection, which would take a quarter of a typical run. After that collection,
// it calls stop if memory usage exceeds hardMemoryLimit. It does nothing if GOGC or GOMEMLIMIT is set.
func manageMemory(stop func(error)) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(softMemoryLimit)
	defaultPercent := debug.SetGCPercent(600) // The first collection is then at 24 MiB.
	runtime.AddCleanup(new(*int), func(percent int) {
		debug.SetGCPercent(percent)
		go watchMemory(hardMemoryLimit, time.Tick(5*time.Millisecond), stop)
	}, defaultPercent)
}

// watchMemory calls stop at the first tick at which the process uses more than limit bytes.
func watchMemory(limit uint64, ticks <-chan time.Time, stop func(error)) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range ticks {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > limit {
			stop(errMemory)
			return
		}
	}
}

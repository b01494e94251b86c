package main

import (
	"errors"
	"runtime"
	"testing"
	"time"
)

func TestWatchMemoryStopsOnlyAboveLimit(t *testing.T) {
	allocation := make([]byte, 64<<20)
	for limit, expected := range map[uint64]error{32 << 20: errMemory, hardMemoryLimit: nil} {
		ticks := make(chan time.Time, 1)
		ticks <- time.Time{}
		close(ticks)
		var actual error
		watchMemory(limit, ticks, func(err error) { actual = err })
		if !errors.Is(actual, expected) {
			t.Errorf("with a limit of %d MiB: got %v, expected %v", limit>>20, actual, expected)
		}
	}
	runtime.KeepAlive(allocation)
}

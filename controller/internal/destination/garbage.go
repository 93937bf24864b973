package destination

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Nearly all of destination's memory is long-lived: caches, and the state of idle streams. Go's default would reserve as much again for garbage.
const (
	// listingGCPercent is for the first lists, which make far more garbage than anything after them.
	listingGCPercent = 25
	leastGCPercent   = 10
	// leastGarbage is how many bytes may gather between two collections, however small the heap. Each collection costs CPU in
	// proportion to the heap, so a tenth of a small one would save little memory at a high price.
	leastGarbage = 12 << 20
)

// gcPercent returns the value of GOGC for the bytes that the last collection found in use.
func gcPercent(inUse uint64) int {
	const goDefault = 100
	return int(min(max(leastGarbage*100/max(inUse, 1), leastGCPercent), goDefault))
}

// limitGarbage sets GOGC, and does so again after each collection until ctx ends.
func limitGarbage(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	// These are what Go applies the percentage to.
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(gcPercent(samples[0].Value.Uint64() + samples[1].Value.Uint64()))
	// Nothing refers to the new object, so the next collection frees it.
	runtime.AddCleanup(new(*byte), limitGarbage, ctx)
}

package destination

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"

	"example.com/linkerd/controller/internal/app/apptest"
)

func TestGarbageIsATenthOfALargeHeapAndMoreOfASmallOne(t *testing.T) {
	for inUse, want := range map[uint64]int{0: 100, leastGarbage / 2: 100, 4 * leastGarbage: 25, 100 * leastGarbage: 10} {
		if got := gcPercent(inUse); got != want {
			t.Errorf("%d bytes in use: got %d%%, want %d%%", inUse, got, want)
		}
	}

	defer debug.SetGCPercent(debug.SetGCPercent(100))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	limitGarbage(ctx)
	held := make([]byte, 20*leastGarbage)
	apptest.Eventually(t, "the setting to follow the heap", func() bool {
		runtime.GC()
		setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(setting)
		return setting[0].Value.Uint64() == leastGCPercent
	})
	runtime.KeepAlive(held)
}

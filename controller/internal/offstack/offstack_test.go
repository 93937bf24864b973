package offstack

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestRunWaitsForItsWork(t *testing.T) {
	done := false
	if Run(func() { done = true }); !done {
		t.Error("Run returned first")
	}
}

func TestPanicReachesTheCallerWithItsOrigin(t *testing.T) {
	defer func() {
		if fault := fmt.Sprint(recover()); !strings.HasPrefix(fault, "broken\n") || !strings.Contains(fault, "offstack_test.go") {
			t.Errorf("recovered %q, want the panic and where it began", fault)
		}
	}()
	Run(func() { panic("broken") })
}

type jobFunc func()

func (f jobFunc) Run() { f() }

func TestJobsThatBlockDelayNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool
		var done atomic.Int32
		release := make(chan struct{})
		for i := range 1000 {
			pool.Go(jobFunc(func() {
				if i%10 == 0 {
					<-release
				}
				done.Add(1)
			}))
		}
		if synctest.Wait(); done.Load() != 900 {
			t.Errorf("%d jobs are done, want the 900 that do not block", done.Load())
		}
		close(release)
		if synctest.Wait(); done.Load() != 1000 {
			t.Errorf("%d jobs are done, want all", done.Load())
		}
	})
}

package status

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
)

// An election is one Lease in a synctest bubble. The real API server's part is tested in test/api/policy.
type election struct {
	t *testing.T

	mu     sync.Mutex
	lease  coordinationv1.Lease
	leader string
	// cutOff names the candidate whose requests hang.
	cutOff string
}

type candidate struct {
	*election
	name string
}

func (c candidate) Get(ctx context.Context, _ string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.mu.Lock()
	lease, cutOff := c.lease.DeepCopy(), c.cutOff == c.name
	c.mu.Unlock()
	if cutOff {
		<-ctx.Done()
	}
	return lease, ctx.Err()
}

func (c candidate) Update(_ context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lease.ResourceVersion != c.lease.ResourceVersion {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), "", errors.New("it has changed"))
	}
	c.lease = *lease.DeepCopy()
	c.lease.ResourceVersion += "1"
	return lease, nil
}

func (e *election) stand(name string) (stop func()) {
	ctx, stop := context.WithCancel(e.t.Context())
	log := slog.New(slog.DiscardHandler)
	replica := &elector{leases: candidate{e, name}, identity: name, clock: clock.RealClock{}, log: log, failures: &failureLog{log: log}}
	go replica.run(ctx, func(term context.Context) {
		e.handOver("", name)
		<-term.Done()
		e.handOver(name, "")
	})
	synctest.Wait()
	return stop
}

func (e *election) handOver(from, to string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leader != from {
		e.t.Errorf("%q leads when %q hands over to %q", e.leader, from, to)
	}
	e.leader = to
}

// expect checks who leads after some time, and then cuts a candidate off.
func (e *election) expect(after time.Duration, leader, cutOff string) {
	e.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leader != leader {
		e.t.Errorf("%q leads, want %q", e.leader, leader)
	}
	e.cutOff = cutOff
}

func TestTermsNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &election{t: t}
		e.stand("a")
		stop := e.stand("b")
		e.expect(time.Hour, "a", "a")
		e.expect(renewDeadline, "", "a")
		e.expect(leaseDuration, "b", "")
		e.expect(time.Hour, "b", "")
		// A leader that stops gives the Lease up, so the next does not wait for it to expire.
		stop()
		e.expect(2*leaseInterval, "a", "")
	})
}

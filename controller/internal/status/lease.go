package status

import (
	"context"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"example.com/linkerd/controller/internal/live"
)

const (
	// leaseDuration is how long a Lease must go unchanged before another replica takes it.
	leaseDuration = 15 * time.Second
	// renewDeadline is how long a leader goes on without renewing. It is shorter, so that the leader stops before another starts.
	renewDeadline  = 10 * time.Second
	leaseInterval  = 3 * time.Second
	releaseTimeout = 2 * time.Second
)

type leaseClient interface {
	Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error)
	Update(context.Context, *coordinationv1.Lease, metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// An elector competes for a Lease that the install has created. It stands in for client-go's leaderelection package,
// which imports the whole clientset and so links every Kubernetes API group into the program.
type elector struct {
	leases         leaseClient
	name, identity string
	clock          clock.Clock
	log            *slog.Logger
	failures       *failureLog

	// Expiry is timed from when this replica first saw the Lease's latest version, so the nodes' clocks need not agree.
	seenVersion string
	seenAt      time.Time
}

// run calls lead for each term of office, with a context that ends with the term.
func (e *elector) run(ctx context.Context, lead func(context.Context)) {
	for ; ctx.Err() == nil; live.Sleep(ctx, e.clock, wait.Jitter(leaseInterval, 0.2)) {
		began := e.clock.Now()
		if held, _ := e.claim(ctx, renewDeadline); !held {
			continue
		}
		e.log.Info("this replica holds the Lease, and writes the status of policy objects")
		term, end := context.WithCancel(ctx)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			lead(term)
		}()
		e.renew(ctx, began)
		end()
		<-ended
		e.log.Info("this replica no longer holds the Lease")
		if ctx.Err() != nil {
			e.release(context.WithoutCancel(ctx))
		}
	}
}

// renew returns when ctx ends, when another replica has the Lease, or at the deadline for renewing it.
func (e *elector) renew(ctx context.Context, renewed time.Time) {
	left := func() time.Duration { return renewDeadline - e.clock.Since(renewed) }
	for {
		live.Sleep(ctx, e.clock, min(leaseInterval, left()))
		if ctx.Err() != nil || left() <= 0 {
			return
		}
		began := e.clock.Now()
		if held, err := e.claim(ctx, left()); held {
			renewed = began
		} else if err == nil {
			return
		}
	}
}

// claim takes or renews the Lease, unless another replica holds it. Of two that try at once, one gets a conflict.
func (e *elector) claim(running context.Context, timeout time.Duration) (held bool, err error) {
	ctx, cancel := context.WithTimeout(running, timeout)
	defer cancel()
	lease, err := e.leases.Get(ctx, e.name, metav1.GetOptions{})
	if err == nil {
		if !e.available(lease) {
			return false, nil
		}
		now, spec := metav1.NewMicroTime(e.clock.Now()), &lease.Spec
		if ptr.Deref(spec.HolderIdentity, "") != e.identity {
			spec.HolderIdentity, spec.AcquireTime, spec.LeaseTransitions = &e.identity, &now, new(ptr.Deref(spec.LeaseTransitions, 0)+1)
		}
		spec.RenewTime, spec.LeaseDurationSeconds = &now, new(int32(leaseDuration.Seconds()))
		_, err = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil && !apierrors.IsConflict(err) && running.Err() == nil {
		e.failures.warn("cannot use the Lease, so this replica serves proxies and writes no status; run `linkerd check`", "leases", err)
	}
	return err == nil, err
}

func (e *elector) available(lease *coordinationv1.Lease) bool {
	if lease.ResourceVersion != e.seenVersion {
		e.seenVersion, e.seenAt = lease.ResourceVersion, e.clock.Now()
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	return holder == "" || holder == e.identity || e.clock.Since(e.seenAt) >= leaseDuration
}

// release spares the next leader the wait. If it fails, the Lease expires instead.
func (e *elector) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if lease, err := e.leases.Get(ctx, e.name, metav1.GetOptions{}); err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == e.identity {
		lease.Spec.HolderIdentity = nil
		_, _ = e.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
}

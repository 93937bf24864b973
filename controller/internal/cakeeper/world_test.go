package cakeeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// A world is a cluster in memory, in which the test decides who runs when. After every write, and every move of the
// clock, it checks that each bundle trusts what each replica serves.
type world struct {
	t        *testing.T
	clock    *clocktesting.FakeClock
	random   *rand.Rand
	settings config.Webhook

	secret   object[map[string][]byte]
	bundles  []*object[[]byte]
	replicas []*keeper

	writes   int
	verified map[string]bool
	// beforeCall runs before each read and write, and may fail it. afterWrite may lose the answer to a write.
	beforeCall, afterWrite func() error
	// tampered suspends the check for damage that the test itself did.
	tampered bool
}

type object[T any] struct {
	value   T
	version int
}

func (o *object[T]) set(value T) { o.value, o.version = value, o.version+1 }

func read[T any](w *world, o *object[T]) (T, func(context.Context, T) error, error) {
	if err := w.beforeCall(); err != nil {
		return *new(T), nil, err
	}
	version := o.version
	return o.value, func(_ context.Context, value T) error {
		if err := w.beforeCall(); err != nil {
			return err
		}
		if o.version != version {
			return apierrors.NewConflict(schema.GroupResource{}, "object", errors.New("changed"))
		}
		o.set(value)
		w.writes++
		w.checkTrust()
		return w.afterWrite()
	}, nil
}

type worldStore struct{ *world }

func (s worldStore) read(context.Context) (map[string][]byte, func(context.Context, map[string][]byte) error, error) {
	return read(s.world, &s.secret)
}

type worldHolder struct {
	*world

	bundle *object[[]byte]
}

func (h worldHolder) read(context.Context) (held, error) {
	bundle, write, err := read(h.world, h.bundle)
	return held{bundles: [][]byte{bundle}, write: write}, err
}

func newWorld(t *testing.T, seed uint64, replicas int) *world {
	w := &world{
		t: t, clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), random: rand.New(rand.NewPCG(seed, 0)),
		settings:   config.Webhook{CALifetime: metav1.Duration{Duration: year}, ServingLifetime: metav1.Duration{Duration: day}},
		bundles:    []*object[[]byte]{{}, {}},
		verified:   map[string]bool{},
		beforeCall: func() error { return nil }, afterWrite: func() error { return nil },
	}
	for range replicas {
		w.replicas = append(w.replicas, w.newReplica())
	}
	return w
}

func (w *world) newReplica() *keeper {
	k := &keeper{log: slog.New(slog.DiscardHandler), clock: w.clock, store: worldStore{w}}
	for _, bundle := range w.bundles {
		k.holders = append(k.holders, worldHolder{w, bundle})
	}
	return k
}

func (w *world) untrusted() error {
	for i, k := range w.replicas {
		served, ok := k.serving.Get()
		for _, bundle := range w.bundles {
			if !ok {
				continue
			}
			key := fmt.Sprint(w.clock.Now(), string(served.CertPEM()), string(bundle.value))
			if w.verified[key] {
				continue
			}
			roots, _ := pki.ParseCerts(bundle.value)
			if err := served.Verify(roots, w.clock.Now()); err != nil {
				return fmt.Errorf("at %s, replica %d: %w", w.clock.Now(), i, err)
			}
			w.verified[key] = true
		}
	}
	return nil
}

func (w *world) checkTrust() {
	if !w.tampered {
		if err := w.untrusted(); err != nil {
			w.t.Fatal(err)
		}
	}
}

// settle steps the replicas in random order until none writes, and returns when the first wants to run again.
func (w *world) settle() time.Time {
	for range 100 {
		writes, wake := w.writes, w.clock.Now().Add(100*year)
		for _, i := range w.random.Perm(len(w.replicas)) {
			next, err := w.replicas[i].step(w.t.Context(), w.settings)
			if err != nil {
				next = w.clock.Now().Add(retryInterval)
			}
			if !next.IsZero() && next.Before(wake) {
				wake = next
			}
			w.checkTrust()
		}
		if w.writes == writes {
			return wake
		}
	}
	w.t.Fatal("the replicas never stop writing")
	return time.Time{}
}

// run lets d pass, waking the replicas only when they asked to be.
func (w *world) run(d time.Duration) {
	end := w.clock.Now().Add(d)
	for wake := w.settle(); w.clock.Now().Before(end); wake = w.settle() {
		w.clock.SetTime(slices.MinFunc([]time.Time{wake, end}, time.Time.Compare))
		w.checkTrust()
	}
}

// converged returns the stored CA, which every replica must serve and every bundle hold alone.
func (w *world) converged() *pki.Authority {
	w.t.Helper()
	s := decode(w.secret.value, w.clock.Now())
	if s.current == nil || len(s.bundle()) != 1 || len(s.current.Chain) != 0 {
		w.t.Fatalf("the Secret is not at rest: it has %v and %d trusted CAs", slices.Sorted(maps.Keys(w.secret.value)), len(s.bundle()))
	}
	for i, k := range w.replicas {
		if served, ok := k.serving.Get(); !ok || string(served.CertPEM()) != string(s.current.CertPEM()) {
			w.t.Fatalf("replica %d does not serve the stored CA", i)
		}
	}
	for i, bundle := range w.bundles {
		if string(bundle.value) != string(s.current.CertPEM()) {
			w.t.Fatalf("bundle %d is not the stored CA alone", i)
		}
	}
	return s.current
}

func (w *world) editSecret(edit func(map[string][]byte)) {
	data := maps.Clone(w.secret.value)
	edit(data)
	w.secret.set(data)
}

// readOnly is a holder whose writes are refused.
type readOnly struct{ holder }

func (r readOnly) read(ctx context.Context) (held, error) {
	reading, err := r.holder.read(ctx)
	reading.write = func(context.Context, []byte) error { return errors.New("forbidden") }
	return reading, err
}

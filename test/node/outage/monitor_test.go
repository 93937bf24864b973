package outage_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	interval = 300 * time.Millisecond
	// An attempt that takes longer than this has failed, whatever its answer.
	slow = 3 * time.Second
)

type kind int

const (
	request kind = iota
	admission
)

// A probe is something that users do, which the monitor repeats.
type probe struct {
	kind kind
	// from and node are the client's pod and its node. They are empty for an admission.
	from, node string
	target     string
}

// A try reports whether it went through the mesh: a request over mTLS, or a pod that got a proxy.
type try func(context.Context) (meshed bool, err error)

type attempt struct {
	// end is zero while the attempt is in flight.
	start, end time.Time
	meshed     bool
	err        error
}

// A monitor repeats probes at a fixed rate. It does not wait for answers, so an outage that hangs counts as much as one that refuses.
type monitor struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	attempts  map[probe][]*attempt
	lostNodes []string
}

func startMonitor(t *testing.T) *monitor {
	m := &monitor{attempts: map[probe][]*attempt{}}
	m.ctx, m.cancel = context.WithCancel(t.Context())
	t.Cleanup(m.stop)
	return m
}

func (m *monitor) stop() {
	m.cancel()
	m.running.Wait()
}

// every calls f at each interval until the monitor stops.
func (m *monitor) every(f func()) {
	m.running.Go(func() {
		for ticks := time.Tick(interval); m.ctx.Err() == nil; <-ticks {
			f()
		}
	})
}

// add starts a probe, unless it is running already.
func (m *monitor) add(p probe, try try) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.attempts[p]; !ok {
		m.attempts[p] = nil
		m.every(func() { m.running.Go(func() { m.attempt(p, try) }) })
	}
}

func (m *monitor) attempt(p probe, try try) {
	m.mu.Lock()
	a := &attempt{start: time.Now()}
	m.attempts[p] = append(m.attempts[p], a)
	m.mu.Unlock()

	meshed, err := try(m.ctx)
	if m.ctx.Err() != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	a.end, a.meshed, a.err = time.Now(), meshed, err
}

func (a *attempt) failure() error {
	if a.err == nil && a.end.Sub(a.start) > slow {
		return errors.New("the answer was slow")
	}
	return a.err
}

// forget leaves the clients on a node out of all results.
func (m *monitor) forget(node string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lostNodes = append(m.lostNodes, node)
}

// each calls f with the attempts of every probe that counts, in the order in which they started.
func (m *monitor) each(f func(probe, []*attempt)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for p, attempts := range m.attempts {
		if !slices.Contains(m.lostNodes, p.node) {
			f(p, attempts)
		}
	}
}

// healthy passes if the latest attempts of each probe, or of those with the given targets, are a streak of successes since a time.
func (m *monitor) healthy(since time.Time, streak int, targets ...string) error {
	problems := map[string]bool{}
	m.each(func(p probe, attempts []*attempt) {
		if len(targets) > 0 && !slices.Contains(targets, p.target) {
			return
		}
		var successes int
		var lastErr error
		for _, a := range attempts {
			if a.end.IsZero() {
				break // This one may yet fail, so the later ones prove nothing.
			}
			if err := a.failure(); err != nil {
				successes, lastErr = 0, err
			} else if a.start.After(since) {
				successes++
			}
		}
		if successes < streak {
			problems[fmt.Sprintf("%s to %s has %d successes in a row; its last error was: %v", p.from, p.target, successes, lastErr)] = true
		}
	})
	var errs []error
	for _, problem := range slices.Sorted(maps.Keys(problems)) {
		errs = append(errs, errors.New(problem))
	}
	return errors.Join(errs...)
}

// lastFailure returns when the last failure ended, of the attempts that started before a time.
func (m *monitor) lastFailure(before time.Time) (last time.Time) {
	m.each(func(_ probe, attempts []*attempt) {
		for _, a := range attempts {
			if a.failure() != nil && a.start.Before(before) && a.end.After(last) {
				last = a.end
			}
		}
	})
	return last
}

type tally struct {
	total, failed, unmeshed int
	// errors counts failures by target and text.
	errors map[string]int
	// unmeshedAt holds, by client and target, when each attempt that bypassed the mesh ended.
	unmeshedAt map[string][]time.Time
}

// tally counts the finished attempts of one kind, to any target or to the given ones.
func (m *monitor) tally(k kind, targets ...string) tally {
	sum := tally{errors: map[string]int{}, unmeshedAt: map[string][]time.Time{}}
	m.each(func(p probe, attempts []*attempt) {
		if p.kind != k || len(targets) > 0 && !slices.Contains(targets, p.target) {
			return
		}
		for _, a := range attempts {
			if a.end.IsZero() {
				continue
			}
			sum.total++
			if err := a.failure(); err != nil {
				sum.failed++
				sum.errors[fmt.Sprintf("%s: %.120s", p.target, err)]++
			}
			if a.err == nil && !a.meshed {
				sum.unmeshed++
				route := p.from + " to " + p.target
				sum.unmeshedAt[route] = append(sum.unmeshedAt[route], a.end)
			}
		}
	})
	return sum
}

// describeUnmeshed says who bypassed the mesh, and how long after a time.
func (t tally) describeUnmeshed(since time.Time) string {
	var text strings.Builder
	for _, route := range slices.Sorted(maps.Keys(t.unmeshedAt)) {
		times := t.unmeshedAt[route]
		first, last := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
		fmt.Fprintf(&text, "\n%s: %d, from %.1f s to %.1f s", route, len(times), first.Sub(since).Seconds(), last.Sub(since).Seconds())
	}
	return text.String()
}

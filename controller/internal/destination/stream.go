package destination

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/offstack"
)

// heartbeatInterval is well within the idle timeout that the injector gives proxies where there are several replicas.
// Such a proxy reopens a silent stream, which is how it leaves a replica that is frozen or out of reach. Endpoints can be
// too many to send again that often, so their streams get an empty update instead, which the proxy ignores.
const heartbeatInterval = 3 * time.Second

// A stream is one proxy's watch. It remembers only what it last sent, so however long a send blocks,
// the next one brings the proxy straight to the present.
//
// Its own goroutine only waits, and so keeps a small stack. The server's pool runs its tasks, one at a time.
type stream struct {
	*server
	out    grpc.ServerStream
	client netip.Addr
	// open and sent are nil until the stream is admitted.
	open prometheus.Gauge
	sent prometheus.Counter

	subscription
	answered bool
	// failed gets the error that ends the stream. No task runs after that.
	failed chan error

	mu  sync.Mutex
	due tasks
	// busy says that the tasks that are due will be seen without another call to the pool.
	busy bool
}

// A subscription says how a stream is kept current. It is zero for a stream that has sent all there is.
type subscription struct {
	// update sends whatever is new, and leave gives up the answers that it follows.
	update func() error
	leave  func()
	// missing, if set, returns the error of a stream that has no first answer after watchLag.
	missing    func() error
	heartbeats bool
}

// tasks is a set of the things that a stream may have to do.
type tasks uint8

const (
	sendUpdate tasks = 1 << iota
	sendHeartbeat
	requireAnswer
	end
)

// serve runs a stream until it ends. start reads the request, and may block.
func (s *server) serve(out grpc.ServerStream, start func(*stream) (subscription, error)) (err error) {
	watch := &stream{server: s, out: out, failed: make(chan error, 1), busy: true}
	defer watch.close()
	var deadline <-chan time.Time
	offstack.Run(func() {
		if watch.subscription, err = start(watch); err != nil || watch.update == nil {
			return
		}
		if err = watch.update(); watch.missing != nil && !watch.answered {
			deadline = s.clock.After(watchLag)
		}
		if err == nil {
			watch.Run() // An answer may have become stale meanwhile.
		}
	})
	if err != nil || watch.update == nil {
		return err
	}
	err = watch.wait(deadline)
	if fault, ok := errors.AsType[*offstack.PanicError](err); ok {
		panic(fault)
	}
	return err
}

func (s *stream) wait(deadline <-chan time.Time) error {
	for {
		var beat <-chan struct{}
		if s.heartbeats {
			beat = s.heartbeat.Changed()
		}
		select {
		case <-beat:
			s.schedule(sendHeartbeat)
		case <-deadline:
			s.schedule(requireAnswer)
		case <-s.out.Context().Done():
			s.schedule(end)
			return <-s.failed
		case err := <-s.failed:
			return err
		}
	}
}

// Stale implements feed.Follower.
func (s *stream) Stale() { s.schedule(sendUpdate) }

func (s *stream) schedule(task tasks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due |= task; !s.busy {
		s.busy = true
		s.pool.Go(s)
	}
}

func (s *stream) takeDue() (due tasks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due, s.due, s.busy = s.due, 0, s.due != 0
	return due
}

// Run implements offstack.Job. After an error it leaves the stream busy for good.
func (s *stream) Run() {
	for due := s.takeDue(); due != 0; due = s.takeDue() {
		var err error
		if fault := offstack.Catch(func() { err = s.perform(due) }); fault != nil {
			err = fault
		}
		if err != nil {
			s.failed <- err
			return
		}
	}
}

func (s *stream) perform(due tasks) error {
	if due&end != 0 {
		return status.FromContextError(s.out.Context().Err()).Err()
	}
	if due&sendUpdate != 0 {
		if err := s.update(); err != nil {
			return err
		}
	}
	switch {
	case due&requireAnswer != 0 && !s.answered:
		return s.missing()
	case due&sendHeartbeat != 0 && s.answered:
		return s.out.SendMsg(encoded{})
	}
	return nil
}

func (s *stream) send(message encoded) error {
	s.sent.Inc()
	s.answered = true
	return s.out.SendMsg(message)
}

func (s *stream) admit(api string) error {
	s.client = clientAddr(s.out.Context())
	if err := s.quota.take(s.client); err != nil {
		return err
	}
	s.open, s.sent = s.streams.WithLabelValues(api), s.messages.WithLabelValues(api)
	s.open.Inc()
	return nil
}

func (s *stream) close() {
	if s.leave != nil {
		s.leave()
	}
	if s.open != nil {
		s.open.Dec()
		s.quota.release(s.client)
	}
}

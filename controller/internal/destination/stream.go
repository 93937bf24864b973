package destination

import (
	"bytes"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/destination/feed"
)

// A stream is one proxy's watch. It remembers only what it last sent, so however long a send blocks,
// the next one brings the proxy straight to the present.
type stream struct {
	*server
	out  grpc.ServerStream
	open prometheus.Gauge
	sent prometheus.Counter
}

func (s *server) admit(api string, out grpc.ServerStream) (*stream, error) {
	if s.streamCount.Add(1) > s.streamLimit {
		s.streamCount.Add(-1)
		return nil, status.Errorf(codes.ResourceExhausted, "this replica already serves %d streams; add replicas of linkerd-destination", s.streamLimit)
	}
	admitted := &stream{server: s, out: out, open: s.streams.WithLabelValues(api), sent: s.messages.WithLabelValues(api)}
	admitted.open.Inc()
	return admitted, nil
}

func (s *stream) close() {
	s.open.Dec()
	s.streamCount.Add(-1)
}

func (s *stream) send(message encoded) error {
	s.sent.Inc()
	return message.send(s.out)
}

// ended is the error of a stream whose context is over.
func (s *stream) ended() error { return status.FromContextError(s.out.Context().Err()).Err() }

func (s *stream) followEndpoints(n name, clientNode string) error {
	answers := s.endpoints.Open(n)
	defer answers.Close()
	var sent *snapshot
	for {
		current, stale := answers.Current()
		if current.nodeLocal {
			current = s.newSnapshot(n.service, current.resolution, clientNode)
		}
		if !current.pending {
			for _, message := range s.updates(sent, current) {
				if err := s.send(message); err != nil {
					return err
				}
			}
			sent = current
		}
		select {
		case <-stale:
		case <-s.out.Context().Done():
			return s.ended()
		}
	}
}

// follow sends each new answer to a question. While there is none the proxy keeps its last;
// if there is none at first, and the cache does not catch up soon, the stream fails with missing.
func follow[Q comparable](s *stream, group *feed.Group[Q, encoded], question Q, missing func() error) error {
	answers := group.Open(question)
	defer answers.Close()
	var sent encoded
	var deadline <-chan time.Time
	for {
		current, stale := answers.Current()
		switch {
		case current != nil && (sent == nil || !bytes.Equal(current, sent)):
			if err := s.send(current); err != nil {
				return err
			}
			sent, deadline = current, nil
		case sent == nil && deadline == nil:
			deadline = s.clock.After(watchLag)
		}
		select {
		case <-stale:
		case <-deadline:
			return missing()
		case <-s.out.Context().Done():
			return s.ended()
		}
	}
}

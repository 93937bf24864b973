package destination

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store/feed"
)

// heartbeatInterval is well within the idle timeout that the injector gives proxies where there are several replicas.
// Such a proxy reopens a silent stream, which is how it leaves a replica that is frozen or out of reach. Endpoints can be
// too many to send again that often, so their streams get an empty update instead, which the proxy ignores.
const heartbeatInterval = 3 * time.Second

const selfTestPause = 500 * time.Millisecond

// A stream is one proxy's watch. It remembers only what it last sent, so however long a send blocks,
// the next one brings the proxy straight to the present.
type stream struct {
	*server
	out    grpc.ServerStream
	client netip.Addr
	open   prometheus.Gauge
	sent   prometheus.Counter
}

func (s *server) admit(api string, out grpc.ServerStream) (*stream, error) {
	client := clientAddr(out.Context())
	if err := s.quota.take(client); err != nil {
		return nil, err
	}
	admitted := &stream{server: s, out: out, client: client, open: s.streams.WithLabelValues(api), sent: s.messages.WithLabelValues(api)}
	admitted.open.Inc()
	return admitted, nil
}

func (s *stream) close() {
	s.open.Dec()
	s.quota.release(s.client)
}

func (s *stream) send(message encoded) error {
	s.sent.Inc()
	return message.send(s.out)
}

// ended is the error of a stream whose context is over.
func (s *stream) ended() error { return status.FromContextError(s.out.Context().Err()).Err() }

func (s *stream) followEndpoints(n target.Name, client caller) error {
	answers := s.endpoints.Open(n)
	defer answers.Close()
	var sent *snapshot
	var zone *feed.Feed[catalog.Placement, string]
	defer func() {
		if zone != nil {
			zone.Close()
		}
	}()
	for {
		current, stale := answers.Current()
		// In a cluster without zones, no stream pays for following its client's.
		if zone == nil && current.Zoned() {
			zone = s.zones.Open(catalog.Placement{
				Pod: catalog.Key{Namespace: client.Namespace, Name: client.Pod}, Node: client.Node, Calls: n.Service.Namespace,
			})
		}
		where := endpoints.Client{Node: client.Node}
		var moved <-chan struct{}
		if zone != nil {
			where.Zone, moved = zone.Current()
		}
		current = s.snapshotFor(current, where)
		if !current.Pending() {
			for _, message := range current.updatesFrom(sent) {
				if err := s.send(message); err != nil {
					return err
				}
			}
			sent = current
		}
		if err := s.await(stale, moved, client.Heartbeat && sent != nil); err != nil {
			return err
		}
	}
}

// await returns once stale or moved closes. Meanwhile it sends heartbeats, if they are wanted.
func (s *stream) await(stale, moved <-chan struct{}, heartbeats bool) error {
	for {
		var beat <-chan struct{}
		if heartbeats {
			beat = s.heartbeat.Changed()
		}
		select {
		case <-stale:
			return nil
		case <-moved:
			return nil
		case <-beat:
			if err := (encoded{}).send(s.out); err != nil {
				return err
			}
		case <-s.out.Context().Done():
			return s.ended()
		}
	}
}

// answerSelfTest ends its stream after one answer and a short pause. A proxy keeps that answer for as long as linkerd check keeps
// asking, and only its reopening of the stream then shows that it still reaches destination.
func (s *stream) answerSelfTest(t target.Target) error {
	policy := catalog.Read(s.catalog, nil, func(view catalog.View) *outboundpb.OutboundPolicy {
		return outbound.Policy(view, outbound.Question{Target: t})
	})
	err := s.send(encode(policy))
	live.Sleep(s.out.Context(), s.clock, selfTestPause)
	return err
}

// followAs follows the answers about a target for one client. Clients share those answers across namespaces, except while
// their own namespace has an object that may change them.
func (s *stream) followAs(
	from caller, group *feed.Group[outbound.Question, encoded], t target.Target, missing func() error, onSend func(encoded),
) error {
	consumers := s.consumers.Open(from.Namespace)
	defer consumers.Close()
	q := outbound.Question{Target: t, Client: s.clientOf(from)}
	answers := group.Open(q)
	defer func() { answers.Close() }()
	return s.follow(func() (encoded, <-chan struct{}, <-chan struct{}) {
		namespace := ""
		own, changed := consumers.Current()
		if own {
			namespace = from.Namespace
		}
		if namespace != q.Client.Namespace {
			answers.Close()
			q.Client.Namespace = namespace
			answers = group.Open(q)
		}
		current, stale := answers.Current()
		return current, stale, changed
	}, missing, onSend)
}

// follow sends each new answer that next returns, and asks again when one of its channels closes. While there is no answer the proxy
// keeps its last; if there is none at first, and the cache does not catch up soon, the stream fails with missing.
func (s *stream) follow(next func() (answer encoded, stale, alsoStale <-chan struct{}), missing func() error, onSend func(encoded)) error {
	var sent encoded
	var deadline <-chan time.Time
	for {
		current, stale, alsoStale := next()
		switch {
		case current != nil && (sent == nil || !bytes.Equal(current, sent)):
			if err := s.send(current); err != nil {
				return err
			}
			if sent, deadline = current, nil; onSend != nil {
				onSend(current)
			}
		case sent == nil && deadline == nil:
			deadline = s.clock.After(watchLag)
		}
		select {
		case <-stale:
		case <-alsoStale:
		case <-deadline:
			return missing()
		case <-s.out.Context().Done():
			return s.ended()
		}
	}
}

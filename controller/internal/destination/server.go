package destination

import (
	"context"
	"net/netip"
	"sync/atomic"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/inbound"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/profiles"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/offstack"
	"example.com/linkerd/controller/internal/store/feed"
)

// A server answers proxies from a catalog.
type server struct {
	catalog      *catalog.Catalog
	clock        clock.Clock
	contact      contact
	unknownAddrs *cache.LRUExpireCache

	endpoints *feed.Group[target.Name, *snapshot]
	profiles  *feed.Group[outbound.Question, encoded]
	outbound  *feed.Group[outbound.Question, encoded]
	subjects  *feed.Group[inbound.Question, inbound.Subject]
	inbound   *feed.Group[inbound.Subject, encoded]
	zones     *feed.Group[catalog.Placement, string]
	// consumers says whether the clients in a namespace need answers of their own.
	consumers *feed.Group[string, bool]
	serial    atomic.Uint64

	quota quota
	// pool runs the tasks of all the streams.
	pool offstack.Pool
	// heartbeat changes at every heartbeatInterval.
	heartbeat live.Value[struct{}]
	streams   *prometheus.GaugeVec
	messages  *prometheus.CounterVec
}

// newServer returns a server whose DNS look-ups end with ctx. Its catalog has yet to be run, and its contact to be set.
func newServer(ctx context.Context, options catalog.Options) *server {
	hub := &feed.Hub{}
	options.Hub = hub
	objects := catalog.New(ctx, options)
	s := &server{
		catalog: objects, clock: options.Clock,
		quota:        quota{limit: maxStreams, modest: modestStreams, held: map[netip.Addr]int{}},
		unknownAddrs: cache.NewLRUExpireCacheWithClock(maxUnknownAddrs, options.Clock),
		streams: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "linkerd_destination_streams", Help: "Streams that proxies have open.",
		}, []string{"api"}),
		messages: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "linkerd_destination_messages_total", Help: "Messages sent on those streams.",
		}, []string{"api"}),
	}
	options.Metrics.MustRegister(s.streams, s.messages)
	s.endpoints = feed.NewGroup(hub, func(tracker *feed.Tracker, n target.Name) *snapshot {
		return s.newSnapshot(catalog.Read(objects, tracker, func(view catalog.View) *endpoints.Snapshot { return endpoints.Take(view, n) }))
	})
	s.zones = feed.NewGroup(hub, func(tracker *feed.Tracker, client catalog.Placement) string {
		return catalog.Read(objects, tracker, func(view catalog.View) string { return view.Zone(client) })
	})
	s.profiles = messageGroup(hub, objects, profiles.Profile)
	s.outbound = messageGroup(hub, objects, outbound.Policy)
	s.subjects = feed.NewGroup(hub, func(tracker *feed.Tracker, q inbound.Question) inbound.Subject {
		return catalog.Read(objects, tracker, func(view catalog.View) inbound.Subject { return inbound.SubjectOf(view, q) })
	})
	s.inbound = messageGroup(hub, objects, inbound.PolicyFor)
	s.consumers = feed.NewGroup(hub, func(tracker *feed.Tracker, namespace string) bool {
		return catalog.Read(objects, tracker, func(view catalog.View) bool { return view.HasConsumers(namespace) })
	})
	go func() {
		for live.Sleep(ctx, s.clock, heartbeatInterval); ctx.Err() == nil; live.Sleep(ctx, s.clock, heartbeatInterval) {
			s.heartbeat.Set(struct{}{})
		}
	}()
	return s
}

func (s *server) settings() *catalog.Settings { return s.catalog.Settings() }

// messageGroup shares the messages that answer returns. An answer of nil stays nil.
func messageGroup[Q comparable, M proto.Message](
	hub *feed.Hub, objects *catalog.Catalog, answer func(catalog.View, Q) M,
) *feed.Group[Q, encoded] {
	return feed.NewGroup(hub, func(tracker *feed.Tracker, question Q) encoded {
		message := catalog.Read(objects, tracker, func(view catalog.View) M { return answer(view, question) })
		if !message.ProtoReflect().IsValid() {
			return nil
		}
		return encode(message)
	})
}

func (s *server) register(registrar grpc.ServiceRegistrar) {
	destinationpb.RegisterDestinationServer(registrar, destinationAPI{server: s})
	outboundpb.RegisterOutboundPoliciesServer(registrar, outboundAPI{server: s})
	inboundpb.RegisterInboundServerPoliciesServer(registrar, inboundAPI{server: s})
}

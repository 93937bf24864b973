package destination

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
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
	"example.com/linkerd/controller/internal/destination/feed"
	"example.com/linkerd/internal/config"
)

// maxStreams is far above what one replica of a very large cluster holds. It bounds what a runaway client can cost.
const maxStreams = 250_000

// A server answers proxies from a catalog.
type server struct {
	mesh     *config.Mesh
	networks []netip.Prefix
	// ownScrapers are where the user's own Prometheus may be.
	ownScrapers []netip.Prefix
	catalog     *catalog.Catalog
	hosts       *hosts
	clock       clock.Clock
	strangers   *cache.LRUExpireCache

	endpoints *feed.Group[name, *snapshot]
	profiles  *feed.Group[profileQuestion, encoded]
	outbound  *feed.Group[target, encoded]
	inbound   *feed.Group[podPort, encoded]
	serial    atomic.Uint64

	streamLimit int64
	streamCount atomic.Int64
	streams     *prometheus.GaugeVec
	messages    *prometheus.CounterVec
}

// newServer returns a server whose DNS look-ups end with ctx. Its catalog has yet to be run.
func newServer(ctx context.Context, options catalog.Options, dns resolver) (*server, error) {
	hub := &feed.Hub{}
	options.Hub = hub
	objects, err := catalog.New(options)
	if err != nil {
		return nil, err
	}
	s := &server{
		mesh: options.Mesh, catalog: objects, clock: options.Clock, streamLimit: maxStreams,
		hosts:     &hosts{running: ctx, resolver: dns, hub: hub, clock: options.Clock, entries: map[string]hostEntry{}},
		strangers: cache.NewLRUExpireCacheWithClock(maxStrangers, options.Clock),
		streams: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "linkerd_destination_streams", Help: "Streams that proxies have open.",
		}, []string{"api"}),
		messages: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "linkerd_destination_messages_total", Help: "Messages sent on those streams.",
		}, []string{"api"}),
	}
	options.Metrics.MustRegister(s.streams, s.messages)
	if s.networks, err = parseNetworks(s.mesh.ClusterNetworks); err != nil {
		return nil, fmt.Errorf("clusterNetworks: %w", err)
	}
	if s.ownScrapers, err = parseNetworks(cmp.Or(s.mesh.Prometheus.ScrapeNetworks, s.mesh.ClusterNetworks)); err != nil {
		return nil, fmt.Errorf("prometheus.scrapeNetworks: %w", err)
	}
	s.endpoints = feed.NewGroup(hub, func(tracker *feed.Tracker, n name) *snapshot {
		return s.newSnapshot(n.service, catalog.Read(objects, tracker, func(view catalog.View) resolution { return s.resolve(view, n) }), "")
	})
	s.profiles = messageGroup(hub, objects, s.profile)
	s.outbound = messageGroup(hub, objects, s.outboundPolicy)
	s.inbound = messageGroup(hub, objects, s.inboundPolicy)
	return s, nil
}

// messageGroup shares the messages that answer returns. An answer of nil stays nil.
func messageGroup[Q comparable, M proto.Message](hub *feed.Hub, objects *catalog.Catalog, answer func(catalog.View, Q) M) *feed.Group[Q, encoded] {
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

func parseNetworks(list string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}

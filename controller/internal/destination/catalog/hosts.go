package catalog

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store/feed"
)

const (
	// DNSRefresh is how often a name in use is looked up again.
	DNSRefresh = 10 * time.Second
	dnsTimeout = 5 * time.Second
)

// A Resolver is the part of net.Resolver that a Catalog uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

type hostTopic string

// hosts keeps the addresses of the DNS names that some answer depends on.
type hosts struct {
	// running ends the look-ups.
	running  context.Context
	resolver Resolver
	hub      *feed.Hub
	clock    clock.Clock

	mu      sync.Mutex
	entries map[string]hostEntry
}

type hostEntry struct {
	ips      []netip.Addr
	answered bool
}

func (h *hosts) lookup(tracker *feed.Tracker, host string) (ips []netip.Addr, answered bool) {
	tracker.Depend(feed.TopicOf(hostTopic(host)))
	h.mu.Lock()
	defer h.mu.Unlock()
	entry, following := h.entries[host]
	if !following {
		h.entries[host] = entry
		go h.follow(host)
	}
	return entry.ips, entry.answered
}

func (h *hosts) follow(host string) {
	var last hostEntry
	for h.running.Err() == nil && h.hub.Wanted(feed.TopicOf(hostTopic(host))) {
		// While DNS is failing, the last answer stands.
		if ips, err := h.query(host); !last.answered || err == nil && !slices.Equal(ips, last.ips) {
			last = hostEntry{ips, true}
			h.mu.Lock()
			h.entries[host] = last
			h.mu.Unlock()
			h.hub.Changed(feed.TopicOf(hostTopic(host)))
		}
		live.Sleep(h.running, h.clock, DNSRefresh)
	}
	if h.running.Err() == nil {
		h.mu.Lock()
		delete(h.entries, host)
		h.mu.Unlock()
		// A reader may have come since the check above.
		h.hub.Changed(feed.TopicOf(hostTopic(host)))
	}
}

func (h *hosts) query(host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(h.running, dnsTimeout)
	defer cancel()
	// The dot keeps this pod's search path out of it.
	found, err := h.resolver.LookupNetIP(ctx, "ip", host+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, nil
	}
	var ips []netip.Addr
	for _, ip := range found {
		// As in an EndpointSlice: a name must not point a client's proxy at its own loopback or its node's link.
		if ip = ip.Unmap(); ip.IsGlobalUnicast() {
			ips = append(ips, ip)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips, err
}

package destination

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"example.com/linkerd/controller/internal/destination/catalog"
)

const (
	// watchLag covers the time by which DNS and kube-proxy may hear of a new Service before this cache does.
	watchLag = 200 * time.Millisecond
	// statusLag covers the time that a kubelet takes to report a new pod.
	// It is below the three seconds after which a proxy gives up on a first answer.
	statusLag  = 2 * time.Second
	settlePoll = 20 * time.Millisecond

	// An address that proved to be a stranger's, such as a database's, is not waited for again while it is in use.
	maxStrangers   = 16384
	strangerMemory = time.Hour
)

// settle holds back the first answer about an address in the cluster's networks whose holder is in doubt.
// That answer would be "use plaintext", and a connection made on it stays so.
func (s *server) settle(ctx context.Context, addr netip.AddrPort) {
	if !slices.ContainsFunc(s.networks, func(network netip.Prefix) bool { return network.Contains(addr.Addr()) }) {
		return
	}
	began := s.clock.Now()
	for {
		patience := catalog.Read(s.catalog, nil, func(view catalog.View) time.Duration { return doubt(view, addr) })
		if patience == 0 {
			s.strangers.Remove(addr)
			return
		}
		if _, known := s.strangers.Get(addr); known || s.clock.Since(began) >= patience {
			s.strangers.Add(addr, nil, strangerMemory)
			return
		}
		select {
		case <-s.clock.After(settlePoll):
		case <-ctx.Done():
			return
		}
	}
}

// doubt returns how long it is worth waiting to learn more about an address.
func doubt(view catalog.View, addr netip.AddrPort) time.Duration {
	holder, _ := view.At(addr)
	switch {
	// A pod's address is freed before its deletion shows, so an unmeshed one that is terminating proves nothing.
	case holder.Service != nil, holder.Pod.Meshed(), holder.Pod != nil && !holder.Pod.Terminating:
		return 0
	case view.Expecting():
		return statusLag
	}
	return watchLag
}

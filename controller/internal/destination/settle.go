package destination

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/destination/catalog"
)

const (
	// watchLag covers the time by which DNS and kube-proxy may hear of a new Service before this cache does.
	watchLag = 200 * time.Millisecond
	// statusLag covers the time that a kubelet takes to report a new pod.
	// It is below the three seconds after which a proxy gives up on a first answer.
	statusLag  = 2 * time.Second
	settlePoll = 20 * time.Millisecond

	// An address that proved to be no pod's or Service's, such as a database's, is remembered while it is in use.
	maxUnknownAddrs   = 16384
	unknownAddrMemory = time.Hour
)

// A contact says whether the catalog is being kept current. It is the part of failover.Monitor that settle uses.
type contact interface {
	Confirm(context.Context) error
	Alone() bool
}

// settle holds back the first answer about an address in the cluster's networks whose holder is unknown.
// That answer would be "use plaintext", and a connection made on it stays so. An error makes the proxy ask again.
func (s *server) settle(ctx context.Context, addr netip.AddrPort) error {
	if !slices.ContainsFunc(s.settings().Networks, func(network netip.Prefix) bool { return network.Contains(addr.Addr()) }) {
		return nil
	}
	_, remembered := s.unknownAddrs.Get(addr)
	var state addrState
	for began := s.clock.Now(); ; {
		if state = catalog.Read(s.catalog, nil, func(view catalog.View) addrState { return stateOf(view, addr) }); state.known {
			s.unknownAddrs.Remove(addr)
			return nil
		}
		if s.clock.Since(began) >= state.wait(remembered) {
			break
		}
		select {
		case <-s.clock.After(settlePoll):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	// A silent watch proves nothing. Without the API server, only what was already known to be no pod is called in plaintext.
	if trusted := remembered && (!state.amongPods || s.contact.Alone()); !trusted {
		if err := s.contact.Confirm(ctx); err != nil {
			return status.Errorf(codes.Unavailable, "cannot tell whether %s is a meshed pod without the API server: %v", addr.Addr(), err)
		}
	}
	s.unknownAddrs.Add(addr, nil, unknownAddrMemory)
	return nil
}

// An addrState is what the catalog can say about an address.
type addrState struct {
	known bool
	// amongPods says that pods have had addresses close to it, so the next pod may get this one.
	amongPods bool
	// podStarting says that a meshed pod may have an address that it has not yet reported.
	podStarting bool
}

func stateOf(view catalog.View, addr netip.AddrPort) addrState {
	holder, _ := view.At(addr)
	// A pod's address is freed before its deletion shows, so an unmeshed one that is terminating proves nothing.
	if holder.Service != nil || holder.Pod.Meshed() || holder.Pod != nil && !holder.Pod.Terminating {
		return addrState{known: true}
	}
	return addrState{amongPods: view.AmongPods(addr.Addr()), podStarting: view.Expecting()}
}

// wait returns how long it is worth waiting to learn more about the address.
func (a addrState) wait(remembered bool) time.Duration {
	switch {
	case a.podStarting && (a.amongPods || !remembered):
		return statusLag
	case remembered:
		return 0
	}
	return watchLag
}

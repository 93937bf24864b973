package destination

import (
	"slices"
	"sync"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"

	"example.com/linkerd/controller/internal/destination/catalog"
)

// endpointsPerMessage keeps the largest Service well under the 4 MiB that a proxy accepts in one message.
const endpointsPerMessage = 1000

// A snapshot is a name's endpoints at one moment.
type snapshot struct {
	resolution
	service   catalog.Key
	serial    uint64
	endpoints []endpoint

	// Nearly all streams come from the same earlier snapshot. Once two in a row have, their messages are kept for the rest.
	mu       sync.Mutex
	asked    bool
	lastFrom uint64
	messages []encoded
}

func (s *server) newSnapshot(service catalog.Key, found resolution, clientNode string) *snapshot {
	current := &snapshot{resolution: found, service: service, serial: s.serial.Add(1), endpoints: found.usable(clientNode)}
	if !found.nodeLocal {
		current.candidates = nil
	}
	return current
}

// updates returns the messages that take a proxy from one snapshot to another. sent is nil on a new stream.
func (s *server) updates(sent, current *snapshot) []encoded {
	var from uint64
	if sent != nil {
		from = sent.serial
	}
	current.mu.Lock()
	defer current.mu.Unlock()
	if !current.asked || current.lastFrom != from {
		current.asked, current.lastFrom, current.messages = true, from, nil
		return s.buildUpdates(sent, current)
	}
	if current.messages == nil {
		current.messages = s.buildUpdates(sent, current)
	}
	return current.messages
}

func (s *server) buildUpdates(sent, current *snapshot) []encoded {
	var before []endpoint
	if sent != nil {
		before = sent.endpoints
	}
	if len(current.endpoints) == 0 {
		if sent != nil && len(before) == 0 && sent.exists == current.exists {
			return nil
		}
		// The proxy ignores an empty add, so only this clears what it has from an earlier stream.
		none := &destinationpb.NoEndpoints{Exists: current.exists}
		return []encoded{encode(&destinationpb.Update{Update: &destinationpb.Update_NoEndpoints{NoEndpoints: none}})}
	}

	// Additions go first, so that the proxy's set is never empty on the way.
	added, removed := difference(before, current.endpoints)
	var messages []encoded
	for batch := range slices.Chunk(added, endpointsPerMessage) {
		set := &destinationpb.WeightedAddrSet{MetricLabels: map[string]string{"namespace": current.service.Namespace, "service": current.service.Name}}
		for _, e := range batch {
			set.Addrs = append(set.Addrs, s.weightedAddr(e))
		}
		messages = append(messages, encode(&destinationpb.Update{Update: &destinationpb.Update_Add{Add: set}}))
	}
	if len(removed) > 0 {
		set := &destinationpb.AddrSet{}
		for _, e := range removed {
			set.Addrs = append(set.Addrs, tcpAddress(e.addr))
		}
		messages = append(messages, encode(&destinationpb.Update{Update: &destinationpb.Update_Remove{Remove: set}}))
	}
	return messages
}

// difference compares two lists in order of address. An endpoint that changed is added again, which replaces it.
func difference(before, after []endpoint) (added, removed []endpoint) {
	for len(before) > 0 && len(after) > 0 {
		switch order := before[0].addr.Compare(after[0].addr); {
		case order < 0:
			removed, before = append(removed, before[0]), before[1:]
		case order > 0:
			added, after = append(added, after[0]), after[1:]
		default:
			if !before[0].equal(after[0]) {
				added = append(added, after[0])
			}
			before, after = before[1:], after[1:]
		}
	}
	return append(added, after...), append(removed, before...)
}

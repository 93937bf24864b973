package endpoints

import (
	"slices"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/proxyapi"
)

// endpointsPerMessage keeps the largest Service well under the 4 MiB that a proxy accepts in one message.
const endpointsPerMessage = 1000

// A Snapshot is a name's endpoints at one moment.
type Snapshot struct {
	Resolution

	settings  *catalog.Settings
	service   catalog.Key
	endpoints []Endpoint
	// zones are those that the endpoints are in, or are hinted for.
	zones []string
	// byNode says that clients in one zone may be sent different endpoints.
	byNode bool
}

// Take returns the endpoints of a name for a client on any node.
func Take(view catalog.View, n target.Name) *Snapshot {
	found := Resolve(view, n)
	current := &Snapshot{Resolution: found, settings: view.Settings, service: n.Service, endpoints: found.Usable(Client{})}
	current.zones, current.byNode = found.zones(), found.nodeLocal || found.hintsNodes()
	if !current.byNode && !current.Zoned() {
		current.candidates = nil
	}
	return current
}

// Pending reports whether DNS has yet to answer, so that there is nothing to tell a proxy.
func (s *Snapshot) Pending() bool { return s.pending }

// Zoned reports whether the client's zone has any bearing on what it is told.
func (s *Snapshot) Zoned() bool { return len(s.zones) > 0 }

// Reduce drops what has no bearing on the snapshot, so that clients who are told the same are equal.
// The snapshot itself is for the zero Client.
func (s *Snapshot) Reduce(client Client) Client {
	if !s.byNode {
		client.Node = ""
	}
	switch {
	case !s.Zoned():
		client.Zone = ""
	case client.Zone != "" && !slices.Contains(s.zones, client.Zone):
		client.Zone = otherZone
	}
	return client
}

// For returns the snapshot as one client sees it.
func (s *Snapshot) For(client Client) *Snapshot {
	return &Snapshot{Resolution: Resolution{pending: s.pending, exists: s.exists}, settings: s.settings, service: s.service, endpoints: s.Usable(client)}
}

// Updates returns the messages that take a proxy from one snapshot to another. sent is nil on a new stream.
func Updates(sent, current *Snapshot) []*destinationpb.Update {
	var before []Endpoint
	if sent != nil {
		before = sent.endpoints
	}
	if len(current.endpoints) == 0 {
		if sent != nil && len(before) == 0 && sent.exists == current.exists {
			return nil
		}
		// The proxy ignores an empty add, so only this clears what it has from an earlier stream.
		none := &destinationpb.NoEndpoints{Exists: current.exists}
		return []*destinationpb.Update{{Update: &destinationpb.Update_NoEndpoints{NoEndpoints: none}}}
	}

	// Additions go first, so that the proxy's set is never empty on the way.
	added, removed := difference(before, current.endpoints)
	var messages []*destinationpb.Update
	for batch := range slices.Chunk(added, endpointsPerMessage) {
		set := &destinationpb.WeightedAddrSet{
			MetricLabels: map[string]string{"namespace": current.service.Namespace, "service": current.service.Name},
		}
		for _, e := range batch {
			set.Addrs = append(set.Addrs, e.Address(current.settings))
		}
		messages = append(messages, &destinationpb.Update{Update: &destinationpb.Update_Add{Add: set}})
	}
	if len(removed) > 0 {
		set := &destinationpb.AddrSet{}
		for _, e := range removed {
			set.Addrs = append(set.Addrs, proxyapi.TCPAddress(e.addr))
		}
		messages = append(messages, &destinationpb.Update{Update: &destinationpb.Update_Remove{Remove: set}})
	}
	return messages
}

// difference compares two lists in order of address. An endpoint that changed is added again, which replaces it.
func difference(before, after []Endpoint) (added, removed []Endpoint) {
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

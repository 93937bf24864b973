package endpoints

import (
	"slices"

	"example.com/linkerd/controller/internal/destination/catalog"
)

// A Client is where a proxy runs. Either field is empty if it is unknown.
type Client struct{ Node, Zone string }

// otherZone stands for every zone that a Service's endpoints do not mention. It is not a valid value of a label.
const otherZone = "(other)"

// A locality says whether an endpoint is in the client's zone.
type locality uint8

const (
	unknownLocality locality = iota
	local
	remote
)

// String returns the word that the proxy knows.
func (l locality) String() string { return [...]string{"unknown", "local", "remote"}[l] }

func localityOf(endpointZone, clientZone string) locality {
	switch {
	case endpointZone == "" || clientZone == "":
		return unknownLocality
	case endpointZone == clientZone:
		return local
	}
	return remote
}

func hintedNodes(hints *catalog.Hints) []string { return hints.Nodes }

func hintedZones(hints *catalog.Hints) []string { return hints.Zones }

// preference returns which ready endpoints a client should use. It follows the hints as kube-proxy does:
// those for nodes come before those for zones, and a Service that keeps traffic on its node ignores both.
func (r Resolution) preference(client Client) func(candidate) bool {
	switch {
	case r.nodeLocal:
	case r.hinted(hintedNodes, client.Node):
		return func(c candidate) bool { return slices.Contains(c.hints.Nodes, client.Node) }
	case r.hinted(hintedZones, client.Zone):
		return func(c candidate) bool { return slices.Contains(c.hints.Zones, client.Zone) }
	}
	return func(candidate) bool { return true }
}

// hinted reports whether every ready endpoint has a hint of one kind, and at least one of them names the place.
// While Kubernetes is adding or removing hints, the few endpoints that have them must not get all the traffic.
func (r Resolution) hinted(kind func(*catalog.Hints) []string, place string) (named bool) {
	if place == "" {
		return false
	}
	for _, c := range r.candidates {
		if c.draining {
			continue
		}
		if c.hints == nil || len(kind(c.hints)) == 0 {
			return false
		}
		named = named || slices.Contains(kind(c.hints), place)
	}
	return named
}

func (r Resolution) hintsNodes() bool {
	return slices.ContainsFunc(r.candidates, func(c candidate) bool { return c.hints != nil && len(c.hints.Nodes) > 0 })
}

// zones returns the zones that the endpoints are in, or are hinted for.
func (r Resolution) zones() []string {
	var zones []string
	for _, c := range r.candidates {
		if c.zone != "" {
			zones = append(zones, c.zone)
		}
		if c.hints != nil {
			zones = append(zones, c.hints.Zones...)
		}
	}
	slices.Sort(zones)
	return slices.Clone(slices.Compact(zones))
}

package catalog

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/store"
)

// Hints name the zones and the nodes whose clients should use an endpoint.
type Hints struct{ Zones, Nodes []string }

// A Placement is what a proxy says of where it runs, with the namespace of the Service that it calls.
type Placement struct {
	Pod         Key
	Node, Calls string
}

type (
	nodeZone string
	// A nodeKey finds the slices of one namespace that give the zone of a node.
	nodeKey struct{ namespace, node string }
)

func readHints(hints *discoveryv1.EndpointHints) *Hints {
	if hints == nil {
		return nil
	}
	kept := &Hints{}
	for _, zone := range hints.ForZones {
		kept.Zones = append(kept.Zones, zone.Name)
	}
	for _, node := range hints.ForNodes {
		kept.Nodes = append(kept.Nodes, node.Name)
	}
	return kept
}

// followZones reads Nodes only for the whole cluster, because a narrower scope has no cluster-wide grant.
func (s *shard) followZones(ctx context.Context) {
	if s.Namespace != corev1.NamespaceAll {
		s.slicesOn = store.NewIndex(s.slices, (*Slice).zonedNodes)
		return
	}
	s.nodeZones = watch(ctx, s, store.Resource{Name: Nodes, Optional: true}, func(node *metav1.PartialObjectMetadata) *nodeZone {
		return new(nodeZone(node.Labels[corev1.LabelTopologyZone]))
	})
}

func (s *Slice) zonedNodes() (keys []nodeKey) {
	for _, entry := range s.Endpoints {
		if key := (nodeKey{s.Service.Namespace, entry.Node}); entry.Node != "" && entry.Zone != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Zone returns the zone of a client, which is empty if it is unknown.
func (v View) Zone(client Placement) string {
	if s := v.shard(client.Pod.Namespace); s != nil && s.nodeZones != nil {
		if zone := s.nodeZones.Get(v.tracker, Key{Name: client.Node}); zone != nil && *zone != "" {
			return string(*zone)
		}
	}
	if pod := v.Pod(client.Pod); pod != nil && pod.Labels[corev1.LabelTopologyZone] != "" {
		return pod.Labels[corev1.LabelTopologyZone]
	}
	// Anyone can write a slice, so only the two namespaces that the traffic concerns have a say in where it goes.
	if zone := v.zoneInSlices(nodeKey{client.Pod.Namespace, client.Node}); zone != "" {
		return zone
	}
	return v.zoneInSlices(nodeKey{client.Calls, client.Node})
}

// zoneInSlices believes no slice if two disagree, so that every replica gives the same answer.
func (v View) zoneInSlices(key nodeKey) (zone string) {
	s := v.shard(key.namespace)
	if s == nil || s.slicesOn == nil {
		return ""
	}
	for _, slice := range s.slicesOn.Get(v.tracker, key) {
		for _, entry := range slice.Endpoints {
			if entry.Node != key.node || entry.Zone == "" {
				continue
			}
			if zone != "" && zone != entry.Zone {
				return ""
			}
			zone = entry.Zone
		}
	}
	return zone
}

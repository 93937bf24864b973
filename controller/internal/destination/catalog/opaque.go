package catalog

import (
	"slices"

	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/meshpod"
)

// OpaqueByService reports whether the Services in front of a pod agree that one of its ports is opaque.
// Only that reaches a client that dials the pod's address, or that has no proxy.
//
// The answer needs no dependency of its own, because a change is published as a change of the pod.
func (v View) OpaqueByService(pod *meshpod.Pod, port uint16) bool {
	s := v.shard(pod.Namespace)
	return s != nil && slices.Contains(s.opaquePorts[pod.NamespacedName], port)
}

// listedPods returns the pods that a slice names in its own namespace. Its author has no say over any other.
func (slice *Slice) listedPods() (pods []podKey) {
	for _, endpoint := range slice.Endpoints {
		if endpoint.Pod.Namespace == slice.Service.Namespace {
			pods = append(pods, podKey(endpoint.Pod))
		}
	}
	return pods
}

func (s *shard) followOpaquePorts() {
	s.services.Observe(func(key Key, _, _ *Service) {
		for _, slice := range s.slicesOf.Get(nil, serviceKey(key)) {
			s.reviewOpaquePorts(slice)
		}
	})
	s.slices.Observe(func(_ Key, old, current *Slice) {
		s.reviewOpaquePorts(old)
		s.reviewOpaquePorts(current)
	})
}

// reviewOpaquePorts works out again which ports are opaque on the pods of a slice.
func (s *shard) reviewOpaquePorts(slice *Slice) {
	if slice == nil {
		return
	}
	for _, listed := range slice.listedPods() {
		key := Key(listed)
		ports := s.agreedOpaquePorts(key)
		if slices.Equal(ports, s.opaquePorts[key]) {
			continue
		}
		if s.opaquePorts[key] = ports; len(ports) == 0 {
			delete(s.opaquePorts, key)
		}
		s.pods.Touch(key)
		if pod := s.pods.Get(nil, key); pod != nil {
			for _, ip := range pod.Addresses() {
				s.options.Hub.Changed(feed.TopicOf(ip))
			}
		}
	}
}

// agreedOpaquePorts leaves out a port that any Service takes for HTTP, whose routes and metrics would otherwise be lost.
func (s *shard) agreedOpaquePorts(pod Key) []uint16 {
	var opaque, detected []uint16
	for _, slice := range s.slicesListing.Get(nil, podKey(pod)) {
		service := s.services.Get(nil, slice.Service)
		if service == nil {
			continue
		}
		for _, target := range slice.Ports {
			switch i := slices.IndexFunc(service.Ports, func(port Port) bool { return port.Name == target.Name }); {
			case i < 0:
			case service.Ports[i].Marked:
				opaque = append(opaque, target.Number)
			case !service.Ports[i].Opaque:
				detected = append(detected, target.Number)
			}
		}
	}
	slices.Sort(opaque)
	return slices.DeleteFunc(slices.Compact(opaque), func(port uint16) bool { return slices.Contains(detected, port) })
}

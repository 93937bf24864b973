package catalog

import "slices"

// OpaqueByService reports whether the Services in front of a pod agree that one of its ports is opaque.
// Only that reaches a client that dials the pod's address, or that has no proxy.
//
// The answer needs no dependency of its own, because a change is published as a change of the pod.
func (v View) OpaqueByService(pod *Pod, port uint16) bool {
	s := v.shard(pod.Namespace)
	return s != nil && slices.Contains(s.opaquePorts[pod.Key], port)
}

// listedPods returns the pods that a slice names in its own namespace. Its author has no say over any other.
func (slice *Slice) listedPods(yield func(Key) bool) {
	if slice == nil {
		return
	}
	for _, endpoint := range slice.Endpoints {
		if endpoint.Pod.Namespace == slice.Service.Namespace && !yield(endpoint.Pod) {
			return
		}
	}
}

// reviewOpaquePorts works out again which ports are opaque on the pods of a slice.
func (s *shard) reviewOpaquePorts(slice *Slice) {
	for key := range slice.listedPods {
		ports := s.agreedOpaquePorts(key)
		if slices.Equal(ports, s.opaquePorts[key]) {
			continue
		}
		if s.opaquePorts[key] = ports; len(ports) == 0 {
			delete(s.opaquePorts, key)
		}
		s.catalog.hub.Changed(podTopic(key))
		for _, addr := range s.pods.records[key].claims() {
			s.catalog.hub.Changed(addr.Addr())
		}
	}
}

// agreedOpaquePorts leaves out a port that any Service takes for HTTP, whose routes and metrics would otherwise be lost.
func (s *shard) agreedOpaquePorts(pod Key) []uint16 {
	var opaque, detected []uint16
	for _, slice := range s.slicesListing[pod] {
		service := s.services.records[slice.Service]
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

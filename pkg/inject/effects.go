package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// adapt fits the sidecar's resources to the pod, and returns warnings of what the sidecar does to it.
func (s *settings) adapt(spec *podSpec) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	switch {
	case spec.Resources.any():
		// The containers' sum must fit the pod's, which was written without a proxy.
		if s.cpu != (bounds{}) || s.memory != (bounds{}) {
			warn("the proxy shares the pod's spec.resources, so it gets no CPU or memory requests and limits of its own")
		}
		s.cpu, s.memory = bounds{}, bounds{}
	case s.cpu.guaranteed() && s.memory.guaranteed():
	case spec.every(requirements.guaranteed):
		warn("the proxy lowers the pod's QoS class from Guaranteed to Burstable; set %sproxy-cpu-limit and proxy-memory-limit, with no lower requests", prefix)
	case spec.every(requirements.limited) && (s.cpu.limit == nil || s.memory.limit == nil):
		warn("only the proxy lacks a CPU or memory limit, which a ResourceQuota on limits refuses; set %sproxy-cpu-limit and proxy-memory-limit", prefix)
	}
	if !s.native && (spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure) {
		warn("the pod will not complete while a classic sidecar runs; set %s to true", keyNative)
	}
	for c := range spec.all {
		if user := cmp.Or(c.SecurityContext.User, spec.SecurityContext.User); user != nil && *user == s.uid {
			warn("container %s runs as the proxy's user %d, so its traffic bypasses the mesh; change that or %s", quote(c.Name), s.uid, keyUID)
		}
		if group := cmp.Or(c.SecurityContext.Group, spec.SecurityContext.Group); group != nil && *group == s.gid {
			warn("container %s runs in the proxy's group %d, so its traffic bypasses the mesh; change that or %s", quote(c.Name), s.gid, keyGID)
		}
		for _, port := range c.Ports {
			if key := s.ports.keyOf(port.ContainerPort); key != "" && isTCP(port) {
				warn("container %s declares port %d, which is the proxy's; if it listens there, move the proxy with %s", quote(c.Name), port.ContainerPort, key)
			}
		}
	}
	return warnings
}

func (p Ports) keyOf(port int32) string {
	switch port {
	case p.Inbound:
		return keyInboundPort
	case p.Outbound:
		return keyOutboundPort
	case p.Control:
		return keyControlPort
	case p.Admin:
		return keyAdminPort
	}
	return ""
}

func (s *podSpec) every(holds func(requirements) bool) bool {
	for c := range s.all {
		if !holds(c.Resources) {
			return false
		}
	}
	return true
}

func (r requirements) any() bool {
	return r.Requests.CPU != nil || r.Requests.Memory != nil || r.Limits.CPU != nil || r.Limits.Memory != nil
}

func (r requirements) limited() bool { return r.Limits.CPU != nil && r.Limits.Memory != nil }

func (r requirements) guaranteed() bool {
	return r.limited() && bounds{amount(r.Requests.CPU), amount(r.Limits.CPU)}.guaranteed() &&
		bounds{amount(r.Requests.Memory), amount(r.Limits.Memory)}.guaranteed()
}

// guaranteed reports a limit with the same request, which is also what an unset request becomes.
func (b bounds) guaranteed() bool {
	return b.limit != nil && !b.limit.IsZero() && (b.request == nil || b.request.DeepCopy().Equal(b.limit.DeepCopy()))
}

func amount(raw json.RawMessage) *resource.Quantity {
	if parsed, err := parseQuantity(strings.Trim(string(raw), `"`)); err == nil {
		return parsed
	}
	return nil
}

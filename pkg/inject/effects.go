package inject

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// adapt fits the sidecar's resources to the pod, and returns the warnings that matter only before the pod is admitted.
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
		// The caveat about the QoS class asks for the same limits.
	case spec.every(requirements.limited) && (s.cpu.limit == nil || s.memory.limit == nil):
		warn("only the proxy lacks a CPU or memory limit, which a ResourceQuota on limits refuses; set %sproxy-cpu-limit and proxy-memory-limit", prefix)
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

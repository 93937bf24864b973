package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxListEntries bounds a list of ports, subnets or variables. A range is one entry, however wide.
const maxListEntries = 1024

// A PortSet is a set of TCP ports. The zero value is empty.
type PortSet struct {
	// ranges are sorted and do not overlap.
	ranges []portRange
}

type portRange struct{ first, last int32 }

// ParsePorts reads numbers and ranges separated by commas, such as "25,8000-8100".
func ParsePorts(text string) (PortSet, error) {
	set, names, err := parsePortList(text)
	if err == nil && len(names) > 0 {
		return PortSet{}, fmt.Errorf("%s is not a port number or a range", quote(names[0]))
	}
	return set, err
}

// ParseNamedPorts is [ParsePorts] with the names of the pod's container ports too. A name that the pod lacks adds nothing.
func ParseNamedPorts(text string, spec *corev1.PodSpec) (PortSet, error) {
	set, names, err := parsePortList(text)
	if len(names) > 0 {
		set, _ = viewOf(&corev1.Pod{Spec: *spec}).Spec.resolve(set, names)
	}
	return set, err
}

// Contains reports whether port is in the set.
func (s PortSet) Contains(port int32) bool {
	return slices.ContainsFunc(s.ranges, func(r portRange) bool { return r.first <= port && port <= r.last })
}

// String returns the set in ascending order, as [ParsePorts] and the proxy read it.
func (s PortSet) String() string {
	text := make([]byte, 0, 6*len(s.ranges))
	for i, r := range s.ranges {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(r.first), 10)
		if r.last != r.first {
			text = strconv.AppendInt(append(text, '-'), int64(r.last), 10)
		}
	}
	return string(text)
}

func parsePortList(text string) (set PortSet, names []string, err error) {
	entries, err := splitList(text)
	if err != nil {
		return PortSet{}, nil, err
	}
	var ranges []portRange
	for _, entry := range entries {
		if len(validation.IsValidPortName(entry)) == 0 {
			names = append(names, entry)
			continue
		}
		low, high, isRange := strings.Cut(entry, "-")
		if !isRange {
			high = low
		}
		first, firstErr := parseInteger(strings.TrimSpace(low), 1, 65535)
		last, lastErr := parseInteger(strings.TrimSpace(high), first, 65535)
		if firstErr != nil || lastErr != nil {
			return PortSet{}, nil, fmt.Errorf("%s is not a port from 1 to 65535 or an ascending range", quote(entry))
		}
		ranges = append(ranges, portRange{int32(first), int32(last)})
	}
	return newPortSet(ranges), names, nil
}

func newPortSet(ranges []portRange) PortSet {
	slices.SortFunc(ranges, func(a, b portRange) int { return cmp.Compare(a.first, b.first) })
	merged := ranges[:0]
	for _, r := range ranges {
		if last := len(merged) - 1; last >= 0 && r.first <= merged[last].last {
			merged[last].last = max(merged[last].last, r.last)
		} else {
			merged = append(merged, r)
		}
	}
	return PortSet{merged}
}

func (s PortSet) with(ports ...int32) PortSet {
	ranges := append(make([]portRange, 0, len(s.ranges)+len(ports)), s.ranges...)
	for _, port := range ports {
		ranges = append(ranges, portRange{port, port})
	}
	return newPortSet(ranges)
}

func (s PortSet) without(port int32) PortSet {
	var ranges []portRange
	for _, r := range s.ranges {
		if r.first < port {
			ranges = append(ranges, portRange{r.first, min(r.last, port-1)})
		}
		if r.last > port {
			ranges = append(ranges, portRange{max(r.first, port+1), r.last})
		}
	}
	return PortSet{ranges}
}

// firstGap returns the lowest port that is not in the set, or the last port if it has them all.
func (s PortSet) firstGap() int32 {
	port := int32(1)
	for _, r := range s.ranges {
		if r.first <= port {
			port = r.last + 1
		}
	}
	return min(port, 65535)
}

func (s PortSet) size() (ports int) {
	for _, r := range s.ranges {
		ports += int(r.last-r.first) + 1
	}
	return ports
}

// resolve adds the container ports of those names to set, and returns the names that no port has.
func (s *podSpec) resolve(set PortSet, names []string) (resolved PortSet, missing []string) {
	numbers := map[string][]int32{}
	for c := range s.all {
		for _, port := range c.Ports {
			if isTCP(port) {
				numbers[port.Name] = append(numbers[port.Name], port.ContainerPort)
			}
		}
	}
	var found []int32
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if found = append(found, numbers[name]...); numbers[name] == nil {
			missing = append(missing, name)
		}
	}
	return set.with(found...), missing
}

// servedPorts returns the TCP ports that the containers declare or are probed on.
func (s *podSpec) servedPorts() []int32 {
	var ports []int32
	for c := range s.all {
		for _, port := range c.Ports {
			if isTCP(port) {
				ports = append(ports, port.ContainerPort)
			}
		}
		for _, p := range []*probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
			if p == nil {
				continue
			}
			for _, port := range []intstr.IntOrString{p.HTTPGet.Port, p.TCPSocket.Port, p.GRPC.Port} {
				if isPort(port.IntVal) {
					ports = append(ports, port.IntVal)
				}
			}
		}
	}
	return ports
}

func isTCP(port corev1.ContainerPort) bool {
	return (port.Protocol == "" || port.Protocol == corev1.ProtocolTCP) && isPort(port.ContainerPort)
}

func isPort(number int32) bool { return number >= 1 && number <= 65535 }

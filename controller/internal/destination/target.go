package destination

import (
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/controller/internal/destination/catalog"
)

const (
	defaultPort  = 80
	maxAuthority = validation.DNS1123SubdomainMaxLength + len(".:65535")
	maxToken     = 1024
)

// A target is what a proxy asks about: an address, or else a name.
type target struct {
	addr netip.AddrPort
	name
}

// A name is a port of a Service, or of one instance behind it.
type name struct {
	service  catalog.Key
	instance string
	port     uint16
}

// parseTarget reads IP:PORT or [INSTANCE.]SERVICE.NAMESPACE.svc.DOMAIN[:PORT].
func (s *server) parseTarget(authority string) (target, error) {
	if len(authority) > maxAuthority {
		return target{}, status.Errorf(codes.InvalidArgument, "the authority is %d bytes long; the limit is %d", len(authority), maxAuthority)
	}
	host, port := authority, uint16(defaultPort)
	if before, text, err := net.SplitHostPort(authority); err == nil {
		number, err := strconv.ParseUint(text, 10, 16)
		if err != nil || number == 0 {
			return target{}, status.Errorf(codes.InvalidArgument, "%q: the port must be a number from 1 to 65535", authority)
		}
		host, port = before, uint16(number)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return target{addr: netip.AddrPortFrom(ip.Unmap().WithZone(""), port)}, nil
	}
	if parsed, ok := s.parseName(host, port); ok {
		return target{name: parsed}, nil
	}
	return target{}, status.Errorf(codes.InvalidArgument, "%q is not a Service; use SERVICE.NAMESPACE.svc.%s:PORT", authority, s.settings().ClusterDomain)
}

func (s *server) parseName(host string, port uint16) (name, bool) {
	short, ok := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(host), "."), ".svc."+s.settings().ClusterDomain)
	labels := strings.Split(short, ".")
	if !ok || len(labels) < 2 || len(labels) > 3 {
		return name{}, false
	}
	for _, label := range labels {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return name{}, false
		}
	}
	parsed := name{port: port}
	if len(labels) == 3 {
		parsed.instance, labels = labels[0], labels[1:]
	}
	parsed.service = catalog.Key{Namespace: labels[1], Name: labels[0]}
	return parsed, true
}

func (s *server) host(n name) string {
	host := n.service.Name + "." + n.service.Namespace + ".svc." + s.settings().ClusterDomain
	if n.instance != "" {
		return n.instance + "." + host
	}
	return host
}

func (s *server) authority(n name) string { return withPort(s.host(n), n.port) }

func withPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// A caller is who a proxy says it is. Nothing vouches for it.
type caller struct {
	Namespace string `json:"ns"`
	Pod       string `json:"pod"`
	Node      string `json:"nodeName"`
	// Heartbeat asks for an empty update on a quiet stream of endpoints.
	Heartbeat bool `json:"heartbeat"`
}

// parseCaller returns the zero caller for a token that it cannot read: most answers need none.
func parseCaller(token string) caller {
	var parsed caller
	if len(token) > maxToken || json.Unmarshal([]byte(token), &parsed) != nil {
		return caller{}
	}
	return parsed
}

// Package target reads and writes the addresses and names that proxies ask about.
package target

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/proxyapi"
)

const (
	defaultPort  = 80
	maxAuthority = validation.DNS1123SubdomainMaxLength + len(".:65535")
)

// A Target is what a proxy asks about: an address, or else a name.
type Target struct {
	Addr netip.AddrPort
	Name
}

// A Name is a port of a Service, or of one instance behind it.
type Name struct {
	Service  catalog.Key
	Instance string
	Port     uint16
}

// Parse reads IP:PORT or [INSTANCE.]SERVICE.NAMESPACE.svc.DOMAIN[:PORT].
func Parse(authority, domain string) (Target, error) {
	if len(authority) > maxAuthority {
		return Target{}, status.Errorf(codes.InvalidArgument, "the authority is %d bytes long; the limit is %d", len(authority), maxAuthority)
	}
	host, port := authority, uint16(defaultPort)
	if before, text, err := net.SplitHostPort(authority); err == nil {
		number, err := strconv.ParseUint(text, 10, 16)
		if err != nil || number == 0 {
			return Target{}, status.Errorf(codes.InvalidArgument, "%q: the port must be a number from 1 to 65535", authority)
		}
		host, port = before, uint16(number)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return Target{Addr: netip.AddrPortFrom(ip.Unmap().WithZone(""), port)}, nil
	}
	if parsed, ok := ParseName(host, port, domain); ok {
		return Target{Name: parsed}, nil
	}
	return Target{}, status.Errorf(codes.InvalidArgument, "%q is not a Service; use SERVICE.NAMESPACE.svc.%s:PORT", authority, domain)
}

// ParseName reads [INSTANCE.]SERVICE.NAMESPACE.svc.DOMAIN.
func ParseName(host string, port uint16, domain string) (Name, bool) {
	short, ok := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(host), "."), ".svc."+domain)
	labels := strings.Split(short, ".")
	if !ok || len(labels) < 2 || len(labels) > 3 {
		return Name{}, false
	}
	for _, label := range labels {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return Name{}, false
		}
	}
	parsed := Name{Port: port}
	if len(labels) == 3 {
		parsed.Instance, labels = labels[0], labels[1:]
	}
	parsed.Service = catalog.Key{Namespace: labels[1], Name: labels[0]}
	return parsed, true
}

// Host returns the name as DNS has it.
func (n Name) Host(domain string) string {
	host := n.Service.Name + "." + n.Service.Namespace + ".svc." + domain
	if n.Instance != "" {
		return n.Instance + "." + host
	}
	return host
}

// Authority returns the name with its port.
func (n Name) Authority(domain string) string {
	return net.JoinHostPort(n.Host(domain), strconv.Itoa(int(n.Port)))
}

// Meta returns the metadata by which a proxy reports the name's Service.
func (n Name) Meta() *metapb.Metadata {
	return proxyapi.ResourceMeta("core", "Service", n.Service, n.Port)
}

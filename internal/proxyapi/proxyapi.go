// Package proxyapi converts between Go's types and those that all of the proxy's APIs share.
package proxyapi

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"time"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"

	"k8s.io/apimachinery/pkg/types"
)

// DetectTimeout is how long a proxy waits for a client's first bytes before it treats the connection as opaque.
const DetectTimeout = 10 * time.Second

// LabelValue escapes text for the Prometheus format, since the proxy prints labels as it gets them.
func LabelValue(text string) string {
	if !strings.ContainsAny(text, "\\\"\n") {
		return text
	}
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
}

func IPAddress(ip netip.Addr) *netpb.IPAddress {
	bytes := ip.AsSlice()
	if ip.Is4() {
		return &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: binary.BigEndian.Uint32(bytes)}}
	}
	halves := &netpb.IPv6{First: binary.BigEndian.Uint64(bytes), Last: binary.BigEndian.Uint64(bytes[8:])}
	return &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv6{Ipv6: halves}}
}

func TCPAddress(addr netip.AddrPort) *netpb.TcpAddress {
	return &netpb.TcpAddress{Ip: IPAddress(addr.Addr()), Port: uint32(addr.Port())}
}

func ParseTCPAddress(addr *netpb.TcpAddress) (netip.AddrPort, bool) {
	var bytes []byte
	switch ip := addr.GetIp().GetIp().(type) {
	case *netpb.IPAddress_Ipv4:
		bytes = binary.BigEndian.AppendUint32(bytes, ip.Ipv4)
	case *netpb.IPAddress_Ipv6:
		bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(bytes, ip.Ipv6.GetFirst()), ip.Ipv6.GetLast())
	}
	ip, ok := netip.AddrFromSlice(bytes)
	return netip.AddrPortFrom(ip.Unmap(), uint16(addr.GetPort())), ok && ValidPort(addr.GetPort())
}

func ValidPort(port uint32) bool { return port >= 1 && port <= 65535 }

// HTTPMethod takes a standard method in any case, as no client sends "get".
func HTTPMethod(method string) *httppb.HttpMethod {
	if registered, ok := httppb.HttpMethod_Registered_value[strings.ToUpper(method)]; ok {
		return &httppb.HttpMethod{Type: &httppb.HttpMethod_Registered_{Registered: httppb.HttpMethod_Registered(registered)}}
	}
	return &httppb.HttpMethod{Type: &httppb.HttpMethod_Unregistered{Unregistered: method}}
}

// DefaultMeta names something that no resource stands for.
func DefaultMeta(name string) *metapb.Metadata {
	return &metapb.Metadata{Kind: &metapb.Metadata_Default{Default: name}}
}

// ResourceMeta names an object, and optionally one of its ports.
func ResourceMeta(group, kind string, key types.NamespacedName, port uint16) *metapb.Metadata {
	resource := &metapb.Resource{Group: group, Kind: kind, Namespace: key.Namespace, Name: key.Name, Port: uint32(port)}
	return &metapb.Metadata{Kind: &metapb.Metadata_Resource{Resource: resource}}
}

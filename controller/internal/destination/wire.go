package destination

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/names"
)

const (
	evenWeight   = 10000
	pingInterval = 10 * time.Second
	pingTimeout  = 3 * time.Second
)

// encoded is a message in wire format. It is built once for all streams, and equal messages have equal bytes.
type encoded []byte

func encode(message proto.Message) encoded {
	// The only error is a string that is not UTF-8, which leaves the bytes complete.
	wire, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, message)
	return wire
}

func (e encoded) send(stream grpc.ServerStream) error {
	// A message's unknown fields are written out as they are.
	carrier := &emptypb.Empty{}
	carrier.ProtoReflect().SetUnknown([]byte(e))
	return stream.SendMsg(carrier)
}

func (s *server) weightedAddr(e endpoint) *destinationpb.WeightedAddr {
	addr := &destinationpb.WeightedAddr{Addr: tcpAddress(e.addr), Weight: evenWeight}
	if e.workload != nil {
		addr.MetricLabels = metricLabels(e.workload)
	}
	if e.transport == plaintext {
		return addr
	}
	addr.MetricLabels["control_plane_ns"] = s.settings().Namespace
	identity := &destinationpb.TlsIdentity_DnsLikeIdentity{
		Name: names.MeshIdentity(e.workload.Account, e.workload.Namespace, s.settings().Namespace, s.settings().IdentityTrustDomain),
	}
	addr.TlsIdentity = &destinationpb.TlsIdentity{Strategy: &destinationpb.TlsIdentity_DnsLikeIdentity_{DnsLikeIdentity: identity}}
	// Without pings, a frozen peer would hang its callers for ever: its kernel still acknowledges what they send.
	addr.Http2 = &destinationpb.Http2ClientParams{KeepAlive: &destinationpb.Http2ClientParams_KeepAlive{
		Interval: durationpb.New(pingInterval), Timeout: durationpb.New(pingTimeout), WhileIdle: true,
	}}
	if e.transport == directTLS {
		return addr
	}
	addr.ProtocolHint = &destinationpb.ProtocolHint{
		Protocol:        &destinationpb.ProtocolHint_H2_{H2: &destinationpb.ProtocolHint_H2{}},
		OpaqueTransport: &destinationpb.ProtocolHint_OpaqueTransport{InboundPort: uint32(e.inboundPort)},
	}
	if e.transport == meshOpaque {
		addr.ProtocolHint.Protocol = &destinationpb.ProtocolHint_Opaque_{Opaque: &destinationpb.ProtocolHint_Opaque{}}
	}
	return addr
}

// metricLabels appear in the client proxy's metrics, prefixed with dst_.
func metricLabels(w *catalog.Workload) map[string]string {
	labels := map[string]string{
		"namespace": w.Namespace, "pod": w.Name, "serviceaccount": w.Account,
		"workload_kind": labelValue(w.OwnerKind), "workload": labelValue(w.OwnerName),
	}
	// Dashboards made for the stock proxy look for a label named after the kind.
	if slices.Contains([]string{"deployment", "statefulset", "daemonset", "replicaset", "replicationcontroller", "job", "cronjob"}, w.OwnerKind) {
		labels[w.OwnerKind] = labels["workload"]
	}
	return labels
}

// labelValue escapes text for the Prometheus format, since the proxy prints labels as it gets them.
func labelValue(text string) string {
	if !strings.ContainsAny(text, "\\\"\n") {
		return text
	}
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
}

func ipAddress(ip netip.Addr) *netpb.IPAddress {
	bytes := ip.AsSlice()
	if ip.Is4() {
		return &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: binary.BigEndian.Uint32(bytes)}}
	}
	halves := &netpb.IPv6{First: binary.BigEndian.Uint64(bytes), Last: binary.BigEndian.Uint64(bytes[8:])}
	return &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv6{Ipv6: halves}}
}

func tcpAddress(addr netip.AddrPort) *netpb.TcpAddress {
	return &netpb.TcpAddress{Ip: ipAddress(addr.Addr()), Port: uint32(addr.Port())}
}

func parseTCPAddress(addr *netpb.TcpAddress) (netip.AddrPort, bool) {
	var bytes []byte
	switch ip := addr.GetIp().GetIp().(type) {
	case *netpb.IPAddress_Ipv4:
		bytes = binary.BigEndian.AppendUint32(bytes, ip.Ipv4)
	case *netpb.IPAddress_Ipv6:
		bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(bytes, ip.Ipv6.GetFirst()), ip.Ipv6.GetLast())
	}
	ip, ok := netip.AddrFromSlice(bytes)
	return netip.AddrPortFrom(ip.Unmap(), uint16(addr.GetPort())), ok && validPort(addr.GetPort())
}

func validPort(port uint32) bool { return port >= 1 && port <= 65535 }

// httpMethod takes a standard method in any case, as no client sends "get".
func httpMethod(method string) *httppb.HttpMethod {
	if registered, ok := httppb.HttpMethod_Registered_value[strings.ToUpper(method)]; ok {
		return &httppb.HttpMethod{Type: &httppb.HttpMethod_Registered_{Registered: httppb.HttpMethod_Registered(registered)}}
	}
	return &httppb.HttpMethod{Type: &httppb.HttpMethod_Unregistered{Unregistered: method}}
}

func defaultMeta(name string) *metapb.Metadata {
	return &metapb.Metadata{Kind: &metapb.Metadata_Default{Default: name}}
}

func resourceMeta(group, kind string, key catalog.Key, port uint16) *metapb.Metadata {
	resource := &metapb.Resource{Group: group, Kind: kind, Namespace: key.Namespace, Name: key.Name, Port: uint32(port)}
	return &metapb.Metadata{Kind: &metapb.Metadata_Resource{Resource: resource}}
}

func serviceMeta(n name) *metapb.Metadata { return resourceMeta("core", "Service", n.service, n.port) }

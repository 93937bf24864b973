package destination_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"

	"example.com/linkerd/test/harness"
)

const timeout = time.Minute

// A watch is an open stream, read as a proxy would and put in a few words.
type watch[M any] struct {
	t        testing.TB
	stream   interface{ Recv() (M, error) }
	describe func(M) string
	last     M
	// history has every state that the proxy has been in.
	history []string
}

func (w *watch[M]) next() (string, error) {
	type result struct {
		message M
		err     error
	}
	received := make(chan result, 1)
	go func() {
		message, err := w.stream.Recv()
		received <- result{message, err}
	}()
	select {
	case r := <-received:
		if r.err != nil {
			return "", r.err
		}
		w.last, w.history = r.message, append(w.history, w.describe(r.message))
		return w.history[len(w.history)-1], nil
	case <-time.After(timeout):
		return "", fmt.Errorf("no message in %s", timeout)
	}
}

// reaches reads until the proxy is in the state that the parts describe, and returns the message that put it there.
func (w *watch[M]) reaches(parts ...string) M {
	w.t.Helper()
	want := strings.Join(parts, "; ")
	for len(w.history) == 0 || w.history[len(w.history)-1] != want {
		if _, err := w.next(); err != nil {
			w.t.Fatalf("waiting for %q: %v\nthe states so far: %q", want, err, w.history)
		}
	}
	return w.last
}

func (w *watch[M]) neverSaid(text string) {
	w.t.Helper()
	if slices.ContainsFunc(w.history, func(state string) bool { return strings.Contains(state, text) }) {
		w.t.Errorf("a state has %q: %q", text, w.history)
	}
}

func (s space) request(path string) *destinationpb.GetDestination {
	return &destinationpb.GetDestination{Path: path, ContextToken: fmt.Sprintf(`{"ns":%q,"nodeName":"node-1","pod":"client"}`, s.name)}
}

func (s space) endpoints(path string) *watch[*destinationpb.Update] {
	s.t.Helper()
	stream := must(destinationpb.NewDestinationClient(s.conn).Get(s.t.Context(), s.request(path)))(s.t)
	known := map[netip.AddrPort]string{}
	return &watch[*destinationpb.Update]{t: s.t, stream: stream, describe: func(update *destinationpb.Update) string {
		if none := update.GetNoEndpoints(); none != nil {
			clear(known)
			return map[bool]string{true: "empty", false: "missing"}[none.GetExists()]
		}
		for _, addr := range update.GetAdd().GetAddrs() {
			known[addrPort(addr.GetAddr())] = describeEndpoint(addr)
		}
		for _, addr := range update.GetRemove().GetAddrs() {
			delete(known, addrPort(addr))
		}
		return strings.Join(slices.Sorted(maps.Values(known)), "; ")
	}}
}

// describeEndpoint gives "ADDRESS plaintext", or "ADDRESS ACCOUNT.NAMESPACE [h2|opaque via PORT]".
func describeEndpoint(addr *destinationpb.WeightedAddr) string {
	name := addr.GetTlsIdentity().GetDnsLikeIdentity().GetName()
	if name == "" {
		name = "plaintext"
	}
	text := addrPort(addr.GetAddr()).String() + " " + strings.TrimSuffix(name, ".serviceaccount.identity.linkerd.cluster.local")
	if hint := addr.GetProtocolHint(); hint != nil {
		text += fmt.Sprintf(" %s via %d", map[bool]string{true: "h2", false: "opaque"}[hint.GetH2() != nil], hint.GetOpaqueTransport().GetInboundPort())
	}
	return text
}

// meshed describes the usual endpoint of a meshed pod.
func (s space) meshed(addr string) string { return addr + " default." + s.name + " h2 via 4143" }

func (s space) profile(path string) *watch[*destinationpb.DestinationProfile] {
	s.t.Helper()
	stream := must(destinationpb.NewDestinationClient(s.conn).GetProfile(s.t.Context(), s.request(path)))(s.t)
	return &watch[*destinationpb.DestinationProfile]{t: s.t, stream: stream, describe: func(profile *destinationpb.DestinationProfile) string {
		var parts []string
		if name := profile.GetFullyQualifiedName(); name != "" {
			parts = append(parts, name)
		} else if service := profile.GetParentRef().GetResource(); service != nil {
			parts = append(parts, s.host(service.GetName()))
		}
		if endpoint := profile.GetEndpoint(); endpoint != nil {
			parts = append(parts, describeEndpoint(endpoint))
		}
		if profile.GetOpaqueProtocol() {
			parts = append(parts, "opaque")
		}
		for _, route := range profile.GetRoutes() {
			parts = append(parts, "route "+route.GetMetricsLabels()["route"])
		}
		return strings.Join(parts, "; ")
	}}
}

func trafficSpec(target string) *outboundpb.TrafficSpec {
	addr, err := netip.ParseAddrPort(target)
	if err != nil {
		return &outboundpb.TrafficSpec{Target: &outboundpb.TrafficSpec_Authority{Authority: target}}
	}
	bytes := addr.Addr().AsSlice()
	ip := &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: binary.BigEndian.Uint32(bytes)}}
	if addr.Addr().Is6() {
		ip.Ip = &netpb.IPAddress_Ipv6{Ipv6: &netpb.IPv6{First: binary.BigEndian.Uint64(bytes), Last: binary.BigEndian.Uint64(bytes[8:])}}
	}
	return &outboundpb.TrafficSpec{Target: &outboundpb.TrafficSpec_Addr{Addr: &netpb.TcpAddress{Ip: ip, Port: uint32(addr.Port())}}}
}

// outbound describes a policy as "detect" or "opaque", then "balance NAME", "forward ENDPOINT" or "forbidden".
func (s space) outbound(target string) *watch[*outboundpb.OutboundPolicy] {
	s.t.Helper()
	stream := must(outboundpb.NewOutboundPoliciesClient(s.conn).Watch(s.t.Context(), trafficSpec(target)))(s.t)
	return &watch[*outboundpb.OutboundPolicy]{t: s.t, stream: stream, describe: func(policy *outboundpb.OutboundPolicy) string {
		protocol, tcp := "opaque", policy.GetProtocol().GetOpaque()
		if detect := policy.GetProtocol().GetDetect(); detect != nil {
			protocol, tcp = "detect", detect.GetOpaque()
		}
		rule := tcp.GetRoutes()[0].GetRules()[0]
		if filters := rule.GetFilters(); len(filters) > 0 && filters[0].GetForbidden() != nil {
			return "forbidden"
		}
		backend := rule.GetBackends().GetFirstAvailable().GetBackends()[0].GetBackend()
		if forward := backend.GetForward(); forward != nil {
			return protocol + "; forward " + describeEndpoint(forward)
		}
		return protocol + "; balance " + backend.GetBalancer().GetDiscovery().GetDst().GetPath()
	}}
}

// inbound describes a policy as its name and protocol, whom it admits, and the routes that admit more.
func (s space) inbound(pod string, port uint32) *watch[*inboundpb.Server] {
	s.t.Helper()
	spec := &inboundpb.PortSpec{Workload: fmt.Sprintf(`{"ns":%q,"pod":%q}`, s.name, pod), Port: port}
	stream := must(inboundpb.NewInboundServerPoliciesClient(s.conn).WatchPort(s.t.Context(), spec))(s.t)
	return &watch[*inboundpb.Server]{t: s.t, stream: stream, describe: func(server *inboundpb.Server) string {
		detect := server.GetProtocol().GetDetect()
		parts := []string{server.GetLabels()["name"] + map[bool]string{true: " opaque", false: " detect"}[detect == nil]}
		for _, authorization := range server.GetAuthorizations() {
			parts = append(parts, describeAuthorization(authorization))
		}
		for _, route := range detect.GetHttpRoutes() {
			for _, authorization := range route.GetAuthorizations() {
				for _, match := range route.GetRules()[0].GetMatches() {
					parts = append(parts, fmt.Sprintf("%s %s for %s", match.GetMethod().GetRegistered(), match.GetPath().GetExact(), describeAuthorization(authorization)))
				}
			}
		}
		return strings.Join(parts, "; ")
	}}
}

func describeAuthorization(authorization *inboundpb.Authz) string {
	text := "anyone in"
	if authorization.GetAuthentication().GetUnauthenticated() == nil {
		text = fmt.Sprintf("%d suffix in", len(authorization.GetAuthentication().GetMeshTLS().GetIdentities().GetSuffixes()))
	}
	for _, network := range authorization.GetNetworks() {
		text += " " + netip.PrefixFrom(ipAddr(network.GetNet().GetIp()), int(network.GetNet().GetPrefixLen())).String()
	}
	return text
}

func ipAddr(ip *netpb.IPAddress) netip.Addr {
	bytes := binary.BigEndian.AppendUint32(nil, ip.GetIpv4())
	if v6 := ip.GetIpv6(); v6 != nil {
		bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, v6.GetFirst()), v6.GetLast())
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

func addrPort(addr *netpb.TcpAddress) netip.AddrPort {
	return netip.AddrPortFrom(ipAddr(addr.GetIp()), uint16(addr.GetPort()))
}

// known waits until a meshed pod is in the cache, as a proxy does by retrying.
func (s space) known(pod string) {
	s.t.Helper()
	harness.Eventually(s.t, "destination to know pod "+pod, func() error {
		spec := &inboundpb.PortSpec{Workload: fmt.Sprintf(`{"ns":%q,"pod":%q}`, s.name, pod), Port: 80}
		_, err := inboundpb.NewInboundServerPoliciesClient(s.conn).GetPort(s.t.Context(), spec)
		return err
	})
}

package discovery

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
)

// A large Service comes in several messages, and nothing marks the last. A pause does.
const (
	pause        = 300 * time.Millisecond
	longestBurst = 5 * time.Second
)

// An Endpoint is an address that proxies balance over.
type Endpoint struct {
	Namespace string     `json:"namespace"`
	IP        netip.Addr `json:"ip"`
	Port      uint16     `json:"port"`
	Pod       string     `json:"pod"`
	Service   string     `json:"service"`
	Weight    uint32     `json:"weight"`
	// Identity is empty where traffic goes without mTLS.
	Identity string `json:"identity"`
	Opaque   bool   `json:"opaque"`
}

// Endpoints returns an authority's endpoints in order of address.
func (c *Client) Endpoints(ctx context.Context, authority string) ([]Endpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	authority = c.qualify(authority)
	stream, err := destinationpb.NewDestinationClient(c.conn).Get(ctx, &destinationpb.GetDestination{Scheme: "k8s", Path: authority})
	if err != nil {
		return nil, c.explain(err)
	}
	update, err := stream.Recv()
	if err != nil {
		return nil, c.explain(err)
	}
	if none := update.GetNoEndpoints(); none != nil && !none.GetExists() {
		return nil, fmt.Errorf("%s is not a Service in this control plane's scope", authority)
	}
	defer time.AfterFunc(longestBurst, cancel).Stop()
	set := endpointSet{}
	for err == nil {
		set.apply(update)
		quiet := time.AfterFunc(pause, cancel)
		update, err = stream.Recv()
		quiet.Stop()
	}
	if ctx.Err() == nil {
		return nil, c.explain(err)
	}
	return set.sorted(), nil
}

type endpointSet map[netip.AddrPort]Endpoint

func (s endpointSet) apply(update *destinationpb.Update) {
	if update.GetNoEndpoints() != nil {
		clear(s)
	}
	for _, addr := range update.GetRemove().GetAddrs() {
		delete(s, addrPort(addr))
	}
	labels := update.GetAdd().GetMetricLabels()
	for _, added := range update.GetAdd().GetAddrs() {
		addr := addrPort(added.GetAddr())
		s[addr] = Endpoint{
			Namespace: labels["namespace"], Service: labels["service"], Pod: added.GetMetricLabels()["pod"],
			IP: addr.Addr(), Port: addr.Port(), Weight: added.GetWeight(),
			Identity: added.GetTlsIdentity().GetDnsLikeIdentity().GetName(), Opaque: added.GetProtocolHint().GetOpaque() != nil,
		}
	}
}

func (s endpointSet) sorted() []Endpoint {
	var endpoints []Endpoint
	for _, addr := range slices.SortedFunc(maps.Keys(s), netip.AddrPort.Compare) {
		endpoints = append(endpoints, s[addr])
	}
	return endpoints
}

func addrPort(addr *netpb.TcpAddress) netip.AddrPort {
	return netip.AddrPortFrom(ipAddr(addr.GetIp()), uint16(addr.GetPort()))
}

func ipAddr(ip *netpb.IPAddress) netip.Addr {
	raw := binary.BigEndian.AppendUint32(nil, ip.GetIpv4())
	if v6 := ip.GetIpv6(); v6 != nil {
		raw = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, v6.GetFirst()), v6.GetLast())
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}

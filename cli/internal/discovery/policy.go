package discovery

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routeapi"
)

// A PolicyQuestion is about a port of a workload, of a Service or of an address.
type PolicyQuestion struct {
	// Target is unset if there is an Address.
	Target  inspect.Target
	Address netip.Addr
	Port    uint16
	// ClientNamespace is where the caller of a Service or an address is.
	ClientNamespace string
}

// ParsePolicyQuestion reads KIND/NAME or an IP address, and a port.
func ParsePolicyQuestion(target, port string) (q PolicyQuestion, err error) {
	if q.Address, err = netip.ParseAddr(target); err != nil {
		if q.Target, err = inspect.ParseTarget(target, ""); err != nil {
			return q, err
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return q, fmt.Errorf("the port %q is not a number from 1 to 65535", port)
	}
	q.Port = uint16(number)
	return q, nil
}

// IsOutbound reports whether the question is answered by a client's proxy, and not by the target's own.
func (q PolicyQuestion) IsOutbound() bool {
	return q.Address.IsValid() || q.Target.Kind == inspect.KindService
}

// Policy returns the inbound policy of a workload's port, or the outbound policy of a Service's or an address's.
func (c *Client) Policy(ctx context.Context, q PolicyQuestion) (proto.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if !q.IsOutbound() {
		pod, err := c.podOf(ctx, q.Target)
		if err != nil {
			return nil, err
		}
		policy, err := inboundpb.NewInboundServerPoliciesClient(c.conn).GetPort(ctx,
			&inboundpb.PortSpec{Workload: workload(q.Target.Namespace, pod), Port: uint32(q.Port)})
		return policy, c.explain(err)
	}
	spec := &outboundpb.TrafficSpec{SourceWorkload: workload(q.ClientNamespace, "")}
	if q.Address.IsValid() {
		spec.Target = &outboundpb.TrafficSpec_Addr{Addr: proxyapi.TCPAddress(netip.AddrPortFrom(q.Address, q.Port))}
	} else {
		spec.Target = &outboundpb.TrafficSpec_Authority{
			Authority: c.qualify(net.JoinHostPort(q.Target.Name+"."+q.Target.Namespace, strconv.Itoa(int(q.Port)))),
		}
	}
	policy, err := outboundpb.NewOutboundPoliciesClient(c.conn).Get(ctx, spec)
	return policy, c.explain(err)
}

// podOf returns the name of the workload's newest pod that has a proxy. A pod's own name needs no right to read it.
func (c *Client) podOf(ctx context.Context, target inspect.Target) (string, error) {
	if target.Kind == inspect.KindPod {
		return target.Name, nil
	}
	pods, err := target.Pods(ctx, c.cluster)
	if err != nil {
		return "", err
	}
	var newest *corev1.Pod
	for i, pod := range pods {
		if cluster.ProxyContainer(&pod) != nil && (newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			newest = &pods[i]
		}
	}
	if newest == nil {
		return "", fmt.Errorf("no pod of %s has a proxy; see 'linkerd check data-plane -n %s'", target, target.Namespace)
	}
	return newest.Name, nil
}

// Route describes the way that a request takes under a message that Policy returned.
func Route(policy proto.Message, request *routeapi.Request) []Line {
	if inbound, ok := policy.(*inboundpb.Server); ok {
		return InboundRoute(inbound, request)
	}
	outbound, _ := policy.(*outboundpb.OutboundPolicy)
	return OutboundRoute(outbound, request)
}

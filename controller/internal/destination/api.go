package destination

import (
	"context"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/destination/catalog"
)

type destinationAPI struct {
	destinationpb.UnimplementedDestinationServer
	*server
}

func (a destinationAPI) Get(request *destinationpb.GetDestination, out destinationpb.Destination_GetServer) error {
	t, err := a.parseTarget(request.GetPath())
	if err != nil {
		return err
	}
	if t.addr.IsValid() {
		return status.Errorf(codes.InvalidArgument, "%s is an address; endpoints are looked up by Service name", t.addr)
	}
	stream, err := a.admit("endpoints", out)
	if err != nil {
		return err
	}
	defer stream.close()
	return stream.followEndpoints(t.name, parseCaller(request.GetContextToken()))
}

func (a destinationAPI) GetProfile(request *destinationpb.GetDestination, out destinationpb.Destination_GetProfileServer) error {
	t, err := a.parseTarget(request.GetPath())
	if err != nil {
		return err
	}
	stream, err := a.admit("profile", out)
	if err != nil {
		return err
	}
	defer stream.close()
	if err := a.settle(out.Context(), t.addr); err != nil {
		return err
	}
	return follow(stream, a.profiles, profileQuestion{t, parseCaller(request.GetContextToken()).Namespace}, nil)
}

type outboundAPI struct {
	outboundpb.UnimplementedOutboundPoliciesServer
	*server
}

func (a outboundAPI) Get(ctx context.Context, request *outboundpb.TrafficSpec) (*outboundpb.OutboundPolicy, error) {
	t, err := a.trafficTarget(request)
	if err != nil {
		return nil, err
	}
	if err := a.settle(ctx, t.addr); err != nil {
		return nil, err
	}
	if policy := catalog.Read(a.catalog, nil, func(view catalog.View) *outboundpb.OutboundPolicy { return a.outboundPolicy(view, t) }); policy != nil {
		return policy, nil
	}
	return nil, t.missing()
}

func (a outboundAPI) Watch(request *outboundpb.TrafficSpec, out outboundpb.OutboundPolicies_WatchServer) error {
	t, err := a.trafficTarget(request)
	if err != nil {
		return err
	}
	stream, err := a.admit("outbound", out)
	if err != nil {
		return err
	}
	defer stream.close()
	if err := a.settle(out.Context(), t.addr); err != nil {
		return err
	}
	return follow(stream, a.outbound, t, t.missing)
}

func (a outboundAPI) trafficTarget(request *outboundpb.TrafficSpec) (target, error) {
	if authority := request.GetAuthority(); authority != "" {
		t, err := a.parseTarget(authority)
		if err != nil {
			// An ingress proxy asks about any Host header, and falls back on the original address only for this code.
			return t, status.Error(codes.NotFound, status.Convert(err).Message())
		}
		return t, nil
	}
	addr, ok := parseTCPAddress(request.GetAddr())
	if !ok {
		return target{}, status.Error(codes.InvalidArgument, "the target must be an authority, or an IP address with a port from 1 to 65535")
	}
	return target{addr: addr}, nil
}

func (n name) missing() error {
	return status.Errorf(codes.NotFound, "Service %s/%s does not exist", n.service.Namespace, n.service.Name)
}

type inboundAPI struct {
	inboundpb.UnimplementedInboundServerPoliciesServer
	*server
}

func (a inboundAPI) GetPort(_ context.Context, request *inboundpb.PortSpec) (*inboundpb.Server, error) {
	q, err := parsePortSpec(request)
	if err != nil {
		return nil, err
	}
	if policy := catalog.Read(a.catalog, nil, func(view catalog.View) *inboundpb.Server { return a.inboundPolicy(view, q) }); policy != nil {
		return policy, nil
	}
	return nil, q.missing()
}

func (a inboundAPI) WatchPort(request *inboundpb.PortSpec, out inboundpb.InboundServerPolicies_WatchPortServer) error {
	q, err := parsePortSpec(request)
	if err != nil {
		return err
	}
	stream, err := a.admit("inbound", out)
	if err != nil {
		return err
	}
	defer stream.close()
	return follow(stream, a.inbound, q, q.missing)
}

func parsePortSpec(request *inboundpb.PortSpec) (podPort, error) {
	workload := parseCaller(request.GetWorkload())
	if workload.Namespace == "" || workload.Pod == "" {
		return podPort{}, status.Error(codes.InvalidArgument, `the workload must be {"ns":"NAMESPACE","pod":"NAME"}`)
	}
	if !validPort(request.GetPort()) {
		return podPort{}, status.Errorf(codes.InvalidArgument, "port %d is not from 1 to 65535", request.GetPort())
	}
	return podPort{catalog.Key{Namespace: workload.Namespace, Name: workload.Pod}, uint16(request.GetPort())}, nil
}

// missing has a code that the proxy retries, keeping the policy that it has meanwhile.
func (q podPort) missing() error {
	return status.Errorf(codes.NotFound, "pod %s/%s is not a meshed pod in this control plane's scope", q.pod.Namespace, q.pod.Name)
}

package destination

import (
	"context"
	"strings"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/inbound"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/proxyapi"
)

type destinationAPI struct {
	destinationpb.UnimplementedDestinationServer
	*server
}

func (a destinationAPI) Get(request *destinationpb.GetDestination, out destinationpb.Destination_GetServer) error {
	return a.serve(out, func(s *stream) (subscription, error) {
		t, err := target.Parse(request.GetPath(), a.settings().ClusterDomain)
		if err != nil {
			return subscription{}, err
		}
		if t.Addr.IsValid() {
			return subscription{}, status.Errorf(codes.InvalidArgument, "%s is an address; endpoints are looked up by Service name", t.Addr)
		}
		if err := s.admit("endpoints"); err != nil {
			return subscription{}, err
		}
		return s.followEndpoints(t.Name, parseCaller(request.GetContextToken())), nil
	})
}

func (a destinationAPI) GetProfile(request *destinationpb.GetDestination, out destinationpb.Destination_GetProfileServer) error {
	return a.serve(out, func(s *stream) (subscription, error) {
		t, err := target.Parse(request.GetPath(), a.settings().ClusterDomain)
		if err != nil {
			return subscription{}, err
		}
		if err := s.admit("profile"); err != nil {
			return subscription{}, err
		}
		if err := a.settle(out.Context(), t.Addr); err != nil {
			return subscription{}, err
		}
		client := parseCaller(request.GetContextToken())
		// Only upstream's injector ends the token with a line break. Any proxy understands a profile in the form for stable-2.14,
		// while that release's proxy would send TCP in plaintext after the later form.
		client.maybeStable = strings.HasSuffix(request.GetContextToken(), "\n")
		return s.followAs(client, a.profiles, t, nil, a.watchBinding(client)), nil
	})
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
	if err := a.settle(ctx, t.Addr); err != nil {
		return nil, err
	}
	q := outbound.Question{Target: t, Client: a.clientOf(parseCaller(request.GetSourceWorkload()))}
	policy := catalog.Read(a.catalog, nil, func(view catalog.View) *outboundpb.OutboundPolicy { return outbound.Policy(view, q) })
	if policy != nil {
		return policy, nil
	}
	return nil, missingService(t.Name)
}

func (a outboundAPI) Watch(request *outboundpb.TrafficSpec, out outboundpb.OutboundPolicies_WatchServer) error {
	return a.serve(out, func(s *stream) (subscription, error) {
		t, err := a.trafficTarget(request)
		if err != nil {
			return subscription{}, err
		}
		if err := s.admit("outbound"); err != nil {
			return subscription{}, err
		}
		if err := a.settle(out.Context(), t.Addr); err != nil {
			return subscription{}, err
		}
		if t.Addr.Addr().IsLoopback() {
			return subscription{}, s.answerSelfTest(t)
		}
		return s.followAs(parseCaller(request.GetSourceWorkload()), a.outbound, t, func() error { return missingService(t.Name) }, nil), nil
	})
}

func (a outboundAPI) trafficTarget(request *outboundpb.TrafficSpec) (target.Target, error) {
	if authority := request.GetAuthority(); authority != "" {
		t, err := target.Parse(authority, a.settings().ClusterDomain)
		if err != nil {
			// An ingress proxy asks about any Host header, and falls back on the original address only for this code.
			return t, status.Error(codes.NotFound, status.Convert(err).Message())
		}
		return t, nil
	}
	addr, ok := proxyapi.ParseTCPAddress(request.GetAddr())
	if !ok {
		return target.Target{}, status.Error(codes.InvalidArgument, "the target must be an authority, or an IP address with a port from 1 to 65535")
	}
	return target.Target{Addr: addr}, nil
}

func missingService(n target.Name) error {
	return status.Errorf(codes.NotFound, "Service %s/%s does not exist", n.Service.Namespace, n.Service.Name)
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
	policy := catalog.Read(a.catalog, nil, func(view catalog.View) *inboundpb.Server { return inbound.Policy(view, q) })
	if policy != nil {
		return policy, nil
	}
	return nil, missingPod(q)
}

func (a inboundAPI) WatchPort(request *inboundpb.PortSpec, out inboundpb.InboundServerPolicies_WatchPortServer) error {
	return a.serve(out, func(s *stream) (subscription, error) {
		q, err := parsePortSpec(request)
		if err != nil {
			return subscription{}, err
		}
		if err := s.admit("inbound"); err != nil {
			return subscription{}, err
		}
		return s.followPort(q), nil
	})
}

func parsePortSpec(request *inboundpb.PortSpec) (inbound.Question, error) {
	workload := parseCaller(request.GetWorkload())
	if workload.Namespace == "" || workload.Pod == "" {
		return inbound.Question{}, status.Error(codes.InvalidArgument, `the workload must be {"ns":"NAMESPACE","pod":"NAME"} or NAMESPACE:NAME`)
	}
	if !proxyapi.ValidPort(request.GetPort()) {
		return inbound.Question{}, status.Errorf(codes.InvalidArgument, "port %d is not from 1 to 65535", request.GetPort())
	}
	return inbound.Question{Pod: catalog.Key{Namespace: workload.Namespace, Name: workload.Pod}, Port: uint16(request.GetPort())}, nil
}

// missingPod has a code that the proxy retries, keeping the policy that it has meanwhile.
func missingPod(q inbound.Question) error {
	return status.Errorf(codes.NotFound, "pod %s/%s is not a meshed pod in this control plane's scope", q.Pod.Namespace, q.Pod.Name)
}

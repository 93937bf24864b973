package routing

import (
	"fmt"
	"net"
	"strconv"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

const (
	// EvenWeight is the weight of every endpoint, and of a Service that is its own only backend.
	EvenWeight      = 10000
	queueCapacity   = 100
	failfastTimeout = 3 * time.Second
	defaultRTT      = 30 * time.Millisecond
	rttDecay        = 10 * time.Second
)

// An action is what a rule does with its traffic, in any protocol: it is forbidden, fails with a fault, or goes to backends.
type action struct {
	forbidden bool
	fault     string
	backends  []backend
}

// A backend with a fault keeps its share of the traffic, and fails it.
type backend struct {
	*outboundpb.Backend

	weight uint32
	fault  string
	// index is its place among the rule's backendRefs, or -1 if it is not one of them.
	index int
}

func sendTo(to *outboundpb.Backend) action {
	return action{backends: []backend{{Backend: to, weight: 1, index: -1}}}
}

// invalidRule fails the requests of a guarded rule. Those of the route's other rules go on as if there were no route.
func (b *builder) invalidRule(route policy.Route, index int) action {
	if policy.GuardedRules(route)[index] {
		return action{fault: "the route has a filter that the mesh cannot apply; linkerd check says more"}
	}
	return b.fallback
}

// actionOf leaves out the backends of weight 0. The proxy would send everything to a lone one, and panic at several.
func (b *builder) actionOf(route *kinds.Object, refs []gatewayv1.BackendRef) (does action) {
	if len(refs) == 0 {
		return sendTo(b.own)
	}
	for i, ref := range refs {
		next := backend{weight: uint32(ptr.Deref(ref.Weight, 1)), index: i}
		if next.weight == 0 {
			continue
		}
		switch named, problem := policy.Backend(ref, route.Namespace), b.checkBackend(b.parent, b.port.Number, route, ref); {
		case problem.reason != "":
			next.Backend, next.fault = newBackend(proxyapi.DefaultMeta("invalid")), problem.message
		case named.Is(policy.KindService):
			next.Backend = b.balance(Key{Namespace: named.Namespace, Name: named.Name}, uint16(*ref.Port))
		default:
			next.Backend = b.own
		}
		does.backends = append(does.backends, next)
	}
	if len(does.backends) == 0 {
		does.fault = "every backend of the route has the weight 0"
	}
	return does
}

// checkBackend returns why a backendRef of a valid route leads nowhere, or the zero value. A Service outside the scope is taken on trust.
func (m Mesh) checkBackend(parent Parent, port uint16, route *kinds.Object, ref gatewayv1.BackendRef) exclusion {
	named := policy.Backend(ref, route.Namespace)
	key := Key{Namespace: named.Namespace, Name: named.Name}
	isName := len(validation.IsDNS1123Label(key.Name))+len(validation.IsDNS1123Label(key.Namespace)) == 0
	switch {
	case named.Is(policy.KindEgressNetwork) && parent.Egress && key == parent.Key:
		if ptr.Deref(ref.Port, int32(port)) != int32(port) {
			return exclusion{ReasonBackendNotFound, fmt.Sprintf("the backend %s must have the parent's port, %d", parent, port)}
		}
	case !named.Is(policy.KindService):
		return exclusion{ReasonInvalidKind, fmt.Sprintf("the backend %q is a %q, and only a Service or the route's own EgressNetwork can be one",
			key, named.Kind)}
	case !isName:
		return exclusion{ReasonBackendNotFound, fmt.Sprintf("the backend %q is not the name of a Service; give the namespace in its own field", key)}
	case !m.Sees(key.Namespace):
	case m.RoutedService(key) == nil:
		return exclusion{ReasonBackendNotFound, fmt.Sprintf("the backend Service %s does not exist", key)}
	default:
		if _, declared := m.RoutedService(key).port(uint16(*ref.Port)); !declared && m.RoutedService(key).HasIP {
			return exclusion{ReasonBackendNotFound, fmt.Sprintf("the backend Service %s has no port %d", key, *ref.Port)}
		}
	}
	return exclusion{}
}

func (b *builder) balance(service Key, port uint16) *outboundpb.Backend {
	return Balance(serviceMeta(service, port), net.JoinHostPort(b.host(service), strconv.Itoa(int(port))), b.traffic.Penalty)
}

// Balance returns a backend over the endpoints of an authority, which must be a DNS name with a port. The penalty may be nil.
func Balance(meta *metapb.Metadata, authority string, penalty *policy.Penalty) *outboundpb.Backend {
	rtt, decay := durationpb.New(defaultRTT), durationpb.New(rttDecay)
	balancer := &outboundpb.Backend_BalanceP2C{
		Discovery: &outboundpb.Backend_EndpointDiscovery{Kind: &outboundpb.Backend_EndpointDiscovery_Dst{
			Dst: &outboundpb.Backend_EndpointDiscovery_DestinationGet{Path: authority},
		}},
		Load: &outboundpb.Backend_BalanceP2C_PeakEwma_{PeakEwma: &outboundpb.Backend_BalanceP2C_PeakEwma{DefaultRtt: rtt, Decay: decay}},
	}
	if penalty != nil {
		balancer.Load = &outboundpb.Backend_BalanceP2C_PenaltyPeakEwma_{PenaltyPeakEwma: &outboundpb.Backend_BalanceP2C_PenaltyPeakEwma{
			DefaultRtt: rtt, Decay: decay, Penalty: durationpb.New(penalty.Penalty), MaxRetryAfter: durationpb.New(penalty.MaxRetryAfter),
		}}
	}
	to := newBackend(meta)
	to.Kind = &outboundpb.Backend_Balancer{Balancer: balancer}
	return to
}

// Forward returns a backend that is one address.
func Forward(meta *metapb.Metadata, endpoint *destinationpb.WeightedAddr) *outboundpb.Backend {
	to := newBackend(meta)
	to.Kind = &outboundpb.Backend_Forward{Forward: endpoint}
	return to
}

func newBackend(meta *metapb.Metadata) *outboundpb.Backend {
	return &outboundpb.Backend{Metadata: meta, Queue: &outboundpb.Queue{Capacity: queueCapacity, FailfastTimeout: durationpb.New(failfastTimeout)}}
}

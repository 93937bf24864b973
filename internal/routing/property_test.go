package routing_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/proxyregex"
	"example.com/linkerd/internal/routeapi"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceprofile"
	"example.com/linkerd/test/randomroutes"
)

func TestNoInputVoidsThePolicy(t *testing.T) {
	web, seen := routing.Key{Namespace: "shop", Name: "web"}, map[protoreflect.Name]bool{}
	for seed := range uint64(1000) {
		objects := randomroutes.New(seed).Service("web")
		mesh := meshOf(t, objects...)
		policy := mesh.ServicePolicy(routing.Client{}, web, 80)
		err := protorange.Range(policy.ProtoReflect(), func(path protopath.Values) error {
			if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				seen[message.Descriptor().Name()] = true
				if err := errors.Join(hasRequiredFields(message), proxyTakes(message.Interface())); err != nil {
					return fmt.Errorf("%s: %w", path.Path, err)
				}
			}
			return nil
		})
		if opaque := policy.GetProtocol().GetOpaque() != nil; opaque != mesh.ServiceIsOpaque(routing.Client{}, web, 80) {
			err = errors.New("the profile and the policy disagree about whether the port is opaque")
		}
		if mesh.Review("shop"); err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, strings.Join(objects, "\n"))
		}
	}
	for _, name := range []protoreflect.Name{"Http1", "Grpc", "Tls", "Unified", "Retry", "RequestRedirect", "PenaltyPeakEwma", "Invalid", "HeaderMatch"} {
		if !seen[name] {
			t.Errorf("no policy had a message %s", name)
		}
	}
}

// hasRequiredFields wants every oneof set, except that a failing backend has no kind, and each field that the proxy cannot do without.
func hasRequiredFields(message protoreflect.Message) error {
	descriptor := message.Descriptor()
	for i := range descriptor.Oneofs().Len() {
		if oneof := descriptor.Oneofs().Get(i); message.WhichOneof(oneof) == nil && descriptor.Name() != "Backend" {
			return fmt.Errorf("%s is not set", oneof.Name())
		}
	}
	for _, name := range []protoreflect.Name{"metadata", "queue", "backends", "backend", "conditions", "backoff", "min_backoff", "max_backoff", "rpc"} {
		if field := descriptor.Fields().ByName(name); field != nil && !message.Has(field) && descriptor.Name() != "WeightedAddr" {
			return fmt.Errorf("%s is not set", name)
		}
	}
	if field := descriptor.Fields().ByName("backends"); descriptor.Name() == "RandomAvailable" {
		var total uint64
		for i := range message.Get(field).List().Len() {
			weighted, _ := message.Get(field).List().Get(i).Message().Interface().(interface{ GetWeight() uint32 })
			if total += uint64(weighted.GetWeight()); weighted.GetWeight() == 0 || total > math.MaxUint32 {
				return errors.New("a weight is 0, or their sum overflows")
			}
		}
	}
	return nil
}

// proxyTakes has the rules by which the proxy refuses a value, or panics at it.
func proxyTakes(message proto.Message) error {
	ok := true
	if match, isMatch := message.(interface{ GetRegex() string }); isMatch && match.GetRegex() != "" {
		ok = proxyregex.Check(match.GetRegex()) == nil
	}
	switch m := message.(type) {
	case *durationpb.Duration:
		ok = m.AsDuration() >= 0 && m.AsDuration() < 20*365*24*time.Hour
	case *metapb.Resource:
		ok = !slices.Contains([]string{m.GetGroup(), m.GetKind(), m.GetName(), m.GetNamespace()}, "")
	case *outboundpb.ProxyProtocol_Opaque:
		ok = len(m.GetRoutes()) == 1 && len(m.GetRoutes()[0].GetRules()) == 1
	case *outboundpb.TlsRoute:
		ok = len(m.GetRules()) == 1
	case *outboundpb.Backend_EndpointDiscovery_DestinationGet:
		host, port, _ := net.SplitHostPort(m.GetPath())
		ok = regexp.MustCompile(`^([a-z0-9][-a-z0-9]{0,62}\.){2,3}svc\.cluster\.local$`).MatchString(host) && port != "" && port != "0"
	case *outboundpb.HttpRoute_Retry:
		ok = m.GetMaxRetries() <= math.MaxUint16
	case *outboundpb.HttpRoute_Retry_Conditions_StatusRange:
		ok = m.GetStart() >= 1 && m.GetStart() <= m.GetEnd() && m.GetEnd() <= 599
	case *outboundpb.ExponentialBackoff:
		shortest, longest := m.GetMinBackoff().AsDuration(), m.GetMaxBackoff().AsDuration()
		ok = shortest <= longest && longest > 0 && m.GetJitterRatio() >= 0 && m.GetJitterRatio() <= 100
	case *outboundpb.FailureAccrual_Unified:
		threshold := m.GetSuccessRateThreshold()
		ok = threshold >= 0 && threshold <= 1 && m.GetDecay().AsDuration() >= 10*time.Millisecond && m.GetMinRequests() <= 1_000_000
	case *routepb.HeaderMatch:
		ok = ok && httpguts.ValidHeaderFieldName(m.GetName()) && httpguts.ValidHeaderFieldValue(string(m.GetExact()))
	case *httppb.Headers_Header:
		ok = httpguts.ValidHeaderFieldName(m.GetName()) && httpguts.ValidHeaderFieldValue(string(m.GetValue()))
	case interface{ GetRemove() []string }:
		ok = !slices.ContainsFunc(m.GetRemove(), func(name string) bool { return !httpguts.ValidHeaderFieldName(name) })
	case *routepb.PathModifier:
		ok = strings.HasPrefix(m.GetFull()+m.GetPrefix(), "/")
	case *routepb.RequestRedirect:
		ok = httpguts.ValidHostHeader(m.GetHost()) && m.GetPort() <= math.MaxUint16
	case *grpcpb.GrpcFailureInjector:
		ok = m.GetCode() <= 16
	}
	if !ok {
		return fmt.Errorf("the proxy would not take %v", message)
	}
	return nil
}

// The policy routes of a profile give a request its own route, or else none. They may never give it another's, which could be retried.
func TestProfileKeepsItsFirstMatch(t *testing.T) {
	exact := 0
	for seed := range uint64(200) {
		g := randomroutes.New(seed)
		var written []any
		for i := range 4 {
			written = append(written, map[string]any{"name": fmt.Sprint("r", i), "condition": g.Condition(2)})
		}
		text, _ := json.Marshal(written)
		var routes []serviceprofile.Route
		_ = json.Unmarshal(text, &routes)
		mesh := meshOf(t, service("web", "", "{port: 80}"), object("ServiceProfile", "web.shop.svc.cluster.local", "routes: "+string(text)))
		web := routing.Key{Namespace: "shop", Name: "web"}
		sent := mesh.ServicePolicy(routing.Client{}, web, 80).GetProtocol().GetDetect().GetHttp1().GetRoutes()
		whole := mesh.Governor(routing.Client{}, web, 80) == routing.ByAnything
		if whole {
			exact++
		}
		for _, method := range []string{"GET", "POST", "PUT"} {
			for _, path := range []string{"/", "/a", "/ab", "/a/b"} {
				want := ""
				if i := slices.IndexFunc(routes, func(route serviceprofile.Route) bool { return holds(*route.Condition, method, path) }); i >= 0 {
					want = routes[i].Name
				}
				route, _ := routeapi.BestHTTP(sent, &routeapi.Request{Method: method, Path: path})
				if got := route.GetMetadata().GetResource().GetName(); route == nil || got != want && (whole || got != "") {
					t.Fatalf("seed %d: %s %s takes %v, want %q\n%s", seed, method, path, route.GetMetadata(), want, text)
				}
			}
		}
	}
	if exact < 50 {
		t.Errorf("only %d profiles were written out in full", exact)
	}
}

func holds(c serviceprofile.RequestMatch, method, path string) bool {
	met := func(part serviceprofile.RequestMatch) bool { return holds(part, method, path) }
	return (c.Method == "" || strings.EqualFold(c.Method, method)) &&
		(c.PathRegex == "" || regexp.MustCompile("^(?:"+c.PathRegex+")$").MatchString(path)) &&
		!slices.ContainsFunc(c.All, func(part serviceprofile.RequestMatch) bool { return !met(part) }) &&
		(len(c.Any) == 0 || slices.ContainsFunc(c.Any, met)) && (c.Not == nil || !met(*c.Not))
}

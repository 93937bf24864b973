package tap

import (
	"strings"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"

	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/viz/tapapi"
)

type (
	match       = pb.ObserveRequest_Match
	httpMatch   = pb.ObserveRequest_Match_Http
	stringMatch = pb.ObserveRequest_Match_Http_StringMatch
)

// matchFor returns a query's filters as the proxy takes them. The proxy applies them before it counts a request against the rate.
func matchFor(q tapapi.Query) *match {
	all := destinationMatches(q.To)
	add := func(m *httpMatch) { all = append(all, &match{Match: &pb.ObserveRequest_Match_Http_{Http: m}}) }
	if q.Scheme != "" {
		registered := httppb.Scheme_Registered(httppb.Scheme_Registered_value[strings.ToUpper(q.Scheme)])
		add(&httpMatch{Match: &pb.ObserveRequest_Match_Http_Scheme{Scheme: &httppb.Scheme{Type: &httppb.Scheme_Registered_{Registered: registered}}}})
	}
	if q.Method != "" {
		add(&httpMatch{Match: &pb.ObserveRequest_Match_Http_Method{Method: proxyapi.HTTPMethod(q.Method)}})
	}
	if q.Authority != "" {
		exact := &stringMatch{Match: &pb.ObserveRequest_Match_Http_StringMatch_Exact{Exact: q.Authority}}
		add(&httpMatch{Match: &pb.ObserveRequest_Match_Http_Authority{Authority: exact}})
	}
	if q.Path != "" {
		prefix := &stringMatch{Match: &pb.ObserveRequest_Match_Http_StringMatch_Prefix{Prefix: q.Path}}
		add(&httpMatch{Match: &pb.ObserveRequest_Match_Http_Path{Path: prefix}})
	}
	return &match{Match: &pb.ObserveRequest_Match_All{All: &pb.ObserveRequest_Match_Seq{Matches: all}}}
}

// destinationMatches go by the labels that linkerd-destination gives each endpoint, so they need no access to the other namespace.
func destinationMatches(to tapapi.Target) (all []*match) {
	label := func(key, value string) {
		if value != "" {
			all = append(all, &match{Match: &pb.ObserveRequest_Match_DestinationLabel{DestinationLabel: &pb.ObserveRequest_Match_Label{Key: key, Value: value}}})
		}
	}
	label("namespace", to.Namespace)
	switch to.Kind {
	case tapapi.KindNamespace:
	case tapapi.KindPod, tapapi.KindService:
		label(to.Kind, to.Name)
	default:
		label("workload_kind", to.Kind)
		label("workload", to.Name)
	}
	return all
}

package authz_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/proxyregex"
)

// readable returns an error if the proxy would throw the whole policy away.
func readable(policy *inboundpb.Server) error {
	if encoded, err := proto.Marshal(policy); err != nil || len(encoded) > 4<<20 {
		return errors.Join(errors.New("the policy cannot be sent"), err)
	}
	return protorange.Range(policy.ProtoReflect(), func(values protopath.Values) error {
		if part, ok := values.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if !readablePart(part.Interface()) || !readableMatch(part.Interface()) {
				return fmt.Errorf("the proxy cannot read %s: %.300v", values.Path, part.Interface())
			}
		}
		return nil
	})
}

var token = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func headerName(name string) bool { return len(name) <= math.MaxUint16 && token.MatchString(name) }

func headerValue(value []byte) bool {
	return !slices.ContainsFunc(value, func(b byte) bool { return b < ' ' && b != '\t' || b == 0x7f })
}

func readablePart(part proto.Message) bool {
	switch m := part.(type) {
	case *inboundpb.Server:
		return m.GetProtocol().GetKind() != nil && m.GetLabels()["name"] != ""
	case *inboundpb.Authz:
		return len(m.GetNetworks()) > 0 && m.GetAuthentication().GetPermit() != nil && m.GetMetadata().GetKind() != nil
	case *inboundpb.Authn_PermitMeshTLS:
		return m.GetClients() != nil
	case *netpb.IPNetwork:
		return m.GetIp().GetIp() != nil && (m.GetPrefixLen() <= 32 || m.GetIp().GetIpv6() != nil && m.GetPrefixLen() <= 128)
	case *inboundpb.HttpRoute:
		return m.GetMetadata().GetKind() != nil
	case *inboundpb.GrpcRoute:
		return m.GetMetadata().GetKind() != nil
	case *inboundpb.HttpRoute_Filter:
		return m.GetKind() != nil
	case *inboundpb.GrpcRoute_Filter:
		return m.GetKind() != nil
	case *httppb.Headers_Header:
		return headerName(m.GetName()) && headerValue(m.GetValue())
	case *routepb.RequestHeaderModifier:
		return !slices.ContainsFunc(m.GetRemove(), func(name string) bool { return !headerName(name) })
	case *routepb.RequestRedirect:
		return m.GetPort() <= math.MaxUint16 && m.GetStatus()/100 == 3 && (m.GetHost() == "" || token.MatchString(m.GetHost()))
	case *routepb.PathModifier:
		return strings.HasPrefix(m.GetFull()+m.GetPrefix(), "/")
	}
	return true
}

func readableMatch(part proto.Message) bool {
	if m, ok := part.(interface{ GetRegex() string }); ok && proxyregex.Check(m.GetRegex()) != nil {
		return false
	}
	switch m := part.(type) {
	case *grpcpb.GrpcRouteMatch:
		return m.GetRpc() != nil
	case *routepb.HostMatch:
		return m.GetMatch() != nil
	case *routepb.PathMatch:
		return m.GetKind() != nil
	case *routepb.HeaderMatch:
		return headerName(m.GetName()) && m.GetValue() != nil && headerValue(m.GetExact())
	case *routepb.QueryParamMatch:
		return m.GetName() != "" && m.GetValue() != nil
	case *httppb.HttpMethod:
		return m.GetUnregistered() == "" || token.MatchString(m.GetUnregistered())
	}
	return true
}

// samples are valid, and between them set every field that takes effect.
func samples() []object {
	const (
		headers  = "headers: [{name: h, type: RegularExpression, value: x+}, {name: i, value: z}]"
		modifier = "{type: RequestHeaderModifier, requestHeaderModifier: {add: [{name: a, value: b}], set: [{name: c, value: d}], remove: [e]}}"
	)
	return []object{
		web("proxyProtocol: HTTP/1, accessPolicy: cluster-authenticated"),
		{kinds.Server, "web", "podSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}, port: 8080, proxyProtocol: gRPC"},
		web(""),
		{kinds.Server, "db", "podSelector: {}, port: db, proxyProtocol: opaque, accessPolicy: audit"},
		{kinds.Server, "admin", "podSelector: {}, port: 4191"},
		nodes(),
		{kinds.MeshTLSAuthentication, "names", "identityRefs: [" + byAlice + ", {kind: Namespace, name: other}]"},
		{kinds.MeshTLSAuthentication, "more", "identities: ['*.other.serviceaccount.identity.linkerd.cluster.local', 'spiffe://example/vm']"},
		allow("a", toServer, byAlice), allow("b", toRoute, byNames), allow("c", toShop, byNetwork), allow("d", toGRPC), allow("e", toProbes),
		allow("f", toServer, strings.Replace(byNames, "names", "more", 1), byNetwork),
		{kinds.ServerAuthorization, "g", "server: {selector: {matchLabels: {name: web}}}, client: {meshTLS: {serviceAccounts: [{name: bob}]}}"},
		{kinds.ServerAuthorization, "h", "server: {name: db}, client: {unauthenticated: true, networks: [{cidr: '::/0', except: ['::2']}]}"},
		limit("l", "total: {requestsPerSecond: 9}, identity: {requestsPerSecond: 2}, overrides: [{requestsPerSecond: 5, clientRefs: ["+byAlice+"]}]"),
		route(kinds.HTTPRoute, "books",
			"{matches: [{path: {type: PathPrefix, value: /books}, method: GET}, {"+headers+"}], filters: ["+modifier+"]}"),
		route(kinds.HTTPRoute, "probes", `{matches: [{queryParams: [{name: q, type: RegularExpression, value: x}]}], filters: [{type: RequestRedirect,
			requestRedirect: {scheme: https, hostname: a, port: 1, statusCode: 301, path: {type: ReplacePrefixMatch, replacePrefixMatch: /a}}}]}`),
		{kinds.GatewayHTTPRoute, "all",
			"parentRefs: [" + toServer + "], hostnames: ['*.example'], rules: [{matches: [{path: {type: RegularExpression, value: /.*}}]}]"},
		route(kinds.GRPCRoute, "books",
			"{matches: [{method: {type: Exact, service: books, method: a}}, {"+headers+"}], filters: ["+modifier+"]}"),
	}
}

// damage replaces or removes one value somewhere inside a JSON value.
func damage(random *rand.Rand, value any) any {
	junk := []any{
		nil, true, 0, -1, 1.5, 65536, 1 << 40, "", " ", "*", "/", "8080", "a b", "A", "(", "{id}", `\pX`, "a\nb", "é", "::ffff:1.2.3.4",
		"0.0.0.0/99",
		"RegularExpression", "Exact", "ReplaceFullPath", "RequestRedirect", "Namespace", "opaque", strings.Repeat("a", 1<<16),
		[]any{}, []any{nil}, []any{"*"}, map[string]any{}, map[string]any{"unknown": 1}, []any{map[string]any{}},
	}
	deeper := random.IntN(8) > 0
	if object, ok := value.(map[string]any); ok && len(object) > 0 && deeper {
		key := slices.Sorted(maps.Keys(object))[random.IntN(len(object))]
		if object[key] = damage(random, object[key]); random.IntN(12) == 0 {
			delete(object, key)
		}
		return object
	}
	if list, ok := value.([]any); ok && len(list) > 0 && deeper {
		i := random.IntN(len(list))
		list[i] = damage(random, list[i])
		return list
	}
	return junk[random.IntN(len(junk))]
}

func damaged(t *testing.T, random *rand.Rand, sample []byte) []byte {
	t.Helper()
	var whole map[string]any
	if err := json.Unmarshal(sample, &whole); err != nil {
		t.Fatal(err)
	}
	for range 1 + random.IntN(2) {
		whole["spec"] = damage(random, whole["spec"])
	}
	text, err := json.Marshal(whole)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestMalformedObjectsAreHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	objects := samples()
	valid := decode(t, objects...)
	var texts [][]byte
	for i, sample := range valid {
		if sample.Err() != nil || len(sample.UnknownFields) > 0 {
			t.Fatalf("the sample %s is not valid: %v %v", sample.Name, sample.Err(), sample.UnknownFields)
		}
		texts = append(texts, objects[i].json(t))
	}
	// The probe's own request is not among these, as it passes under any policy.
	var calls []authz.Call
	for _, client := range []string{"alice", "bob", "carol", "plain", "node", "remote"} {
		for _, request := range []string{"", "GET /books", "POST /books/a", "PUT //a.example/?q=x", "POST /a/b h=xx i=z", "GET /metrics"} {
			calls = append(calls, parseCall(t, client+" "+request))
		}
	}

	invalid := 0
	for range 1000 {
		chosen := random.IntN(len(valid))
		text := damaged(t, random, texts[chosen])
		bad := kinds.Get(valid[chosen].Kind).Decode(text)
		bad.Created = int64(random.IntN(len(valid))) - 2
		var others authz.List
		for _, i := range random.Perm(len(valid)) {
			sameName := func(o *kinds.Object) bool { return o.Kind == valid[i].Kind && o.Name == valid[i].Name }
			if random.IntN(4) > 0 && !sameName(bad) && !slices.ContainsFunc(others, sameName) {
				others = append(others, valid[i])
			}
		}
		invalid += min(len(bad.Faults), 1)
		if err := harm(bad, others, calls); err != nil {
			t.Fatalf("%v\nobject: %.1000s\nfaults: %.500q", err, text, bad.Faults)
		}
	}
	if invalid < 500 || invalid > 950 {
		t.Errorf("%d of the objects were invalid; the test needs many of both sorts", invalid)
	}
}

// indexed is an Index that returns no more than it must.
type indexed struct{ authz.List }

func (i indexed) Linked(kind kinds.ID, namespace string, link authz.Link) []*kinds.Object {
	return slices.DeleteFunc(i.Objects(kind, namespace), func(object *kinds.Object) bool { return !slices.Contains(authz.Links(object), link) })
}

// harm compares the policy of each port with and without an object, which may be invalid.
func harm(bad *kinds.Object, others authz.List, calls []authz.Call) error {
	with, without := newScene(append(slices.Clip(others), bad)), newScene(others)
	with.Pod.Proxy.Policy = "deny"
	findings := with.Review("shop", []*meshpod.Pod{with.Pod})
	if bad.Err() != nil && !slices.ContainsFunc(findings, func(f authz.Finding) bool { return f.Object == bad && f.Rejected }) {
		return errors.New("no finding rejects the invalid object")
	}
	fast := with.Cluster
	fast.Source = indexed{append(slices.Clip(others), bad)}
	if got := fast.Review("shop", []*meshpod.Pod{with.Pod}); !reflect.DeepEqual(got, findings) {
		return fmt.Errorf("with an index the findings are %v, and without one %v", got, findings)
	}
	for _, number := range []uint16{8080, 5432, 4191} {
		port := authz.Port{Pod: with.Pod, Number: number, Scraped: number == 4191, Scrapers: []netip.Prefix{netip.MustParsePrefix("10.9.9.9/32")}}
		got := with.Inbound(port)
		if err := readable(got); err != nil {
			return err
		}
		if other := fast.Inbound(port); !proto.Equal(other, got) {
			return fmt.Errorf("with an index port %d has %v, and without one %v", number, other, got)
		}
		if bad.Err() == nil {
			continue
		}
		baseline := without.Inbound(port)
		for _, call := range calls {
			verdict := authz.Decide(got, call)
			if verdict.Outcome == authz.Allowed && authz.Decide(baseline, call).Outcome != authz.Allowed && !excused(bad, number, verdict) {
				return fmt.Errorf("port %d admits %+v %+v by %v", number, call, call.Request, verdict.Authorization)
			}
		}
	}
	return nil
}

// excused recognises a call that a valid authorization admits to an invalid Server whose pods and port are not in doubt.
func excused(bad *kinds.Object, port uint16, verdict authz.Verdict) bool {
	inDoubt := func(fault string) bool {
		return strings.HasPrefix(fault, "spec.podSelector: Invalid") ||
			strings.HasPrefix(fault, "spec.port:") && (port != 8080 || !strings.Contains(fault, `"8080"`))
	}
	return bad.Kind == kinds.Server && !bad.Undecodable && !slices.ContainsFunc(bad.Faults, inDoubt) &&
		verdict.Authorization.GetResource() != nil
}

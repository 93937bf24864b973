package authzreport

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
)

const (
	// maxSteps is enough for a Server, a route and an authorization.
	maxSteps = 3
	// maxRoutePath is the longest path that the Gateway API's CRDs accept.
	maxRoutePath = 1024
)

// These match a method and a path that the CRDs of both groups accept in a route.
var (
	routableHTTP = regexp.MustCompile(`^(GET|HEAD|POST|PUT|DELETE|OPTIONS|TRACE|PATCH) ` +
		`(/|(/\.?[-\w~!$&'()*+,;=:@%][-\w.~!$&'()*+,;=:@%]*)+/?)$`)
	routableGRPC = regexp.MustCompile(`^POST /[A-Za-z_]\w*(\.[A-Za-z_]\w*)*/[A-Za-z_]\w*$`)
)

// A proposal grows by one step at a time, and each step is judged by the translator, so that what is printed is known to work.
type proposal struct {
	*explainer
	draft

	trials  []trial
	effects sentences
}

// propose returns the narrowest objects that allow every trial, and what else they change. If there are none, it says why.
func (x *explainer) propose(trials []trial) (objects.List, []string) {
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !t.to.enforced() })
	p := &proposal{explainer: x, draft: draft{policy: x.Policy, namespace: x.Namespace}, trials: trials}
	// A new Server or route may take in a pod that an earlier pass found open, so the passes go on until one adds nothing.
	for added := -1; added < len(p.objects); {
		added = len(p.objects)
		for _, t := range trials {
			if err := p.allow(t); err != nil {
				return nil, []string{fmt.Sprintf("No policy is printed, because %v.", err)}
			}
		}
	}
	for _, object := range p.objects {
		if kind, _ := kinds.Find(object.GroupVersionKind().Group, object.GetKind()); !p.serves(kind.ID) {
			p.effects.addf("The cluster has no CRD for %s yet; an admin adds it by applying the output of 'linkerd upgrade setup'.", kind.Name)
		}
	}
	return p.objects, p.effects
}

func (p *proposal) allow(t trial) error {
	for step := 0; ; step++ {
		r := p.rule(p.policy, t)
		if r.outcome == authz.Allowed {
			return nil
		}
		if r.route.isDefault("metrics") {
			// That route takes its authorizations from the user's own for the same request, so it is the user's that needs one.
			unscraped := *t.to
			unscraped.Scraped = false
			r = p.rule(p.policy, trial{client: t.client, to: &unscraped})
		}
		if err := p.obstacle(t, r); err != nil {
			return err
		}
		if step == maxSteps {
			return errors.New("no added object would allow the call; see 'linkerd check data-plane'")
		}
		if err := p.step(t, r); err != nil {
			return err
		}
	}
}

// obstacle returns what stands in the way of a call, if no added object can overcome it.
func (p *proposal) obstacle(t trial, r ruling) error {
	for _, ref := range []*Ref{r.server, r.route} {
		if object := p.object(p.policy, ref); object != nil && object.Err() != nil {
			return fmt.Errorf("%s must be corrected first", ref)
		}
	}
	switch {
	case r.server.isDefault(authz.TooLarge):
		return errors.New("the port's policy is already too large for a proxy to take; see 'linkerd check data-plane'")
	case r.route.isDefault("probe"):
		return errors.New("the route for this probe's path must be corrected first")
	case r.outcome == authz.WrongProtocol:
		return fmt.Errorf("none can help; change the proxyProtocol of %s, or the protocol in which the call is sent", r.server)
	case t.identity == "" && t.to.requiresIdentity() && r.outcome == authz.Denied:
		return errors.New("none can admit a caller with no identity to this port; mesh the caller")
	}
	return nil
}

func (p *proposal) step(t trial, r ruling) error {
	kind, routable := p.routeKind(r)
	switch {
	case !r.server.isObject():
		p.guard(t.to, r.server.Name)
	case r.outcome == authz.NoRoute && !routable:
		return errors.New("a route cannot name this request; give a standard --method and a plain --path, which for gRPC is /SERVICE/METHOD")
	case r.outcome == authz.NoRoute:
		route := p.addRoute(kind, r.server, r.Request)
		if len(r.message.GetAuthorizations()) > 0 {
			p.effects.addf("%s also opens this request to the callers that %s admits on all of its routes.", route, r.server)
		}
		for _, other := range outranked(r) {
			p.effects.addf("%s may take this method and path from %s, even with the headers or the query that that route asks for; "+
				"callers that only that route admits would then be refused.", route, other)
		}
	case r.route.isObject():
		return p.authorizeRoute(t, r)
	case p.specific && routable:
		p.addRoute(kind, r.server, r.Request)
		rest := p.addRoute(kind, r.server, nil)
		p.effects.addf("A Server with routes answers 404 to any other request, so %s keeps those requests as they are.", rest)
	default:
		p.effects.addf("%s may then make any call to this port, on every pod that %s selects.", p.authorize(t, r.server), r.server)
		if r.Request != nil && !p.specific {
			p.effects.addf("To allow only one request, give --method and --path.")
		}
	}
	return nil
}

// guard adds a Server that keeps the port's default policy, as a Server with no accessPolicy would close the port to other callers.
func (p *proposal) guard(to *endpoint, byDefault string) {
	before, selector := p.policy, selectorOf(to.Pod)
	server := p.addServer(to, selector, byDefault)
	p.effects.addf("%s selects every pod with the labels %s. Its accessPolicy keeps the default policy %s for other callers, "+
		"and will not follow later changes of that default.", server, selector, byDefault)
	for _, t := range p.trials {
		was, now := serverOf(before.Inbound(t.to.Port)), serverOf(p.policy.Inbound(t.to.Port))
		if *now == *server && !was.isDefault(byDefault) {
			p.effects.addf("%s also replaces %s on these pods: %s.", server, was, some(t.to.pods))
		}
	}
	for _, grant := range p.policy.Inbound(to.Port).GetAuthorizations() {
		if ref := refOf(grant.GetMetadata()); ref.isObject() {
			p.effects.addf("%s covers the new Server too, and so opens the port to %s.", ref, clientsOf(p.policy.Cluster, grant).text)
		}
	}
}

// selectorOf prefers the label by which the injector names a pod's workload, since no other workload's pods have it.
func selectorOf(pod *meshpod.Pod) labels.Set {
	if key := "linkerd.io/proxy-" + pod.OwnerKind; pod.Labels[key] != "" {
		return labels.Set{key: pod.Labels[key]}
	}
	return pod.Labels
}

func (p *proposal) authorizeRoute(t trial, r ruling) error {
	before := p.policy
	who := p.authorize(t, r.route)
	if p.object(p.Policy, r.route) == nil {
		p.effects.addf("%s may then send %s %s, on every pod that %s selects.", who, r.Request.Method, r.Request.Path, r.server)
	} else {
		p.effects.addf("%s may then send every request that %s matches, on every Server that it is attached to.", who, r.route)
	}
	// Once a route that names a probe's path admits some unmeshed client, the mesh leaves it to that route to admit the kubelet.
	for _, probe := range t.to.Pod.Proxy.Probes {
		exempt := func(mesh authz.Cluster) bool {
			call := authz.Call{Request: &authz.Request{Method: probe.Method, Path: probe.Path}}
			return refOf(authz.Decide(mesh.Inbound(t.to.Port), call).Route).isDefault("probe")
		}
		if exempt(before.Cluster) && !exempt(p.policy.Cluster) {
			return fmt.Errorf("admitting an unmeshed caller to %s would shut out the kubelet's probe of %s; "+
				"take that path out of the route, or mesh the caller", r.route, probe.Path)
		}
	}
	return nil
}

// authorize admits the trial's client to a Server or a route, and returns the words for those whom that admits.
func (p *proposal) authorize(t trial, target *Ref) string {
	if t.identity != "" {
		p.admitIdentity(target, t.identity)
		return "Any pod that runs as " + describeIdentities(p.policy.Cluster, []string{t.identity})
	}
	var networks []netip.Prefix
	for _, other := range p.trials {
		for _, ip := range other.ips {
			if prefix := netip.PrefixFrom(ip, ip.BitLen()); other.identity == "" && !slices.Contains(networks, prefix) {
				networks = append(networks, prefix)
			}
		}
	}
	if len(t.ips) == 0 {
		networks = clusterNetworks(p.policy.Cluster, t.to.ipv6())
		p.effects.addf("The caller has no identity and no known address, so only the cluster's whole networks are sure to admit it; " +
			"mesh it, or narrow them with --from-ip.")
	} else if t.pod != nil {
		p.effects.addf("The caller has no identity, so it is admitted by address. A pod's address passes to another pod " +
			"when it is replaced, so meshing the caller is safer.")
	}
	p.admitNetworks(target, networks)
	return "Anyone in " + some(networks)
}

// routeKind returns the kind of route that the port takes, and whether one can name the request.
func (p *proposal) routeKind(r ruling) (kind kinds.ID, routable bool) {
	kind, pattern := kinds.HTTPRoute, routableHTTP
	if r.message.GetProtocol().GetGrpc() != nil {
		kind, pattern = kinds.GRPCRoute, routableGRPC
	} else if !p.serves(kind) {
		kind = kinds.GatewayHTTPRoute
	}
	return kind, p.serves(kind) && r.Request != nil && len(r.Request.Path) <= maxRoutePath &&
		pattern.MatchString(r.Request.Method+" "+r.Request.Path)
}

// outranked returns the routes that miss the request only for its headers or query, and that a route for its exact path may outrank.
// A route with hostnames outranks any without, and so is safe.
func outranked(r ruling) (routes []*Ref) {
	check := func(hosts int, alone *inboundpb.ProxyProtocol) {
		if verdict := authz.Decide(&inboundpb.Server{Protocol: alone}, r.Call); hosts == 0 && verdict.Route != nil {
			routes = append(routes, refOf(verdict.Route))
		}
	}
	message := proto.CloneOf(r.message)
	for _, route := range authz.HTTPRoutes(message) {
		for _, rule := range route.GetRules() {
			for _, match := range rule.GetMatches() {
				if match.GetPath() == nil || match.GetPath().GetPrefix() != "" {
					match.Headers, match.QueryParams = nil, nil
				}
			}
		}
		check(len(route.GetHosts()), &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Http1_{
			Http1: &inboundpb.ProxyProtocol_Http1{Routes: []*inboundpb.HttpRoute{route}},
		}})
	}
	for _, route := range message.GetProtocol().GetGrpc().GetRoutes() {
		for _, rule := range route.GetRules() {
			for _, match := range rule.GetMatches() {
				if match.GetRpc().GetService() == "" || match.GetRpc().GetMethod() == "" {
					match.Headers = nil
				}
			}
		}
		check(len(route.GetHosts()), &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Grpc_{
			Grpc: &inboundpb.ProxyProtocol_Grpc{Routes: []*inboundpb.GrpcRoute{route}},
		}})
	}
	return routes
}

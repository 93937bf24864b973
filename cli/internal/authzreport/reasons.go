package authzreport

import (
	"fmt"
	"slices"
	"strings"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

// result puts the ruling on a trial into words.
func (x *explainer) result(t trial) Result {
	result := Result{Outcome: authz.Allowed, Port: t.to.Number}
	if !t.to.Pod.Meshed() {
		result.Reason = "The target has no proxy of this mesh, so no policy is enforced and anyone may call it, in plaintext."
		return result
	}
	var notes sentences
	x.notePort(&notes, t.to)
	if isSkipped(t.to.Port) {
		result.Notes = notes
		result.Reason = fmt.Sprintf("Port %d is in the target's skip-inbound-ports, so its proxy never sees the call. "+
			"No policy is enforced, and anyone may call it, in plaintext.", t.to.Number)
		return result
	}
	r := x.rule(x.Policy, t)
	result.Outcome, result.Reason, result.Enforced, result.Identity = r.outcome, x.reason(t, r), true, t.identity
	result.Server, result.Route, result.Authorization = r.server, r.route, r.authorization
	result.Audit = r.outcome == authz.Allowed && r.authorization.isDefault("audit")
	if r.outcome == authz.Denied {
		for _, grant := range r.grants() {
			x.tried = append(x.tried, refOf(grant.GetMetadata()))
			result.Admits = append(result.Admits, fmt.Sprintf("%s admits %s", refOf(grant.GetMetadata()), clientsOf(x.Policy.Cluster, grant).text))
		}
	}
	x.noteCaller(&notes, t, r)
	x.noteRequest(&notes, r)
	x.noteServices(&notes, t, r)
	x.noteOtherServers(&notes, r)
	if limit := rateLimitOf(r.message); limit != nil && r.Request != nil && r.outcome == authz.Allowed {
		result.RateLimit = refOf(limit.GetMetadata())
		if rates := ratesFor(limit, t.identity); len(rates) > 0 {
			notes.addf("%s has each pod answer 429 above %s.", result.RateLimit, strings.Join(rates, ", or above "))
		}
	}
	if _, reviewed := x.findings[t.to]; !reviewed {
		x.findings[t.to] = x.Policy.Review(x.Namespace, []*meshpod.Pod{t.to.Pod})
	}
	for _, finding := range x.findings[t.to] {
		if concerns(finding, t.to, r) {
			notes.addf("%s", describeFinding(finding))
		}
	}
	result.Notes = notes
	return result
}

// grants returns the authorizations that the proxy tries for the call, in its order.
func (r ruling) grants() []*inboundpb.Authz {
	for _, route := range routesOf(r.message) {
		if r.route != nil && *refOf(route.GetMetadata()) == *r.route {
			return slices.Concat(route.GetAuthorizations(), r.message.GetAuthorizations())
		}
	}
	return r.message.GetAuthorizations()
}

func (x *explainer) reason(t trial, r ruling) string {
	switch r.outcome {
	case authz.Allowed:
		return whyAllowed(x.Policy.Cluster, r)
	case authz.NoRoute:
		var routes []*Ref
		for _, route := range routesOf(r.message) {
			if ref := refOf(route.GetMetadata()); ref.isObject() {
				routes = append(routes, ref)
			}
		}
		return fmt.Sprintf("The request matches none of the routes of %s (%s), so the proxy answers 404, or NotFound to gRPC, "+
			"even in audit mode.", r.server, some(routes))
	case authz.InvalidRoute:
		return fmt.Sprintf("%s is not valid, so the proxy fails the requests that it may match.", r.route)
	case authz.WrongProtocol:
		server, _ := authz.ServerOf(x.Policy, t.to.Pod, t.to.Number)
		reason := fmt.Sprintf("%s has the proxyProtocol %s, so the proxy closes a connection in any other protocol.", r.server,
			server.ProxyProtocol)
		if x.request != nil && t.identity != "" {
			reason += " The Service's port is opaque, so the caller's proxy sends plain TCP."
		}
		return reason
	}
	refusal := "answers 403, or PermissionDenied to gRPC"
	if r.Request == nil {
		refusal = "closes the connection"
	}
	switch {
	case r.allowedFrom.IsValid():
		return fmt.Sprintf("It depends on the caller's address: the call is allowed from %s, but from %s the proxy %s.", r.allowedFrom,
			r.IP, refusal)
	case !r.server.isObject():
		return fmt.Sprintf("The default policy %s does not admit the caller, so the proxy %s.", r.server.Name, refusal)
	case r.route.isObject():
		return fmt.Sprintf("No authorization of %s or of %s admits the caller, so the proxy %s.", r.route, r.server, refusal)
	}
	return fmt.Sprintf("No authorization of %s admits the caller, so the proxy %s.", r.server, refusal)
}

func whyAllowed(mesh authz.Cluster, r ruling) string {
	by := r.authorization.String()
	switch {
	case r.authorization.isDefault("audit"):
		return "Only audit mode allows the call, and the proxy logs it. No authorization admits the caller, " +
			"so the call will be refused once the policy is deny."
	case r.authorization.isDefault("probe"):
		return "The kubelet's probe is this same request, so the proxy admits it from anyone."
	case r.authorization.isDefault("metrics"):
		return "The proxy admits this request from the addresses of the mesh's Prometheus."
	case r.authorization.isDefault("localhost"):
		return "The proxy admits every call from the pod's own loopback address."
	case r.authorization.isObject():
	case r.server.isObject():
		by = fmt.Sprintf("The accessPolicy %s of %s", r.authorization.Name, r.server)
	default:
		by = "The default policy " + r.authorization.Name
	}
	grants := r.grants()
	i := slices.IndexFunc(grants, func(grant *inboundpb.Authz) bool { return *refOf(grant.GetMetadata()) == *r.authorization })
	return fmt.Sprintf("%s admits %s.", by, clientsOf(mesh, grants[i]).text)
}

func (x *explainer) noteCaller(notes *sentences, t trial, r ruling) {
	switch {
	case t.bypass != "":
		notes.addf("The caller's %s keeps this call out of its proxy, so the call has no identity.", t.bypass)
	case t.identity == "" && t.pod != nil:
		notes.addf("The caller has no proxy of this mesh, so it has no identity.")
	}
	if t.identity == "" && r.outcome == authz.Denied && t.to.requiresIdentity() {
		notes.addf("The target's proxy-require-identity-inbound-ports admits only meshed callers to this port, whatever the policy says.")
	}
	if r.allowedFrom.IsValid() || r.onlyInCluster {
		notes.addf("The caller's address is not known, and matters here. The call counts as allowed only if it is allowed from "+
			"all of the cluster's networks (%s); give one address with --from-ip.", some(clusterNetworks(x.Policy.Cluster, t.to.ipv6())))
	}
}

func (e *endpoint) requiresIdentity() bool {
	return e.Pod.Proxy.RequireIdentity.Contains(int32(e.Number))
}

func (x *explainer) noteRequest(notes *sentences, r ruling) {
	if r.Request == nil {
		if x.specific && r.outcome != authz.WrongProtocol {
			notes.addf("The port is opaque to this caller, so the proxy judges the whole connection and sees no method or path.")
		}
		return
	}
	if !x.specific && hasUserRoutes(r.message) {
		notes.addf("The port has routes, and this answer is only for %s /; ask about another request with --method and --path.",
			r.Request.Method)
	}
	hosts := false
	for _, route := range r.message.GetProtocol().GetGrpc().GetRoutes() {
		hosts = hosts || len(route.GetHosts()) > 0
	}
	for _, route := range authz.HTTPRoutes(r.message) {
		hosts = hosts || len(route.GetHosts()) > 0
		if r.outcome == authz.Allowed && *refOf(route.GetMetadata()) == *r.route && slices.ContainsFunc(route.GetRules(), redirects) {
			notes.addf("%s has a rule with a redirect, which the proxy answers without calling the application.", r.route)
		}
	}
	if hosts && r.Request.Host == "" {
		notes.addf("A route of the port is only for some hostnames, and the request is taken to have none of them; give one with --host.")
	}
}

func redirects(rule *inboundpb.HttpRoute_Rule) bool {
	return slices.ContainsFunc(rule.GetFilters(), func(filter *inboundpb.HttpRoute_Filter) bool { return filter.GetRedirect() != nil })
}

// noteOtherServers speaks up when only the default policy allows a call, since a Server with a wrong selector or port guards nothing.
func (x *explainer) noteOtherServers(notes *sentences, r ruling) {
	var others []string
	for _, server := range x.Policy.Servers(x.Namespace) {
		others = append(others, server.Name)
	}
	if len(others) > 0 && r.outcome == authz.Allowed && !r.server.isObject() {
		notes.addf("None of the namespace's Servers (%s) selects this port. If one should, compare its podSelector and port with the pod's.",
			some(others))
	}
}

// noteServices warns of a Service through which the call would fare otherwise than it does when it is made to the pod.
func (x *explainer) noteServices(notes *sentences, t trial, r ruling) {
	if x.Kind == inspect.KindService {
		return
	}
	through := *t.to
	through.opaqueService, t.to = true, &through
	for i := range x.Around.Services {
		service := &x.Around.Services[i]
		for _, port := range service.Spec.Ports {
			if number, ok := policies.TargetPort(service, port, through.Pod); !ok || number != through.Number {
				continue
			}
			if _, opaque := x.Policy.Settings.OpaqueService(service, port); opaque && x.rule(x.Policy, t).outcome != r.outcome {
				notes.addf("The verdict is different through a Service, whose port is opaque; see --to svc/%s --port %d.", service.Name, port.Port)
			}
		}
	}
}

// ratesFor describes the limits that a client is under.
func ratesFor(limit *inboundpb.HttpLocalRateLimit, identity string) (rates []string) {
	add := func(rate *inboundpb.HttpLocalRateLimit_Limit, from string) {
		if rate != nil {
			rates = append(rates, fmt.Sprintf("%d requests a second from %s", rate.GetRequestsPerSecond(), from))
		}
	}
	add(limit.GetTotal(), "all callers together")
	for _, override := range limit.GetOverrides() {
		if slices.ContainsFunc(override.GetClients().GetIdentities(), func(id *inboundpb.Identity) bool { return id.GetName() == identity }) {
			add(override.GetLimit(), "the clients of this caller's override together")
			return rates
		}
	}
	if identity == "" {
		add(limit.GetIdentity(), "all unmeshed callers together")
	} else {
		add(limit.GetIdentity(), "this identity")
	}
	return rates
}

// concerns reports whether a finding may explain the ruling. One about a target that does not exist may be a misspelling of this port's.
func concerns(finding authz.Finding, to *endpoint, r ruling) bool {
	refused := r.outcome != authz.Allowed
	named := func(name string) bool {
		return r.server.isObject() && r.server.Name == name || r.route.isObject() && r.route.Name == name
	}
	if finding.Reason == authz.ReasonNoMatchingTarget || finding.Reason == authz.ReasonNoMatchingParent {
		return refused || finding.Reason == authz.ReasonNoMatchingParent
	}
	switch spec := finding.Object.Spec.(type) {
	case *policy.Server:
		selects := slices.Contains(authz.Server{Object: finding.Object, ServerSpec: &spec.Spec}.Ports(to.Pod), to.Number)
		return (selects || named(finding.Object.Name)) && finding.Reason != authz.ReasonNobodyMayCall
	case *policy.AuthorizationPolicy:
		return refused && (named(spec.Spec.TargetRef.Name) || spec.Spec.TargetRef.Is(policy.KindNamespace))
	case *policy.ServerAuthorization:
		return refused && (named(spec.Spec.Server.Name) || spec.Spec.Server.Selector != nil)
	case *policy.HTTPLocalRateLimitPolicy:
		return named(spec.Spec.TargetRef.Name)
	case policy.Route:
		return slices.ContainsFunc(spec.Parents(), func(parent gatewayv1.ParentReference) bool { return named(string(parent.Name)) })
	}
	return refused
}

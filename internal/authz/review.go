package authz

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

// The reasons of a Finding, which are also those of the status conditions.
const (
	ReasonInvalid          = "UnsupportedValue"
	ReasonNoMatchingParent = "NoMatchingParent"
	ReasonNoMatchingTarget = "NoMatchingTarget"
	ReasonUnresolvedRef    = "UnresolvedRef"
	ReasonOutsideScope     = "OutsideScope"
	ReasonAlreadyLimited   = "RateLimitReasonAlreadyExists"
	ReasonNoEffect         = "NoEffect"
	ReasonSelectsNothing   = "SelectsNothing"
	ReasonOverlap          = "Overlap"
	ReasonNobodyMayCall    = "NobodyMayCall"
	ReasonUndeclaredPort   = "UndeclaredPort"
	ReasonProbeRefused     = "ProbeRefused"
)

// A Finding is a way in which an object does not do what its author meant.
type Finding struct {
	Object *kinds.Object
	// Parent is the parentRef that a finding about a route concerns. It is nil if the finding concerns all of them.
	Parent *gatewayv1.ParentReference
	// Rejected says that the object does not take effect as written. Otherwise the finding is a warning.
	Rejected bool
	// Reason is one of the Reason constants, and Message is a clause that starts in lower case and says what to do.
	Reason, Message string
}

// Kinds returns the kinds that Inbound and Review read.
func Kinds() []kinds.ID {
	return append(routeKinds(), kinds.Server, kinds.ServerAuthorization, kinds.AuthorizationPolicy,
		kinds.MeshTLSAuthentication, kinds.NetworkAuthentication, kinds.RateLimit)
}

// MeshParents returns the parents of a route that a mesh answers for. The others belong to an ingress controller.
func MeshParents(route policy.Route) []gatewayv1.ParentReference {
	return slices.DeleteFunc(slices.Clone(route.Parents()), func(ref gatewayv1.ParentReference) bool {
		return !slices.ContainsFunc([]string{policy.KindServer, policy.KindService, policy.KindEgressNetwork}, policy.Parent(ref).Is)
	})
}

// Review returns the findings about a namespace's policy objects, for status and for check. pods are its meshed pods.
func (c Cluster) Review(namespace string, pods []*meshpod.Pod) (findings []Finding) {
	for _, object := range c.oldestFirst(namespace, Kinds()...) {
		r := &review{Cluster: c, object: object}
		if err := object.Err(); err != nil {
			r.reject(ReasonInvalid, "it is not valid, so %s: %v", effectOfFaults(object), err)
		} else {
			r.valid(pods)
		}
		findings = append(findings, r.findings...)
	}
	return findings
}

func effectOfFaults(object *kinds.Object) string {
	switch object.Spec.(type) {
	case *policy.Server:
		return "the ports that it may select admit only authorized clients"
	case policy.Route:
		return "the requests that it may match on a Server fail"
	case *policy.HTTPLocalRateLimitPolicy:
		return "it limits nothing"
	}
	return "it admits no one"
}

// A review gathers the findings about one object.
type review struct {
	Cluster

	object   *kinds.Object
	parent   *gatewayv1.ParentReference
	findings []Finding
}

func (r *review) warn(reason, format string, args ...any) {
	r.findings = append(r.findings, Finding{Object: r.object, Parent: r.parent, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (r *review) reject(reason, format string, args ...any) {
	r.warn(reason, format, args...)
	r.findings[len(r.findings)-1].Rejected = true
}

func (r *review) valid(pods []*meshpod.Pod) {
	switch spec := r.object.Spec.(type) {
	case *policy.Server:
		r.server(asServer(r.object), pods)
	case *policy.AuthorizationPolicy:
		r.authorization(spec)
	case *policy.ServerAuthorization:
		if !slices.ContainsFunc(r.Servers(r.object.Namespace), func(server Server) bool { return covers(spec, server) }) {
			r.reject(ReasonNoMatchingTarget, "spec.server matches no Server in its namespace, so it admits no one")
		}
		r.clients(accountsOf(spec))
	case *policy.MeshTLSAuthentication:
		r.clients(spec.Spec.IdentityRefs)
	case *policy.HTTPLocalRateLimitPolicy:
		r.limit(spec)
	case policy.Route:
		r.route(spec)
	}
}

func (r *review) authorization(spec *policy.AuthorizationPolicy) {
	if target := spec.Spec.TargetRef; !target.Is(policy.KindNamespace) {
		if _, err := r.resolve(target, r.object.Namespace); err != nil {
			r.reject(ReasonNoMatchingTarget, "its target %v, so it admits no one", err)
		}
	} else if len(r.Objects(kinds.Server, r.object.Namespace)) == 0 {
		r.reject(ReasonNoMatchingTarget, "a policy for a Namespace covers only the ports that a Server selects, and there is no Server")
	}
	if _, err := r.authorizationPolicy(r.object, spec); err != nil {
		r.reject(ReasonUnresolvedRef, "it admits no one, because %v", err)
	}
	r.clients(spec.Spec.RequiredAuthenticationRefs)
}

// clients warns of the ServiceAccounts and Namespaces that can have no identity in this mesh.
func (r *review) clients(refs []policy.Reference) {
	for _, ref := range refs {
		namespace := cmp.Or(ref.Namespace, r.object.Namespace)
		if ref.Is(policy.KindNamespace) {
			namespace = ref.Name
		} else if !ref.Is(policy.KindServiceAccount) {
			continue
		}
		if r.Setup != nil && !r.Setup.Covers(namespace) {
			r.warn(ReasonOutsideScope, "the namespace %s is outside the control plane's scope, so its pods have no identity to match %s %s",
				namespace, ref.Kind, ref.Name)
		}
	}
}

func (r *review) limit(spec *policy.HTTPLocalRateLimitPolicy) {
	target, err := r.resolve(spec.Spec.TargetRef, r.object.Namespace)
	if err != nil {
		r.reject(ReasonNoMatchingTarget, "its target %v", err)
		return
	}
	switch server := asServer(target); {
	case server.Opaque() || server.ProxyProtocol == policy.ProtocolGRPC:
		r.reject(ReasonInvalid, "the proxy cannot limit a Server whose proxyProtocol is %s; for gRPC, set that to HTTP/2", server.ProxyProtocol)
	case spec.Spec.Total == nil && spec.Spec.Identity == nil && len(spec.Spec.Overrides) == 0:
		r.warn(ReasonNoEffect, "it sets no limit; add total, identity or overrides")
	default:
		if oldest, _ := r.rateLimitOf(server); oldest != r.object {
			r.reject(ReasonAlreadyLimited, "Server %s already has the older rate limit %s; merge the two", server.Name, oldest.Name)
		}
	}
	for _, override := range spec.Spec.Overrides {
		r.clients(override.ClientRefs)
	}
}

func (r *review) route(route policy.Route) {
	parents, isGRPC := MeshParents(route), r.object.Kind == kinds.GRPCRoute
	onlyServers := len(parents) > 0
	for i := range parents {
		r.parent = &parents[i]
		ref := policy.Parent(parents[i])
		if !ref.Is(policy.KindServer) {
			onlyServers = false
			r.reject(ReasonInvalid, "this mesh does not route by a %s, so the parent %s has no effect; use a ServiceProfile", ref.Kind, ref.Name)
			continue
		}
		parent, err := r.resolve(ref, r.object.Namespace)
		if err != nil {
			r.reject(ReasonNoMatchingParent, "its parent %v", err)
		} else if server := asServer(parent); server.Opaque() || isGRPC != (server.ProxyProtocol == policy.ProtocolGRPC) {
			r.reject(ReasonInvalid, "it has no effect on Server %s, whose proxyProtocol is %s; a GRPCRoute needs gRPC, and an HTTPRoute "+
				"needs HTTP/1, HTTP/2 or unknown", server.Name, cmp.Or(server.ProxyProtocol, policy.ProtocolUnknown))
		}
	}
	r.parent = nil
	if adviser, ok := route.(kinds.Adviser); ok && onlyServers {
		for _, warning := range adviser.Warnings(r.object.Namespace) {
			r.warn(ReasonNoEffect, "%s", warning)
		}
		if len(r.object.UnknownFields) > 0 {
			r.warn(ReasonNoEffect, "this release does not know %s, which therefore has no effect", strings.Join(r.object.UnknownFields, ", "))
		}
	}
}

func (r *review) server(server Server, pods []*meshpod.Pod) {
	// Each kind of finding is given once and names a workload, so that it does not change as pods come and go.
	seen := map[string]bool{}
	once := func(reason, format string, args ...any) {
		if !seen[reason] {
			seen[reason] = true
			r.warn(reason, format, args...)
		}
	}
	selected, governs := false, false
	for _, pod := range pods {
		for _, number := range server.Ports(pod) {
			selected = true
			if winner, _ := ServerOf(r, pod, number); winner.Object != r.object {
				once(ReasonOverlap, "the older Server %s also selects port %d of %s, and governs it; narrow one of them", winner.Name, number, workloadOf(pod))
				continue
			}
			governs = true
			r.governedPort(server, pod, number, once)
		}
	}
	switch {
	case server.ExternalWorkloadSelector != nil:
		r.reject(ReasonInvalid, "this mesh has no workloads outside Kubernetes, so externalWorkloadSelector selects nothing")
	case !selected:
		r.warn(ReasonSelectsNothing, "it selects no port of any meshed pod; compare its podSelector and port with the pods")
	case governs && !r.admitsAnyone(server):
		r.warn(ReasonNobodyMayCall, "nobody may call its port %s; add an AuthorizationPolicy, or set its accessPolicy", server.Port.String())
	}
}

func (r *review) governedPort(server Server, pod *meshpod.Pod, number uint16, warn func(reason, format string, args ...any)) {
	proxy := pod.Proxy
	switch {
	case proxy.Skipped.Contains(int32(number)):
		warn(ReasonNoEffect, "%s has port %d in skip-inbound-ports, so its proxy never sees the calls and anyone may make them", workloadOf(pod), number)
	case number == proxy.AdminPort:
	case !proxy.Watched.Contains(int32(number)) && parsePolicy(proxy.Policy)&denied == 0:
		warn(ReasonUndeclaredPort, "%s does not declare port %d, so its proxy asks for this policy only when a call comes, and admits that "+
			"call by its default policy; add the port to the container's ports", workloadOf(pod), number)
	case server.Opaque() && proxy.Probed(number) && !admitsUnmeshed(r.Inbound(Port{Pod: pod, Number: number}).GetAuthorizations()):
		warn(ReasonProbeRefused, "the kubelet probes port %d of %s, and the proxy cannot recognise a probe on an opaque port; "+
			"probe another port, or authorize the nodes' network", number, workloadOf(pod))
	case pod.Opaque.Contains(int32(number)) && !server.HTTP() && !server.Opaque() && r.needsHTTP(server):
		warn(ReasonNoEffect, "port %d of %s is opaque, so meshed clients bypass the Server's routes and rate limit; set its proxyProtocol",
			number, workloadOf(pod))
	}
}

func (r *review) needsHTTP(server Server) bool {
	limit, _ := r.rateLimitOf(server)
	return limit != nil || len(r.routesOf(server, routeKinds()...)) > 0
}

func (r *review) admitsAnyone(server Server) bool {
	return cmp.Or(server.AccessPolicy, "deny") != "deny" || len(r.serverGrants(server)) > 0 ||
		slices.ContainsFunc(r.routesOf(server, routeKinds()...), func(route *kinds.Object) bool { return len(r.routeGrants(route)) > 0 })
}

func workloadOf(pod *meshpod.Pod) string { return pod.OwnerKind + "/" + pod.OwnerName }

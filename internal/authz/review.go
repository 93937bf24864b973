package authz

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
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
	ReasonTooLarge         = "TooLarge"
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

// Kinds returns the kinds that get a status.
func Kinds() []kinds.ID {
	ids := routeKinds()
	for _, kind := range kinds.All() {
		if kind.Group.Status && !slices.Contains(ids, kind.ID) {
			ids = append(ids, kind.ID)
		}
	}
	return ids
}

// MeshParents returns the parents of a route that a mesh answers for, or that nobody does. The others belong to an ingress controller.
func MeshParents(route policy.Route) []gatewayv1.ParentReference {
	return slices.DeleteFunc(slices.Clone(route.Parents()), func(ref gatewayv1.ParentReference) bool { return !policy.Parent(ref).IsMeshParent() })
}

// Review returns the findings about a namespace's policy objects, for status and for check. pods are its meshed pods.
func (c Cluster) Review(namespace string, pods []*meshpod.Pod) (findings []Finding) {
	linked := podsByLink(pods)
	for _, object := range c.oldestFirst(namespace, Kinds()...) {
		r := &review{Cluster: c, object: object}
		if err := object.Err(); err != nil {
			r.reject(ReasonInvalid, "it is not valid, so %s: %v", effectOfFaults(object), err)
		} else {
			r.valid(linked)
		}
		findings = append(findings, r.findings...)
	}
	return findings
}

func effectOfFaults(object *kinds.Object) string {
	switch spec := object.Spec.(type) {
	case *policy.Server:
		if asServer(object).vague() {
			return "every port that it may select admits no one"
		}
		return "the ports that it selects admit only authorized clients"
	case policy.Route:
		switch {
		case policy.IsInbound(spec):
			return "the requests that it may match on a Server fail"
		case policy.IsGuarded(spec):
			return "the requests of its rules with an ExtensionRef or ExternalAuth filter fail, and its other rules have no effect"
		}
		return "it has no effect"
	case *policy.EgressNetwork:
		return "it refuses all traffic to its networks and to addresses outside the cluster"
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
	// warned has the reasons that warnOnce has given.
	warned []string
}

func (r *review) warn(reason, format string, args ...any) {
	r.findings = append(r.findings, Finding{Object: r.object, Parent: r.parent, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (r *review) reject(reason, format string, args ...any) {
	r.warn(reason, format, args...)
	r.findings[len(r.findings)-1].Rejected = true
}

func (r *review) valid(pods map[Link][]*meshpod.Pod) {
	switch spec := r.object.Spec.(type) {
	case *policy.Server:
		server := asServer(r.object)
		r.server(server, pods[server.link()])
	case *policy.AuthorizationPolicy:
		r.authorization(spec)
	case *policy.ServerAuthorization:
		covered := func(server *kinds.Object) bool { return covers(spec, asServer(server)) }
		if !slices.ContainsFunc(r.Objects(kinds.Server, r.object.Namespace), covered) {
			r.reject(ReasonNoMatchingTarget, "spec.server matches no Server in its namespace, so it admits no one")
		}
		r.clients(AccountsOf(spec))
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
		if found, err := r.resolve(target, r.object.Namespace); err != nil {
			r.reject(ReasonNoMatchingTarget, "it admits no one, because its target %v", err)
		} else if found.Kind != kinds.Server && !r.attached(found) {
			r.reject(ReasonNoMatchingTarget, "it admits no one, because its target %s %s is in effect on no Server; see that route's parentRefs",
				target.Kind, target.Name)
		}
	} else if len(r.Objects(kinds.Server, r.object.Namespace)) == 0 {
		r.reject(ReasonNoMatchingTarget, "a policy for a Namespace covers only the ports that a Server selects, and there is no Server")
	}
	if _, err := r.authorizationPolicy(r.object, spec); err != nil {
		r.reject(ReasonUnresolvedRef, "it admits no one, because %v", err)
	}
	r.clients(spec.Spec.RequiredAuthenticationRefs)
}

// attached reports whether a route takes effect on some Server.
func (r *review) attached(route *kinds.Object) bool {
	spec, _ := route.Spec.(policy.Route)
	return slices.ContainsFunc(spec.Parents(), func(ref gatewayv1.ParentReference) bool {
		parent := r.Object(kinds.Server, types.NamespacedName{Namespace: route.Namespace, Name: string(ref.Name)})
		return parent != nil && refersTo(policy.Parent(ref), parent) && slices.Contains(asServer(parent).routeKinds(), route.Kind)
	})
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

// route leaves the parents that are Services and EgressNetworks to package routing.
func (r *review) route(route policy.Route) {
	parents := MeshParents(route)
	for i := range parents {
		r.parent = &parents[i]
		ref := policy.Parent(parents[i])
		if err := ref.ParentMistake(); err != nil {
			r.reject(ReasonNoMatchingParent, "%v", err)
			continue
		} else if !ref.Is(policy.KindServer) {
			continue
		}
		parent, err := r.resolve(ref, r.object.Namespace)
		if err != nil {
			r.reject(ReasonNoMatchingParent, "its parent %v", err)
		} else if server := asServer(parent); !slices.Contains(server.routeKinds(), r.object.Kind) {
			r.reject(ReasonInvalid, "it has no effect on Server %s, whose proxyProtocol is %s; a GRPCRoute needs gRPC, an HTTPRoute "+
				"needs HTTP/1, HTTP/2 or unknown, and other routes need a Service", server.Name, cmp.Or(server.ProxyProtocol, policy.ProtocolUnknown))
		}
	}
	r.parent = nil
	if !policy.IsInbound(route) && !policy.IsOutbound(route) {
		return
	}
	for _, warning := range route.Unused() {
		r.warn(ReasonNoEffect, "%s", warning)
	}
	if len(r.object.UnknownFields) > 0 {
		r.warn(ReasonNoEffect, "this release does not know %s, which therefore has no effect", strings.Join(r.object.UnknownFields, ", "))
	}
}

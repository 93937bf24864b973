// Package kinds is the registry of the custom resources that the mesh acts on. Destination's catalog, the validating webhook,
// the charts' RBAC, check, uninstall and the bundle all follow it. "Adding a kind" in docs/architecture.md lists the steps.
package kinds

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/serviceprofile"
)

// An ID is the name of a kind's CustomResourceDefinition.
type ID string

// The registered kinds.
const (
	ServiceProfile ID = "serviceprofiles.linkerd.io"

	Server                ID = "servers.policy.linkerd.io"
	ServerAuthorization   ID = "serverauthorizations.policy.linkerd.io"
	AuthorizationPolicy   ID = "authorizationpolicies.policy.linkerd.io"
	MeshTLSAuthentication ID = "meshtlsauthentications.policy.linkerd.io"
	NetworkAuthentication ID = "networkauthentications.policy.linkerd.io"
	RateLimit             ID = "httplocalratelimitpolicies.policy.linkerd.io"
	HTTPRoute             ID = "httproutes.policy.linkerd.io"
	EgressNetwork         ID = "egressnetworks.policy.linkerd.io"

	GatewayHTTPRoute ID = "httproutes.gateway.networking.k8s.io"
	GRPCRoute        ID = "grpcroutes.gateway.networking.k8s.io"
	TLSRoute         ID = "tlsroutes.gateway.networking.k8s.io"
	TCPRoute         ID = "tcproutes.gateway.networking.k8s.io"
)

// A Group is an API group, with what the charts say about it.
type Group struct {
	Name string `json:"name"`
	// Installed says that the setup stage brings the group's CRDs, unless another owner's are there.
	Installed bool `json:"installed"`
	// Status says that destination writes the status of the group's objects.
	Status bool `json:"status"`
	// Short goes into the names of the group's aggregated roles and its webhook entry.
	Short string `json:"short"`
	// Noun is what --explain calls the group's objects, and Why is its reason for letting destination read them.
	Noun string `json:"noun"`
	Why  string `json:"why"`
}

// A Kind is a namespaced custom resource.
type Kind struct {
	ID    ID
	Group Group
	Name  string
	// Versions are those that can be decoded, with the preferred one first.
	Versions []string

	decode func(text []byte) (Spec, []string, error)
}

// registry is built once, because Get is called for every object in every answer.
var registry = sync.OnceValue(All)

// All returns every kind.
func All() []Kind {
	profiles := Group{
		Name: serviceprofile.Group, Installed: true, Short: "serviceprofiles",
		Noun: "ServiceProfiles", Why: "tell proxies a Service's routes, retries and splits",
	}
	policies := Group{
		Name: policy.Group, Installed: true, Status: true, Short: "policy",
		Noun: "authorization policies", Why: "tell proxies who may call their pods",
	}
	gateway := Group{
		Name: policy.GatewayGroup, Status: true, Short: "gateway-routes",
		Noun: "Gateway API routes", Why: "tell proxies the routes of Services and Servers",
	}
	alpha, betas := []string{"v1alpha1"}, []string{"v1beta3", "v1beta2", "v1beta1", "v1alpha1"}
	return []Kind{
		{ServiceProfile, profiles, serviceprofile.Kind, []string{serviceprofile.Version}, decoder[serviceprofile.ServiceProfile]},
		{Server, policies, "Server", betas, decoder[policy.Server]},
		{ServerAuthorization, policies, "ServerAuthorization", []string{"v1beta1", "v1alpha1"}, decoder[policy.ServerAuthorization]},
		{AuthorizationPolicy, policies, "AuthorizationPolicy", alpha, decoder[policy.AuthorizationPolicy]},
		{MeshTLSAuthentication, policies, "MeshTLSAuthentication", alpha, decoder[policy.MeshTLSAuthentication]},
		{NetworkAuthentication, policies, "NetworkAuthentication", alpha, decoder[policy.NetworkAuthentication]},
		{RateLimit, policies, "HTTPLocalRateLimitPolicy", alpha, decoder[policy.HTTPLocalRateLimitPolicy]},
		{HTTPRoute, policies, "HTTPRoute", betas, decoder[policy.HTTPRoute]},
		{EgressNetwork, policies, "EgressNetwork", alpha, decoder[policy.EgressNetwork]},
		{GatewayHTTPRoute, gateway, "HTTPRoute", []string{"v1", "v1beta1"}, decoder[policy.HTTPRoute]},
		{GRPCRoute, gateway, "GRPCRoute", []string{"v1", "v1alpha2"}, decoder[policy.GRPCRoute]},
		{TLSRoute, gateway, "TLSRoute", []string{"v1", "v1alpha3", "v1alpha2"}, decoder[policy.TLSRoute]},
		{TCPRoute, gateway, "TCPRoute", []string{"v1", "v1alpha2"}, decoder[policy.TCPRoute]},
	}
}

// Installed returns the kinds whose CRDs the setup stage brings.
func Installed() []Kind {
	return slices.DeleteFunc(All(), func(kind Kind) bool { return !kind.Group.Installed })
}

// Get returns a registered kind.
func Get(id ID) Kind {
	all := registry()
	return all[slices.IndexFunc(all, func(kind Kind) bool { return kind.ID == id })]
}

// Find returns the kind of that group and name, if it is registered.
func Find(group, name string) (Kind, bool) {
	for _, kind := range All() {
		if kind.Group.Name == group && kind.Name == name {
			return kind, true
		}
	}
	return Kind{}, false
}

// Resource returns the kind's plural name in the API.
func (k Kind) Resource() string { return schema.ParseGroupResource(string(k.ID)).Resource }

// Label returns the kind's name in logs and metrics. It has the group, as two groups have HTTPRoutes, but for the name that is released.
func (k Kind) Label() string {
	if k.ID == ServiceProfile {
		return k.Resource()
	}
	return string(k.ID)
}

// GroupVersionKind returns the kind at its preferred version.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.Group.Name, Version: k.Versions[0], Kind: k.Name}
}

// GroupVersionResource returns the kind's resource at its preferred version.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersionKind().GroupVersion().WithResource(k.Resource())
}

package authz

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// serverGrants returns the authorizations of a Server itself. One that is invalid, or has a reference that leads nowhere, is left out.
func (c Cluster) serverGrants(server Server) (grants []*inboundpb.Authz) {
	for _, object := range c.mayApplyTo(server.Object, kinds.ServerAuthorization) {
		if authorization, ok := kinds.Valid[*policy.ServerAuthorization](object); ok && covers(authorization, server) {
			grants = append(grants, c.serverAuthorization(object, authorization))
		}
	}
	return append(grants, c.policyGrants(server.Object, func(target policy.Reference) bool {
		return target.Is(policy.KindNamespace) && target.Name == server.Namespace || refersTo(target, server.Object)
	})...)
}

func covers(authorization *policy.ServerAuthorization, server Server) bool {
	selected, _ := authorization.Spec.Server.Selector.Matches(server.Labels)
	return selected || authorization.Spec.Server.Name == server.Name
}

// policyGrants returns the authorizations of the AuthorizationPolicies on a Server or a route, if their target is wanted.
func (c Cluster) policyGrants(on *kinds.Object, wanted func(policy.Reference) bool) (grants []*inboundpb.Authz) {
	for _, object := range c.mayApplyTo(on, kinds.AuthorizationPolicy) {
		if authorization, ok := kinds.Valid[*policy.AuthorizationPolicy](object); ok && wanted(authorization.Spec.TargetRef) {
			if grant, err := c.authorizationPolicy(object, authorization); err == nil {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}

// kindOf returns the registered kind that a reference names.
func kindOf(ref policy.Reference) kinds.ID {
	switch {
	case ref.Is(policy.KindServer):
		return kinds.Server
	case ref.Is(policy.KindHTTPRoute):
		return kinds.HTTPRoute
	case ref.Is(policy.KindGatewayHTTPRoute):
		return kinds.GatewayHTTPRoute
	case ref.Is(policy.KindGRPCRoute):
		return kinds.GRPCRoute
	case ref.Is(policy.KindMeshTLSAuthentication):
		return kinds.MeshTLSAuthentication
	case ref.Is(policy.KindNetworkAuthentication):
		return kinds.NetworkAuthentication
	}
	return ""
}

// refersTo reports whether a reference that was written in the object's namespace names the object.
func refersTo(ref policy.Reference, object *kinds.Object) bool {
	if ref.Name != object.Name || cmp.Or(ref.Namespace, object.Namespace) != object.Namespace {
		return false
	}
	return kindOf(ref) == object.Kind
}

// resolve returns the object that a reference names, or an error that says why there is none.
func (c Cluster) resolve(ref policy.Reference, from string) (*kinds.Object, error) {
	kind := kindOf(ref)
	key := types.NamespacedName{Namespace: cmp.Or(ref.Namespace, from), Name: ref.Name}
	if c.Setup != nil && c.Setup.Scope != config.ScopeCluster && !c.Setup.Covers(key.Namespace) {
		return nil, fmt.Errorf("%s %s is outside the control plane's scope; copy it into %s", ref.Kind, key, from)
	}
	object := c.Object(kind, key)
	if object == nil && c.Unreadable(kind, key.Namespace) {
		return nil, fmt.Errorf("%s %s cannot be read; a cluster admin must run linkerd upgrade setup", ref.Kind, key)
	}
	if object == nil {
		return nil, fmt.Errorf("%s %s does not exist", ref.Kind, key)
	}
	return object, nil
}

func (c Cluster) authorizationPolicy(object *kinds.Object, authorization *policy.AuthorizationPolicy) (*inboundpb.Authz, error) {
	grant := &inboundpb.Authz{Metadata: metaOf(object), Authentication: anyone(), Networks: wholeNetworks(everywhere())}
	for _, ref := range authorization.Spec.RequiredAuthenticationRefs {
		if ref.Is(policy.KindServiceAccount) {
			grant.Authentication = meshTLS(c.identityOf(ref, object.Namespace))
			continue
		}
		found, err := c.resolve(ref, object.Namespace)
		if err != nil {
			return nil, err
		}
		if !c.require(grant, found) {
			return nil, fmt.Errorf("%s %s is not valid", ref.Kind, found.NamespacedName)
		}
	}
	return grant, nil
}

func (c Cluster) serverAuthorization(object *kinds.Object, authorization *policy.ServerAuthorization) *inboundpb.Authz {
	client := authorization.Spec.Client
	grant := &inboundpb.Authz{Metadata: metaOf(object), Authentication: anyone(), Networks: networksOf(client.Networks)}
	if len(grant.Networks) == 0 {
		grant.Networks = wholeNetworks(c.Networks)
	}
	switch {
	case client.MeshTLS == nil:
	case client.MeshTLS.UnauthenticatedTLS:
		grant.Authentication.Permit = &inboundpb.Authn_MeshTLS{MeshTLS: &inboundpb.Authn_PermitMeshTLS{
			Clients: &inboundpb.Authn_PermitMeshTLS_Unauthenticated{Unauthenticated: &inboundpb.Authn_PermitUnauthenticated{}},
		}}
	default:
		grant.Authentication = meshTLS(c.identitiesOf(client.MeshTLS.Identities, AccountsOf(authorization), object.Namespace)...)
	}
	return grant
}

// AccountsOf returns the serviceAccounts of an authorization as references.
func AccountsOf(authorization *policy.ServerAuthorization) (refs []policy.Reference) {
	if tls := authorization.Spec.Client.MeshTLS; tls != nil {
		for _, account := range tls.ServiceAccounts {
			refs = append(refs, policy.Reference{Kind: "ServiceAccount", Name: account.Name, Namespace: account.Namespace})
		}
	}
	return refs
}

func (c Cluster) identitiesOf(written []string, refs []policy.Reference, from string) []string {
	identities := append([]string{}, written...)
	for _, ref := range refs {
		identities = append(identities, c.identityOf(ref, from))
	}
	return identities
}

// identityOf returns the identity of a ServiceAccount, or the wildcard of a Namespace.
func (c Cluster) identityOf(ref policy.Reference, from string) string {
	if ref.Is(policy.KindNamespace) {
		return c.Identity("*", ref.Name)
	}
	return c.Identity(ref.Name, cmp.Or(ref.Namespace, from))
}

func anyone() *inboundpb.Authn {
	return &inboundpb.Authn{Permit: &inboundpb.Authn_Unauthenticated{Unauthenticated: &inboundpb.Authn_PermitUnauthenticated{}}}
}

// meshTLS admits the clients with those identities, which may start with a wildcard.
func meshTLS(identities ...string) *inboundpb.Authn {
	clients := &inboundpb.Authn_PermitMeshTLS_PermitClientIdentities{}
	for _, identity := range identities {
		if labels := strings.Split(identity, "."); labels[0] == "*" {
			// The empty suffix matches every identity.
			clients.Suffixes = append(clients.Suffixes, &inboundpb.IdentitySuffix{Parts: labels[1:]})
		} else {
			clients.Identities = append(clients.Identities, &inboundpb.Identity{Name: identity})
		}
	}
	return &inboundpb.Authn{Permit: &inboundpb.Authn_MeshTLS{
		MeshTLS: &inboundpb.Authn_PermitMeshTLS{Clients: &inboundpb.Authn_PermitMeshTLS_Identities{Identities: clients}},
	}}
}

func networksOf(written []policy.Network) (networks []*inboundpb.Network) {
	for _, network := range written {
		converted := &inboundpb.Network{Net: ipNetwork(policy.ParseRange(network.CIDR))}
		for _, except := range network.Except {
			converted.Except = append(converted.Except, ipNetwork(policy.ParseRange(except)))
		}
		networks = append(networks, converted)
	}
	return networks
}

// allNetworks is in nearly every authorization, so the messages share it. Nothing modifies a network once it is made.
var allNetworks = sync.OnceValue(func() []*inboundpb.Network { return convertNetworks(everywhere()) })

func wholeNetworks(prefixes []netip.Prefix) []*inboundpb.Network {
	if slices.Equal(prefixes, everywhere()) {
		return slices.Clone(allNetworks())
	}
	return convertNetworks(prefixes)
}

func convertNetworks(prefixes []netip.Prefix) (networks []*inboundpb.Network) {
	for _, prefix := range prefixes {
		networks = append(networks, &inboundpb.Network{Net: ipNetwork(prefix)})
	}
	return networks
}

func ipNetwork(prefix netip.Prefix) *netpb.IPNetwork {
	return &netpb.IPNetwork{Ip: proxyapi.IPAddress(prefix.Addr()), PrefixLen: uint32(prefix.Bits())}
}

// metaOf names an object in the proxy's metrics and logs. Three kinds are in lower case there, as dashboards made for upstream expect.
func metaOf(object *kinds.Object) *metapb.Metadata {
	kind := kinds.Get(object.Kind)
	name := kind.Name
	if object.Kind == kinds.Server || object.Kind == kinds.ServerAuthorization || object.Kind == kinds.AuthorizationPolicy {
		name = strings.ToLower(name)
	}
	return proxyapi.ResourceMeta(kind.Group.Name, name, object.NamespacedName, 0)
}

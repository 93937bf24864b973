// Package randompolicy makes up policy and calls for property tests. Both are drawn from a few names, paths and headers,
// so that they often meet, and often only just miss.
package randompolicy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// Home is the namespace of the callers web and admin, and of the authentications that other namespaces refer to.
// Another caller named web is in Away.
const (
	Home = "shop"
	Away = "other"
)

const (
	linkerd  = "policy.linkerd.io"
	gateway  = "gateway.networking.k8s.io"
	identity = ".serviceaccount.identity.linkerd.cluster.local"
)

type fields = map[string]any

// A Generator writes policy for pods with the label app=api.
type Generator struct {
	*rand.Rand

	// Addresses are the callers' IPv4 addresses.
	Addresses []string
	// Invalid lets in objects that the CRDs accept and the webhook would refuse.
	Invalid bool

	objects []string
}

// Manifest returns the objects that were made since it was last called.
func (g *Generator) Manifest() string {
	text := strings.Join(g.objects, "")
	g.objects = nil
	return text
}

// Pick returns one of the choices.
func Pick[T any](g *Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *Generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *Generator) faulty(n int) bool { return g.Invalid && g.oneIn(n) }

func (g *Generator) oneOrTwo(item func() any) (items []any) {
	for range 1 + g.IntN(2) {
		items = append(items, item())
	}
	return items
}

// add returns a reference to the new object.
func (g *Generator) add(apiVersion, kind, namespace, name string, spec fields) fields {
	text, _ := json.Marshal(fields{ // The fields hold only what JSON can.
		"apiVersion": apiVersion, "kind": kind, "spec": spec,
		"metadata": fields{"namespace": namespace, "name": name, "labels": fields{"name": name}},
	})
	g.objects = append(g.objects, "---\n"+string(text)+"\n")
	group, _, _ := strings.Cut(apiVersion, "/")
	return fields{"group": group, "kind": kind, "name": name}
}

// Namespace adds an authorization for all the Servers of a namespace.
func (g *Generator) Namespace(namespace string) {
	g.authorize(namespace, "all", fields{"kind": "Namespace", "name": namespace}, g.identityRef(namespace, "all"))
}

// Port adds the policy of one port, whose name is p and its number. It returns the name of the Server, or "" if there is none,
// and the protocol that the port is most likely called in.
func (g *Generator) Port(namespace string, port int) (server, protocol string) {
	if g.oneIn(8) {
		return "", "http"
	}
	server = fmt.Sprint("s", port)
	speaks := Pick(g, "unknown", "unknown", "unknown", "HTTP/1", "HTTP/1", "HTTP/2", "gRPC", "gRPC", "gRPC", "opaque", "TLS")
	spec := fields{"podSelector": fields{"matchLabels": fields{"app": "api"}}, "proxyProtocol": speaks,
		"port": Pick[any](g, port, fmt.Sprint("p", port))}
	version := Pick(g, "v1beta1", "v1beta2", "v1beta3")
	if g.oneIn(3) {
		version, spec["accessPolicy"] = "v1beta3",
			Pick(g, "audit", "audit", "all-authenticated", "cluster-authenticated", "cluster-unauthenticated")
		if g.faulty(8) {
			spec["accessPolicy"] = "everyone"
		}
	}
	ref := g.add(linkerd+"/"+version, "Server", namespace, server, spec)
	if g.oneIn(2) {
		g.authorizeSomeone(namespace, server, ref)
	}
	if g.oneIn(3) {
		g.serverAuthorization(namespace, server)
	}
	if g.oneIn(6) {
		g.add(linkerd+"/v1alpha1", "HTTPLocalRateLimitPolicy", namespace, server,
			fields{"targetRef": ref, "total": fields{"requestsPerSecond": 10000}})
	}
	for i := range Pick(g, 0, 1, 2, 3, 4) {
		name := fmt.Sprintf("%s-r%d", server, i)
		if route := g.route(namespace, name, ref, speaks == "gRPC"); !g.oneIn(4) {
			g.authorizeSomeone(namespace, name, route)
		}
	}
	return server, map[string]string{"unknown": "http", "HTTP/1": "http", "HTTP/2": "http2", "gRPC": "grpc", "opaque": "tcp",
		"TLS": "tcp"}[speaks]
}

func (g *Generator) authorize(namespace, name string, target fields, authentications ...any) {
	g.add(linkerd+"/v1alpha1", "AuthorizationPolicy", namespace, name,
		fields{"targetRef": target, "requiredAuthenticationRefs": append([]any{}, authentications...)})
}

func (g *Generator) authorizeSomeone(namespace, name string, target fields) {
	var refs []any
	if !g.oneIn(3) {
		refs = append(refs, g.identityRef(namespace, name))
	}
	if g.oneIn(3) {
		refs = append(refs, g.authentication("NetworkAuthentication", namespace, name, fields{"networks": g.networks()}))
	}
	if g.faulty(15) {
		refs = append(refs, g.account(), g.account())
	}
	g.authorize(namespace, name, target, refs...)
}

func (g *Generator) account() fields {
	return fields{"kind": "ServiceAccount", "name": Pick(g, "web", "web", "admin"), "namespace": Pick(g, Home, Home, Away)}
}

func (g *Generator) identities() []any {
	return g.oneOrTwo(func() any {
		return Pick(g, "*", "*."+Home+identity, "*."+Away+identity, "web."+Home+identity, "admin."+Home+identity, "*.cluster.local",
			"*.example.com")
	})
}

func (g *Generator) identityRef(namespace, name string) fields {
	switch g.IntN(7) {
	case 0:
		return fields{"group": linkerd, "kind": "MeshTLSAuthentication", "name": "missing"}
	case 1, 2:
		return g.account()
	case 3, 4:
		return g.authentication("MeshTLSAuthentication", namespace, name, fields{"identities": g.identities()})
	}
	return g.authentication("MeshTLSAuthentication", namespace, name, fields{"identityRefs": g.oneOrTwo(func() any {
		return Pick(g, g.account(), fields{"kind": "Namespace", "name": Pick(g, Home, Away)})
	})})
}

func (g *Generator) authentication(kind, namespace, name string, spec fields) fields {
	place := Pick(g, namespace, namespace, Home)
	ref := g.add(linkerd+"/v1alpha1", kind, place, namespace+"-"+name, spec)
	ref["namespace"] = place
	return ref
}

func (g *Generator) networks() []any {
	return g.oneOrTwo(func() any {
		if g.faulty(15) {
			return fields{"cidr": "10.0.0.0/8", "except": []string{"192.0.2.0/24"}}
		}
		one, other := Pick(g, g.Addresses...), Pick(g, g.Addresses...)
		return Pick(g, fields{"cidr": one}, fields{"cidr": one + "/31"}, fields{"cidr": one + "/16", "except": []string{one}},
			fields{"cidr": "0.0.0.0/0", "except": []string{one + "/32", other + "/31"}}, fields{"cidr": "::/0"})
	})
}

func (g *Generator) serverAuthorization(namespace, server string) {
	account := g.account()
	delete(account, "kind")
	client := Pick(g, fields{"unauthenticated": true}, fields{"meshTLS": fields{"unauthenticatedTLS": true}},
		fields{"meshTLS": fields{"identities": g.identities()}}, fields{"meshTLS": fields{"serviceAccounts": []any{account}}})
	if g.oneIn(2) {
		client["networks"] = g.networks()
	}
	g.add(linkerd+"/v1beta1", "ServerAuthorization", namespace, server, fields{
		"client": client, "server": Pick(g, fields{"name": server}, fields{"selector": fields{"matchLabels": fields{"name": server}}}),
	})
}

package routing

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/serviceprofile"
)

// The reasons of a finding, besides those of package authz.
const (
	ReasonConflicted      = "RouteReasonConflicted"
	ReasonHiddenByProfile = "HiddenByServiceProfile"
	ReasonBackendNotFound = string(gatewayv1.RouteReasonBackendNotFound)
	ReasonInvalidKind     = string(gatewayv1.RouteReasonInvalidKind)
	ReasonNoTraffic       = "AllWeightsZero"
	ReasonMatchesNothing  = "MatchesNothing"
	ReasonSeveralPorts    = "SeveralPorts"
	ReasonNetworkOverlap  = "EgressReasonNetworkOverlap"
	reasonTooLarge        = authz.ReasonTooLarge
)

// Review returns the findings about a namespace's EgressNetworks, and about its routes on Services and EgressNetworks.
// Package authz reports the objects that are not valid.
func (m Mesh) Review(namespace string) []authz.Finding {
	r := &review{Mesh: m, client: Client{Namespace: namespace}, built: map[parentPort]*builder{}}
	for _, kind := range append(RouteKinds(), kinds.EgressNetwork) {
		for _, r.object = range slices.SortedFunc(slices.Values(m.Objects(kind, namespace)), kinds.ByAge) {
			if egress, ok := kinds.Valid[*policy.EgressNetwork](r.object); ok {
				r.ref = nil
				r.egressNetwork(egress)
			}
			if route, ok := r.object.Spec.(policy.Route); ok && len(r.object.Faults) == 0 {
				r.route(route)
			}
		}
	}
	return r.findings
}

type parentPort struct {
	Parent
	port uint16
}

// A review gathers the findings about one namespace.
type review struct {
	Mesh

	client Client
	// built holds the policy of each port, which many routes may share.
	built    map[parentPort]*builder
	object   *kinds.Object
	ref      *gatewayv1.ParentReference
	findings []authz.Finding
}

func (r *review) warn(reason, format string, args ...any) {
	r.findings = append(r.findings, authz.Finding{Object: r.object, Parent: r.ref, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (r *review) reject(reason, format string, args ...any) {
	r.warn(reason, format, args...)
	r.findings[len(r.findings)-1].Rejected = true
}

func (r *review) egressNetwork(egress *policy.EgressNetwork) {
	for _, warning := range egress.Warnings(egress.Namespace) {
		r.warn(authz.ReasonNoEffect, "%s", warning)
	}
	r.egressAnnotations(egress)
	for _, network := range egress.Spec.Networks {
		whole := policy.ParseRange(network.CIDR)
		covered := func(cluster netip.Prefix) bool {
			return whole.Bits() <= cluster.Bits() && whole.Overlaps(cluster) && !slices.ContainsFunc(network.Except, func(text string) bool {
				except := policy.ParseRange(text)
				return except.Bits() <= cluster.Bits() && except.Overlaps(cluster)
			})
		}
		if i := slices.IndexFunc(r.Networks, covered); i >= 0 {
			r.warn(ReasonNetworkOverlap, "%s includes the cluster's network %s. It does not apply to the pods and Services in the control plane's "+
				"scope, but does to any others there; if that is not meant, list the range under except", network.CIDR, r.Networks[i])
		}
	}
}

func (r *review) route(route policy.Route) {
	for _, ref := range route.Parents() {
		parent, ok := ParentOf(ref, r.object.Namespace)
		if !ok {
			continue
		}
		r.ref = &ref
		earlier := len(r.findings)
		ports := r.portsOf(parent)
		if len(ports) > 0 {
			r.attachment(parent, ports)
		}
		rejected := slices.ContainsFunc(r.findings[earlier:], func(finding authz.Finding) bool { return finding.Rejected })
		if !rejected && !parent.Egress {
			r.reach(route, parent, ports)
		}
		r.backends(route, parent, rejected)
	}
}

// portsOf returns the policies of the ports that the parentRef selects. If there are none, it says why.
func (r *review) portsOf(parent Parent) (ports []*builder) {
	if !r.Sees(parent.Namespace) {
		r.reject(authz.ReasonOutsideScope, "its parent %s is outside the control plane's scope", parent)
		return nil
	}
	if parent.Egress {
		return r.egressPort(parent)
	}
	switch service := r.RoutedService(parent.Key); {
	case service == nil:
		r.reject(authz.ReasonNoMatchingParent, "its parent %s does not exist", parent)
	case !service.HasIP:
		r.reject(authz.ReasonNoMatchingParent, "its parent %s is headless or an ExternalName, so clients dial other addresses; "+
			"use a Service with a cluster IP", parent)
	default:
		for _, port := range service.Ports {
			if selects(*r.ref, parent, port) {
				ports = append(ports, r.build(parent, port.Number, func() *builder { return r.planService(r.client, parent.Key, port.Number).forService() }))
			}
		}
		if len(ports) == 0 {
			r.reject(authz.ReasonNoMatchingParent, "its parent %s has no TCP port with the number and the sectionName in parentRefs", parent)
		}
	}
	return ports
}

func (r *review) egressPort(parent Parent) []*builder {
	network, foreign := r.Object(kinds.EgressNetwork, parent.Key), parent.Namespace != r.client.Namespace
	switch {
	case network == nil:
		r.reject(authz.ReasonNoMatchingParent, "its parent %s does not exist", parent)
	case len(network.Faults) > 0:
		r.reject(authz.ReasonNoMatchingParent, "its parent %s is not valid", parent)
	case foreign && (parent.Namespace != policy.EgressNamespace || len(r.Objects(kinds.EgressNetwork, r.client.Namespace)) > 0):
		r.reject(authz.ReasonNoMatchingParent, "its parent %s does not apply to this namespace's pods; those follow their own namespace's "+
			"EgressNetworks, or else those in %s", parent, policy.EgressNamespace)
	default:
		port := uint16(ptr.Deref(r.ref.Port, 0))
		return []*builder{r.build(parent, port, func() *builder { return r.planEgress(r.client, network, port, false).forEgress(network, nil) })}
	}
	return nil
}

func (r *review) build(parent Parent, port uint16, start func() *builder) *builder {
	key := parentPort{parent, port}
	if r.built[key] == nil {
		r.built[key] = start()
		r.built[key].policy()
	}
	return r.built[key]
}

// attachment rejects a route that takes effect on none of its ports. That some of a Service's ports speak another protocol is no fault.
func (r *review) attachment(parent Parent, ports []*builder) {
	if profile := ports[0].profile; profile != nil {
		r.reject(ReasonHiddenByProfile, "ServiceProfile %s/%s takes the place of every route on %s; to use this route, "+
			"delete the profile, and restart the clients that linkerd check then names", profile.Namespace, profile.Name, parent)
		return
	}
	effective := slices.ContainsFunc(ports, func(port *builder) bool { return port.excluded[r.object].reason == "" })
	neverFits := !slices.ContainsFunc(ports, func(port *builder) bool { return port.excluded[r.object].reason != authz.ReasonInvalid })
	for _, port := range ports {
		switch why := port.excluded[r.object]; {
		case why.reason == "", why.reason == authz.ReasonInvalid && !neverFits:
		case !effective:
			r.reject(why.reason, "it has no effect, because %s", why.message)
		default:
			r.warn(why.reason, "it has no effect on one port, because %s", why.message)
		}
	}
	if !effective || parent.Egress || parent.Namespace != r.client.Namespace {
		return
	}
	if namespaces := r.hiddenFrom(parent.Key); len(namespaces) > 0 {
		r.warn(ReasonHiddenByProfile, "clients in %s follow their own ServiceProfile %s in place of this route",
			strings.Join(namespaces, ", "), r.host(parent.Key))
	}
}

// hiddenFrom returns the namespaces that have a ServiceProfile in place of a Service's routes.
func (m Mesh) hiddenFrom(service Key) []string {
	return slices.DeleteFunc(slices.Clone(m.Namespaces(kinds.ServiceProfile)), func(namespace string) bool {
		profile, _ := kinds.Valid[*serviceprofile.ServiceProfile](m.Object(kinds.ServiceProfile, Key{Namespace: namespace, Name: m.host(service)}))
		return !Hides(profile)
	})
}

func (r *review) backends(route policy.Route, parent Parent, rejected bool) {
	for i, refs := range route.Backends() {
		weighted := false
		for _, ref := range refs {
			effect := "its share of the traffic fails"
			if rejected || ptr.Deref(ref.Weight, 1) == 0 {
				effect = noShare
			}
			weighted = weighted || ptr.Deref(ref.Weight, 1) > 0
			if problem := r.checkBackend(parent, uint16(ptr.Deref(r.ref.Port, 0)), r.object, ref); problem.reason != "" {
				r.warn(problem.reason, "spec.rules[%d]: %s, so %s", i, problem.message, effect)
			}
		}
		if len(refs) > 0 && !weighted && !rejected {
			r.warn(ReasonNoTraffic, "spec.rules[%d]: every backend has the weight 0, so its traffic fails; give one a weight", i)
		}
	}
}

const noShare = "it would fail any traffic that it got"

// IsUnresolved reports whether a finding is about a backend, and belongs in the condition ResolvedRefs.
func IsUnresolved(finding authz.Finding) bool {
	return finding.Reason == ReasonBackendNotFound || finding.Reason == ReasonInvalidKind
}

// FailsTraffic reports whether a finding means that the traffic of a rule fails.
func FailsTraffic(finding authz.Finding) bool {
	return finding.Reason == ReasonNoTraffic || finding.Reason == ReasonMatchesNothing ||
		IsUnresolved(finding) && !strings.HasSuffix(finding.Message, noShare)
}

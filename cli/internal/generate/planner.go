package generate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/proxyapi"
)

// The access policies that have names here. The others are told apart by their two halves, as in cluster-authenticated.
const (
	audit = "audit"
	deny  = "deny"
	open  = "all-unauthenticated"
)

func needsIdentity(accessPolicy string) bool {
	return strings.HasSuffix(accessPolicy, "-authenticated")
}

func needsCluster(accessPolicy string) bool { return strings.HasPrefix(accessPolicy, "cluster-") }

// A planner decides, port by port, which objects to add to a namespace's policy.
type planner struct {
	Options

	current *policies.Policy
	pods    []*pod
	groups  []*group

	// taken holds the names that a new object may not have.
	taken map[string]bool
	// objects are those that an earlier run generated, and then the new ones.
	objects []*kinds.Object
	notes   []string
	// unauthorized holds, by Server, the callers that enforcing it would refuse.
	unauthorized map[string][]string
}

func newPlanner(current *policies.Policy, pods []*pod, options Options) *planner {
	p := &planner{Options: options, current: current, taken: namesIn(current.All), unauthorized: map[string][]string{}}
	p.pods = slices.SortedFunc(slices.Values(pods), func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })
	p.groups = groupsOf(p.pods)
	for _, object := range current.All {
		if p.generated(object) {
			p.objects = append(p.objects, object)
		}
	}
	return p
}

// generated reports whether an object comes from an earlier run, and can be printed again as it is.
func (p *planner) generated(object *kinds.Object) bool {
	return object.Namespace == p.Namespace && object.Labels[labelServer] != "" && slices.Contains(written(), object.Kind) &&
		object.Err() == nil
}

func (p *planner) port(g *group, port uint16) {
	// Servers may cover only some of a workload's pods, as one does that selects a version.
	var governing []*kinds.Object
	ungoverned := 0
	for _, pod := range g.pods {
		switch server, ok := authz.ServerOf(p.current, pod.Pod, port); {
		case !ok:
			ungoverned++
		case slices.Contains(governing, server.Object):
		case !p.generated(server.Object):
			governing = append(governing, server.Object)
			p.notef("Port %d of %s is left as it is, because it has the Server %s.", port, g, server.Name)
		default:
			governing = append(governing, server.Object)
			p.extend(g, pod, port, server)
		}
	}
	if len(governing) == 0 {
		p.newServer(g, port)
	} else if ungoverned > 0 {
		p.notef("Server %s selects only some pods of %s. The others get no Server for port %d, as it would overlap.", governing[0].Name, g, port)
	}
	if callers := g.callers(port, refused); len(callers) > 0 {
		p.notef("Port %d of %s has refused %s. A refused call is given no authorization.", port, g, p.describe(callers))
	}
}

// newServer gives a port that has no Server one that admits whom the port admits today, and authorizes those who called.
func (p *planner) newServer(g *group, port uint16) {
	today := p.defaultPolicy(g.pods[0], port)
	callers := g.callers(port, allowed)
	if obstacle := p.obstacle(g, port, today); obstacle != "" && len(callers) > 0 {
		p.notef("Port %d of %s gets no Server, because %s.", port, g, obstacle)
		return
	}
	// The counts go back to the start of each proxy, when the policy may have been laxer.
	if callers = p.admissible(callers, today); len(callers) == 0 {
		p.notef("Port %d of %s gets no Server, because no call to it was seen that its default policy, %s, admits.", port, g, today)
		return
	}
	name := p.freeName(g.name, "-"+strconv.Itoa(int(port)))
	accessPolicy := today
	if today == open {
		accessPolicy = audit
	}
	server := p.server(name, g.selector, port, accessPolicy)
	// A policy for the whole Namespace, or for Servers by label, takes effect on a port once that has a Server.
	if others := authorizations(p.current.With(server), g.pods[0], port); len(others) > 0 {
		other := others[0].GetMetadata().GetResource().GetName()
		if accessPolicy != audit {
			p.notef("Port %d of %s gets no Server, because the authorization %s would then apply to it, and may admit more than %s does.",
				port, g, other, today)
			return
		}
		p.notef("The authorization %s covers Server %s too, so its clients stay admitted when that is enforced.", other, name)
	}
	if accessPolicy != audit && !p.Enforce {
		p.notef("Server %s keeps its port's policy, %s, because audit mode would admit more.", name, today)
	}
	p.objects = append(p.objects, server)
	p.authorize(name, name, callers, today)
}

func (p *planner) defaultPolicy(pod *pod, port uint16) string {
	return p.current.Inbound(authz.Port{Pod: pod.Pod, Number: port}).GetLabels()["name"]
}

// obstacle says why no Server can stand for exactly this port of these pods, or returns "".
func (p *planner) obstacle(g *group, port uint16, today string) string {
	if len(g.selector) == 0 {
		return "its pods have no label that is sure to last; give them app.kubernetes.io/name"
	}
	selector := labels.SelectorFromValidatedSet(g.selector)
	for _, pod := range p.pods {
		switch member := slices.Contains(g.pods, pod); {
		case !member && selector.Matches(labels.Set(pod.Labels)):
			return "the labels " + g.selector.String() + " also select pod " + pod.Name + "; give its pods an app.kubernetes.io/name of their own"
		case member && p.defaultPolicy(pod, port) != today:
			return "its pods differ in their default policy; try again when their rollout is over"
		case member && p.current.Settings.Assumed != "" && p.contradicts(pod):
			return "the default policy of pod " + pod.Name + " has changed, and you may not read the mesh's settings; restart the pod"
		}
	}
	return ""
}

// contradicts reports whether a proxy has applied another default policy than the one that the settings give it.
func (p *planner) contradicts(pod *pod) bool {
	for series := range pod.Counts {
		if _, governed := authz.ServerOf(p.current, pod.Pod, series.Port); governed || series.DefaultPolicy == "" {
			continue
		}
		if series.DefaultPolicy != p.defaultPolicy(pod, series.Port) && series.DefaultPolicy != pod.Proxy.Policy {
			return true
		}
	}
	return false
}

// admissible keeps the callers that an access policy admits, and whose identities a policy would take literally.
func (p *planner) admissible(callers []string, accessPolicy string) []string {
	return slices.DeleteFunc(callers, func(identity string) bool {
		if identity == "" || accessPolicy == deny {
			return accessPolicy == deny || needsIdentity(accessPolicy)
		}
		spiffe := strings.HasPrefix(identity, "spiffe://")
		if !spiffe && len(validation.IsDNS1123Subdomain(identity)) > 0 {
			p.notef("The identity %q cannot be written in a policy, and is left out.", identity)
			return true
		}
		return spiffe && needsIdentity(accessPolicy) // The default policies admit no SPIFFE ID as an identity.
	})
}

// extend authorizes the callers that have come since a generated Server was applied. What is stored may have been reviewed
// and narrowed, so they get objects of their own, and --enforce gives them none.
func (p *planner) extend(g *group, governed *pod, port uint16, server authz.Server) {
	granted := authorizations(p.current, governed, port)
	callers := g.callers(port, func(series inspect.Series) bool {
		// A meshed caller must not depend on the networks of the unmeshed ones, which are meant to be narrowed.
		byNetwork := !p.Enforce && series.Identity != "" && strings.HasSuffix(series.Authorization, unmeshedSuffix)
		return series.Server == server.Name && allowed(series) && (series.Authorization == "" || byNetwork)
	})
	// An enforced Server admits no one by its accessPolicy, and so gets no new caller.
	callers = slices.DeleteFunc(p.admissible(callers, cmp.Or(server.AccessPolicy, deny)), func(identity string) bool {
		known := slices.ContainsFunc(granted, func(grant *inboundpb.Authz) bool { return covers(grant, identity) })
		if known && identity == "" {
			p.notef("Server %s has admitted clients with no proxy only because it is not enforced. Check that its networks hold them.", server.Name)
		}
		return known
	})
	switch {
	case len(callers) == 0:
	case p.Enforce:
		p.unauthorized[server.Name] = append(p.unauthorized[server.Name], callers...)
	default:
		p.notef("Server %s has had calls from %s since it was applied, and the output authorizes them.", server.Name, p.describe(callers))
		p.authorize(server.Name, p.freeName(server.Name, ""), callers, server.AccessPolicy)
	}
}

// authorizations returns what the policy objects grant on a port, apart from its accessPolicy.
func authorizations(policy *policies.Policy, pod *pod, port uint16) []*inboundpb.Authz {
	return slices.DeleteFunc(policy.Inbound(authz.Port{Pod: pod.Pod, Number: port}).GetAuthorizations(), func(grant *inboundpb.Authz) bool {
		return grant.GetMetadata().GetResource() == nil
	})
}

// covers reports whether an authorization is meant for a caller. The metrics give no address to hold against its networks,
// so one that goes by networks alone is not taken to cover a meshed caller.
func covers(grant *inboundpb.Authz, identity string) bool {
	if identity == "" || grant.GetAuthentication().GetMeshTLS() == nil {
		return identity == "" && grant.GetAuthentication().GetMeshTLS() == nil
	}
	network := grant.GetNetworks()[0].GetNet()
	inside, _ := proxyapi.ParseTCPAddress(&netpb.TcpAddress{Ip: network.GetIp()})
	alone := &inboundpb.Server{
		Protocol:       &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Opaque_{Opaque: &inboundpb.ProxyProtocol_Opaque{}}},
		Authorizations: []*inboundpb.Authz{{Authentication: grant.GetAuthentication(), Networks: []*inboundpb.Network{{Net: network}}}},
	}
	return authz.Decide(alone, authz.Call{Identity: identity, IP: inside.Addr()}).Outcome == authz.Allowed
}

// Package profiles answers what a proxy asks of an address or a name before it connects: its ServiceProfile, or its one endpoint.
package profiles

import (
	"cmp"
	"net"
	"strconv"
	"strings"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/outbound"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceprofile"
)

// The retry budget of a ServiceProfile that sets none.
const (
	defaultRetryRatio       = 0.2
	defaultRetriesPerSecond = 10
	defaultRetryTTL         = 10 * time.Second
)

// Profile returns the answer to a question.
func Profile(view catalog.View, q outbound.Question) *destinationpb.DestinationProfile {
	if !q.Addr.IsValid() {
		return byName(view, q)
	}
	holder, addr := view.At(q.Addr)
	switch {
	case holder.Service != nil:
		if _, declared := holder.Service.Port(addr.Port()); !declared {
			return &destinationpb.DestinationProfile{}
		}
		return byClusterIP(view, q.Client, target.Name{Service: holder.Service.Key, Port: addr.Port()})
	case holder.Pod == nil:
		opaque := outbound.Mesh(view).ExternalIsOpaque(q.Client, addr, view.Settings.OpaqueByDefault(addr.Port()))
		return &destinationpb.DestinationProfile{OpaqueProtocol: opaque}
	}
	return &destinationpb.DestinationProfile{
		OpaqueProtocol: endpoints.OpaqueAddress(view, holder.Pod, addr.Port()), Endpoint: endpoints.New(view, holder.Pod, addr).Address(view.Settings),
	}
}

// byName answers an ingress proxy, which routes only HTTP by name.
func byName(view catalog.View, q outbound.Question) *destinationpb.DestinationProfile {
	if service := view.Service(q.Service); q.Instance != "" && service != nil {
		if found := endpoints.ResolveService(view, service, q.Name).Usable(endpoints.Client{}); len(found) > 0 {
			opaque := found[0].Opaque() || endpoints.OpaqueService(view, service, q.Port)
			return &destinationpb.DestinationProfile{Endpoint: found[0].Address(view.Settings), OpaqueProtocol: opaque}
		}
	}
	return serviceProfile(view, q.Client, q.Name)
}

// byClusterIP serves two sorts of proxy with one message.
//
// When traffic to an address starts, a proxy follows the profile if that has a name and a route or a backend, and otherwise the policy.
// It keeps to its choice while the traffic flows. So the name is given only where the profile has routes, which a policy cannot
// carry in full. And there is always a backend, since a proxy that chose the profile earlier would fail every TCP connection without one.
func byClusterIP(view catalog.View, client routing.Client, n target.Name) *destinationpb.DestinationProfile {
	profile := serviceProfile(view, client, n)
	// The proxy of stable-2.14 finds the endpoints for TCP only by the name, and a backend would hide the routes from it.
	if client.Stable {
		return profile
	}
	if len(profile.GetRoutes()) == 0 || profile.GetOpaqueProtocol() {
		profile.FullyQualifiedName = ""
	}
	if len(profile.GetDstOverrides()) == 0 {
		profile.DstOverrides = []*destinationpb.WeightedDst{
			{Authority: n.Authority(view.Settings.ClusterDomain), Weight: routing.EvenWeight, BackendRef: n.Meta()},
		}
	}
	return profile
}

// serviceProfile describes a name. It need not be a Service's: a split needs only a profile.
func serviceProfile(view catalog.View, client routing.Client, n target.Name) *destinationpb.DestinationProfile {
	mesh := outbound.Mesh(view)
	profile := &destinationpb.DestinationProfile{
		FullyQualifiedName: n.Host(view.Settings.ClusterDomain), ParentRef: n.Meta(), OpaqueProtocol: mesh.ServiceIsOpaque(client, n.Service, n.Port),
	}
	if stored := mesh.Profile(client, n.Service, profile.GetFullyQualifiedName()); stored != nil {
		key := catalog.Key{Namespace: stored.Namespace, Name: stored.Name}
		profile.ProfileRef = proxyapi.ResourceMeta(serviceprofile.Group, serviceprofile.Kind, key, 0)
		applySpec(view, profile, stored, n.Port)
	}
	return profile
}

// applySpec adds a ServiceProfile that has passed validation.
func applySpec(view catalog.View, profile *destinationpb.DestinationProfile, stored *serviceprofile.ServiceProfile, port uint16) {
	spec := &stored.Spec
	profile.RetryBudget = &destinationpb.RetryBudget{
		RetryRatio: defaultRetryRatio, MinRetriesPerSecond: defaultRetriesPerSecond, Ttl: durationpb.New(defaultRetryTTL),
	}
	if budget := spec.RetryBudget; budget != nil {
		profile.RetryBudget = &destinationpb.RetryBudget{
			RetryRatio: budget.RetryRatio, MinRetriesPerSecond: budget.MinRetriesPerSecond, Ttl: duration(budget.TTL),
		}
	}
	for _, route := range spec.Routes {
		converted := &destinationpb.Route{
			Condition: requestMatch(route.Condition), IsRetryable: route.IsRetryable, Timeout: duration(route.Timeout),
			MetricsLabels: map[string]string{"route": proxyapi.LabelValue(route.Name)},
		}
		for _, class := range route.ResponseClasses {
			converted.ResponseClasses = append(converted.ResponseClasses,
				&destinationpb.ResponseClass{Condition: responseMatch(class.Condition), IsFailure: class.IsFailure})
		}
		profile.Routes = append(profile.Routes, converted)
	}
	for _, dst := range spec.DstOverrides {
		host, ownPort := dst.Backend(stored.Namespace, view.Settings.ClusterDomain)
		authority := net.JoinHostPort(host, cmp.Or(ownPort, strconv.Itoa(int(port))))
		if weight := uint32(dst.Weight.MilliValue()); weight > 0 {
			profile.DstOverrides = append(profile.DstOverrides, &destinationpb.WeightedDst{Authority: authority, Weight: weight})
		}
	}
}

// duration returns nil for none.
func duration(text string) *durationpb.Duration {
	if parsed, err := time.ParseDuration(text); err == nil && parsed > 0 {
		return durationpb.New(parsed)
	}
	return nil
}

func requestMatch(match *serviceprofile.RequestMatch) *destinationpb.RequestMatch {
	var all []*destinationpb.RequestMatch
	for i := range match.All {
		all = append(all, requestMatch(&match.All[i]))
	}
	if len(match.Any) > 0 {
		options := &destinationpb.RequestMatch_Seq{}
		for i := range match.Any {
			options.Matches = append(options.Matches, requestMatch(&match.Any[i]))
		}
		all = append(all, &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_Any{Any: options}})
	}
	if match.Not != nil {
		all = append(all, &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_Not{Not: requestMatch(match.Not)}})
	}
	if match.Method != "" {
		all = append(all, &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_Method{Method: proxyapi.HTTPMethod(match.Method)}})
	}
	if match.PathRegex != "" {
		// The proxy only puts ^ and $ around the text, which would leave "/a|/b" open at one end of each branch.
		path := &destinationpb.PathMatch{Regex: "^(?:" + strings.TrimSpace(match.PathRegex) + ")$"}
		all = append(all, &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_Path{Path: path}})
	}
	if len(all) == 1 {
		return all[0]
	}
	return &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_All{All: &destinationpb.RequestMatch_Seq{Matches: all}}}
}

func responseMatch(match *serviceprofile.ResponseMatch) *destinationpb.ResponseMatch {
	var all []*destinationpb.ResponseMatch
	for i := range match.All {
		all = append(all, responseMatch(&match.All[i]))
	}
	if len(match.Any) > 0 {
		options := &destinationpb.ResponseMatch_Seq{}
		for i := range match.Any {
			options.Matches = append(options.Matches, responseMatch(&match.Any[i]))
		}
		all = append(all, &destinationpb.ResponseMatch{Match: &destinationpb.ResponseMatch_Any{Any: options}})
	}
	if match.Not != nil {
		all = append(all, &destinationpb.ResponseMatch{Match: &destinationpb.ResponseMatch_Not{Not: responseMatch(match.Not)}})
	}
	if match.Status != nil {
		codes := &destinationpb.HttpStatusRange{}
		codes.Min, codes.Max = match.Status.Bounds()
		all = append(all, &destinationpb.ResponseMatch{Match: &destinationpb.ResponseMatch_Status{Status: codes}})
	}
	if len(all) == 1 {
		return all[0]
	}
	return &destinationpb.ResponseMatch{Match: &destinationpb.ResponseMatch_All{All: &destinationpb.ResponseMatch_Seq{Matches: all}}}
}

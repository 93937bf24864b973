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
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/serviceprofile"
)

// The retry budget of a ServiceProfile that sets none.
const (
	defaultRetryRatio       = 0.2
	defaultRetriesPerSecond = 10
	defaultRetryTTL         = 10 * time.Second
)

// A Question has the client's namespace, where a ServiceProfile outranks the Service's own.
type Question struct {
	target.Target

	ClientNamespace string
}

// Profile returns the answer to a question.
func Profile(view catalog.View, q Question) *destinationpb.DestinationProfile {
	if !q.Addr.IsValid() {
		service := view.Service(q.Service)
		if q.Instance != "" && service != nil {
			if found := endpoints.ResolveService(view, service, q.Name).Usable(""); len(found) > 0 {
				opaque := found[0].Opaque() || endpoints.OpaqueService(view, service, q.Port)
				return &destinationpb.DestinationProfile{Endpoint: found[0].Address(view.Settings), OpaqueProtocol: opaque}
			}
		}
		return serviceProfile(view, service, q.Name, q.ClientNamespace)
	}
	holder, addr := view.At(q.Addr)
	if holder.Service != nil {
		if _, declared := holder.Service.Port(addr.Port()); !declared {
			return &destinationpb.DestinationProfile{}
		}
		return serviceProfile(view, holder.Service, target.Name{Service: holder.Service.Key, Port: addr.Port()}, q.ClientNamespace)
	}
	profile := &destinationpb.DestinationProfile{OpaqueProtocol: endpoints.OpaqueAddress(view, holder.Pod, addr.Port())}
	if holder.Pod != nil {
		profile.Endpoint = endpoints.New(view, holder.Pod, addr).Address(view.Settings)
	}
	return profile
}

// serviceProfile describes a name. Its Service may be nil: a split needs only a profile.
func serviceProfile(view catalog.View, service *catalog.Service, n target.Name, clientNamespace string) *destinationpb.DestinationProfile {
	profile := &destinationpb.DestinationProfile{
		FullyQualifiedName: n.Host(view.Settings.ClusterDomain), ParentRef: n.Meta(),
		OpaqueProtocol: service != nil && endpoints.OpaqueService(view, service, n.Port),
	}
	for _, namespace := range []string{clientNamespace, n.Service.Namespace} {
		key := catalog.Key{Namespace: namespace, Name: profile.FullyQualifiedName}
		if stored, ok := kinds.Valid[*serviceprofile.ServiceProfile](view.Object(kinds.ServiceProfile, key)); ok {
			profile.ProfileRef = proxyapi.ResourceMeta(serviceprofile.Group, serviceprofile.Kind, key, 0)
			applySpec(view, profile, stored, n.Port)
			break
		}
	}
	if len(profile.DstOverrides) == 0 {
		// A proxy chooses between profile and policy when traffic starts, and keeps to that while it flows.
		// Naming the Service as its own backend makes it choose the profile, so one created later applies at once.
		profile.DstOverrides = []*destinationpb.WeightedDst{{Authority: n.Authority(view.Settings.ClusterDomain), Weight: endpoints.EvenWeight, BackendRef: n.Meta()}}
	}
	return profile
}

// applySpec adds a ServiceProfile that has passed validation.
func applySpec(view catalog.View, profile *destinationpb.DestinationProfile, stored *serviceprofile.ServiceProfile, port uint16) {
	spec := &stored.Spec
	if _, opaque := spec.OpaquePorts[uint32(port)]; opaque {
		profile.OpaqueProtocol = true
	}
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

package destination

import (
	"cmp"
	"net"
	"strconv"
	"strings"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/serviceprofile"
)

// The retry budget of a ServiceProfile that sets none.
const (
	defaultRetryRatio       = 0.2
	defaultRetriesPerSecond = 10
	defaultRetryTTL         = 10 * time.Second
)

// A profileQuestion has the client's namespace, where a ServiceProfile outranks the Service's own.
type profileQuestion struct {
	target
	clientNamespace string
}

func (s *server) profile(view catalog.View, q profileQuestion) *destinationpb.DestinationProfile {
	if !q.addr.IsValid() {
		service := view.Service(q.service)
		if q.instance != "" && service != nil {
			if found := s.resolveService(view, service, q.name).usable(""); len(found) > 0 {
				opaque := found[0].transport == meshOpaque || opaqueService(view, service, q.port)
				return &destinationpb.DestinationProfile{Endpoint: s.weightedAddr(found[0]), OpaqueProtocol: opaque}
			}
		}
		return s.serviceProfile(view, service, q.name, q.clientNamespace)
	}
	holder, addr := view.At(q.addr)
	if holder.Service != nil {
		if _, declared := holder.Service.Port(addr.Port()); !declared {
			return &destinationpb.DestinationProfile{}
		}
		return s.serviceProfile(view, holder.Service, name{service: holder.Service.Key, port: addr.Port()}, q.clientNamespace)
	}
	profile := &destinationpb.DestinationProfile{OpaqueProtocol: opaqueAddress(view, holder.Pod, addr.Port())}
	if holder.Pod != nil {
		profile.Endpoint = s.weightedAddr(newEndpoint(view, holder.Pod, addr))
	}
	return profile
}

// serviceProfile describes a name. Its Service may be nil: a split needs only a profile.
func (s *server) serviceProfile(view catalog.View, service *catalog.Service, n name, clientNamespace string) *destinationpb.DestinationProfile {
	profile := &destinationpb.DestinationProfile{
		FullyQualifiedName: s.host(n), ParentRef: serviceMeta(n),
		OpaqueProtocol: service != nil && opaqueService(view, service, n.port),
	}
	for _, namespace := range []string{clientNamespace, n.service.Namespace} {
		key := catalog.Key{Namespace: namespace, Name: profile.FullyQualifiedName}
		if spec := view.Profile(key); spec != nil {
			profile.ProfileRef = resourceMeta(serviceprofile.Group, serviceprofile.Kind, key, 0)
			s.applySpec(profile, spec, namespace, n.port)
			break
		}
	}
	if len(profile.DstOverrides) == 0 {
		// A proxy chooses between profile and policy when traffic starts, and keeps to that while it flows.
		// Naming the Service as its own backend makes it choose the profile, so one created later applies at once.
		profile.DstOverrides = []*destinationpb.WeightedDst{{Authority: s.authority(n), Weight: evenWeight, BackendRef: serviceMeta(n)}}
	}
	return profile
}

// applySpec adds a ServiceProfile that has passed validation.
func (s *server) applySpec(profile *destinationpb.DestinationProfile, spec *serviceprofile.Spec, namespace string, port uint16) {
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
			MetricsLabels: map[string]string{"route": labelValue(route.Name)},
		}
		for _, class := range route.ResponseClasses {
			converted.ResponseClasses = append(converted.ResponseClasses,
				&destinationpb.ResponseClass{Condition: responseMatch(class.Condition), IsFailure: class.IsFailure})
		}
		profile.Routes = append(profile.Routes, converted)
	}
	for _, dst := range spec.DstOverrides {
		host, ownPort := dst.Backend(namespace, s.settings().ClusterDomain)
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
		all = append(all, &destinationpb.RequestMatch{Match: &destinationpb.RequestMatch_Method{Method: httpMethod(match.Method)}})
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

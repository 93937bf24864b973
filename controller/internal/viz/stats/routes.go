package stats

import (
	"cmp"
	"context"
	"slices"

	"example.com/linkerd/internal/viz/metricsapi"
)

// A route is the key of a RouteStat.
type route struct {
	object                metricsapi.Object
	kind, namespace, name string
	// One of these says where the route is: at a Service, at a pod's port, or at an EgressNetwork.
	address       address
	port          int
	egressNetwork string
}

func compareRoutes(a, b route) int {
	text := func(r route) []string { return []string{r.address.port, r.egressNetwork, r.name, r.kind, r.namespace} }
	return cmp.Or(compareObjects(a.object, b.object), compareObjects(a.address.service, b.address.service),
		cmp.Compare(a.port, b.port), slices.Compare(text(a), text(b)))
}

// profileRoute returns the route of a result of route_response_total.
func profileRoute(object metricsapi.Object, result labels) route {
	key := route{object: object, address: addressOf(result.get("dst")), kind: metricsapi.KindServiceProfile, name: result.get("rt_route")}
	if key.name == "" {
		key.kind, key.name = metricsapi.KindDefault, metricsapi.DefaultRoute
	}
	return key
}

// policyRoute returns the route that a result's route labels name, without saying where it is.
// A ServiceProfile's route has the same key here as in profileRoute, so the clients on both of the proxy's paths share one row.
func policyRoute(object metricsapi.Object, result labels) route {
	key := route{object: object, kind: result.get("route_kind"), name: result.get("route_name")}
	switch key.kind {
	case metricsapi.KindDefault:
		key.name = metricsapi.DefaultRoute
	case metricsapi.KindServiceProfile:
	default:
		key.namespace = result.get("route_namespace")
	}
	return key
}

type routeRow struct {
	metricsapi.RouteStat

	tally   tally
	latency latency
	// coarse is from a histogram with few buckets, and stands in where there is no latency.
	coarse latency
	// backends are where a client's proxy sent the route's requests.
	backends []address
	// blind says that some requests were counted without their gRPC status, and unsure that the success rate is therefore unknown.
	blind, unsure bool
	// share is the share under mutual TLS, where the tally lacks it.
	share *float64
}

type routeRows = rows[route, routeRow]

// Routes describes the routes that proxies have seen. A Service's are as its meshed clients see them, after retries.
func (r *Reader) Routes(ctx context.Context, q metricsapi.Query) ([]metricsapi.RouteStat, error) {
	b := r.newBatch(ctx, q)
	read := b.servedRoutes
	if q.Kind == metricsapi.KindService || q.Outbound || q.To != nil {
		read = b.calledRoutes
	}
	found, err := read(ctx, q)
	if err != nil {
		return nil, err
	}
	stats := []metricsapi.RouteStat{}
	for _, row := range found.sorted(compareRoutes, func(key route, row *routeRow) bool {
		row.finish(key, q, r.ClusterDomain)
		return key.object.Name != "" && q.Matches(key.object)
	}) {
		stats = append(stats, row.RouteStat)
	}
	return stats, nil
}

func (r *routeRow) finish(key route, q metricsapi.Query, clusterDomain string) {
	r.Object, r.Kind, r.Route, r.RouteNamespace, r.Port, r.EgressNetwork = key.object, key.kind, key.name, key.namespace, key.port, key.egressNetwork
	if service := key.address.service; service.Name != "" {
		r.Authority = service.Name + "." + service.Namespace + ".svc." + clusterDomain + ":" + key.address.port
	}
	if r.tally.requests == 0 {
		return
	}
	if r.latency[0] == nil && r.coarse[0] != nil {
		r.latency, r.CoarseLatency = upperBounds(r.coarse), true
	}
	r.Traffic = r.tally.traffic(q.Window, r.latency)
	r.MTLSShare = cmp.Or(r.MTLSShare, r.share)
	if r.unsure {
		r.SuccessRate = nil
	}
}

// upperBounds replaces each estimate by the top of its bucket. Within so wide a bucket, 1ms would be estimated as 12ms.
func upperBounds(estimates latency) (bounds latency) {
	buckets := []float64{25, 50, 100, 250, 500, 1000, 10000}
	for i, estimate := range estimates {
		if estimate != nil {
			n, _ := slices.BinarySearch(buckets, *estimate)
			bounds[i] = new(max(*estimate, buckets[min(n, len(buckets)-1)]))
		}
	}
	return bounds
}

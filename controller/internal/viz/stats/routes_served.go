package stats

import (
	"context"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// sampleNoise is how far two counters of the same requests may differ, as a share, through Prometheus's estimates alone.
const sampleNoise = 0.02

// served holds an object's routes as its proxies count them. They count every request by its port and the route of its Server,
// and once more by the route of a ServiceProfile if the request names a Service in full.
type served struct {
	byPort, byProfile routeRows
}

// servedRoutes finishes the batch, and returns the routes that the query's objects served.
func (b *batch) servedRoutes(_ context.Context, q metricsapi.Query) (routeRows, error) {
	l, servers, objects := level(q.Kind), b.job(scrape.ProxyJob).on("", own(q)), map[metricsapi.Object]served{}
	of := func(object metricsapi.Object) served {
		if _, ok := objects[object]; !ok {
			objects[object] = served{routeRows{}, routeRows{}}
		}
		return objects[object]
	}
	byPort := with(with(l.labels(""), "target_port"), routeLabels()...)
	atPort := func(result labels, refused bool) *routeRow {
		if isProbe(result) {
			return &routeRow{}
		}
		key := policyRoute(l.object(result, ""), result)
		switch {
		case key.kind != metricsapi.KindDefault && key.kind != "":
			key.namespace = key.object.Namespace
		case refused:
			key.kind, key.name = metricsapi.KindDefault, metricsapi.RefusedRoute
		}
		key.port = result.number("target_port")
		return of(key.object).byPort.at(key)
	}
	b.count(servers.and(inbound), "response_total", with(byPort, "classification", mutualLabel), func(result labels, n float64) {
		t := &atPort(result, false).tally
		t.addResponses(result, n)
		t.addEncryption(isMutual(result), n)
	})
	b.refusals(servers, with(byPort, mutualLabel), func(result labels, v verdict, n float64) {
		if !v.opaque {
			atPort(result, true).tally.addRefusals(v, isMutual(result), n)
		}
	})
	b.latencies(servers.and(inbound), responseLatency, byPort, func(result labels) *latency { return &atPort(result, false).latency })

	byProfile := with(l.labels(""), "dst", "rt_route")
	atProfile := func(result labels) *routeRow {
		key := profileRoute(l.object(result, ""), result)
		return of(key.object).byProfile.at(key)
	}
	b.count(servers.and(inbound), "route_response_total", with(byProfile, "classification"),
		func(result labels, n float64) { atProfile(result).tally.addResponses(result, n) })
	b.latencies(servers.and(inbound), "route_"+responseLatency, byProfile, func(result labels) *latency { return &atProfile(result).latency })
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	found := routeRows{}
	for object, s := range objects {
		s.merge(object, found)
	}
	return found, nil
}

// merge takes every named route, and the default rows from one set of series only, so that those count no request twice.
func (s served) merge(object metricsapi.Object, into routeRows) {
	var answered, profiled tally
	hasServerRoutes := false
	for key, row := range s.byPort {
		if key.name != metricsapi.RefusedRoute {
			answered.add(&row.tally)
		}
		hasServerRoutes = hasServerRoutes || key.kind != metricsapi.KindDefault && row.tally.requests > 0
	}
	for _, row := range s.byProfile {
		profiled.add(&row.tally)
		row.share = answered.mtlsShare()
	}
	defaultsByPort := hasServerRoutes || profiled.requests == 0
	for key, row := range s.byPort {
		if key.name != metricsapi.DefaultRoute || defaultsByPort {
			into[key] = row
		}
	}
	for key, row := range s.byProfile {
		if key.kind != metricsapi.KindDefault || !defaultsByPort {
			into[key] = row
		}
	}
	// What is left did not name a Service, so the proxy matched it against no profile.
	if rest := answered.requests - profiled.requests; !defaultsByPort && rest >= max(1, sampleNoise*answered.requests) {
		row := into.at(route{object: object, kind: metricsapi.KindDefault, name: metricsapi.DefaultRoute})
		row.tally.requests, row.tally.successes, row.share = rest, answered.successes-profiled.successes, answered.mtlsShare()
	}
}

package stats

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// A client's proxy sends each request along one of two paths, and counts it only there: in route_response_total if it follows a
// ServiceProfile, and otherwise in the series of these families.
const (
	httpFamily, grpcFamily = "outbound_http_route_", "outbound_grpc_route_"
	requestStatuses        = "request_statuses_total"
)

func policyFamilies() []string { return []string{httpFamily, grpcFamily} }

// policyStatusLabels are those that addPolicyResponses reads, besides routeLabels.
func policyStatusLabels() []string { return []string{"http_status", "grpc_status", "error"} }

// addPolicyResponses adds a result of requestStatuses. Those have no classification, so this applies the proxy's own default.
func (t *tally) addPolicyResponses(result labels, n float64) {
	httpStatus, grpcStatus := result.get("http_status"), result.get("grpc_status")
	failed := result.get("error") != "" || strings.HasPrefix(httpStatus, "5") ||
		slices.Contains([]string{"UNKNOWN", "DEADLINE_EXCEEDED", "PERMISSION_DENIED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"}, grpcStatus)
	if isEgressDenial(result) {
		t.requests += n
		t.markRefused(denied, n)
		return
	}
	t.addAnswers(n, !failed, httpStatus, grpcStatus)
}

// A link is the calls to one port of a Service, from one object or from all.
type link struct {
	from    metricsapi.Object
	address address
}

type linkRow struct {
	tally   tally
	latency latency
	// routes counts those that sent requests along the link, and wanted says that it leads to the query's To.
	routes int
	wanted bool
}

// calledRoutes finishes the batch, and returns the routes that the query's objects called, or by which its Services were called.
func (b *batch) calledRoutes(ctx context.Context, q metricsapi.Query) (routeRows, error) {
	ofService, proxies := q.Kind == metricsapi.KindService, b.job(scrape.ProxyJob)
	from, to, g := level(q.Kind), anyWorkload, leg{from: own(q)}
	by := from.labels("")
	if ofService {
		from, g, by = anyWorkload, leg{to: own(q)}, nil
	}
	if q.To != nil {
		to = level(q.To.Kind)
	}
	found, f := b.countCalledRoutes(q, by), b.flows(from, to, g)

	links := rows[link, linkRow]{}
	linkOf := func(from metricsapi.Object, to address) *linkRow {
		if ofService {
			return links.at(link{address: to})
		}
		return links.at(link{from, to})
	}
	b.latencies(g.sent(proxies), responseLatency, with(by, "authority"),
		func(result labels) *latency {
			return &linkOf(from.object(result, ""), addressOf(result.get("authority"))).latency
		})
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	if err := f.settle(ctx); err != nil {
		return nil, err
	}
	for key, t := range f.tallies {
		row := linkOf(key.from, key.address)
		row.tally.add(t)
		row.wanted = row.wanted || q.To != nil && t.active() && (matches(*q.To, key.to) || matches(*q.To, key.address.service))
	}

	used := map[route][]*linkRow{}
	for key, row := range found {
		if len(row.backends) == 0 && key.egressNetwork == "" {
			row.backends = []address{key.address}
		}
		for _, backend := range row.backends {
			along := linkOf(key.object, backend)
			used[key] = append(used[key], along)
			if row.tally.requests > 0 {
				along.routes++
			}
		}
	}
	for key, row := range found {
		row.complete(used[key])
		if q.To != nil && !matches(*q.To, key.address.service) && !slices.ContainsFunc(used[key], func(l *linkRow) bool { return l.wanted }) {
			delete(found, key)
		}
	}
	return found, nil
}

// countCalledRoutes reads the series of both paths. by names the callers, and is empty if the rows are those of Services.
func (b *batch) countCalledRoutes(q metricsapi.Query, by []string) routeRows {
	found, l, proxies := routeRows{}, level(q.Kind), b.job(scrape.ProxyJob)
	profiles, policies := proxies.and(outbound).on("", own(q)), proxies.and(`parent_kind=~"Service|`+kindEgressNetwork+`"`).on("", own(q))
	if q.Kind == metricsapi.KindService {
		profiles, policies = proxies.and(outbound), proxies.and(`parent_kind="Service"`).in("parent_namespace", q.Namespace)
		if q.Namespace != "" {
			profiles = profiles.and("dst=~" + strconv.Quote(`.+\.`+regexp.QuoteMeta(q.Namespace)+`\.svc\..+`))
		}
	}
	at := func(key route) *routeRow {
		if q.Kind == metricsapi.KindService {
			key.object = key.address.service
		}
		return found.at(key)
	}

	byProfile := with(by, "dst", "rt_route")
	profile := func(result labels) *routeRow { return at(profileRoute(l.object(result, ""), result)) }
	b.count(profiles, "route_response_total", with(byProfile, statusLabels()...), func(result labels, n float64) { profile(result).tally.addResponses(result, n) })
	b.latencies(profiles, "route_"+responseLatency, byProfile, func(result labels) *latency { return &profile(result).latency })

	byPolicy := slices.Concat(by, addressLabels("parent_"), routeLabels(), []string{"route_namespace"})
	policy := func(result labels) *routeRow {
		key := policyRoute(l.object(result, ""), result)
		if key.address = addressIn(result, "parent_"); result.get("parent_kind") == kindEgressNetwork {
			key.egressNetwork = result.get("parent_name")
		}
		return at(key)
	}
	for _, family := range policyFamilies() {
		b.count(policies, family+requestStatuses, with(byPolicy, policyStatusLabels()...), func(result labels, n float64) {
			row := policy(result)
			row.tally.addPolicyResponses(result, n)
			row.blind = row.blind || n > 0 && result.get("http_status") == "200"
		})
		b.count(policies, family+"backend_requests_total", with(byPolicy, addressLabels("backend_")...), func(result labels, n float64) {
			if backend := addressIn(result, "backend_"); n > 0 && backend.service.Name != "" && !slices.Contains(policy(result).backends, backend) {
				policy(result).backends = append(policy(result).backends, backend)
			}
		})
		b.latencies(policies, family+"backend_response_duration_seconds", byPolicy, func(result labels) *latency { return &policy(result).coarse })
	}
	return found
}

// complete adds what the series by route lack, from the series by endpoint of the links that the route used.
func (r *routeRow) complete(links []*linkRow) {
	var all tally
	alone := true
	for _, l := range links {
		all.add(&l.tally)
		alone = alone && l.routes == 1
	}
	r.share = all.mtlsShare()
	if alone && len(links) == 1 && r.latency[0] == nil {
		r.latency = links[0].latency
	}
	// An HTTP route sees a failed gRPC call as a 200. The link knows better, but not by route.
	if r.blind && all.grpcErrors > 0 {
		if r.unsure = !alone; alone {
			scale := r.tally.requests / all.requests
			r.tally.successes, r.tally.refused, r.tally.limited = all.successes*scale, all.refused*scale, all.limited*scale
			return
		}
	}
	for kind, s := range all.suspects {
		if s.count > 0 {
			r.tally.confirm(refusal(kind), s.confirmed/s.count)
		}
	}
}

package stats

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// A decision is the key of an AuthzStat. What it lacks has no name.
type decision struct {
	object                                  metricsapi.Object
	port                                    int
	identity                                string
	outcome                                 metricsapi.Outcome
	server, route, authorization, rateLimit metricsapi.PolicyRef
	opaque                                  bool
}

func compareDecisions(a, b decision) int {
	text := func(d decision) []string {
		return []string{d.server.Name, d.route.Name, d.route.Kind, d.identity, string(d.outcome), d.authorization.Name, d.authorization.Kind, d.rateLimit.Name}
	}
	return cmp.Or(compareObjects(a.object, b.object), cmp.Compare(a.port, b.port), slices.Compare(text(a), text(b)))
}

type authzRow struct {
	metricsapi.AuthzStat

	tally tally
}

// Authz describes what the servers' proxies did with each caller's requests and connections in the window.
func (r *Reader) Authz(ctx context.Context, q metricsapi.Query) ([]metricsapi.AuthzStat, error) {
	b, l, found := r.newBatch(ctx, q), level(q.Kind), rows[decision, authzRow]{}
	servers, by := b.job(scrape.ProxyJob).on("", own(q)), with(l.labels(""), "target_port", "client_id")
	for _, prefix := range []string{"srv_", "route_", "authz_", "ratelimit_"} {
		by = with(by, prefix+"kind", prefix+"name")
	}
	at := func(result labels, outcome metricsapi.Outcome, opaque bool) *tally {
		ref := func(prefix string) metricsapi.PolicyRef {
			return metricsapi.PolicyRef{Kind: strings.ToLower(result.get(prefix + "kind")), Name: result.get(prefix + "name")}
		}
		return &found.at(decision{
			object: l.object(result, ""), port: result.number("target_port"), identity: result.get("client_id"), outcome: outcome, opaque: opaque,
			server: ref("srv_"), route: ref("route_"), authorization: ref("authz_"), rateLimit: ref("ratelimit_"),
		}).tally
	}
	b.refusals(servers, by, func(result labels, v verdict, n float64) { at(result, v.outcome, v.opaque).requests += n })
	if !q.RefusedOnly {
		// The proxy's counter of allowed requests includes those that it then rate-limited, and its responses do not.
		b.count(servers.and(inbound), "response_total", with(by, "classification"),
			func(result labels, n float64) { at(result, metricsapi.Allowed, false).addResponses(result, n) })
		b.count(servers, "inbound_tcp_authz_allow_total", by, func(result labels, n float64) { at(result, metricsapi.Allowed, true).requests += n })
	}
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	stats := []metricsapi.AuthzStat{}
	for _, row := range found.sorted(compareDecisions, func(d decision, row *authzRow) bool { return row.finish(d, q) }) {
		stats = append(stats, row.AuthzStat)
	}
	return stats, nil
}

// finish completes a row, and reports whether it belongs in the answer.
func (r *authzRow) finish(d decision, q metricsapi.Query) bool {
	optional := func(ref metricsapi.PolicyRef) *metricsapi.PolicyRef {
		if ref.Name == "" {
			return nil
		}
		return &ref
	}
	r.AuthzStat = metricsapi.AuthzStat{
		Object: d.object, Port: d.port, Identity: d.identity, Outcome: d.outcome, Opaque: d.opaque,
		Server: d.server, Route: optional(d.route), Authorization: optional(d.authorization), RateLimit: optional(d.rateLimit),
		Count: whole(r.tally.requests), Rate: perSecond(r.tally.requests, q.Window),
	}
	if account, ok := accountOf(d.identity); ok {
		r.Caller = &account
	}
	if d.outcome == metricsapi.Allowed && !d.opaque {
		r.SuccessRate = share(r.tally.successes, r.tally.requests)
	}
	return r.Count > 0 && q.Matches(d.object)
}

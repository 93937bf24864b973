package stats

import (
	"strings"

	"example.com/linkerd/internal/viz/metricsapi"
)

const kindEgressNetwork = "EgressNetwork"

// egressCalls are calls to addresses outside the mesh's sight, as the series by route have them. Those alone can name
// the host, and alone count a call that an EgressNetwork refused.
type egressCalls rows[edge, tally]

func isEgress(result labels) bool {
	return result.get("parent_kind") == kindEgressNetwork || strings.HasPrefix(result.get("parent_name"), "egress")
}

// isEgressDenial recognises the route that follows all others in an EgressNetwork whose policy is Deny.
func isEgressDenial(result labels) bool {
	return result.get("route_kind") == metricsapi.KindDefault && strings.HasSuffix(result.get("route_name"), "deny")
}

func (b *batch) egress(callers selector, l level) egressCalls {
	found := rows[edge, tally]{}
	callers = callers.and(`parent_kind=~"` + kindEgressNetwork + `|default"`)
	by := with(l.labels(""), "parent_kind", "parent_name", "hostname")
	count := func(s selector, metric string, by []string, add func(*tally, labels, float64)) {
		b.count(s, metric, by, func(result labels, n float64) {
			if isEgress(result) && n > 0 {
				t := found.at(edge{from: l.object(result, ""), host: result.get("hostname")})
				t.plaintext = true
				add(t, result, n)
			}
		})
	}
	for _, family := range policyFamilies() {
		count(callers, family+requestStatuses, with(with(by, routeLabels()...), policyStatusLabels()...), func(t *tally, result labels, n float64) {
			t.addPolicyResponses(result, n)
			t.addEncryption(false, n)
		})
	}
	count(callers.and(`hostname!=""`), "outbound_tls_route_open_total", by, func(t *tally, _ labels, n float64) { t.opened += n })
	for _, metric := range []string{"outbound_tls_route_close_total", "outbound_tcp_route_close_total"} {
		count(callers.and(`error="forbidden"`), metric, by, func(t *tally, _ labels, n float64) { t.refusedConnections += n })
	}
	return egressCalls(found)
}

// splitByHost moves a caller's requests from its one edge to unnamed addresses to an edge for each host. The connections that
// carried them stay, as the proxy counts those without a name.
func (calls egressCalls) splitByHost(edges rows[edge, edgeRow]) {
	for key, t := range calls {
		if t.requests > 0 {
			edges.at(edge{from: key.from}).tally.requestCounts = requestCounts{}
		}
	}
	for key, t := range calls {
		edges.at(key).tally.add(t)
	}
}

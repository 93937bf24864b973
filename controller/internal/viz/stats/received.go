package stats

import (
	"fmt"

	"example.com/linkerd/internal/viz/metricsapi"
)

// A verdict is a counter of the calls that a server's proxy turned away.
type verdict struct {
	metric  string
	outcome metricsapi.Outcome
	// opaque says that it counts connections. Otherwise it counts the requests of one refusal.
	opaque  bool
	refusal refusal
}

func verdicts() []verdict {
	return []verdict{
		{metric: "inbound_http_authz_deny_total", outcome: metricsapi.Denied, refusal: denied},
		{metric: "inbound_http_route_not_found_total", outcome: metricsapi.NoRoute, refusal: noRoute},
		{metric: "inbound_http_local_ratelimit_total", outcome: metricsapi.RateLimited, refusal: rateLimited},
		{metric: "inbound_tcp_authz_deny_total", outcome: metricsapi.Denied, opaque: true},
		{metric: "inbound_tcp_authz_terminate_total", outcome: metricsapi.Terminated, opaque: true},
	}
}

// refusals calls found with each count of calls that were turned away.
func (b *batch) refusals(servers selector, by []string, found func(labels, verdict, float64)) {
	for _, v := range verdicts() {
		b.count(servers, v.metric, by, func(result labels, n float64) {
			if n > 0 {
				found(result, v, n)
			}
		})
	}
}

// routeLabels are those that isProbe reads.
func routeLabels() []string { return []string{"route_kind", "route_name"} }

// isProbe goes by the kind too, since a user's route of the same name must not hide its traffic.
func isProbe(result labels) bool {
	return result.get("route_kind") == metricsapi.KindDefault && result.get("route_name") == "probe"
}

func isMutual(result labels) bool { return result.get(mutualLabel) == "true" }

// An entrance is a port of an object, as callers with a mesh identity or those without one use it.
type entrance struct {
	object metricsapi.Object
	port   int
	mutual bool
}

type arrivals struct {
	tally

	// probed says that the kubelet sends HTTP requests to the port.
	probed bool
	// asked says that some other request came, answered or not.
	asked bool
	// forwarded says that a connection was passed on without being read as HTTP, and held that one stayed open for the whole window.
	forwarded, held bool
}

// hadCaller tells plaintext callers from the kubelet, whose connections the proxy counts among theirs.
func (a *arrivals) hadCaller() bool {
	switch {
	case a.asked, a.held, a.requests > 0, a.refusedConnections > 0:
		return true
	case a.probed:
		// A TCP probe closes before the proxy has detected a protocol, so it is not forwarded.
		return a.forwarded
	}
	// A TCP probe carries no data.
	return a.bytes() > 0
}

// received reads what the selected proxies took in, and returns a function that gives each object's tally once the batch has finished.
func (b *batch) received(servers selector, l level) func() rows[metricsapi.Object, tally] {
	found := rows[entrance, arrivals]{}
	at := func(result labels) *arrivals {
		return found.at(entrance{l.object(result, ""), result.number("target_port"), isMutual(result)})
	}
	by := with(l.labels(""), "target_port", mutualLabel)
	byRoute := with(by, routeLabels()...)

	b.count(servers.and(inbound), "response_total", with(byRoute, "classification"), func(result labels, n float64) {
		if !isProbe(result) {
			at(result).addResponses(result, n)
			at(result).addEncryption(isMutual(result), n)
		}
	})
	b.refusals(servers, byRoute, func(result labels, v verdict, n float64) {
		if !isProbe(result) {
			at(result).addRefusals(v, isMutual(result), n)
		}
	})
	// The proxy forgets request_total when it is idle, and a repeat of the same burst would then look like no change. It keeps this counter.
	b.count(servers.and(plainInbound), "inbound_http_authz_allow_total", byRoute, func(result labels, n float64) {
		a := at(result)
		a.probed, a.asked = a.probed || isProbe(result), a.asked || !isProbe(result) && n > 0
	})
	b.count(servers.and(plainInbound), "inbound_tcp_authz_allow_total", by, func(result labels, n float64) { at(result).forwarded = n > 0 })

	connections := servers.and(inbound, `peer="src"`)
	open := connections.and(plainInbound).of("tcp_open_connections")
	b.total(fmt.Sprintf("min_over_time(%s[%s]) > 0 and %[1]s offset %[2]s > 0", open, b.seconds()), by, func(result labels, _ float64) { at(result).held = true })
	b.connections(connections, by, "tcp_read_bytes_total", "tcp_write_bytes_total",
		func(result labels) (*tally, bool) { return &at(result).tally, isMutual(result) })

	return func() rows[metricsapi.Object, tally] {
		objects := rows[metricsapi.Object, tally]{}
		for key, a := range found {
			if a.plaintext = !key.mutual && a.hadCaller(); key.mutual || a.plaintext {
				objects.at(key.object).add(&a.tally)
			}
		}
		return objects
	}
}

// connections adds the TCP figures of some series to the tallies that at returns, along with whether a result is under mutual TLS.
func (b *batch) connections(s selector, by []string, clientBytes, serverBytes string, at func(labels) (*tally, bool)) {
	add := func(field func(*tally) *float64, areBytes bool) func(labels, float64) {
		return func(result labels, n float64) {
			t, mutual := at(result)
			*field(t) += n
			t.plaintext = t.plaintext || !mutual && n > 0
			if mutual && areBytes {
				t.mutualBytes += n
			}
		}
	}
	b.total(s.of("tcp_open_connections"), by, add(func(t *tally) *float64 { return &t.open }, false))
	b.count(s, "tcp_open_total", by, add(func(t *tally) *float64 { return &t.opened }, false))
	b.count(s, clientBytes, by, add(func(t *tally) *float64 { return &t.clientBytes }, true))
	b.count(s, serverBytes, by, add(func(t *tally) *float64 { return &t.serverBytes }, true))
}

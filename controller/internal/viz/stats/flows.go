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

const (
	// maxAccountLookups bounds the lists of pods that one answer takes. Further callers are told apart only by namespace.
	maxAccountLookups = 50
	// agreement is how near a server's count of refusals must come to its clients' for the two to be of the same requests.
	// They are sampled at different moments, so they are seldom equal.
	agreement = 0.75
)

// An address is a port of a Service.
type address struct {
	service metricsapi.Object
	port    string
}

func serviceNamed(namespace, name string) metricsapi.Object {
	if name == "" {
		return metricsapi.Object{}
	}
	return metricsapi.Object{Namespace: namespace, Kind: metricsapi.KindService, Name: name}
}

// addressOf reads [POD.]SERVICE.NAMESPACE.svc.DOMAIN[:PORT]. The proxy leaves out the port if that is 80.
func addressOf(authority string) address {
	host, port, hasPort := strings.Cut(authority, ":")
	if !hasPort {
		port = "80"
	}
	parts := strings.Split(host, ".")
	for i := 2; i < len(parts); i++ {
		if parts[i] == "svc" {
			return address{serviceNamed(parts[i-1], parts[i-2]), port}
		}
	}
	return address{}
}

// addressIn reads the labels that begin with "parent_" or "backend_".
func addressIn(result labels, prefix string) address {
	if result.get(prefix+"kind") != "Service" {
		return address{}
	}
	return address{serviceNamed(result.get(prefix+"namespace"), result.get(prefix+"name")), result.get(prefix + "port")}
}

func addressLabels(prefix string) []string {
	return []string{prefix + "kind", prefix + "namespace", prefix + "name", prefix + "port"}
}

// accountOf reads ACCOUNT.NAMESPACE.serviceaccount.identity.DOMAIN. The account's name may have dots.
func accountOf(identity string) (metricsapi.Object, bool) {
	name, _, ok := strings.Cut(identity, ".serviceaccount.identity.")
	dot := strings.LastIndexByte(name, '.')
	if !ok || dot <= 0 {
		return metricsapi.Object{}, false
	}
	return metricsapi.Object{Namespace: name[dot+1:], Kind: metricsapi.KindServiceAccount, Name: name[:dot]}, true
}

// A leg picks the calls from some objects to others. An empty pattern stands for all.
type leg struct {
	from, to metricsapi.Object
	// notFrom is a namespace whose calls another leg has.
	notFrom string
}

func (g leg) callers(proxies selector) selector {
	if g.notFrom != "" {
		proxies = proxies.and(scrape.Namespace + "!=" + strconv.Quote(g.notFrom))
	}
	return proxies.on("", g.from)
}

// sent selects the leg's series at the clients.
func (g leg) sent(proxies selector) selector {
	return g.callers(proxies).and(outbound).on(peerPrefix, g.to)
}

// received selects, at the servers, the series that include the leg's.
func (g leg) received(proxies selector) selector {
	identities := func(namespace string) string {
		return strconv.Quote(`.+\.` + regexp.QuoteMeta(namespace) + `\.serviceaccount\.identity\..+`)
	}
	servers := proxies.in(scrape.Namespace, g.to.Namespace).and(`client_id!=""`)
	if g.from.Namespace != "" {
		servers = servers.and("client_id=~" + identities(g.from.Namespace))
	}
	if g.notFrom != "" {
		servers = servers.and("client_id!~" + identities(g.notFrom))
	}
	return servers
}

// A flow is what one object sent to another by one name. Its to has no name if that is not a pod in scope.
type flow struct {
	from, to  metricsapi.Object
	authority string
	// address is empty for calls to a pod's or an outside address.
	address address
	// undelivered says that the Service had no endpoint to take the requests.
	undelivered bool
}

// A complaint is one kind of refusal of one caller, as the server counts it.
type complaint struct {
	account, server metricsapi.Object
	verdict         verdict
}

// flows are calls as their clients' proxies count them, corrected by the servers' counts of refusals.
type flows struct {
	reader     *Reader
	from, to   level
	tallies    rows[flow, tally]
	complaints map[complaint]float64
	// unmatched are the complaints that no client's proxy reports.
	unmatched []complaint
}

// sent adds the requests and connections of a client's series to the tallies that at returns.
func (b *batch) sent(clients selector, by []string, at func(labels) *tally) {
	by = with(by, "tls")
	b.count(clients, "response_total", with(by, statusLabels()...), func(result labels, n float64) {
		at(result).addResponses(result, n)
		at(result).addEncryption(result.get("tls") == "true", n)
	})
	b.connections(clients.and(`peer="dst"`), by, "tcp_write_bytes_total", "tcp_read_bytes_total",
		func(result labels) (*tally, bool) { return at(result), result.get("tls") == "true" })
}

// flows reads the calls of some legs. Call settle once the batch has finished.
func (b *batch) flows(from, to level, legs ...leg) *flows {
	f := &flows{reader: b.reader, from: from, to: to, tallies: rows[flow, tally]{}, complaints: map[complaint]float64{}}
	proxies := b.job(scrape.ProxyJob)
	for _, g := range legs {
		b.sent(g.sent(proxies), f.labels(), func(result labels) *tally { return f.tallies.at(f.flowOf(result)) })
		b.refusals(g.received(proxies), with(to.labels(""), "client_id"), func(result labels, v verdict, n float64) {
			if account, ok := accountOf(result.get("client_id")); ok {
				f.complaints[complaint{account, to.object(result, ""), v}] += n
			}
		})
		b.undelivered(f, g)
	}
	return f
}

func (f *flows) labels() []string {
	return slices.Concat(f.from.labels(""), f.to.labels(peerPrefix), []string{"authority", peerPrefix + metricsapi.KindService})
}

func (f *flows) flowOf(result labels) flow {
	key := flow{from: f.from.object(result, ""), to: f.to.object(result, peerPrefix), authority: result.get("authority")}
	key.address = addressOf(key.authority)
	if name := result.get(peerPrefix + metricsapi.KindService); name != "" {
		key.address.service = serviceNamed(result.get(peerPrefix+scrape.Namespace), name)
	}
	return key
}

// undelivered reads the requests that reached no endpoint, which only the series by route have.
func (b *batch) undelivered(f *flows, g leg) {
	wanted := g.to
	if wanted.Kind == metricsapi.KindNamespace && wanted.Name != "" {
		if wanted.Namespace != "" && wanted.Namespace != wanted.Name {
			return
		}
		wanted = metricsapi.Object{Namespace: wanted.Name}
	}
	add := func(result labels, to address, n float64) {
		if matches(wanted, to.service) {
			f.tallies.at(flow{from: f.from.object(result, ""), address: to, undelivered: true}).requests += n
		}
	}
	callers, by := g.callers(b.job(scrape.ProxyJob)), f.from.labels("")
	b.count(callers.and(outbound, `status_code=""`, `error="unclassified"`), "route_response_total", with(by, "dst"),
		func(result labels, n float64) { add(result, addressOf(result.get("dst")), n) })
	for _, family := range policyFamilies() {
		b.count(callers.and(`error=~"FAIL_FAST|LOAD_SHED"`), family+requestStatuses, with(by, addressLabels("parent_")...),
			func(result labels, n float64) { add(result, addressIn(result, "parent_"), n) })
	}
}

// settle moves refused requests out of the successes. A client's proxy takes a 403 for an answer like any other, and only the
// server's proxy knows that it refused. That one names the caller by ServiceAccount, so the account's pods say which flows are meant.
func (f *flows) settle(ctx context.Context) error {
	type pair struct {
		namespace string
		server    metricsapi.Object
	}
	between := map[pair][]flow{}
	for key := range f.tallies {
		between[pair{key.from.Namespace, key.to}] = append(between[pair{key.from.Namespace, key.to}], key)
	}
	users := map[metricsapi.Object]map[metricsapi.Object]bool{}
	for c, n := range f.complaints {
		if users[c.account] == nil && len(users) < maxAccountLookups {
			pods, err := f.reader.Pods(ctx, c.account.Namespace, c.account.Name)
			if err != nil {
				return err
			}
			users[c.account] = map[metricsapi.Object]bool{}
			for i := range pods {
				users[c.account][f.from.ofPod(&pods[i])] = true
			}
		}
		var candidates []*tally
		for _, key := range between[pair{c.account.Namespace, c.server}] {
			// An account whose pods have all gone may have been that of any caller in its namespace.
			if len(users[c.account]) == 0 || users[c.account][key.from] {
				candidates = append(candidates, f.tallies[key])
			}
		}
		if !apportion(c.verdict, n, candidates) {
			f.unmatched = append(f.unmatched, c)
		}
	}
	return nil
}

// apportion shares a server's count of refusals among the flows that could have met them, and reports whether any could.
func apportion(v verdict, n float64, candidates []*tally) bool {
	weight := func(t *tally) float64 {
		if v.opaque {
			return t.opened + t.open + min(t.bytes(), 1)
		}
		return t.unconfirmed(v.refusal)
	}
	seen := 0.0
	for _, t := range candidates {
		seen += weight(t)
	}
	if seen <= 0 {
		return false
	}
	for _, t := range candidates {
		switch {
		case v.opaque:
			t.refusedConnections += n * weight(t) / seen
		case n >= agreement*seen:
			t.confirm(v.refusal, 1)
		default:
			t.confirm(v.refusal, n/seen)
		}
	}
	return true
}

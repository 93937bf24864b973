package stats

import (
	"math"
	"time"

	"example.com/linkerd/internal/viz/metricsapi"
)

// A refusal is one way in which a server's proxy turns a request away.
type refusal int

const (
	denied refusal = iota
	noRoute
	rateLimited
	refusalKinds
)

// refusalLike returns the refusal that a response looks like to the client. An application may answer the same.
// The proxy gives a gRPC status as a number in some series, and by its name in others.
func refusalLike(httpStatus, grpcStatus string) (refusal, bool) {
	switch {
	case httpStatus == "403", grpcStatus == "7", grpcStatus == "PERMISSION_DENIED":
		return denied, true
	case httpStatus == "404", grpcStatus == "5", grpcStatus == "NOT_FOUND":
		return noRoute, true
	case httpStatus == "429", grpcStatus == "8", grpcStatus == "RESOURCE_EXHAUSTED":
		return rateLimited, true
	}
	return 0, false
}

// suspects are the responses that look like one refusal. The client's proxy took some for successes, and the server's confirmed some.
type suspects struct{ count, successes, confirmed float64 }

// requestCounts add up the requests of a window.
type requestCounts struct {
	requests, successes, refused, limited float64
	// mutual and plain are those of the requests whose encryption is known.
	mutual, plain float64
	// grpcErrors have a gRPC status other than OK, whether or not that is a failure.
	grpcErrors float64
	suspects   [refusalKinds]suspects
}

// A tally adds up the requests and the connections of a window.
type tally struct {
	requestCounts

	open, opened, refusedConnections      float64
	clientBytes, serverBytes, mutualBytes float64
	plaintext                             bool
}

// statusLabels are those that addResponses reads.
func statusLabels() []string { return []string{"classification", "status_code", "grpc_status"} }

// addResponses adds a result of response_total or route_response_total.
func (t *tally) addResponses(result labels, n float64) {
	t.addAnswers(n, result.get("classification") == "success", result.get("status_code"), result.get("grpc_status"))
}

func (t *tally) addAnswers(n float64, success bool, httpStatus, grpcStatus string) {
	successes := 0.0
	if success {
		successes = n
	}
	t.requests += n
	t.successes += successes
	if grpcStatus != "" && grpcStatus != "0" && grpcStatus != "OK" {
		t.grpcErrors += n
	}
	if kind, ok := refusalLike(httpStatus, grpcStatus); ok {
		t.suspects[kind].count += n
		t.suspects[kind].successes += successes
	}
}

// addEncryption notes how some requests that were already added went.
func (t *tally) addEncryption(mutual bool, n float64) {
	if mutual {
		t.mutual += n
		return
	}
	t.plain += n
	t.plaintext = t.plaintext || n > 0
}

// addRefusals adds calls that a server's proxy turned away, and that are therefore among no responses of its own.
func (t *tally) addRefusals(v verdict, mutual bool, n float64) {
	if v.opaque {
		t.refusedConnections += n
		t.plaintext = t.plaintext || !mutual && n > 0
		return
	}
	t.requests += n
	t.addEncryption(mutual, n)
	t.markRefused(v.refusal, n)
}

func (t *tally) markRefused(kind refusal, n float64) {
	if kind == rateLimited {
		t.limited += n
	} else {
		t.refused += n
	}
}

func (t *tally) unconfirmed(kind refusal) float64 {
	return t.suspects[kind].count - t.suspects[kind].confirmed
}

// confirm takes a share of the remaining suspects for refusals.
func (t *tally) confirm(kind refusal, share float64) {
	s, n := &t.suspects[kind], t.unconfirmed(kind)*share
	if n <= 0 {
		return
	}
	t.successes -= s.successes * n / s.count
	s.confirmed += n
	t.markRefused(kind, n)
}

func (t *tally) add(o *tally) {
	t.requests += o.requests
	t.successes += o.successes
	t.refused += o.refused
	t.limited += o.limited
	t.mutual += o.mutual
	t.plain += o.plain
	t.grpcErrors += o.grpcErrors
	for kind, s := range o.suspects {
		t.suspects[kind].count += s.count
		t.suspects[kind].successes += s.successes
		t.suspects[kind].confirmed += s.confirmed
	}
	t.open += o.open
	t.opened += o.opened
	t.refusedConnections += o.refusedConnections
	t.clientBytes += o.clientBytes
	t.serverBytes += o.serverBytes
	t.mutualBytes += o.mutualBytes
	t.plaintext = t.plaintext || o.plaintext
}

func (t *tally) bytes() float64 { return t.clientBytes + t.serverBytes }

// active reports whether the window had any call at all.
func (t *tally) active() bool {
	return t.requests+t.open+t.opened+t.refusedConnections+t.bytes() > 0 || t.plaintext
}

func (t *tally) mtlsShare() *float64 { return share(t.mutual, t.mutual+t.plain) }

func (t *tally) traffic(window time.Duration, l latency) metricsapi.Traffic {
	return metricsapi.Traffic{
		RequestRate: perSecond(t.requests, window), SuccessRate: share(t.successes, t.requests), MTLSShare: t.mtlsShare(),
		LatencyP50Ms: l[0], LatencyP95Ms: l[1], LatencyP99Ms: l[2],
		Requests: whole(t.requests), Refused: whole(t.refused), RateLimited: whole(t.limited),
	}
}

func (t *tally) tcp(window time.Duration) metricsapi.TCP {
	return metricsapi.TCP{
		Opened: whole(t.opened), Refused: whole(t.refusedConnections), MTLSShare: share(t.mutualBytes, t.bytes()),
		ClientByteRate: perSecond(t.clientBytes, window), ServerByteRate: perSecond(t.serverBytes, window),
	}
}

func perSecond(n float64, window time.Duration) float64 { return *rounded(n / window.Seconds()) }

// share is nil for a share of nothing.
func share(part, all float64) *float64 {
	if all <= 0 {
		return nil
	}
	// Subtraction leaves dust where it should leave nothing.
	const dust = 1e-9
	if part/all < dust {
		return new(0.0)
	}
	return rounded(min(part/all, 1))
}

// whole rounds Prometheus's estimate of a count, but never down to nothing.
func whole(n float64) int {
	if n <= 0 {
		return 0
	}
	return max(1, int(math.Round(n)))
}

package discovery

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	opaquepb "github.com/linkerd/linkerd2-proxy-api/go/opaque_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/proxyapi"
)

// A share is one backend of a rule, in any protocol.
type share struct {
	backend *outboundpb.Backend
	weight  uint32
	filters []string
}

func (a *account) backends(shares []share) {
	var total float64
	for _, s := range shares {
		total += float64(s.weight)
	}
	for _, s := range shares {
		parts := s.filters
		if addr, ok := proxyapi.ParseTCPAddress(s.backend.GetForward().GetAddr()); ok {
			parts = append([]string{addr.String()}, parts...)
		} else if s.backend.GetBalancer() != nil {
			parts = append([]string{nameOf(s.backend.GetMetadata())}, parts...)
		}
		if penalty := s.backend.GetBalancer().GetPenaltyPeakEwma(); penalty != nil {
			parts = append(parts, "a failure counts as taking "+penalty.GetPenalty().AsDuration().String())
		}
		a.add("Backend", "%.3g%% %s", 100*float64(s.weight)/total, strings.Join(parts, "; "))
	}
}

func (a *account) timeouts(timeouts *routepb.Timeouts) {
	for i, timeout := range []*durationpb.Duration{timeouts.GetRequest(), timeouts.GetResponse(), timeouts.GetIdle()} {
		if timeout != nil {
			a.add("Timeout", "%s %s", timeout.AsDuration(), []string{"for the whole request", "for each response", "of silence"}[i])
		}
	}
}

func (a *account) retries(retry interface {
	GetMaxRetries() uint32
	GetTimeout() *durationpb.Duration
}, conditions []string,
) {
	if timeout := retry.GetTimeout(); timeout != nil {
		conditions = append(conditions, "no answer within "+timeout.AsDuration().String())
	}
	a.add("Retries", "up to %d, on %s", retry.GetMaxRetries(), strings.Join(conditions, ", "))
}

func (a *account) breaker(accrual *outboundpb.FailureAccrual) {
	if consecutive := accrual.GetConsecutiveFailures(); consecutive != nil {
		a.add("Breaker", "a pod is left out after %d failures in a row", consecutive.GetMaxFailures())
	}
	if unified := accrual.GetUnified(); unified != nil {
		a.add("Breaker", "a pod is left out after %d failures in a row, or under %.4g%% success over %s",
			unified.GetMaxConsecutiveFailures(), 100*unified.GetSuccessRateThreshold(), unified.GetDecay().AsDuration())
	}
}

func httpFilter(filter *outboundpb.HttpRoute_Filter) string {
	switch failure, redirect := filter.GetFailureInjector(), filter.GetRedirect(); {
	case failure != nil:
		return fmt.Sprintf("answer %d: %s", failure.GetStatus(), failure.GetMessage())
	case redirect != nil:
		return fmt.Sprintf("redirect with %d to %s", redirect.GetStatus(), location(redirect))
	case filter.GetResponseHeaderModifier() != nil:
		return headerChanges("response", filter.GetResponseHeaderModifier())
	}
	return headerChanges("request", filter.GetRequestHeaderModifier())
}

// location puts a word in capitals for each part that comes from the request.
func location(redirect *routepb.RequestRedirect) string {
	scheme, host, path := "SCHEME", cmp.Or(redirect.GetHost(), "HOST"), cmp.Or(redirect.GetPath().GetFull(), "/PATH")
	if redirect.GetScheme() != nil {
		scheme = strings.ToLower(redirect.GetScheme().GetRegistered().String())
	}
	if redirect.GetPort() != 0 {
		host += ":" + strconv.Itoa(int(redirect.GetPort()))
	}
	if prefix := redirect.GetPath().GetPrefix(); prefix != "" {
		path = prefix + "/REST"
	}
	return scheme + "://" + host + path
}

// headerChanges leaves out the values, which may be tokens.
func headerChanges(of string, modifier interface {
	GetAdd() *httppb.Headers
	GetSet() *httppb.Headers
	GetRemove() []string
},
) string {
	var changes []string
	for _, header := range modifier.GetAdd().GetHeaders() {
		changes = append(changes, "add "+header.GetName())
	}
	for _, header := range modifier.GetSet().GetHeaders() {
		changes = append(changes, "set "+header.GetName())
	}
	for _, name := range modifier.GetRemove() {
		changes = append(changes, "remove "+name)
	}
	return of + " headers: " + strings.Join(changes, ", ")
}

func streamFilter[F interface{ GetInvalid() *opaquepb.Invalid }](filter F) string {
	if invalid := filter.GetInvalid(); invalid != nil {
		return "close the connection: " + invalid.GetMessage()
	}
	return "refuse the connection"
}

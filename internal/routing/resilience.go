package routing

import (
	"cmp"
	"slices"
	"time"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

const (
	// maxRetryBody is how much of a request's body the proxy keeps in order to send it again.
	maxRetryBody    = 64 << 10
	minRetryBackoff = 25 * time.Millisecond
	// backoffGrowth is the ratio of the longest pause between retries to the shortest.
	backoffGrowth = 10
)

// withFields adds what a rule's own fields say to what its route's annotations do. The annotations outrank the fields.
func withFields(traffic policy.Traffic, rule gatewayv1.HTTPRouteRule) policy.Traffic {
	if fields := rule.Timeouts; fields != nil && (fields.Request != nil || fields.BackendRequest != nil) {
		timeouts := ptr.Deref(traffic.Timeouts, policy.Timeouts{})
		timeouts.Request = cmp.Or(timeouts.Request, policy.Duration(fields.Request))
		timeouts.Response = cmp.Or(timeouts.Response, policy.Duration(fields.BackendRequest))
		traffic.Timeouts = &timeouts
	}
	if fields := rule.Retry; fields != nil && traffic.Retry == nil {
		traffic.Retry = &policy.Retry{Limit: uint32(ptr.Deref(fields.Attempts, 1)), Backoff: policy.Duration(fields.Backoff)}
		for _, code := range fields.Codes {
			traffic.Retry.HTTP = append(traffic.Retry.HTTP, policy.StatusRange{From: uint32(code), To: uint32(code)})
		}
	}
	return traffic
}

// inherit takes the parent's timeouts, or its retries, where the route says nothing at all about that group.
func (b *builder) inherit(traffic policy.Traffic) policy.Traffic {
	return policy.Traffic{Timeouts: cmp.Or(traffic.Timeouts, b.traffic.Timeouts), Retry: cmp.Or(traffic.Retry, b.traffic.Retry)}
}

func timeouts(written *policy.Timeouts) *routepb.Timeouts {
	if written == nil || *written == (policy.Timeouts{}) {
		return nil
	}
	return &routepb.Timeouts{Request: orNone(written.Request), Response: orNone(written.Response), Idle: orNone(written.Idle)}
}

// orNone is needed because the proxy takes a timeout of zero literally.
func orNone(duration time.Duration) *durationpb.Duration {
	if duration == 0 {
		return nil
	}
	return durationpb.New(duration)
}

func httpRetry(retry *policy.Retry) *outboundpb.HttpRoute_Retry {
	if retry == nil || retry.Limit == 0 || len(retry.HTTP) == 0 && retry.Timeout == 0 {
		return nil
	}
	ranges := routeapi.Each(retry.HTTP, func(codes policy.StatusRange) *outboundpb.HttpRoute_Retry_Conditions_StatusRange {
		return &outboundpb.HttpRoute_Retry_Conditions_StatusRange{Start: codes.From, End: codes.To}
	})
	return &outboundpb.HttpRoute_Retry{
		MaxRetries: retry.Limit, MaxRequestBytes: maxRetryBody, Timeout: orNone(retry.Timeout), Backoff: retryBackoff(retry),
		Conditions: &outboundpb.HttpRoute_Retry_Conditions{StatusRanges: ranges},
	}
}

func grpcRetry(retry *policy.Retry) *outboundpb.GrpcRoute_Retry {
	if retry == nil || retry.Limit == 0 || len(retry.GRPC) == 0 && retry.Timeout == 0 {
		return nil
	}
	on := func(condition string) bool { return slices.Contains(retry.GRPC, condition) }
	return &outboundpb.GrpcRoute_Retry{
		MaxRetries: retry.Limit, MaxRequestBytes: maxRetryBody, Timeout: orNone(retry.Timeout), Backoff: retryBackoff(retry),
		Conditions: &outboundpb.GrpcRoute_Retry_Conditions{
			Cancelled: on("cancelled"), DeadineExceeded: on("deadline-exceeded"), Internal: on("internal"),
			ResourceExhausted: on("resource-exhausted"), Unavailable: on("unavailable"),
		},
	}
}

func retryBackoff(retry *policy.Retry) *outboundpb.ExponentialBackoff {
	shortest := cmp.Or(retry.Backoff, minRetryBackoff)
	return &outboundpb.ExponentialBackoff{MinBackoff: durationpb.New(shortest), MaxBackoff: durationpb.New(backoffGrowth * shortest), JitterRatio: 1}
}

func failureAccrual(breaker *policy.Breaker) *outboundpb.FailureAccrual {
	if breaker == nil {
		return nil
	}
	backoff := &outboundpb.ExponentialBackoff{
		MinBackoff: durationpb.New(breaker.MinPenalty), MaxBackoff: durationpb.New(breaker.MaxPenalty), JitterRatio: float32(breaker.Jitter),
	}
	if !breaker.Unified {
		return &outboundpb.FailureAccrual{Kind: &outboundpb.FailureAccrual_ConsecutiveFailures_{
			ConsecutiveFailures: &outboundpb.FailureAccrual_ConsecutiveFailures{MaxFailures: breaker.MaxFailures, Backoff: backoff},
		}}
	}
	return &outboundpb.FailureAccrual{Kind: &outboundpb.FailureAccrual_Unified_{Unified: &outboundpb.FailureAccrual_Unified{
		SuccessRateThreshold: breaker.Threshold, Decay: durationpb.New(breaker.Window), MinRequests: breaker.MinRequests,
		MaxConsecutiveFailures: breaker.MaxFailures, Backoff: backoff,
	}}}
}

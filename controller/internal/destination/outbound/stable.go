package outbound

import (
	"cmp"
	"math"

	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routing"
)

// forStable rewrites a policy for the proxy of upstream's stable-2.14, which refuses a whole policy over one variant that it
// does not know, and reads timeouts from fields that have since been replaced.
func forStable(current *outboundpb.OutboundPolicy) *outboundpb.OutboundPolicy {
	policy := proto.CloneOf(current)
	if policy.GetProtocol().GetTls() != nil {
		// That proxy takes the backends of an opaque connection from the profile, so it only has to be able to parse this one.
		meta := proxyapi.DefaultMeta("tls")
		return routing.Direct(policy.GetMetadata(), routing.Balance(meta, "unused.invalid:443", nil), true)
	}
	_ = protorange.Range(policy.ProtoReflect(), func(at protopath.Values) error { // The visitor returns no error.
		if message, ok := at.Index(-1).Value.Interface().(interface{ Interface() proto.Message }); ok {
			downgrade(message.Interface())
		}
		return nil
	})
	return policy
}

//nolint:staticcheck // The deprecated fields are the ones that this proxy reads.
func downgrade(part proto.Message) {
	switch part := part.(type) {
	case *outboundpb.HttpRoute_Rule:
		part.RequestTimeout = part.GetTimeouts().GetRequest()
		for _, backend := range part.GetBackends().GetFirstAvailable().GetBackends() {
			backend.RequestTimeout = part.GetTimeouts().GetResponse()
		}
		for _, weighted := range part.GetBackends().GetRandomAvailable().GetBackends() {
			weighted.Backend.RequestTimeout = part.GetTimeouts().GetResponse()
		}
	case *outboundpb.GrpcRoute_Rule:
		part.RequestTimeout = part.GetTimeouts().GetRequest()
	case *outboundpb.Backend_BalanceP2C:
		if load := part.GetPenaltyPeakEwma(); load != nil {
			part.Load = &outboundpb.Backend_BalanceP2C_PeakEwma_{
				PeakEwma: &outboundpb.Backend_BalanceP2C_PeakEwma{DefaultRtt: load.GetDefaultRtt(), Decay: load.GetDecay()},
			}
		}
	case *outboundpb.FailureAccrual:
		if unified := part.GetUnified(); unified != nil {
			part.Kind = &outboundpb.FailureAccrual_ConsecutiveFailures_{ConsecutiveFailures: &outboundpb.FailureAccrual_ConsecutiveFailures{
				// Zero turns the count off in the unified breaker, and would trip this one at once.
				MaxFailures: cmp.Or(unified.GetMaxConsecutiveFailures(), math.MaxUint32), Backoff: unified.GetBackoff(),
			}}
		}
	}
}

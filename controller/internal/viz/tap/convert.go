package tap

import (
	"cmp"
	"maps"
	"unicode/utf8"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/viz/tapapi"
)

// Whoever sends a request chooses its size, so these keep an event well below tapapi.MaxMessage even when every byte is escaped.
const (
	maxValue   = 8 << 10
	maxHeaders = 64 << 10
	// headerOverhead is about what a header costs in JSON besides its text.
	headerOverhead = 32
	truncated      = "[truncated]"
)

// A converter turns a proxy's events into the API's, in the detail that the reader may see.
type converter struct {
	pods       podFinder
	detail     tapapi.Detail
	alsoRedact []string
}

// event returns nil for a kind of event that it does not know.
func (c converter) event(from *pb.TapEvent, base uint32) *tapapi.Event {
	event := &tapapi.Event{
		Source: c.endpoint(from.GetSource(), from.GetSourceMeta()), Destination: c.endpoint(from.GetDestination(), from.GetDestinationMeta()),
		RouteMeta: from.GetRouteMeta().GetLabels(), ProxyDirection: from.GetProxyDirection().String(),
	}
	id := func(id *pb.TapEvent_Http_StreamId) tapapi.ID { return tapapi.ID{Base: base, Stream: id.GetStream()} }
	switch step := from.GetHttp().GetEvent().(type) {
	case *pb.TapEvent_Http_RequestInit_:
		r := step.RequestInit
		event.RequestInit = &tapapi.RequestInit{
			ID: id(r.GetId()), Method: clip(cmp.Or(r.GetMethod().GetUnregistered(), r.GetMethod().GetRegistered().String())),
			Authority: clip(withoutUserinfo(r.GetAuthority())), Path: clip(r.GetPath()), Headers: c.headers(r.GetHeaders()),
		}
		if scheme := r.GetScheme(); scheme != nil {
			event.RequestInit.Scheme = clip(cmp.Or(scheme.GetUnregistered(), scheme.GetRegistered().String()))
		}
	case *pb.TapEvent_Http_ResponseInit_:
		r := step.ResponseInit
		event.ResponseInit = &tapapi.ResponseInit{
			ID: id(r.GetId()), SinceRequestInit: duration(r.GetSinceRequestInit()), HTTPStatus: r.GetHttpStatus(), Headers: c.headers(r.GetHeaders()),
		}
	case *pb.TapEvent_Http_ResponseEnd_:
		r := step.ResponseEnd
		end := &tapapi.ResponseEnd{
			ID: id(r.GetId()), SinceRequestInit: duration(r.GetSinceRequestInit()), SinceResponseInit: duration(r.GetSinceResponseInit()),
			ResponseBytes: r.GetResponseBytes(), Trailers: c.headers(r.GetTrailers()),
		}
		switch eos := r.GetEos().GetEnd().(type) {
		case *pb.Eos_GrpcStatusCode:
			end.EndedBy, end.GRPCStatusCode = tapapi.EndedByGRPC, eos.GrpcStatusCode
		case *pb.Eos_ResetErrorCode:
			end.EndedBy, end.ResetErrorCode = tapapi.EndedByReset, eos.ResetErrorCode
		}
		event.ResponseEnd = end
	default:
		return nil
	}
	return event
}

// endpoint adds what is known of the pod at an address. The proxy's own labels win, as it knows which pod it dialled.
func (c converter) endpoint(address *netpb.TcpAddress, meta *pb.TapEvent_EndpointMeta) tapapi.Endpoint {
	endpoint := tapapi.Endpoint{Metadata: map[string]string{}}
	if addr, ok := proxyapi.ParseTCPAddress(address); ok {
		endpoint.IP, endpoint.Port = addr.Addr().String(), uint32(addr.Port())
		if p := c.pods.at(addr.Addr()); p != nil && meta.GetLabels()["pod"] == "" {
			endpoint.Metadata = map[string]string{
				"namespace": p.Namespace, "pod": p.Name, "serviceaccount": p.Account, "workload_kind": p.OwnerKind, "workload": p.OwnerName,
			}
			// Upstream's scripts look for a label named after the kind. A custom kind may have the name of another label.
			if _, taken := endpoint.Metadata[p.OwnerKind]; !taken {
				endpoint.Metadata[p.OwnerKind] = p.OwnerName
			}
		}
	}
	maps.Copy(endpoint.Metadata, meta.GetLabels())
	return endpoint
}

func (c converter) headers(from *httppb.Headers) (all []tapapi.Header) {
	if c.detail == tapapi.Requests {
		return nil
	}
	size := 0
	for _, header := range from.GetHeaders() {
		name, value := clip(header.GetName()), string(header.GetValue())
		if c.detail != tapapi.Credentials {
			value = redact(name, value, c.alsoRedact)
		}
		isText := utf8.ValidString(value)
		value = clip(value)
		size += len(name) + len(value) + headerOverhead
		switch {
		case size > maxHeaders:
			return append(all, tapapi.Header{Name: truncated, ValueStr: new("")})
		case isText:
			all = append(all, tapapi.Header{Name: name, ValueStr: &value})
		default:
			all = append(all, tapapi.Header{Name: name, ValueBin: []byte(value)})
		}
	}
	return all
}

func clip(text string) string {
	if len(text) > maxValue {
		return text[:maxValue] + truncated
	}
	return text
}

func duration(d *durationpb.Duration) *tapapi.Duration {
	if d == nil {
		return nil
	}
	return &tapapi.Duration{Seconds: d.GetSeconds(), Nanos: d.GetNanos()}
}

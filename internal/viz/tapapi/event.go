// Package tapapi is the API through which linkerd-tap streams the requests that proxies see, and its client.
package tapapi

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Message is one line of a stream. At most one field is set; a line with none keeps an idle connection open.
type Message struct {
	Event  *Event  `json:"event,omitempty"`
	Notice *Notice `json:"notice,omitempty"`
	// Error ends the stream. A Client returns it, and never passes it on as a Message.
	Error *metav1.Status `json:"error,omitempty"`
}

// A NoticeKind says what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// NoticePods gives, in Count, the number of pods that are being tapped. It is sent when that changes.
	NoticePods NoticeKind = "pods"
	// NoticeSkipped names pods of the target that cannot be tapped, and says why.
	NoticeSkipped NoticeKind = "skipped"
	// NoticeSampled says that the rate limit was reached, so that some requests are left out.
	NoticeSampled NoticeKind = "sampled"
	// NoticeDropped gives, in Count, the number of events that were lost at this point because the reader was slow.
	NoticeDropped NoticeKind = "dropped"
)

// A Notice tells the reader what the events leave out.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	// Text is a sentence for the user.
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// The values of Event.ProxyDirection.
const (
	Inbound  = "INBOUND"
	Outbound = "OUTBOUND"
)

// An Event is one step of a request: its start, the start of its response, or its end. Its JSON is upstream Linkerd's.
// Its text comes from whoever sent the request, so escape it before showing it.
type Event struct {
	Source         Endpoint          `json:"source"`
	Destination    Endpoint          `json:"destination"`
	RouteMeta      map[string]string `json:"routeMeta"`
	ProxyDirection string            `json:"proxyDirection"`

	RequestInit  *RequestInit  `json:"requestInitEvent,omitempty"`
	ResponseInit *ResponseInit `json:"responseInitEvent,omitempty"`
	ResponseEnd  *ResponseEnd  `json:"responseEndEvent,omitempty"`
}

// An Endpoint is one end of a request. For a known pod, Metadata has namespace, pod, serviceaccount, workload_kind and workload.
type Endpoint struct {
	IP       string            `json:"ip"`
	Port     uint32            `json:"port"`
	Metadata map[string]string `json:"metadata"`
}

// An ID joins the events of one request. It is unique within a stream.
type ID struct {
	Base   uint32 `json:"base"`
	Stream uint64 `json:"stream"`
}

// RequestInit is the start of a request. Its path has no query string.
type RequestInit struct {
	ID        ID       `json:"id"`
	Method    string   `json:"method"`
	Scheme    string   `json:"scheme"`
	Authority string   `json:"authority"`
	Path      string   `json:"path"`
	Headers   []Header `json:"headers"`
}

// ResponseInit is the start of a response.
type ResponseInit struct {
	ID               ID        `json:"id"`
	SinceRequestInit *Duration `json:"sinceRequestInit"`
	HTTPStatus       uint32    `json:"httpStatus"`
	Headers          []Header  `json:"headers"`
}

// ResponseEnd is the end of a response, or the failure of a request that got none.
type ResponseEnd struct {
	ID                ID        `json:"id"`
	SinceRequestInit  *Duration `json:"sinceRequestInit"`
	SinceResponseInit *Duration `json:"sinceResponseInit"`
	ResponseBytes     uint64    `json:"responseBytes"`
	Trailers          []Header  `json:"trailers"`
	GRPCStatusCode    uint32    `json:"grpcStatusCode"`
	ResetErrorCode    uint32    `json:"resetErrorCode,omitempty"`
	// EndedBy is EndedByGRPC or EndedByReset where one of the two codes applies. Without it, a zero would be ambiguous.
	EndedBy string `json:"endedBy,omitempty"`
}

// The values of ResponseEnd.EndedBy.
const (
	EndedByGRPC  = "grpcStatus"
	EndedByReset = "reset"
)

// A Header has ValueStr if its value is UTF-8, and otherwise ValueBin.
type Header struct {
	Name     string  `json:"name"`
	ValueStr *string `json:"valueStr,omitempty"`
	ValueBin []byte  `json:"valueBin,omitempty"`
}

// A Duration is written as in protocol buffers.
type Duration struct {
	Seconds int64 `json:"seconds,omitempty"`
	Nanos   int32 `json:"nanos,omitempty"`
}

// Value returns the duration, which is zero if d is nil.
func (d *Duration) Value() time.Duration {
	if d == nil {
		return 0
	}
	return time.Duration(d.Seconds)*time.Second + time.Duration(d.Nanos)
}

// TLS returns "true" if the request crossed the network under mutual TLS, and otherwise the proxy's reason why not.
func (e *Event) TLS() string {
	if e.ProxyDirection == Inbound {
		return e.Source.Metadata["tls"]
	}
	return e.Destination.Metadata["tls"]
}

// Route returns the name of the ServiceProfile route or the policy route that the request matched, or "".
func (e *Event) Route() string {
	if route := e.RouteMeta["route"]; route != "" {
		return route
	}
	if labels := e.Destination.Metadata; labels["route_kind"] != "default" {
		return labels["route_name"]
	}
	return ""
}

// Health is what linkerd-tap knows of its own ability to tap.
type Health struct {
	// Problem is why it can tap nothing, or "".
	Problem string `json:"problem,omitempty"`
	// Unreachable describes each proxy that did not accept a tap, of the few that were tried.
	Unreachable []string `json:"unreachable,omitempty"`
}

// Package serviceprofile defines the ServiceProfile resource and what makes one valid.
package serviceprofile

import (
	"cmp"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Where the API serves ServiceProfiles.
const (
	Group      = "linkerd.io"
	Version    = "v1alpha2"
	APIVersion = Group + "/" + Version
	Kind       = "ServiceProfile"
	Resource   = "serviceprofiles"
)

// A ServiceProfile describes the routes of the Service whose full DNS name it bears.
type ServiceProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec Spec `json:"spec"`
}

// Spec is what proxies are told about the Service.
type Spec struct {
	// Routes are tried in order, and the first that matches a request applies.
	Routes       []Route       `json:"routes,omitempty"`
	RetryBudget  *RetryBudget  `json:"retryBudget,omitempty"`
	DstOverrides []WeightedDst `json:"dstOverrides,omitempty"`
	// OpaquePorts are the ports on which no protocol is detected.
	OpaquePorts map[uint32]struct{} `json:"opaquePorts,omitempty"`
}

// IsOpaque reports whether the profile lists a port as opaque.
func (s *Spec) IsOpaque(port uint16) bool {
	_, listed := s.OpaquePorts[uint32(port)]
	return listed
}

// A Route names a class of requests.
type Route struct {
	Name            string          `json:"name"`
	Condition       *RequestMatch   `json:"condition"`
	ResponseClasses []ResponseClass `json:"responseClasses,omitempty"`
	IsRetryable     bool            `json:"isRetryable,omitempty"`
	// Timeout is a duration in Go's syntax. Empty or zero means none.
	Timeout string `json:"timeout,omitempty"`
}

// IsFailure reports whether a response with a status counts as a failure. The first class that matches decides.
func (r Route) IsFailure(status uint32) bool {
	for _, class := range r.ResponseClasses {
		if class.Condition.holds(status) {
			return class.IsFailure
		}
	}
	return status >= http.StatusInternalServerError
}

// A RequestMatch holds when every field that is set holds.
type RequestMatch struct {
	All []RequestMatch `json:"all,omitempty"`
	Any []RequestMatch `json:"any,omitempty"`
	Not *RequestMatch  `json:"not,omitempty"`
	// PathRegex is anchored at both ends by the proxy.
	PathRegex string `json:"pathRegex,omitempty"`
	Method    string `json:"method,omitempty"`
}

// A ResponseClass says whether the responses it matches are failures.
type ResponseClass struct {
	Condition *ResponseMatch `json:"condition"`
	IsFailure bool           `json:"isFailure,omitempty"`
}

// A ResponseMatch holds when every field that is set holds.
type ResponseMatch struct {
	All    []ResponseMatch `json:"all,omitempty"`
	Any    []ResponseMatch `json:"any,omitempty"`
	Not    *ResponseMatch  `json:"not,omitempty"`
	Status *Range          `json:"status,omitempty"`
}

func (m ResponseMatch) holds(status uint32) bool {
	holds := func(part ResponseMatch) bool { return part.holds(status) }
	if m.Status != nil {
		if lowest, highest := m.Status.Bounds(); status < lowest || status > highest {
			return false
		}
	}
	return !slices.ContainsFunc(m.All, func(part ResponseMatch) bool { return !holds(part) }) &&
		(len(m.Any) == 0 || slices.ContainsFunc(m.Any, holds)) && (m.Not == nil || !holds(*m.Not))
}

// A Range of status codes includes both ends. With one end given, it is that code alone.
type Range struct {
	Min uint32 `json:"min,omitempty"`
	Max uint32 `json:"max,omitempty"`
}

// Bounds returns both ends. The proxy drops a range that has a zero end.
func (r Range) Bounds() (lowest, highest uint32) { return cmp.Or(r.Min, r.Max), cmp.Or(r.Max, r.Min) }

// A RetryBudget limits retries to a share of recent requests, plus a fixed rate.
type RetryBudget struct {
	RetryRatio          float32 `json:"retryRatio"`
	MinRetriesPerSecond uint32  `json:"minRetriesPerSecond"`
	// TTL is how long a request counts as recent, as a duration in Go's syntax.
	TTL string `json:"ttl"`
}

// A WeightedDst receives a share of the Service's traffic.
type WeightedDst struct {
	// Authority is a DNS name, with or without a port.
	Authority string            `json:"authority"`
	Weight    resource.Quantity `json:"weight"`
}

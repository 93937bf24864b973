// Package metricsapi defines the questions and answers of linkerd-controller-api, and a client for it.
package metricsapi

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Resource is one kind of answer. Each is namespaced, and can only be listed.
type Resource string

// The resources, of WorkloadStat, RouteStat, EdgeStat and CertificateStat.
const (
	Workloads    Resource = "workloadstats"
	Routes       Resource = "routestats"
	Edges        Resource = "edgestats"
	Certificates Resource = "certificatestats"
)

// A List is an answer.
type List[T any] struct {
	metav1.TypeMeta

	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// An Object is a workload, a pod, a Service or a namespace. Its kind is in lower case.
type Object struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// Traffic describes the HTTP and gRPC requests of a time window. What cannot be known without a request is nil.
type Traffic struct {
	// RequestRate is per second. SuccessRate and MTLSShare are between 0 and 1.
	RequestRate  float64  `json:"requestRate"`
	SuccessRate  *float64 `json:"successRate"`
	LatencyP50Ms *float64 `json:"latencyP50Ms"`
	LatencyP95Ms *float64 `json:"latencyP95Ms"`
	LatencyP99Ms *float64 `json:"latencyP99Ms"`
	MTLSShare    *float64 `json:"mtlsShare"`
}

// A WorkloadStat describes what an object's pods receive.
type WorkloadStat struct {
	Object Object `json:"object"`
	// Pods have not finished. MeshedPods are those of them in this mesh, and ScrapedPods those whose proxy Prometheus reaches.
	Pods        int `json:"pods"`
	MeshedPods  int `json:"meshedPods"`
	ScrapedPods int `json:"scrapedPods"`
	Traffic
	Connections int      `json:"connections"`
	History     *History `json:"history,omitempty"`
}

// History holds evenly spaced readings that end now, oldest first, with nil for a gap.
type History struct {
	StepSeconds  float64    `json:"stepSeconds"`
	RequestRate  []*float64 `json:"requestRate"`
	SuccessRate  []*float64 `json:"successRate"`
	LatencyP95Ms []*float64 `json:"latencyP95Ms"`
}

// DefaultRoute names the requests that match no route of a ServiceProfile.
const DefaultRoute = "[default]"

// A RouteStat describes one route of a ServiceProfile. The proxy does not tell routes apart by encryption,
// so MTLSShare is that of all the route's Service or, for requests received, of all the object.
type RouteStat struct {
	Object Object `json:"object"`
	// Authority is the Service's DNS name and port.
	Authority string `json:"authority"`
	Route     string `json:"route"`
	Traffic
}

// An EdgeStat describes the traffic from one object to another.
type EdgeStat struct {
	// From is nil for callers without a proxy, and To for addresses that are not a pod in scope.
	From *Object `json:"from"`
	To   *Object `json:"to"`
	Traffic
	Connections int `json:"connections"`
	// Plaintext says that some request or connection in the window went without the mesh's mutual TLS.
	Plaintext bool `json:"plaintext"`
}

// ProxyCertificates names the CertificateStat of the proxy whose certificate expires first.
const ProxyCertificates = "proxy"

// A CertificateStat describes, of the certificates in use in one role, the one that expires first.
type CertificateStat struct {
	Name      string    `json:"name"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
	// RefreshFailing says that a component cannot read its successor.
	RefreshFailing bool `json:"refreshFailing"`
}

// Package metricsapi defines the questions and answers of linkerd-controller-api, and a client for it.
package metricsapi

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Resource is one kind of answer. Each is namespaced, and can only be listed.
type Resource string

// The resources, of WorkloadStat, RouteStat, EdgeStat, AuthzStat and CertificateStat.
const (
	Workloads    Resource = "workloadstats"
	Routes       Resource = "routestats"
	Edges        Resource = "edgestats"
	Authz        Resource = "authzstats"
	Certificates Resource = "certificatestats"
)

// A List is an answer.
type List[T any] struct {
	metav1.TypeMeta

	Metadata metav1.ListMeta `json:"metadata"`
	Items    []T             `json:"items"`
}

// An Object is a workload, a pod, a Service, a ServiceAccount or a namespace. Its kind is in lower case.
type Object struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// Traffic describes the HTTP and gRPC requests of a time window. What cannot be known without a request is nil.
type Traffic struct {
	// RequestRate is per second. SuccessRate and MTLSShare are between 0 and 1.
	// All three include the requests that a proxy refused or rate-limited, none of which is a success.
	RequestRate  float64  `json:"requestRate"`
	SuccessRate  *float64 `json:"successRate"`
	LatencyP50Ms *float64 `json:"latencyP50Ms"`
	LatencyP95Ms *float64 `json:"latencyP95Ms"`
	LatencyP99Ms *float64 `json:"latencyP99Ms"`
	MTLSShare    *float64 `json:"mtlsShare"`
	// Requests counts all those of the window. Of them, policy turned away Refused, and a rate limit RateLimited.
	Requests    int `json:"requests"`
	Refused     int `json:"refused"`
	RateLimited int `json:"rateLimited"`
}

// TCP describes the connections of a time window, whatever they carry. It is all that is known of an opaque port.
type TCP struct {
	Opened int `json:"opened"`
	// Refused counts the connections that policy turned away, or closed when their authorization went.
	Refused int `json:"refused"`
	// ClientByteRate and ServerByteRate are the bytes per second that each side sent.
	ClientByteRate float64 `json:"clientByteRate"`
	ServerByteRate float64 `json:"serverByteRate"`
	// MTLSShare is the share of those bytes that went under the mesh's mutual TLS.
	MTLSShare *float64 `json:"mtlsShare"`
}

// Sent sums up the calls that an object's pods make.
type Sent struct {
	RequestRate float64 `json:"requestRate"`
	// MTLSShare is a share of the requests, or of the bytes if there were no requests.
	MTLSShare *float64 `json:"mtlsShare"`
	// Plaintext says that some request or connection went without the mesh's mutual TLS.
	Plaintext bool `json:"plaintext"`
}

// A WorkloadStat describes what an object's pods receive or, if the query has To, what they send there.
type WorkloadStat struct {
	Object Object `json:"object"`
	// Owner is a pod's workload. It is nil for other kinds, and for a pod that has gone.
	Owner *Object `json:"owner,omitempty"`
	// Pods have not finished. MeshedPods are those of them in this mesh, and ScrapedPods those whose proxy Prometheus reaches.
	// All three are zero for a Service.
	Pods        int `json:"pods"`
	MeshedPods  int `json:"meshedPods"`
	ScrapedPods int `json:"scrapedPods"`
	Traffic
	// Connections are open now.
	Connections int `json:"connections"`
	TCP         TCP `json:"tcp"`
	// Sent is nil for a Service, and if the query has From or To.
	Sent    *Sent    `json:"sent,omitempty"`
	History *History `json:"history,omitempty"`
}

// History holds evenly spaced readings that end now, oldest first, with nil for a gap.
type History struct {
	StepSeconds  float64    `json:"stepSeconds"`
	RequestRate  []*float64 `json:"requestRate"`
	SuccessRate  []*float64 `json:"successRate"`
	LatencyP95Ms []*float64 `json:"latencyP95Ms"`
}

// The names of the rows that are not a route of the user's.
const (
	// DefaultRoute has the requests that match no route, and are served all the same.
	DefaultRoute = "[default]"
	// RefusedRoute has the requests that a server's proxy turned away without noting a route.
	RefusedRoute = "[refused]"
)

// The kinds of route. Any other is spelt as Kubernetes spells it.
const (
	KindDefault        = "default"
	KindServiceProfile = "ServiceProfile"
)

// A RouteStat describes one HTTPRoute or GRPCRoute, or one route of a ServiceProfile.
// The proxy does not tell most routes apart by encryption, so MTLSShare may be that of all the route's Service or all the object.
type RouteStat struct {
	Object Object `json:"object"`
	// Authority is the Service's DNS name and port. It is empty for a row that is counted by Port, and for an EgressNetwork.
	Authority string `json:"authority"`
	Route     string `json:"route"`
	Kind      string `json:"kind"`
	// RouteNamespace is that of an HTTPRoute or GRPCRoute. It is not the Service's if the route is a consumer's.
	RouteNamespace string `json:"routeNamespace,omitempty"`
	// Port is the pod's, for a route that is attached to a Server.
	Port          int    `json:"port,omitempty"`
	EgressNetwork string `json:"egressNetwork,omitempty"`
	Traffic
	// CoarseLatency says that each latency is only an upper bound, as the proxy has few buckets for this route.
	CoarseLatency bool `json:"coarseLatency,omitempty"`
}

// An EdgeStat describes the traffic from one object to another.
type EdgeStat struct {
	// From is nil for callers without a proxy, and a ServiceAccount for a refused caller whose own proxy reports nothing.
	From *Object `json:"from"`
	// To is nil for addresses that are not a pod in scope. Host then names them, if the caller's proxy knows a name.
	To   *Object `json:"to"`
	Host string  `json:"host,omitempty"`
	Traffic
	Connections int `json:"connections"`
	TCP         TCP `json:"tcp"`
	// Plaintext says that some request or connection in the window went without the mesh's mutual TLS.
	Plaintext bool `json:"plaintext"`
}

// An Outcome is what a server's proxy did with a request or a connection.
type Outcome string

// The outcomes.
const (
	Allowed Outcome = "allowed"
	// Denied calls had no authorization.
	Denied Outcome = "denied"
	// NoRoute requests matched none of the routes that are attached to their Server.
	NoRoute     Outcome = "no-route"
	RateLimited Outcome = "rate-limited"
	// Terminated connections were open when their authorization went.
	Terminated Outcome = "terminated"
)

// A PolicyRef names a policy object in the server's namespace. Its kind is in lower case, and is KindDefault for what the mesh supplies.
type PolicyRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// An AuthzStat counts the calls from one caller to one port that met the same policy, with the same outcome.
type AuthzStat struct {
	Object Object `json:"object"`
	Port   int    `json:"port"`
	// Identity is the caller's mesh identity, and is empty for callers without one. Caller is the ServiceAccount that it names.
	Identity string  `json:"identity"`
	Caller   *Object `json:"caller"`
	Outcome  Outcome `json:"outcome"`
	// Server is the default policy if no Server selects the port.
	Server PolicyRef `json:"server"`
	// Route is nil for a connection, and for the outcomes NoRoute and RateLimited.
	Route *PolicyRef `json:"route,omitempty"`
	// Authorization is set for Allowed, and RateLimit for RateLimited.
	Authorization *PolicyRef `json:"authorization,omitempty"`
	RateLimit     *PolicyRef `json:"rateLimit,omitempty"`
	// Opaque says that Count and Rate are of connections that are not HTTP. Otherwise they are of requests.
	Opaque bool    `json:"opaque"`
	Count  int     `json:"count"`
	Rate   float64 `json:"rate"`
	// SuccessRate is set for allowed requests.
	SuccessRate *float64 `json:"successRate"`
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

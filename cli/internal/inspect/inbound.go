package inspect

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
)

// The proxy forgets most series after ten idle minutes, but keeps those of its authorizer for as long as it runs.
const (
	metricHTTPAllowed = "inbound_http_authz_allow_total"
	metricHTTPDenied  = "inbound_http_authz_deny_total"
	metricNoRoute     = "inbound_http_route_not_found_total"
	metricRateLimited = "inbound_http_local_ratelimit_total"
	metricTCPAllowed  = "inbound_tcp_authz_allow_total"
	metricTCPDenied   = "inbound_tcp_authz_deny_total"
	metricBytesRead   = "tcp_read_bytes_total"
)

// A Series is a set of calls that a proxy has judged alike. A call is an HTTP request, or any other connection.
type Series struct {
	Port uint16
	// Identity is empty for clients with no proxy, whose addresses the metrics do not give.
	Identity string
	HTTP     bool
	Outcome  authz.Outcome
	// Server is the Server that governed the port. If there was none, DefaultPolicy names what did.
	Server, DefaultPolicy string
	// Exempt marks the calls that work under any policy: the kubelet's probes, the mesh's scrapes and the pod's own calls.
	Exempt bool
	// Authorization is the object that admitted the calls. It is empty if the default policy or the Server's accessPolicy did.
	Authorization string
}

// Traffic is what a proxy has let in and refused.
type Traffic struct {
	// Since is when the proxy started counting.
	Since  time.Time
	Counts map[Series]float64
	// Limited counts the requests that were answered with 429, by the name of the rate limit.
	Limited map[string]float64
}

// InboundTraffic asks each pod's proxy for its Traffic.
func InboundTraffic(ctx context.Context, client *cluster.Client, pods []corev1.Pod) []Answer[Traffic] {
	return askEach(pods, func(pod *corev1.Pod) (Traffic, error) { return ReadTraffic(ctx, client, pod) })
}

// ReadTraffic asks one pod's proxy for its Traffic.
func ReadTraffic(ctx context.Context, client *cluster.Client, pod *corev1.Pod) (Traffic, error) {
	port, err := adminPort(pod)
	if err != nil {
		return Traffic{}, err
	}
	samples, err := ReadSamples(ctx, client, pod, port,
		metricHTTPAllowed, metricHTTPDenied, metricNoRoute, metricRateLimited, metricTCPAllowed, metricTCPDenied, metricBytesRead)
	return trafficOf(pod, samples), err
}

func adminPort(pod *corev1.Pod) (int32, error) {
	if err := proxyRuns(pod); err != nil {
		return 0, err
	}
	port, ok := meshpod.AdminPort(pod)
	if !ok {
		return 0, errors.New("its proxy has no port named linkerd-admin")
	}
	return port, nil
}

func trafficOf(pod *corev1.Pod, samples Samples) Traffic {
	traffic := Traffic{Counts: map[Series]float64{}, Limited: map[string]float64{}}
	for _, sample := range samples[metricRateLimited] {
		traffic.Limited[string(sample.Metric["ratelimit_name"])] += float64(sample.Value)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == names.ProxyContainer && status.State.Running != nil {
			traffic.Since = status.State.Running.StartedAt.Time
		}
	}
	for metric, like := range map[string]Series{
		metricHTTPAllowed: {HTTP: true, Outcome: authz.Allowed}, metricTCPAllowed: {Outcome: authz.Allowed},
		metricHTTPDenied: {HTTP: true, Outcome: authz.Denied}, metricTCPDenied: {Outcome: authz.Denied},
		metricNoRoute: {HTTP: true, Outcome: authz.NoRoute},
	} {
		for _, sample := range samples[metric] {
			series := labelled(like, sample.Metric)
			// A probe starts no TLS handshake, whether the mesh's or the application's own.
			if !series.HTTP && series.Identity == "" && sample.Metric["sni"] == "" && onlySocketProbes(pod, series, samples) {
				series.Exempt = true
			}
			traffic.Counts[series] += float64(sample.Value)
		}
	}
	return traffic
}

func labelled(series Series, labels model.Metric) Series {
	port, _ := strconv.ParseUint(string(labels["target_port"]), 10, 16)
	series.Port, series.Identity = uint16(port), string(labels["client_id"])
	if labels["srv_kind"] == "default" {
		series.DefaultPolicy = string(labels["srv_name"])
	} else {
		series.Server = string(labels["srv_name"])
	}
	if labels["authz_kind"] == "default" {
		// A meshed client that asks for a probe's path is admitted by the same route, and so stays admitted.
		onExemptRoute := labels["route_kind"] == "default" && (labels["route_name"] == "probe" || labels["route_name"] == "metrics")
		series.Exempt = onExemptRoute || labels["authz_name"] == "localhost"
	} else {
		series.Authorization = string(labels["authz_name"])
	}
	return series
}

// onlySocketProbes reports whether a series of unmeshed connections stands for tcpSocket probes. Those pass even when they are
// refused, because the proxy accepts a connection before it judges it.
func onlySocketProbes(pod *corev1.Pod, series Series, samples Samples) bool {
	if !hasSocketProbe(pod, series.Port) {
		return false
	}
	if series.Outcome != authz.Allowed {
		return true // Nothing is read from a refused connection, so a client cannot be told from the kubelet.
	}
	onPort := func(sample *model.Sample) bool {
		return string(sample.Metric["target_port"]) == strconv.Itoa(int(series.Port))
	}
	if slices.ContainsFunc(samples[metricHTTPAllowed], onPort) {
		return true // The clients of this port speak HTTP, and are counted by request.
	}
	// A probe sends nothing. If the proxy has forgotten the count of bytes, a client may have sent some.
	counted := false
	for _, sample := range samples[metricBytesRead] {
		if labels := sample.Metric; onPort(sample) && labels["direction"] == "inbound" && labels["peer"] == "src" && labels["client_id"] == "" {
			if sample.Value > 0 {
				return false
			}
			counted = true
		}
	}
	return counted
}

func hasSocketProbe(pod *corev1.Pod, number uint16) bool {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
			if probe == nil || probe.TCPSocket == nil {
				continue
			}
			port, named := cluster.NamedPort(probe.TCPSocket.Port.String(), container)
			if !named {
				port = probe.TCPSocket.Port.IntVal
			}
			if port == int32(number) {
				return true
			}
		}
	}
	return false
}

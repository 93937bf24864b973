package inspect

import (
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/serviceprofile"
)

const (
	// The proxy forgets this series ten minutes after it stops following the profile.
	metricProfileRequests = "route_request_total"
	metricPolicyRequests  = "outbound_http_route_request_statuses_total"
	metricTCPOpened       = "outbound_tcp_route_open_total"
	metricTCPClosed       = "outbound_tcp_route_close_total"
)

// A Binding says that a proxy calls a port of a Service by its ServiceProfile, or by the policy routes that stand in for that.
// A proxy keeps to one or the other for as long as it has traffic for the port.
type Binding struct {
	Service   types.NamespacedName
	Port      uint16
	ToProfile bool
}

// ReadBindings asks one pod's proxy for its Bindings. A proxy never forgets that it followed the policy routes, so each of those
// comes with its count of requests, which rises only while the binding lasts.
func ReadBindings(ctx context.Context, client *cluster.Client, pod *corev1.Pod) (map[Binding]float64, error) {
	port, err := adminPort(pod)
	if err != nil {
		return nil, err
	}
	samples, err := ReadSamples(ctx, client, pod, port, metricProfileRequests, metricPolicyRequests, metricTCPOpened, metricTCPClosed)
	return bindingsOf(samples), err
}

func bindingsOf(samples Samples) map[Binding]float64 {
	bindings := map[Binding]float64{}
	for _, sample := range samples[metricProfileRequests] {
		host, port, _ := net.SplitHostPort(string(sample.Metric["dst"]))
		if labels := strings.Split(host, "."); sample.Metric["direction"] == "outbound" && len(labels) > 2 {
			bindings[Binding{types.NamespacedName{Namespace: labels[1], Name: labels[0]}, portNumber(port), true}] += float64(sample.Value)
		}
	}
	open := map[Binding]model.SampleValue{}
	for _, sample := range samples[metricTCPClosed] {
		if sample.Metric["route_name"] == "serviceprofile" {
			open[parentOf(sample, true)] -= sample.Value
		}
	}
	for _, sample := range samples[metricTCPOpened] {
		if binding := parentOf(sample, true); sample.Metric["route_name"] == "serviceprofile" {
			if open[binding] += sample.Value; open[binding] > 0 {
				bindings[binding] += float64(sample.Value)
			}
		}
	}
	for _, sample := range samples[metricPolicyRequests] {
		if sample.Metric["route_kind"] == serviceprofile.Kind {
			bindings[parentOf(sample, false)] += float64(sample.Value)
		}
	}
	return bindings
}

func parentOf(sample *model.Sample, toProfile bool) Binding {
	labels := sample.Metric
	service := types.NamespacedName{Namespace: string(labels["parent_namespace"]), Name: string(labels["parent_name"])}
	return Binding{service, portNumber(string(labels["parent_port"])), toProfile}
}

func portNumber(text string) uint16 {
	number, _ := strconv.ParseUint(text, 10, 16)
	return uint16(number)
}

package endpoints

import (
	"slices"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routing"
)

const (
	pingInterval = 10 * time.Second
	pingTimeout  = 3 * time.Second
)

// Address returns what a proxy is told about an endpoint.
func (e Endpoint) Address(settings *catalog.Settings) *destinationpb.WeightedAddr {
	addr := &destinationpb.WeightedAddr{Addr: proxyapi.TCPAddress(e.addr), Weight: routing.EvenWeight}
	if e.workload != nil {
		addr.MetricLabels = metricLabels(e.workload)
	}
	if e.zone != "" {
		if addr.MetricLabels == nil {
			addr.MetricLabels = map[string]string{}
		}
		addr.MetricLabels["zone"], addr.MetricLabels["zone_locality"] = proxyapi.LabelValue(e.zone), e.locality.String()
	}
	if e.transport == plaintext {
		return addr
	}
	addr.MetricLabels["control_plane_ns"] = settings.Namespace
	identity := &destinationpb.TlsIdentity_DnsLikeIdentity{
		Name: names.MeshIdentity(e.workload.Account, e.workload.Namespace, settings.Namespace, settings.IdentityTrustDomain),
	}
	addr.TlsIdentity = &destinationpb.TlsIdentity{Strategy: &destinationpb.TlsIdentity_DnsLikeIdentity_{DnsLikeIdentity: identity}}
	// Without pings, a frozen peer would hang its callers for ever: its kernel still acknowledges what they send.
	addr.Http2 = &destinationpb.Http2ClientParams{KeepAlive: &destinationpb.Http2ClientParams_KeepAlive{
		Interval: durationpb.New(pingInterval), Timeout: durationpb.New(pingTimeout), WhileIdle: true,
	}}
	if e.transport == directTLS {
		return addr
	}
	addr.ProtocolHint = &destinationpb.ProtocolHint{
		Protocol:        &destinationpb.ProtocolHint_H2_{H2: &destinationpb.ProtocolHint_H2{}},
		OpaqueTransport: &destinationpb.ProtocolHint_OpaqueTransport{InboundPort: uint32(e.inboundPort)},
	}
	if e.transparent {
		addr.ProtocolHint.OpaqueTransport = nil
	}
	if e.transport == meshOpaque {
		addr.ProtocolHint.Protocol = &destinationpb.ProtocolHint_Opaque_{Opaque: &destinationpb.ProtocolHint_Opaque{}}
	}
	return addr
}

// metricLabels appear in the client proxy's metrics, prefixed with dst_.
func metricLabels(w *meshpod.Workload) map[string]string {
	labels := map[string]string{
		"namespace": w.Namespace, "pod": w.Name, "serviceaccount": w.Account,
		"workload_kind": proxyapi.LabelValue(w.OwnerKind), "workload": proxyapi.LabelValue(w.OwnerName),
	}
	// Dashboards made for the stock proxy look for a label named after the kind.
	if slices.Contains([]string{"deployment", "statefulset", "daemonset", "replicaset", "replicationcontroller", "job", "cronjob"}, w.OwnerKind) {
		labels[w.OwnerKind] = labels["workload"]
	}
	return labels
}

package endpoints

import (
	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
)

// isPrometheusGateway recognises the port at which prometheus.clients query. It has no proxy, but ends the mesh's TLS itself. pod may be nil.
func isPrometheusGateway(view catalog.View, pod *meshpod.Pod, port uint16) bool {
	return pod != nil && port == names.PrometheusMeshPort && pod.Namespace == view.Settings.Namespace && pod.Account == names.Workload(names.Prometheus)
}

package names

// The components that --viz adds.
const (
	Prometheus = "prometheus"
	API        = "controller-api"
	Web        = "web"
	Grafana    = "grafana"
)

// Their ports. Those that are called local listen on the pod's loopback address only.
const (
	PrometheusLocalPort = 9090
	PrometheusMeshPort  = 9091
	APIMeshPort         = 8085
	APILocalPort        = 8087
	WebLocalPort        = 8084
	GrafanaLocalPort    = 3000
)

// MetricsVersion is the version of the metrics API.
const MetricsVersion = "v1alpha1"

// MetricsGroup returns the API group of a control plane's metrics.
func MetricsGroup(namespace string) string { return namespace + ".viz.linkerd.io" }

// APIService returns the name of the object that registers that group.
func APIService(namespace string) string { return MetricsVersion + "." + MetricsGroup(namespace) }

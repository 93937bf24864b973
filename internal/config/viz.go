package config

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Prometheus says where the mesh's metrics are kept. It is empty in an install without --viz.
type Prometheus struct {
	// URL is that of the user's own Prometheus. Empty means linkerd-prometheus.
	URL            string          `json:"url" format:"url,optional"`
	ScrapeInterval metav1.Duration `json:"scrapeInterval"`
	// ScrapeNetworks are where the user's own Prometheus scrapes from. Empty means the cluster's networks.
	ScrapeNetworks string `json:"scrapeNetworks" format:"cidrs,optional"`
	// Alertmanagers are the host:port pairs that linkerd-prometheus sends alerts to.
	Alertmanagers []string `json:"alertmanagers" format:"address"`
}

// HasAPIExtension reports whether the API server passes requests on to the metrics API.
func (s *Setup) HasAPIExtension() bool { return s.Viz && s.Scope == ScopeCluster }

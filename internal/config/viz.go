package config

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Prometheus says where the mesh's metrics are kept. It is empty in an install without --viz.
type Prometheus struct {
	// URL is that of the user's own Prometheus. Empty means linkerd-prometheus.
	URL            string          `json:"url" format:"url,optional"`
	ScrapeInterval metav1.Duration `json:"scrapeInterval"`
	// ScrapeNetworks are where the user's own Prometheus scrapes from. Empty means the cluster's networks.
	ScrapeNetworks string `json:"scrapeNetworks" format:"cidrs,optional"`
	// Alertmanagers are the host:port pairs that linkerd-prometheus sends alerts to.
	Alertmanagers []string `json:"alertmanagers" format:"address"`
	// Clients may query linkerd-prometheus from a meshed pod. Each is a ServiceAccount, as ACCOUNT.NAMESPACE.
	Clients []string `json:"clients" format:"domain"`
}

// SplitClient reads an entry of Prometheus.Clients. The account is empty if the entry names no namespace.
func SplitClient(client string) (account, namespace string) {
	dot := strings.LastIndexByte(client, '.')
	return client[:max(dot, 0)], client[dot+1:]
}

// CheckClients returns why a scope keeps one of Clients from querying, or nil.
func (p Prometheus) CheckClients(setup *Setup) error {
	for _, client := range p.Clients {
		// A client's proxy offers its identity only to a pod that destination knows.
		if setup.Scope != ScopeCluster && !slices.Contains(setup.DataPlaneNamespaces, setup.Namespace) {
			return fmt.Errorf("prometheus.clients: no proxy can find linkerd-prometheus, as the scope leaves out its namespace; "+
				"add %s to the setup stage's --data-plane-namespaces, or drop the clients", setup.Namespace)
		}
		if _, namespace := SplitClient(client); !setup.Covers(namespace) {
			return fmt.Errorf("prometheus.clients: %s can have no mesh identity, as the scope leaves out namespace %q; "+
				"write it as ACCOUNT.NAMESPACE, and run it in a namespace of the mesh", client, namespace)
		}
	}
	return nil
}

// HasAPIExtension reports whether the API server passes requests on to the metrics API.
func (s *Setup) HasAPIExtension() bool { return s.Viz && s.Scope == ScopeCluster }

package meshpod

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
)

// MeshSettings are the install's settings that are stored as text, and that destination and the CLI must read alike.
type MeshSettings struct {
	Networks []netip.Prefix
	// ScrapeNetworks are where the user's own Prometheus may be.
	ScrapeNetworks []netip.Prefix
	Pods           Defaults
}

// ParseMeshSettings names the value in its error.
func ParseMeshSettings(mesh *config.Mesh) (s MeshSettings, err error) {
	s.Pods = Defaults{Namespace: mesh.Namespace, Ports: mesh.Proxy.Ports}
	if s.Pods.Opaque, err = inject.ParsePorts(mesh.Proxy.OpaquePorts); err != nil {
		return s, fmt.Errorf("proxy.opaquePorts: %w", err)
	}
	if s.Pods.Skipped, err = inject.ParsePorts(mesh.ProxyInit.IgnoreInboundPorts); err != nil {
		return s, fmt.Errorf("proxyInit.ignoreInboundPorts: %w", err)
	}
	if s.Networks, err = parseNetworks(mesh.ClusterNetworks); err != nil {
		return s, fmt.Errorf("clusterNetworks: %w", err)
	}
	if s.ScrapeNetworks, err = parseNetworks(cmp.Or(mesh.Prometheus.ScrapeNetworks, mesh.ClusterNetworks)); err != nil {
		return s, fmt.Errorf("prometheus.scrapeNetworks: %w", err)
	}
	return s, nil
}

func parseNetworks(list string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}

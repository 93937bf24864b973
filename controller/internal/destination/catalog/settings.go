package catalog

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/pkg/inject"
)

// Settings are the install's settings, parsed. They are never modified, only replaced.
type Settings struct {
	*config.Mesh

	Networks []netip.Prefix
	// ScrapeNetworks are where the user's own Prometheus may be.
	ScrapeNetworks []netip.Prefix
	Pods           meshpod.Defaults
}

// ParseSettings reads the fields of mesh that are text.
func ParseSettings(mesh *config.Mesh) (*Settings, error) {
	s := &Settings{Mesh: mesh, Pods: meshpod.Defaults{Namespace: mesh.Namespace, Ports: mesh.Proxy.Ports}}
	var err error
	if s.Pods.Opaque, err = inject.ParsePorts(mesh.Proxy.OpaquePorts); err != nil {
		return nil, fmt.Errorf("proxy.opaquePorts: %w", err)
	}
	if s.Pods.Skipped, err = inject.ParsePorts(mesh.ProxyInit.IgnoreInboundPorts); err != nil {
		return nil, fmt.Errorf("proxyInit.ignoreInboundPorts: %w", err)
	}
	if s.Networks, err = parseNetworks(mesh.ClusterNetworks); err != nil {
		return nil, fmt.Errorf("clusterNetworks: %w", err)
	}
	if s.ScrapeNetworks, err = parseNetworks(cmp.Or(mesh.Prometheus.ScrapeNetworks, mesh.ClusterNetworks)); err != nil {
		return nil, fmt.Errorf("prometheus.scrapeNetworks: %w", err)
	}
	return s, nil
}

// sameRecords reports whether objects are reduced to the same records under both settings.
func (s *Settings) sameRecords(other *Settings) bool {
	return reflect.DeepEqual(s.Pods, other.Pods)
}

// OpaqueByDefault reports whether the install lists the port as opaque.
func (s *Settings) OpaqueByDefault(port uint16) bool { return s.Pods.Opaque.Contains(int32(port)) }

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

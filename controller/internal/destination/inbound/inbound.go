// Package inbound tells a proxy who may call each port of its pod. Package authz has the rules; this one finds their inputs.
package inbound

import (
	"net/netip"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/internal/authz"
)

// A Question is the port of a pod.
type Question struct {
	Pod  catalog.Key
	Port uint16
}

// Policy returns nil unless the pod is in this mesh.
func Policy(view catalog.View, q Question) *inboundpb.Server {
	pod := view.Pod(q.Pod)
	if !pod.Meshed() {
		return nil
	}
	port := authz.Port{Pod: pod, Number: q.Port, Opaque: endpoints.MarkedOpaque(view, pod, q.Port)}
	if q.Port == pod.Proxy.AdminPort && view.Scraped() {
		port.Scraped, port.Scrapers = true, scrapers(view)
	}
	return view.Cluster().Inbound(port)
}

func scrapers(view catalog.View) []netip.Prefix {
	if view.Settings.Prometheus.URL != "" {
		return view.Settings.ScrapeNetworks
	}
	ips, known := view.Scrapers()
	if !known {
		return view.Settings.Networks
	}
	var networks []netip.Prefix
	for _, ip := range ips {
		networks = append(networks, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return networks
}

// Package inbound tells a proxy who may call each port of its pod. Package authz has the rules; this one finds their inputs.
package inbound

import (
	"net/netip"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
)

// A Question is the port of a pod.
type Question struct {
	Pod  catalog.Key
	Port uint16
}

// A Subject is all that the policy of a port takes from its pod. The replicas of a workload have the same one, and so share their answer.
// It is zero for a pod that is not in this mesh.
type Subject struct {
	template *meshpod.Pod
	port     uint16
	opaque   bool
}

// SubjectOf returns the subject of a question.
func SubjectOf(view catalog.View, q Question) Subject {
	pod := view.Pod(q.Pod)
	if !pod.Meshed() {
		return Subject{}
	}
	return Subject{template: view.Template(pod), port: q.Port, opaque: endpoints.MarkedOpaque(view, pod, q.Port)}
}

// Policy returns nil unless the pod is in this mesh.
func Policy(view catalog.View, q Question) *inboundpb.Server {
	return PolicyFor(view, SubjectOf(view, q))
}

// PolicyFor returns nil for the zero Subject, and for one whose namespace has left the scope.
func PolicyFor(view catalog.View, subject Subject) *inboundpb.Server {
	if subject.template == nil || !view.Sees(subject.template.Namespace) {
		return nil
	}
	port := authz.Port{Pod: subject.template, Number: subject.port, Opaque: subject.opaque}
	if port.Number == port.Pod.Proxy.AdminPort && view.Scraped() {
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

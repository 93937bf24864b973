package authz

import (
	"cmp"
	"net/http"
	"slices"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

func (r *review) server(server Server, pods []*meshpod.Pod) {
	selected := false
	var governed *Port
	for _, pod := range pods {
		for _, number := range server.Ports(pod) {
			selected = true
			if winner, _ := ServerOf(r.Source, pod, number); winner.Object != r.object {
				r.warnOnce(ReasonOverlap, "the older Server %s also selects port %d of %s, and governs it; narrow one of them",
					winner.Name, number, workloadOf(pod))
				continue
			}
			governed = &Port{Pod: pod, Number: number}
			r.governedPort(server, *governed)
		}
	}
	switch {
	case server.ExternalWorkloadSelector != nil:
		r.reject(ReasonInvalid, "this mesh has no workloads outside Kubernetes, so externalWorkloadSelector selects nothing")
	case !selected:
		r.warn(ReasonSelectsNothing, "it selects no port of any meshed pod; compare its podSelector and port with the pods")
	case governed == nil:
	case r.tooLarge(*governed):
		r.reject(ReasonTooLarge, "its routes and authorizations come to more than the %d MiB that a proxy takes, so it admits no one; "+
			"name Namespaces in place of long lists of identities", maxMessageBytes>>20)
	case !r.admitsAnyone(server):
		r.warn(ReasonNobodyMayCall, "nobody may call its port %s; add an AuthorizationPolicy, or set its accessPolicy", server.Port.String())
	}
}

// warnOnce gives one finding for each reason. With a workload's name in it, that does not change as pods come and go.
func (r *review) warnOnce(reason, format string, args ...any) {
	if !slices.Contains(r.warned, reason) {
		r.warned = append(r.warned, reason)
		r.warn(reason, format, args...)
	}
}

func (r *review) governedPort(server Server, port Port) {
	proxy, number, workload := port.Pod.Proxy, port.Number, workloadOf(port.Pod)
	if number == proxy.AdminPort {
		return // The proxy watches this port from its start, and always speaks HTTP on it.
	}
	if proxy.Skipped.Contains(int32(number)) {
		r.warnOnce(ReasonNoEffect, "%s has port %d in skip-inbound-ports, so its proxy never sees the calls and anyone may make them",
			workload, number)
		return
	}
	if !proxy.Watched.Contains(int32(number)) {
		r.warnOnce(ReasonUndeclaredPort, "%s does not declare port %d; if that is a Service's port, name its targetPort instead, which is "+
			"not guarded; otherwise add it to the container's ports, or the proxy judges the first call by its default policy", workload, number)
	}
	if proxy.Probed(number) && !slices.Contains(r.warned, ReasonProbeRefused) {
		r.probedPort(server, port)
	}
}

func (r *review) probedPort(server Server, port Port) {
	probedBy := func(method string) bool {
		return slices.ContainsFunc(port.Pod.Proxy.Probes, func(probe meshpod.Probe) bool {
			return probe.Port == port.Number && probe.Method == method
		})
	}
	var why string
	switch protocol := server.ProxyProtocol; {
	case r.opaque(server, port.Pod.Opaque.Contains(int32(port.Number))):
		if !admitsUnmeshed(r.selected(port, server).GetAuthorizations()) {
			why = "the proxy cannot recognise a probe on an opaque port; probe another port, or authorize the nodes' network"
		}
	case protocol == policy.ProtocolHTTP1 && probedBy(http.MethodPost):
		why = "a gRPC probe is not HTTP/1; probe another port, or remove proxyProtocol"
	case protocol != policy.ProtocolHTTP1 && server.HTTP() && probedBy(http.MethodGet):
		why = "an httpGet probe is not " + protocol + "; probe another port, or remove proxyProtocol"
	}
	if why != "" {
		r.warnOnce(ReasonProbeRefused, "the kubelet probes port %d of %s, and %s", port.Number, workloadOf(port.Pod), why)
	}
}

func (r *review) admitsAnyone(server Server) bool {
	authorized := func(route *kinds.Object) bool { return len(route.Faults) == 0 && len(r.routeGrants(route)) > 0 }
	return cmp.Or(server.AccessPolicy, "deny") != "deny" || len(r.serverGrants(server)) > 0 ||
		slices.ContainsFunc(r.routesOf(server, server.routeKinds()...), authorized)
}

func workloadOf(pod *meshpod.Pod) string { return pod.OwnerKind + "/" + pod.OwnerName }

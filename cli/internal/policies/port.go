package policies

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceport"
)

// Surroundings are the objects, apart from policy, that bear on a port's policy. The zero value has none.
type Surroundings struct {
	// Services may be of any namespace.
	Services []corev1.Service
	// Scrapers are the addresses of the mesh's own Prometheus. If they are not known, the cluster's networks stand for them.
	Scrapers      []netip.Prefix
	ScrapersKnown bool
}

// ReadSurroundings reads the Services of a namespace, or of all, and finds the mesh's Prometheus if the user may.
func (s *Settings) ReadSurroundings(ctx context.Context, client *cluster.Client, namespace string) (Surroundings, error) {
	services, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return Surroundings{}, fmt.Errorf("listing the Services, which say which ports are opaque: %w", err)
	}
	around := Surroundings{Services: services.Items}
	if s.Setup == nil || !s.Setup.Viz || !slices.ContainsFunc(s.Setup.Watched(), func(watched string) bool {
		return watched == metav1.NamespaceAll || watched == s.Mesh.Namespace
	}) {
		return around, nil
	}
	pods, err := client.CoreV1().Pods(s.Mesh.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "spec.serviceAccountName=" + names.Workload(names.Prometheus) + ",status.phase!=Succeeded,status.phase!=Failed",
	})
	if apierrors.IsForbidden(err) {
		return around, nil
	} else if err != nil {
		return Surroundings{}, fmt.Errorf("looking for the mesh's Prometheus: %w", err)
	}
	around.ScrapersKnown = true
	for i := range pods.Items {
		for _, ip := range meshpod.Read(&pods.Items[i], s.Defaults).IPs {
			around.Scrapers = append(around.Scrapers, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return around, nil
}

// Port returns a port of a meshed pod as destination sees it. Destination goes by EndpointSlices, and this by Services' selectors.
func (s *Settings) Port(pod *meshpod.Pod, number uint16, around Surroundings) authz.Port {
	port := authz.Port{Pod: pod, Number: number}
	port.Opaque = pod.Opaque.Contains(int32(number)) || !pod.Proxy.Probed(number) && s.opaqueByService(pod, number, around.Services)
	if number != pod.Proxy.AdminPort || s.Setup == nil || !s.Setup.Viz {
		return port
	}
	port.Scraped, port.Scrapers = true, s.networks
	if s.Mesh.Prometheus.URL != "" {
		port.Scrapers = s.scrapeNetworks
	} else if around.ScrapersKnown {
		port.Scrapers = around.Scrapers
	}
	return port
}

// opaqueByService reports whether a Service marks the port as opaque, and no other takes it for HTTP.
func (s *Settings) opaqueByService(pod *meshpod.Pod, number uint16, services []corev1.Service) (opaque bool) {
	for i := range services {
		service := &services[i]
		for _, port := range service.Spec.Ports {
			if target, ok := TargetPort(service, port, pod); ok && target == number {
				marked, toClients := s.OpaqueService(service, port)
				if !toClients {
					return false
				}
				opaque = opaque || marked
			}
		}
	}
	return opaque
}

// OpaqueService reports whether a Service marks its port as opaque, and whether meshed clients treat it so, which the
// install's list of ports may also cause.
func (s *Settings) OpaqueService(service *corev1.Service, port corev1.ServicePort) (marked, toClients bool) {
	annotated, hasAnnotation, _ := serviceport.Annotated(service)
	marked = serviceport.MarkedOpaque(port, annotated)
	return marked, marked || !hasAnnotation && s.Defaults.Opaque.Contains(port.Port)
}

// TargetPort returns the port of a meshed pod to which a TCP port of a Service leads, if it does.
func TargetPort(service *corev1.Service, port corev1.ServicePort, pod *meshpod.Pod) (number uint16, ok bool) {
	if !selects(service, pod) || !serviceport.IsTCP(port.Protocol) {
		return 0, false
	}
	switch target := port.TargetPort; {
	case target.Type == intstr.String && target.StrVal != "":
		return NamedPort(pod, target.StrVal)
	case target.IntVal != 0:
		return uint16(target.IntVal), true
	}
	return uint16(port.Port), true
}

// NamedPort returns the number of the TCP port that a meshed pod declares under a name, if it has one.
func NamedPort(pod *meshpod.Pod, name string) (number uint16, ok bool) {
	i := slices.IndexFunc(pod.Proxy.Ports, func(declared meshpod.Port) bool { return declared.Name == name })
	if i < 0 {
		return 0, false
	}
	return pod.Proxy.Ports[i].Number, true
}

func selects(service *corev1.Service, pod *meshpod.Pod) bool {
	selector := service.Spec.Selector
	return service.Namespace == pod.Namespace && len(selector) > 0 && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(pod.Labels))
}

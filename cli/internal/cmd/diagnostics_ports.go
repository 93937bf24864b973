package cmd

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/serviceport"
)

// A portOf is the port that a diagnostic asks about. Destination answers for any number, so it cannot tell the user of a wrong one.
type portOf struct {
	inspect.Target

	number uint16
}

// portOfAuthority reads SERVICE.NAMESPACE[.svc...]:PORT. For anything else, it returns the zero value.
func portOfAuthority(authority string) portOf {
	host, port, _ := net.SplitHostPort(authority)
	number, err := strconv.ParseUint(port, 10, 16)
	labels := strings.Split(host, ".")
	if err != nil || len(labels) < 2 || len(labels) > 2 && labels[2] != "svc" {
		return portOf{}
	}
	return portOf{inspect.Target{Kind: inspect.KindService, Namespace: labels[1], Name: labels[0]}, uint16(number)}
}

// noteMixUp speaks up if a Service's port was given for a pod, or a pod's for a Service.
// The diagnostics need no rights in the target's namespace, so a failed read is not worth a note.
func (p portOf) noteMixUp(ctx context.Context, e *env, client *cluster.Client) {
	if p.Name == "" {
		return
	}
	services := readServices(ctx, client, p.Namespace)
	if p.Kind == inspect.KindService {
		p.noteMissingPort(e, services)
		return
	}
	for _, pod := range readMeshedPods(ctx, e, client, p.Target) {
		for _, m := range policies.Mappings(pod, services) {
			if m.Port.Port == int32(p.number) && m.Target != p.number && m.Target != 0 {
				e.notef("Note: this is the policy of the pod's own port %d. Port %[1]d of service %s/%s leads to port %d; "+
					"for calls to the Service, ask about that one.", p.number, p.Namespace, m.Service.Name, m.Target)
				return
			}
		}
	}
}

func (p portOf) noteMissingPort(e *env, services []corev1.Service) {
	var own []string
	for i := range services {
		for _, port := range services[i].Spec.Ports {
			if services[i].Name == p.Name && serviceport.IsTCP(port.Protocol) {
				own = append(own, strconv.Itoa(int(port.Port)))
			}
		}
	}
	if len(own) > 0 && !slices.Contains(own, strconv.Itoa(int(p.number))) {
		e.notef("Note: %s has no TCP port %d; give one of its own, and not a pod's: %s.", p.Target, p.number, strings.Join(own, ", "))
	}
}

// readServices is for hints, so it returns none if the read fails.
func readServices(ctx context.Context, client *cluster.Client, namespace string) []corev1.Service {
	list, err := client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return list.Items
}

// readMeshedPods is for hints, so it returns none if the read fails. Only the labels and ports of its pods can be relied on.
func readMeshedPods(ctx context.Context, e *env, client *cluster.Client, target inspect.Target) (meshed []*meshpod.Pod) {
	pods, _ := target.Pods(ctx, client)
	for i := range pods {
		if pod := meshpod.Read(&pods[i], meshpod.Defaults{Namespace: e.namespace}); pod.Meshed() {
			meshed = append(meshed, pod)
		}
	}
	return meshed
}

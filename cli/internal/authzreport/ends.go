package authzreport

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/pkg/inject"
)

// An endpoint is the called port of those pods of the target that treat every call alike.
type endpoint struct {
	// Port is that of the first of the pods. Its Number is zero for a pod with no proxy.
	authz.Port

	pods []string
	// dialled is the address that the caller connects to, which is a Service's if the target is one. Its IP may be unknown.
	dialled netip.AddrPort
	// opaqueService says that the Service has meshed callers send a stream of bytes, whatever the pod says.
	opaqueService bool
	// via names the Service whose port the user gave, although the target is a workload or a pod.
	via string
}

// A client is one pod of the caller, or what the user described in its place.
type client struct {
	// pod is nil unless the caller is a workload.
	pod      *corev1.Pod
	identity string
	// ips is empty if the address is not known.
	ips []netip.Addr
}

func (x *explainer) endpoints() (endpoints []*endpoint, err error) {
	alike := map[string]*endpoint{}
	for i := range x.Pods {
		next, key := &endpoint{Port: authz.Port{Pod: meshpod.Read(&x.Pods[i], x.Policy.Settings.Defaults)}}, ""
		if next.Pod.Meshed() {
			if err := x.aim(next); err != nil {
				return nil, err
			}
			message, _ := proto.MarshalOptions{Deterministic: true}.Marshal(x.Policy.Inbound(next.Port))
			key = fmt.Sprint(string(message), next.Number, next.via, next.Opaque, *next.Pod.Proxy, selectorOf(next.Pod))
		}
		if alike[key] == nil {
			alike[key], endpoints = next, append(endpoints, next)
		}
		alike[key].pods = append(alike[key].pods, next.Pod.Name)
	}
	return endpoints, nil
}

func first[T any](items []T) (item T) {
	if len(items) > 0 {
		return items[0]
	}
	return item
}

func (x *explainer) clients(ctx context.Context, source policies.Source) (clients []client, err error) {
	described := client{identity: x.from.identity}
	if x.from.ip.IsValid() {
		described.ips = []netip.Addr{x.from.ip}
	}
	if x.from.account != "" {
		described.identity = x.Policy.Identity(x.from.account, x.from.namespace)
	}
	if x.from.workload == nil {
		return []client{described}, nil
	}
	pods, err := source.Pods(ctx, *x.from.workload)
	if err != nil {
		return nil, fmt.Errorf("%w; for a caller whose pods cannot be read, give --from serviceaccount/NAME", err)
	}
	for i := range pods {
		next := client{pod: &pods[i], ips: described.ips}
		if read := meshpod.Read(next.pod, x.Policy.Settings.Defaults); read.Meshed() {
			next.identity = x.Policy.Identity(read.Account, read.Namespace)
		}
		if next.ips == nil {
			// The status also has the address of a pod on the host network, which meshpod leaves out.
			for _, ip := range next.pod.Status.PodIPs {
				next.ips = meshpod.AppendIP(next.ips, ip.IP)
			}
		}
		clients = append(clients, next)
	}
	return clients, nil
}

// bypasses returns the setting by which the client's connection to an address does not go through its own proxy, or "".
func (c client) bypasses(dialled netip.AddrPort) string {
	if c.pod == nil {
		return ""
	}
	ports, _ := inject.ParsePorts(redirectSetting(c.pod, "--outbound-ports-to-ignore", "skip-outbound-ports"))
	if ports.Contains(int32(dialled.Port())) {
		return "skip-outbound-ports"
	}
	for subnet := range strings.SplitSeq(redirectSetting(c.pod, "--subnets-to-ignore", "skip-subnets"), ",") {
		if policy.ParseRange(strings.TrimSpace(subnet)).Contains(dialled.Addr()) {
			return "skip-subnets"
		}
	}
	return ""
}

// redirectSetting returns what the init container was told by a flag, or else the CNI plugin by an annotation.
func redirectSetting(pod *corev1.Pod, flag, annotation string) string {
	for _, container := range pod.Spec.InitContainers {
		if container.Name != names.InitContainer {
			continue
		}
		if i := slices.Index(container.Args, flag); i >= 0 {
			return first(container.Args[i+1:])
		}
		return ""
	}
	return pod.Annotations["config.linkerd.io/"+annotation]
}

package authzreport

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/serviceport"
)

// aim finds the port of a meshed pod that the question is about.
func (x *explainer) aim(to *endpoint) (err error) {
	var number uint16
	if x.Kind == inspect.KindService {
		number, err = x.throughService(to, x.to)
	} else {
		number, err = x.ofWorkload(to)
	}
	if err == nil && isProxysOwn(to.Pod, number) {
		err = fmt.Errorf("port %d of pod %s is the proxy's own; give the port on which the application listens", number, to.Pod.Name)
	}
	to.Port = x.Policy.Settings.Port(to.Pod, number, x.Around)
	return err
}

// ofWorkload takes the port for the pod's, unless the pod does not declare it and a Service leads from it to another.
// The user then means the port that the caller dials, and a verdict on the pod's unused port would say nothing of that call.
func (x *explainer) ofWorkload(to *endpoint) (uint16, error) {
	number, err := portNamed(to.Pod, x.port)
	var meant []policies.Mapping
	if !policies.Declares(to.Pod, number) {
		meant = slices.DeleteFunc(policies.Mappings(to.Pod, x.Around.Services), func(m policies.Mapping) bool {
			leadsToIt := err == nil && m.Target == number
			return !leadsToIt && !policies.IsPort(m.Port, x.port)
		})
	}
	if !slices.ContainsFunc(meant, func(m policies.Mapping) bool { return m.Target != number }) {
		to.dialled = netip.AddrPortFrom(first(to.Pod.IPs), number)
		return number, err
	}
	if slices.ContainsFunc(meant, func(m policies.Mapping) bool { return m.Target != meant[0].Target }) {
		var choices []string
		for _, m := range meant {
			choices = append(choices, fmt.Sprintf("--to svc/%s --port %d", m.Service.Name, m.Port.Port))
		}
		return 0, fmt.Errorf("pod %s does not declare port %s, and its Services use that for different ports; name the one that is called: %s",
			to.Pod.Name, x.port, some(choices))
	}
	to.via = meant[0].Service.Name
	return x.throughService(to, x.service(to.via))
}

func (x *explainer) service(name string) inspect.Target {
	return inspect.Target{Kind: inspect.KindService, Namespace: x.Namespace, Name: name}
}

func portNamed(pod *meshpod.Pod, text string) (uint16, error) {
	if number, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(number), nil
	}
	if number, ok := policies.NamedPort(pod, text); ok {
		return number, nil
	}
	return 0, fmt.Errorf("pod %s has no TCP port named %s; give the port's number", pod.Name, text)
}

func (x *explainer) throughService(to *endpoint, called inspect.Target) (uint16, error) {
	var others []int32
	for i := range x.Around.Services {
		service := &x.Around.Services[i]
		if service.Namespace != called.Namespace || service.Name != called.Name {
			continue
		}
		for _, port := range service.Spec.Ports {
			if !serviceport.IsTCP(port.Protocol) {
				continue
			}
			if others = append(others, port.Port); !policies.IsPort(port, x.port) {
				continue
			}
			number, ok := policies.TargetPort(service, port, to.Pod)
			if !ok {
				return 0, fmt.Errorf("port %s of %s leads to the port %s, which pod %s does not have", x.port, called, &port.TargetPort, to.Pod.Name)
			}
			to.dialled = netip.AddrPortFrom(first(meshpod.AppendIP(nil, service.Spec.ClusterIP)), uint16(port.Port))
			_, to.opaqueService = x.Policy.Settings.OpaqueService(service, port)
			return number, nil
		}
	}
	return 0, fmt.Errorf("%s has no TCP port %s; for a Service, --port is one of its own: %s", called, x.port, some(others))
}

// notePort says which port the verdict is for, if the one that the user gave could be either the pod's or a Service's.
func (x *explainer) notePort(notes *sentences, to *endpoint) {
	switch {
	case x.Kind == inspect.KindService:
	case to.via != "":
		notes.addf("The pod does not declare port %s, so it is taken for that of %s, which leads to port %d. "+
			"If the application listens on it too, add it to the container's ports.", x.port, x.service(to.via), to.Number)
	default:
		for _, m := range policies.Mappings(to.Pod, x.Around.Services) {
			if policies.IsPort(m.Port, x.port) && m.Target != to.Number && m.Target != 0 {
				notes.addf("This is the pod's own port %s. That of %s leads to port %d; for a call to the Service, see --to svc/%s --port %[1]s.",
					x.port, x.service(m.Service.Name), m.Target, m.Service.Name)
			}
		}
	}
}

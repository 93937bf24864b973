// Package components is the table of the control plane's workloads. The charts render each one, and a test holds them to it.
package components

import (
	"slices"

	"example.com/linkerd/internal/names"
)

// A Component is one Deployment of the control plane. Its Service and ServiceAccount have the Deployment's name.
type Component struct {
	// Name is the value of names.LabelComponent.
	Name string
	// Viz says that only an install with --viz has it. The others are on the path of traffic or admission.
	Viz bool
	// Tap says that only an install with --tap has it.
	Tap bool
	// Stock says that it runs a third party's program, whose pages 'linkerd dashboard --show' opens.
	Stock bool
	// Port is the default port of its own API, or of the page that it serves on its pod's loopback address.
	Port int32
	// Headless, if set, is the Service that lists its replicas.
	Headless string
	// APIGroup, if set, returns the group that it serves as an extension of the Kubernetes API.
	APIGroup func(namespace string) string
}

// All returns every component.
func All() []Component {
	return []Component{
		{Name: names.Injector, Port: names.InjectorPort, Headless: "linkerd-proxy-injector-headless"},
		{Name: names.Identity, Port: names.IdentityPort, Headless: names.IdentityHeadless},
		{Name: names.Destination, Port: names.DestinationPort, Headless: names.DestinationHeadless},
		{Name: names.Prometheus, Viz: true, Stock: true, Port: names.PrometheusLocalPort},
		{Name: names.API, Viz: true, Port: names.APILocalPort, APIGroup: names.MetricsGroup},
		{Name: names.Tap, Tap: true, Port: names.TapLocalPort, APIGroup: names.TapGroup},
		{Name: names.Web, Viz: true, Port: names.WebLocalPort},
		{Name: names.Grafana, Viz: true, Stock: true, Port: names.GrafanaLocalPort},
	}
}

// Find returns the component of that name.
func Find(name string) (Component, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(c Component) bool { return c.Name == name }); i >= 0 {
		return all[i], true
	}
	return Component{}, false
}

// IsCore reports whether name is that of a component that every install with a webhook has.
func IsCore(name string) bool {
	component, ok := Find(name)
	return ok && !component.Viz && !component.Tap
}

// Account returns the name of the component's ServiceAccount, Deployment and Service.
func (c Component) Account() string { return names.Workload(c.Name) }

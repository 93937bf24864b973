package injectfile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const assumedDefaults = "Note: no cluster was read, so the warnings about proxies assume the default install, " +
	"and no settings on a Namespace that is not in the input.\n"

// defaultInjector stands in for an install that is not known. Its sidecar is never printed.
func defaultInjector() (*inject.Injector, error) {
	mesh, err := config.DefaultMesh(names.DefaultNamespace)
	if err != nil {
		return nil, err
	}
	mesh.TrustAnchors = "-----BEGIN CERTIFICATE-----"
	return inject.New(mesh.Config)
}

// preview gives the warnings that the webhook will give for the pod at path, where nobody may see them.
func (in *injection) preview(ctx context.Context, o *object, path []string, namespaceName string) {
	namespace, ok := in.namespaceFor(ctx, o, namespaceName)
	if !ok {
		return
	}
	result, err := in.injector.Inject(inject.Request{Pod: o.part(path).JSON(), Namespace: namespace})
	if err != nil {
		// A manifest may be a patch, or have placeholders such as ${PORT}. The webhook will see the finished pod.
		return
	}
	warnings := slices.DeleteFunc(result.Warnings, func(warning string) bool {
		return !in.hasQuota && strings.Contains(warning, "ResourceQuota")
	})
	if autoscalers := in.autoscalers[workloadKey{namespaceName, o.kind, o.name()}]; len(autoscalers) > 0 {
		if meshed := *o; meshed.patch(path, result.Patch, nil) {
			warnings = append(warnings, blindAutoscalers(autoscalers, meshed.value.Get(path...).Get("spec"))...)
		}
	}
	if len(warnings) > 0 && in.Install == nil {
		in.assumed.Store(true)
	}
	o.warnings = append(o.warnings, warnings...)
}

// blindAutoscalers warns of each autoscaler that cannot work out the utilization of a meshed pod.
func blindAutoscalers(autoscalers []autoscaler, spec *yamledit.Value) (warnings []string) {
	proxy := proxyOf(spec)
	for _, a := range autoscalers {
		// A limit with no request becomes the request.
		requests := func(owner *yamledit.Value) bool {
			return owner.Get("resources", "requests", a.resource) != nil || owner.Get("resources", "limits", a.resource) != nil
		}
		if proxy != nil && !requests(proxy) && !requests(spec) {
			warnings = append(warnings, fmt.Sprintf("HorizontalPodAutoscaler %q will stop scaling it, as a utilization target "+
				"needs a %s request on every container and the proxy has none; "+
				"set config.linkerd.io/proxy-%[2]s-request, or use a ContainerResource metric", a.name, a.resource))
		}
	}
	return warnings
}

// proxyOf returns the proxy's container in a pod's spec, or nil.
func proxyOf(spec *yamledit.Value) *yamledit.Value {
	for _, field := range []string{"initContainers", "containers"} {
		if list := spec.Get(field); list != nil {
			for _, container := range list.Items {
				if container.Get("name").String() == inject.ProxyContainerName {
					return container
				}
			}
		}
	}
	return nil
}

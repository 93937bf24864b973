package values

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

// The proxy renews no sooner than every ten seconds, so nothing may expire faster.
const shortestLifetime = 10 * time.Second

// longestDrain leaves a controller ten of its pod's thirty seconds to finish its requests.
const longestDrain = 20 * time.Second

// Validate reports values that each pass the schema, and cannot work together.
func (c *ControlPlane) Validate(namespace string) error {
	sidecar := c.Config
	sidecar.Namespace, sidecar.IdentityTrustDomain = namespace, cmp.Or(c.IdentityTrustDomain, c.ClusterDomain)
	problems := []error{sidecar.Validate()}
	refuseIf := func(bad bool, format string, args ...any) {
		if bad {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	refuseIf(c.Identity.IssuanceLifetime.Duration < shortestLifetime, "identity.issuanceLifetime: use %s or more", shortestLifetime)
	refuseIf(c.Webhook.ServingLifetime.Duration < shortestLifetime, "webhook.servingLifetime: use %s or more", shortestLifetime)
	refuseIf(c.Webhook.CALifetime.Duration < 3*c.Webhook.ServingLifetime.Duration,
		"webhook.caLifetime: use at least three times webhook.servingLifetime")
	refuseIf(c.Webhook.Port == names.AdminPort, "webhook.port: %d is the admin port; use another", names.AdminPort)
	refuseIf(len(c.Webhook.ClientNames) > 0 && c.Webhook.ClientCA == "", "webhook.clientNames: needs webhook.clientCA")
	refuseIf(c.Controller.DrainDelay.Duration >= longestDrain,
		"controller.drainDelay: use less than %s, or the pod is killed before it has stopped", longestDrain)
	refuseIf(c.Controller.UID == 0, "controller.uid: the controllers do not run as root; use another")
	refuseIf(c.Identity.ExternalCA && c.Identity.TrustAnchorsPEM != "",
		"identity.trustAnchorsPEM: has no effect with identity.externalCA; drop one")
	refuseIf(c.Viz && (c.Webhook.Port == names.APIMeshPort || c.Webhook.Port == names.APILocalPort),
		"webhook.port: linkerd-controller-api has another use for %d; choose another", c.Webhook.Port)
	refuseIf(c.Tap && c.Webhook.Port == names.TapLocalPort, "webhook.port: linkerd-tap has another use for %d; choose another", c.Webhook.Port)
	c.validateCertManager(refuseIf)
	c.validateMetrics(refuseIf)

	components := map[string]inject.Resources{
		"proxyInjector": c.Resources.ProxyInjector, "identity": c.Resources.Identity, "destination": c.Resources.Destination,
		"controllerAPI": c.Resources.ControllerAPI, "web": c.Resources.Web, "prometheus": c.Resources.Prometheus,
		"grafana": c.Resources.Grafana, "gateway": c.Resources.Gateway, "tap": c.Resources.Tap,
	}
	for _, name := range slices.Sorted(maps.Keys(components)) {
		r := components[name]
		for _, bounds := range []inject.Bounds{r.CPU, r.Memory, r.EphemeralStorage} {
			request, errRequest := resource.ParseQuantity(bounds.Request)
			limit, errLimit := resource.ParseQuantity(bounds.Limit)
			refuseIf(errRequest == nil && errLimit == nil && request.Cmp(limit) > 0,
				"resources.%s: the request %s is above the limit %s", name, bounds.Request, bounds.Limit)
		}
	}
	for i, mutation := range c.PodMutations {
		_, err := podmutation.Parse(mutation)
		refuseIf(err != nil, "podMutations[%d]: %w", i, err)
	}
	return errors.Join(problems...)
}

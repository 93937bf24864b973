package controlplane

import (
	"cmp"
	"fmt"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

// checkProduction refuses pods that the setup stage's Namespace would not admit, and notes what a setting leaves to the user.
func (r Request) checkProduction(setup *config.Setup, settings *values.ControlPlane, plan *stage.Plan) error {
	if settings.WebhookHostNetwork && setup.HasWebhook() && !setup.WebhookHostNetwork && !setup.NoNamespace {
		return fmt.Errorf("the setup stage of namespace %q does not provide for webhookHostNetwork. "+
			"Leave the host network with --unset webhookHostNetwork, or have a cluster admin run:\n  %s",
			r.Namespace, r.ApplyCommand("upgrade setup --set webhookHostNetwork=true"))
	}
	if settings.PodMonitor.Enabled && settings.Prometheus.URL == "" {
		plan.Notef("Without --viz --prometheus-url, the PodMonitors can scrape only proxies whose inbound policy admits unmeshed clients.")
	}
	const initUser = 65534
	switch init := settings.ProxyInit; {
	case settings.CNIEnabled && (init.RunAsRoot || init.Privileged):
		plan.Warnf("proxyInit.runAsRoot and proxyInit.privileged have no effect with the CNI stage, which replaces that container.")
	case init.RunAsRoot && (cmp.Or(init.RunAsUser, initUser) != initUser || cmp.Or(init.RunAsGroup, initUser) != initUser):
		plan.Warnf("proxyInit.runAsUser and proxyInit.runAsGroup have no effect with proxyInit.runAsRoot.")
	}
	return nil
}

package upstream

import "slices"

// CNI returns the keys of the chart linkerd2-cni, at stable-2.14.10 and at edge-26.8.3.
func CNI() Table {
	const repair = "the repair controller has only enabled and resources"
	return slices.Concat(
		same("destCNINetDir destCNIBinDir privileged priorityClassName podLabels nodeSelector imagePullSecrets repairController.enabled"),
		under("", "tolerations", Key{Empty: []any{}}),
		respelled("logLevel", "logLevel", "the levels are debug, info and warn", map[any]any{"trace": "debug", "warning": "warn", "error": "warn"}),
		renamed("inboundProxyPort", "proxy.ports.inbound"),
		renamed("outboundProxyPort", "proxy.ports.outbound"),
		renamed("proxyAdminPort", "proxy.ports.admin"),
		renamed("proxyControlPort", "proxy.ports.control"),
		renamed("proxyUID", "proxy.uid"),
		renamed("proxyGID", "proxy.gid"),
		under("proxyInit.", "iptablesMode ignoreInboundPorts ignoreOutboundPorts useWaitFlag", Key{}),
		renamed("portsToRedirect", "proxyInit.redirectPorts"),
		ipv6(),
		renamed("image.pullPolicy", "imagePullPolicy"),
		resources("resources", "installerResources"),
		resources("repairController.resources", "repairController.resources"),
		risky(Traffic, "image.name", mirrorAdvice, stockRegistry+"cni-plugin"),
		notNeeded("image.version cliVersion", versionAdvice),
		risky(Traffic, "extraInitContainers", "the installer's pod has no init containers of yours, so nothing that they prepare or wait for is there"),
		risky(Traffic, "nodeAffinity", "the plugin would run on every node that nodeSelector and tolerations allow; choose the nodes with those"),
		unsupported("commonLabels", "only the pods take labels, from podLabels"),
		unsupported("enablePSP", "Kubernetes no longer has PodSecurityPolicies", "false"),
		unsupported("revisionHistoryLimit", "the DaemonSet's rollout is not a value", "10"),
		unsupported("updateStrategy", "the DaemonSet's rollout is not a value", "{type: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}"),
		unsupported("repairController.logLevel", repair, "info"),
		unsupported("repairController.logFormat", repair, "plain"),
		unsupported("repairController.enableSecurityContext", repair, "true"),
	)
}

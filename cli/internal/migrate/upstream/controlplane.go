package upstream

import "slices"

// ControlPlane returns the keys of the chart linkerd-control-plane, at stable-2.14.10 and at edge-26.8.3.
func ControlPlane() Table {
	return slices.Concat(mesh(), identity(), controllers(), webhooks(), proxy(), proxyVariables(), redirection(), images())
}

func mesh() Table {
	return slices.Concat(
		same(`clusterDomain clusterNetworks identityTrustDomain cniEnabled highAvailability imagePullPolicy imagePullSecrets commonLabels
			podMonitor.enabled podMonitor.labels podMonitor.scrapeInterval podMonitor.scrapeTimeout`),
		unsupported("podMonitor.controller.enabled podMonitor.proxy.enabled", "podMonitor.enabled adds both PodMonitors", "true"),
		unsupported("podMonitor.controller.honorTimestamps podMonitor.proxy.honorTimestamps", "the PodMonitors have no such setting", "false"),
		notNeeded("podMonitor.controller.namespaceSelector", "all controllers are in one namespace"),
		notNeeded("podMonitor.serviceMirror", "there is no multicluster"),
		notNeeded("disableHeartBeat heartbeat heartbeatSchedule heartbeatResources", "there is no heartbeat"),
		notNeeded("prometheusUrl", "only the heartbeat read it; to have --viz query your Prometheus, set prometheus.url"),
		notNeeded("enableEndpointSlices", "EndpointSlices are always used"),
		unsupported("enablePSP", "Kubernetes no longer has PodSecurityPolicies", "false"),
		unsupported("configReaders", "grant access to the ConfigMap linkerd-config with a Role of your own"),
		risky(Traffic, "enableH2Upgrade", "HTTP/1 always travels as HTTP/2 between proxies; make a port opaque to prevent that", "true"),
		risky(Security, "egress.globalEgressNetworkNamespace",
			"EgressNetworks apply to the whole mesh only from the namespace linkerd-egress; move yours there", "linkerd-egress"),
		each("policyController.probeNetworks", Key{
			Status: Unsupported, Risk: Security, Defaults: []string{`[0.0.0.0/0]`, `[0.0.0.0/0, "::/0"]`}, Empty: []any{},
			Note: "a pod's probe paths are open to every address; limit them with a NetworkPolicy",
		}),
	)
}

func identity() Table {
	const noKeys = "save it as a file, since values are stored in a ConfigMap"
	return slices.Concat(
		same("identity.externalCA"),
		renamed("identityTrustAnchorsPEM", "identity.trustAnchorsPEM"),
		renamed("identity.issuer.issuanceLifetime", "identity.issuanceLifetime"),
		renamed("identity.issuer.clockSkewAllowance", "identity.clockSkewAllowance"),
		respelled("identity.issuer.scheme", "identity.externalIssuer", "kubernetes.io/tls is true, and linkerd.io/tls is false",
			map[any]any{"kubernetes.io/tls": true, "linkerd.io/tls": false}),
		each("identity.issuer.tls.crtPEM", Key{Status: Mapped, Flag: "--identity-issuer-certificate-file", Note: noKeys}),
		each("identity.issuer.tls.keyPEM", Key{Status: Mapped, Flag: "--identity-issuer-key-file", Note: noKeys}),
		risky(Traffic, "identity.serviceAccountTokenProjection", "a proxy gets a certificate only for a projected token, which the cluster must issue", "true"),
	)
}

func controllers() Table {
	return slices.Concat(
		same(`runtimeClassName nodeAffinity enablePodAntiAffinity enablePodDisruptionBudget revisionHistoryLimit
			deploymentStrategy.rollingUpdate controller.podDisruptionBudget`),
		under("controller.", "nodeSelector tolerations priorityClassName podLabels podAnnotations", Key{}),
		renamed("controllerReplicas", "controller.replicas"),
		renamed("controllerUID", "controller.uid"),
		renamed("controllerGID", "controller.gid"),
		respelled("controllerLogFormat", "controller.logFormat", "plain is called text", map[any]any{"plain": "text"}),
		respelled("controllerLogLevel", "controller.logLevel", "the levels are debug, info, warn and error",
			map[any]any{"trace": "debug", "warning": "warn", "fatal": "error", "panic": "error"}),
		resources("destinationResources", "resources.destination"),
		resources("identityResources", "resources.identity"),
		resources("proxyInjectorResources", "resources.proxyInjector"),
		notNeeded("controllerResources", "upstream's chart does not read it either; set resources.destination, resources.identity and resources.proxyInjector"),
		notNeeded("policyController.resources policyControllerResources policyController.logLevel", "linkerd-destination serves policy itself"),
		notNeeded("spValidator spValidatorResources", "one server has every webhook"),
		notNeeded("destinationProxyResources identityProxyResources proxyInjectorProxyResources proxyInit.kubeAPIServerPorts",
			"the controllers run without a proxy"),
		notNeeded(`destinationController.livenessProbe destinationController.readinessProbe identity.livenessProbe identity.readinessProbe
			policyController.livenessProbe policyController.readinessProbe proxyInjector.livenessProbe proxyInjector.readinessProbe`,
			"these controllers have probes of their own"),
		unsupported("deploymentStrategy.type", "every rollout is a rolling update", "RollingUpdate"),
		unsupported("destinationController.podAnnotations identity.podAnnotations proxyInjector.podAnnotations",
			"controller.podAnnotations annotates the pods of every component"),
		unsupported(`destinationController.additionalArgs destinationController.experimentalArgs destinationController.additionalEnv
			destinationController.experimentalEnv identity.additionalEnv identity.experimentalEnv policyController.additionalArgs
			policyController.experimentalArgs policyController.additionalEnv policyController.experimentalEnv proxyInjector.additionalEnv
			proxyInjector.experimentalEnv`, "the controllers are other programs, with other settings"),
		unsupported("destinationController.meshedHttp2ClientProtobuf", "the HTTP/2 settings between proxies are fixed",
			"{keep_alive: {interval: {seconds: 10}, timeout: {seconds: 3}, while_idle: true}}"),
		unsupported("kubeAPI.clientQPS identity.kubeAPI.clientQPS", "the rate of calls to the API server is not a value", "100"),
		unsupported("kubeAPI.clientBurst identity.kubeAPI.clientBurst", "the rate of calls to the API server is not a value", "200"),
		unsupported("enablePprof", "profiling is not a value", "false"),
		unsupported("controlPlaneTracing controller.tracing.enabled", "only the proxies send spans; see proxy.tracing", "false"),
		notNeeded(`controlPlaneTracingNamespace controller.tracing.collector controller.tracing.labels controller.tracing.protocol
			controller.tracing.traceServiceName`, "the controllers send no spans"),
	)
}

func webhooks() Table {
	const (
		notDisabled = "{key: config.linkerd.io/admission-webhooks, operator: NotIn, values: [disabled]}"
		notSystem   = "{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, cert-manager]}"
		ownCA       = "the webhooks renew their own certificate; to choose its CA, use --webhook-ca cert-manager or --ca-cert-file"
	)
	table := slices.Concat(
		respelled("webhookFailurePolicy", "failClosed", "Fail is true, and Ignore is false", map[any]any{"Fail": true, "Ignore": false}),
		renamed("proxyInjector.timeoutSeconds", "webhookTimeoutSeconds"),
		risky(Security, "proxyInjector.namespaceSelector",
			"other namespaces may get proxies, and kube-system and cert-manager get none; use excludeNamespaces or --data-plane-namespaces",
			"{matchExpressions: ["+notDisabled+", "+notSystem+"]}"),
		risky(Traffic, "proxyInjector.objectSelector", "pods that it left out may get a proxy; annotate them with linkerd.io/inject: disabled",
			"{matchExpressions: [{key: linkerd.io/control-plane-component, operator: DoesNotExist}, {key: linkerd.io/cni-resource, operator: DoesNotExist}]}"),
		unsupported("profileValidator.namespaceSelector policyValidator.namespaceSelector", "validation follows the scope and excludeNamespaces",
			"{matchExpressions: ["+notDisabled+"]}"),
	)
	for _, name := range []string{"externalSecret", "crtPEM", "keyPEM", "caBundle", "injectCaFrom", "injectCaFromSecret"} {
		table = slices.Concat(table, unsupported("proxyInjector."+name, ownCA, "false"),
			notNeeded("profileValidator."+name+" policyValidator."+name, "one server has every webhook"))
	}
	return table
}

func proxy() Table {
	const probes = "the timing of the proxy's probes is not a value"
	return slices.Concat(
		same(`proxy.ports proxy.uid proxy.gid proxy.logFormat proxy.await proxy.nativeSidecar proxy.waitBeforeExitSeconds
			proxy.defaultInboundPolicy proxy.shutdownGracePeriod proxy.inboundConnectTimeout proxy.outboundConnectTimeout
			proxy.inboundDiscoveryCacheUnusedTimeout proxy.outboundDiscoveryCacheUnusedTimeout proxy.disableInboundProtocolDetectTimeout
			proxy.disableOutboundProtocolDetectTimeout proxy.outboundTransportMode proxy.metrics.hostnameLabels proxy.additionalEnv
			proxy.tracing.enabled proxy.tracing.traceServiceName proxy.tracing.labels proxy.tracing.collector`),
		under("", "proxy.opaquePorts", Key{Empty: ""}),
		// The default of 2.14 silences a library that the proxy has since replaced.
		under("", "proxy.logLevel", Key{Defaults: []string{"warn,linkerd=info,trust_dns=error"}}),
		under("", "proxy.enableExternalProfiles", Key{Defaults: []string{"false"}, Note: "no ServiceProfile is served for a name outside the cluster"}),
		resources("proxy.resources", "proxy.resources"),
		renamed("proxy.experimentalEnv", "proxy.additionalEnv"),
		notNeeded("proxyContainerName proxy.isGateway proxy.isIngress proxy.podInboundPorts proxy.saMountPath proxyInit.saMountPath",
			"upstream's injector sets it for each pod"),
		notNeeded("proxy.tracing.protocol", "the proxy sends only OTLP"),
		risky(Security, "proxy.requireIdentityOnInboundPorts proxy.requireTLSOnInboundPorts",
			"these ports would follow the default policy; annotate each namespace with config.linkerd.io/proxy-require-identity-inbound-ports"),
		risky(Security, "proxy.securityContext proxy.capabilities proxyInit.capabilities",
			"the added containers have a fixed security context; adjust it with a PodMutation"),
		unsupported("proxy.logHTTPHeaders", "annotate a pod or a namespace with config.linkerd.io/proxy-log-http-headers", `"off"`, "false"),
		unsupported("proxy.livenessProbe.initialDelaySeconds", probes, "10"),
		unsupported("proxy.readinessProbe.initialDelaySeconds", probes, "2"),
		unsupported("proxy.livenessProbe.timeoutSeconds proxy.readinessProbe.timeoutSeconds proxy.startupProbe.periodSeconds", probes, "1"),
		unsupported("proxy.startupProbe.initialDelaySeconds", probes, "0"),
		unsupported("proxy.startupProbe.failureThreshold", probes, "120"),
	)
}

// proxyVariables are the keys that upstream's chart only hands to the proxy.
func proxyVariables() Table {
	return slices.Concat(
		variables("proxy.cores", "CORES CORES_MIN", "0"),
		variables("proxy.runtime.workers.minimum", "CORES CORES_MIN", "0", "1"),
		variables("proxy.runtime.workers.maximum", "CORES_MAX", "0"),
		variables("proxy.runtime.workers.maximumCPURatio", "CORES_MAX_RATIO", "0"),
		variables("proxy.accessLog", "ACCESS_LOG"),
		variables("proxy.enableShutdownEndpoint", "SHUTDOWN_ENDPOINT_ENABLED", "false"),
		variables("proxy.control.streams.initialTimeout", "CONTROL_STREAM_INITIAL_TIMEOUT", "3s"),
		variables("proxy.control.streams.idleTimeout", "CONTROL_STREAM_IDLE_TIMEOUT", "5m"),
		variables("proxy.control.streams.lifetime", "CONTROL_STREAM_LIFETIME", "1h"),
		variables("proxy.inbound.server.http2.keepAliveInterval", "INBOUND_SERVER_HTTP2_KEEP_ALIVE_INTERVAL", "10s"),
		variables("proxy.inbound.server.http2.keepAliveTimeout", "INBOUND_SERVER_HTTP2_KEEP_ALIVE_TIMEOUT", "3s"),
		// The injector sets no outbound keep-alive, so upstream's default is carried over too.
		variables("proxy.outbound.server.http2.keepAliveInterval", "OUTBOUND_SERVER_HTTP2_KEEP_ALIVE_INTERVAL"),
		variables("proxy.outbound.server.http2.keepAliveTimeout", "OUTBOUND_SERVER_HTTP2_KEEP_ALIVE_TIMEOUT"),
	)
}

func redirection() Table {
	const validator = "the network validator has fixed settings, but for proxyInit.runAsUser and proxyInit.runAsGroup"
	return slices.Concat(
		same("proxyInit.iptablesMode proxyInit.skipSubnets proxyInit.runAsRoot proxyInit.privileged proxyInit.runAsUser proxyInit.runAsGroup"),
		under("", "proxyInit.ignoreInboundPorts proxyInit.ignoreOutboundPorts", Key{Empty: ""}),
		ipv6(),
		risky(Traffic, "proxyInit.closeWaitTimeoutSecs",
			"idle half-closed connections may be dropped; annotate the pods that hold them with config.linkerd.io/close-wait-timeout", "0"),
		notNeeded("proxyInit.resources", "proxy.resources applies to every added container"),
		notNeeded("proxyInit.xtMountPath", "the injector chooses the init container's volumes"),
		unsupported("proxyInit.logLevel proxyInit.logFormat", "the init container's log is not a value"),
		unsupported("networkValidator.logLevel", validator, "debug"),
		unsupported("networkValidator.logFormat", validator, "plain"),
		unsupported("networkValidator.timeout", validator, "10s"),
		unsupported("networkValidator.connectAddr", validator, `"1.1.1.1:20001"`),
		unsupported("networkValidator.listenAddr", validator, `"0.0.0.0:4140"`),
		unsupported("networkValidator.enableSecurityContext", validator, "true"),
		unsupported("networkValidator.securityContext", validator, `{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]},
  readOnlyRootFilesystem: true, runAsGroup: 65534, runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}`),
	)
}

func ipv6() Table {
	return respelled("disableIPv6", "proxyInit.ipv6", "it has the opposite sense", map[any]any{true: false, false: true})
}

const (
	stockRegistry = "cr.l5d.io/linkerd/"
	mirrorAdvice  = "your copy may be of another version, so the stock image is used; if nodes cannot pull that, copy it and set registry"
	versionAdvice = "each release pins its own images"
)

func images() Table {
	return slices.Concat(
		unsupported("controllerImage", "the controller is another program; build it, and set controller.image", stockRegistry+"controller"),
		risky(Traffic, "proxy.image.name", mirrorAdvice, stockRegistry+"proxy"),
		unsupported("debugContainer.image.name", mirrorAdvice, stockRegistry+"debug"),
		unsupported("proxy.image.version debugContainer.image.version", versionAdvice),
		unsupported("proxy.image.pullPolicy debugContainer.image.pullPolicy", "imagePullPolicy applies to every image"),
		notNeeded("linkerdVersion cliVersion controllerImageVersion", versionAdvice),
		notNeeded("policyController.image", "linkerd-destination serves policy itself"),
		notNeeded("proxyInit.image", "the init container runs the proxy's image"),
	)
}

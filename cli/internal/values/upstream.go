package values

// upstreamAdvice says what to write for a value of upstream Linkerd's control-plane chart that has another name here, or none.
// It returns "" for any other path.
func upstreamAdvice(path string) string {
	const certificates = "see docs/certificates.md"
	use := func(ours string) string { return "use " + ours }
	advice := map[string]string{
		"controllerImage":                   use("controller.image"),
		"controllerLogFormat":               use("controller.logFormat, in which plain is called text"),
		"controllerLogLevel":                use("controller.logLevel"),
		"controllerReplicas":                use("controller.replicas"),
		"controllerUID":                     use("controller.uid"),
		"controllerGID":                     use("controller.gid"),
		"controllerResources":               use("resources.destination, resources.identity and resources.proxyInjector"),
		"destinationResources":              use("resources.destination"),
		"identityResources":                 use("resources.identity"),
		"proxyInjectorResources":            use("resources.proxyInjector"),
		"nodeSelector":                      use("controller.nodeSelector"),
		"tolerations":                       use("controller.tolerations"),
		"priorityClassName":                 use("controller.priorityClassName"),
		"podLabels":                         use("controller.podLabels"),
		"podAnnotations":                    use("controller.podAnnotations"),
		"webhookFailurePolicy":              use("failClosed: true for Fail, in the setup stage"),
		"disableIPv6":                       use("proxyInit.ipv6, which has the opposite sense"),
		"prometheusUrl":                     use("prometheus.url"),
		"proxy.resources.ephemeral-storage": use("proxy.resources.ephemeralStorage"),
		"proxyInit.closeWaitTimeoutSecs":    use("the annotation config.linkerd.io/close-wait-timeout on the pods that need it"),
		"networkValidator":                  use("proxyInit.runAsUser and proxyInit.runAsGroup for its user and group"),
		"identityTrustAnchorsPEM":           use("--identity-trust-anchors-file or, with an external issuer, identity.trustAnchorsPEM"),
		"identity.issuer": use("identity.issuanceLifetime, identity.clockSkewAllowance and, for the scheme kubernetes.io/tls, " +
			"identity.externalIssuer"),
		"proxyInjector":    use("webhookCA and webhookTimeoutSeconds in the setup stage; " + certificates),
		"profileValidator": "drop it, as one server has every webhook; " + certificates,
		"policyValidator":  "drop it, as one server has every webhook; " + certificates,
		"disableHeartBeat": "drop it, as there is no heartbeat",
	}[path]
	if advice == "" {
		return ""
	}
	return "a value of upstream Linkerd's chart; " + advice
}

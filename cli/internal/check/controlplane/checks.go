// Package controlplane checks the control plane's objects, replicas and certificates.
package controlplane

import (
	"example.com/linkerd/cli/internal/check/networks"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/internal/names"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.New("control-plane-record", "the control plane is installed", planeRecord, "setup-record"),
		rule.AfterMove("control-plane-version", "the control plane, its setup stage and the CLI are at one version", planeVersion,
			"control-plane-record"),
		rule.AfterMove("control-plane-objects", "every control-plane object exists", stages.Check(names.StageControlPlane, stages.ObjectsExist),
			"control-plane-record"),
		rule.AfterMove("control-plane-drift", "the control-plane objects are as they were rendered",
			stages.Check(names.StageControlPlane, stages.ObjectsUnchanged), "control-plane-record"),
		rule.AfterMove("control-plane-surplus", "no control-plane object is surplus", stages.Check(names.StageControlPlane, stages.NoSurplus),
			"control-plane-record"),
		rule.New("control-plane-settings", "the controllers' settings are valid", planeSettings, "control-plane-record"),
		rule.AfterMove("control-plane-ip-families", "proxyInit.ipv6 fits the cluster's IP families", networks.CheckControlPlane, "control-plane-record"),
		rule.AfterMove("pod-mutations", "the PodMutations are valid", podMutations, "control-plane-record"),
		rule.AfterMove("control-plane-pods", "the control plane's pods are ready", planePodsReady, "control-plane-record"),
		rule.AfterMove("control-plane-replicas", "each replica answers, reaches the API server and can be reached", replicasHealthy,
			"control-plane-record"),
		rule.AfterMove("control-plane-endpoints", "each Service has a ready endpoint", planeEndpoints, "control-plane-pods"),
		rule.AfterMove("control-plane-namespace", "the control plane has its namespace to itself", planeAlone, "control-plane-record"),
		rule.AfterMove("cert-manager", "cert-manager has issued each Certificate", certificatesIssued, "control-plane-record"),
		rule.AfterMove("webhook-ca", "the webhook CA's key matches the bundle", webhookCA, "control-plane-record"),
		rule.AfterMove("webhook-certificates", "each webhook replica serves the right chain, name and dates", webhookCertificates, "webhook-ca"),
		rule.New("webhook-injects", "a dry-run pod comes back injected", webhookInjects, "control-plane-record"),
		rule.AfterMove("webhook-fail-closed", "a highly available webhook fails closed", haFailsClosed, "control-plane-record"),
		rule.AfterMove("ca-rotation", "no rotation of the webhook CA is unfinished", caRotation, "webhook-ca"),
		rule.AfterMove("api-extension", "the API extension answers", apiExtension, "setup-record"),
		rule.AfterMove("metrics-api", "the metrics API has Prometheus's samples of the controllers", metricsAnswer, "control-plane-pods",
			"api-extension"),
		rule.AfterMove("tap", "tap reaches the proxies", tapWorks, "control-plane-pods"),
		rule.New("identity-anchors", "the trust anchors are valid", identityAnchors, "control-plane-record"),
		rule.New("identity-issuer", "the issuer is valid and chains to a trust anchor", trust.CheckIssuer, "identity-anchors"),
		rule.AfterMove("mesh-certificates", "each mesh replica serves the right chain, name and dates", meshCertificates, "identity-issuer",
			"control-plane-settings"),
		rule.AfterMove("anchor-rotation", "no rotation of the trust anchor is unfinished", anchorRotation, "identity-issuer"),
	}
}

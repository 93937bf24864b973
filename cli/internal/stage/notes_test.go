package stage_test

import "testing"

func TestEachChartNamesTheNextStep(t *testing.T) {
	t.Parallel()
	helm(t, "crds", "").says("helm install linkerd-setup charts/setup")
	helm(t, "setup", "namespace: mesh").says("charts/control-plane --namespace mesh\n")
	helm(t, "setup", "{webhookCA: cert-manager, cniEnabled: true, viz: true}").
		says("--set webhookCA=cert-manager --set cniEnabled=true --set viz=true\n")
	helm(t, "setup", "{scope: namespaces, dataPlaneNamespaces: [shop], viz: true}").says("--set viz=true --set apiExtension=false\n")
	helm(t, "control-plane", "").says("linkerd check -l linkerd\n", "linkerd inject -l linkerd FILE")
	helm(t, "control-plane", "selfService: true").says("linkerd inject --manual -l linkerd FILE")
	helm(t, "cni", "namespace: nodes").says("linkerd check cni --cni-namespace nodes\n", "cniEnabled=true")
}

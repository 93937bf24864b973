package stage_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestVizRendersOnlyWhatIsAskedFor(t *testing.T) {
	if found := regexp.MustCompile(`(?i).*(viz|prometheus|grafana|controller-api|linkerd-web\b).*`).FindString(linkerd(t, "install",
		"--webhook-ca=controller").ok()); found != "" {
		t.Errorf("without --viz, the install has %q", found)
	}
	for flags, want := range map[string]map[string]bool{
		"": {"kind: APIService": true, "namespace: kube-system": true, "--extension-addr": true,
			"name: linkerd-grafana.linkerd.svc": true},
		"--data-plane-namespaces=shop": {"kind: APIService": false, "namespace: kube-system": false, "--extension-addr": false,
			"kind: ClusterRoleBinding": false},
		"--data-plane-namespaces=":  {"kind: APIService": false, "linkerd-linkerd-prometheus": false, "name: linkerd-prometheus": true},
		"--prometheus-url=http://p": {"prometheus-gateway": false, "grafana-gateway": true},
		"--registry=example.com/r":  {"example.com/r/prometheus:": true, "example.com/r/grafana:": true, "quay.io": false},
		"--webhook-ca=cert-manager": {"linkerd/linkerd-webhook-ca\n  labels:\n    linkerd.io/control-plane-ns: linkerd\n    " +
			"linkerd.io/stage: setup\n  name: v1alpha1": true, "caBundle:": false},
	} {
		setup := linkerd(t, strings.Fields("install setup --viz "+keep(flags, "--data", "--webhook"))...)
		manifests := setup.ok() + linkerd(t,
			strings.Fields("install control-plane --viz --from-setup "+setup.saved()+" "+keep(flags, "--prom", "--reg"))...).ok()
		for text, present := range want {
			if strings.Contains(manifests, text) != present {
				t.Errorf("with %q, want %q present: %t", flags, text, present)
			}
		}
	}
	table := linkerd(t, "install", "setup", "--viz", "--explain").ok()
	for _, text := range []string{"linkerd/linkerd-grafana", "API group linkerd.viz.linkerd.io", "new and changed serviceprofiles"} {
		if !strings.Contains(table, text) {
			t.Errorf("--explain leaves out %q:\n%s", text, table)
		}
	}
}

func TestWideningVizToTheClusterNamesTheOwnersStep(t *testing.T) {
	scoped := linkerd(t, "install", "setup", "--viz", "--data-plane-namespaces=shop")
	scoped.upgrade("setup", "--data-plane-namespaces=*").says("has nothing behind it", "linkerd upgrade control-plane --viz").ok()
}

// keep returns a flag if it belongs to the stage whose flags have these prefixes.
func keep(flag string, prefixes ...string) string {
	for _, prefix := range prefixes {
		if strings.HasPrefix(flag, prefix) {
			return flag
		}
	}
	return ""
}

func TestVizRefusesWhatCannotWork(t *testing.T) {
	for flags, want := range map[string]string{
		"--prometheus-url=http://p":                                            "no effect without --viz",
		"--viz --prometheus-url=p:9090":                                        "not an http or https URL",
		"--viz --prometheus-url=http://me:secret@p":                            "prometheus.secret",
		"--viz --set=prometheus.scrapeInterval=1m":                             "use 1s to 30s",
		"--viz --set=prometheus.alertmanagers={http://am}":                     "not a host and port",
		"--viz --set=prometheus.clients={flagger}":                             "as ACCOUNT.NAMESPACE",
		"--viz --set=prometheus.clients={a.kube-system}":                       `leaves out namespace "kube-system"`,
		"--set=prometheus.clients={a.shop}":                                    "needs --viz",
		"--viz --data-plane-namespaces=shop --set=prometheus.clients={a.shop}": "add linkerd to the setup stage's --data-plane-namespaces",
		"--viz --set=webhook.port=8085":                                        "another use for 8085",
	} {
		linkerd(t, strings.Fields("install "+flags)...).fails(want)
	}
	withViz := linkerd(t, "install", "setup", "--viz").saved()
	linkerd(t, "install", "control-plane", "--from-setup", withViz).says("has nothing behind it", "upgrade setup --viz=false").ok()
}

func TestBothStagesTogetherLeaveNoStepToTheOwner(t *testing.T) {
	t.Parallel()
	before := linkerd(t, "install", "--set", "webhookHostNetwork=true").saved()
	for _, line := range []string{"install --viz --tap", "upgrade --viz --tap --set webhookHostNetwork=false --from-manifests " + before} {
		both := linkerd(t, strings.Fields(line)...)
		if both.ok(); strings.Contains(both.stderr, "nothing behind it") || strings.Contains(both.stderr, "owner runs") {
			t.Errorf("%s says:\n%s", line, both.stderr)
		}
	}
	linkerd(t, "install", "setup", "--viz").says("Until the control-plane stage runs with --viz").ok()
}

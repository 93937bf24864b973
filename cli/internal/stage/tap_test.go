package stage_test

import (
	"regexp"
	"strings"
	"testing"
)

func TestTapRendersOnlyWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	if found := regexp.MustCompile(`.*\btap\b.*`).FindString(linkerd(t, "install", "--webhook-ca=controller", "--viz").ok()); found != "" {
		t.Errorf("without --tap, the install has %q", found)
	}
	for flags, want := range map[string]map[string]bool{
		"":                             {"name: v1alpha1.linkerd.tap.linkerd.io": true, "--extension=true": true},
		"--data-plane-namespaces=shop": {"kind: APIService": false, "--extension=false": true, "kind: ClusterRoleBinding": false},
		"--data-plane-namespaces=":     {"kind: APIService": false, "linkerd-linkerd-tap": false, "name: linkerd-tap\n": true},
		"--webhook-ca=controller":      {"- v1alpha1.linkerd.tap.linkerd.io": true, "prometheus": false},
		"--webhook-ca=cert-manager":    {"caBundle:": false},
	} {
		manifests := linkerd(t, strings.Fields("install --tap "+flags)...).ok()
		for text, present := range want {
			if strings.Contains(manifests, text) != present {
				t.Errorf("with %q, want %q present: %t", flags, text, present)
			}
		}
	}
	if !strings.Contains(helm(t, "setup", "{tap: true, scope: namespaces, dataPlaneNamespaces: [a]}").stderr, "--set tap=true --set apiExtension=false") {
		t.Error("Helm's notes do not pass tap on to the control plane")
	}
	if mesh := helm(t, "control-plane", "{tap: true, apiExtension: false, tapServer: {portForward: headers}}").mesh(); !mesh.Tap ||
		mesh.TapServer.PortForward != "headers" {
		t.Errorf("under Helm, the settings are %+v", mesh)
	}
}

func TestTapIsExplainedAndKept(t *testing.T) {
	t.Parallel()
	table := linkerd(t, "install", "setup", "--tap", "--explain").ok()
	for _, text := range []string{"API group linkerd.tap.linkerd.io", "holders of linkerd-linkerd-tap-headers", "HTTP requests of meshed pods"} {
		if !strings.Contains(table, text) {
			t.Errorf("--explain leaves out %q:\n%s", text, table)
		}
	}
	without, with := linkerd(t, "install", "setup"), linkerd(t, "install", "setup", "--tap")
	linkerd(t, "install", "control-plane", "--tap", "--from-setup", without.saved()).fails("linkerd upgrade setup --tap")
	linkerd(t, "install", "control-plane", "--from-setup", with.saved()).says("has nothing behind it", "upgrade setup --tap=false").ok()
	without.upgrade("setup", "--tap").says("linkerd upgrade control-plane --tap").ok()
	with.upgrade("setup", "--tap=false").says("Remove APIService v1alpha1.linkerd.tap.linkerd.io").ok()
	if !with.upgrade("setup").record().Tap {
		t.Error("an upgrade turns tap off")
	}
}

func TestTapChecksItsArgumentsBeforeConnecting(t *testing.T) {
	for args, want := range map[string]string{
		"tap":                                "name the pods",
		"top deploy a b":                     "name one object",
		"viz tap svc/web":                    "has no proxy to tap",
		"tap deploy --to dploy/db":           "--to",
		"tap deploy --max-rps 0":             "use 0.1 to 10000",
		"tap deploy -o yaml":                 "use wide, json",
		"tap deploy -o jsonpath={.a":         "malformed",
		"tap deploy --show-credentials":      "only -o json",
		"tap ns/a -n b":                      "name one",
		"viz top deploy -l a=(":              "selector is malformed",
		"tap deploy -l Mesh":                 "is not a namespace",
		"tap deploy -l a=b -l mesh --path /": "no kubeconfig",
	} {
		linkerd(t, strings.Fields(args)...).fails(want)
	}
}

package stage_test

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/permissions"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stage/controlplane"
	setupstage "example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// editing replaces text in the one object of that name.
func (r result) editing(name, old, updated string) result {
	r.t.Helper()
	for _, object := range r.objects() {
		if object.GetName() == name {
			return r.then(result{t: r.t, stdout: string(must(objects.List{object}.YAML()))}.replacing(old, updated))
		}
	}
	r.t.Fatalf("the manifests lack %s", name)
	return r
}

func (r result) request(choices values.Tree) stage.Request {
	return stage.Request{Namespace: "linkerd", State: stored.Manifests(r.objects()), Now: time.Now(), Choices: choices}
}

func expectError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestAnUnreadableRecordIsNoFirstInstall(t *testing.T) {
	t.Parallel()
	const format, newer, junk = `"format": 1`, `"format": 2, "version": {}`, `"format": `
	record, copied := names.Record("linkerd"), names.SetupConfigMap
	installed := linkerd(t, "install", "--data-plane-namespaces=", "--default-inbound-policy", "deny")
	lockdown := values.Tree{"scope": "lockdown"}
	for name, tc := range map[string]struct {
		state         result
		want          stored.State
		bare, withOne string
	}{
		"both newer":          {installed.replacing(format, newer), stored.TooNew, "newer release", "newer release"},
		"only a newer copy":   {installed.without(record).editing(copied, format, newer), stored.Missing, "newer release", "--force"},
		"both corrupt":        {installed.replacing(format, junk), stored.Corrupt, "not a first install", ""},
		"corrupt and no copy": {installed.without(copied).editing(record, format, junk), stored.Corrupt, "not a first install", ""},
		"only a corrupt copy": {installed.without(record).editing(copied, format, junk), stored.Missing, "not a first install", ""},
	} {
		if _, err := stored.Record(t.Context(), tc.state.request(nil).State, "linkerd"); stored.StateOf(err) != tc.want {
			t.Errorf("%s: the state of %v is %d", name, err, stored.StateOf(err))
		}
		_, _, err := setupstage.Render(t.Context(), setupstage.Request{Request: tc.state.request(nil)})
		expectError(t, name, err, tc.bare)
		_, _, err = setupstage.Render(t.Context(), setupstage.Request{Request: tc.state.request(lockdown)})
		expectError(t, name+", with a scope", err, tc.withOne)
	}
	for want, state := range map[string]result{
		"newer release":       installed.editing(names.ChoicesConfigMap, format, newer),
		"not a first install": installed.editing(names.ChoicesConfigMap, format, junk).without(names.MeshConfigMap),
	} {
		_, err := controlplane.Render(t.Context(), controlplane.Request{Request: state.request(nil)})
		expectError(t, "the control plane", err, want)
	}
	installed.without(names.MeshConfigMap).upgrade("--identity-trust-domain", "other.example").fails("cuts off every running proxy")

	plugin := linkerd(t, "install", "cni", "--dest-cni-bin-dir", "/home/bin")
	for want, state := range map[string]result{
		"newer release": plugin.replacing(format, newer), "choices are lost": plugin.replacing(format, junk),
	} {
		request := state.request(nil)
		request.Namespace = names.DefaultCNINamespace
		err := cni.Stage{}.Render(t.Context(), request, &stage.Rendering{})
		expectError(t, "the CNI stage", err, want)
	}
}

func TestNoChoiceOfALostRecordIsForgotten(t *testing.T) {
	t.Parallel()
	const chosen = "{createNamespace: false, createRBAC: false, webhookCA: cert-manager, scope: namespaces, dataPlaneNamespaces: [a, b], " +
		"excludeNamespaces: [c, d], failClosed: true, highAvailability: true, optInOnly: true, webhookTimeoutSeconds: 3, " +
		"cniEnabled: true, viz: true, tap: true}"
	// These need another scope or a shell's quoting, and are tested with the production values.
	elsewhere := map[string]bool{"selfServiceGroup": true, "webhookHostNetwork": true}
	for field := range reflect.TypeFor[values.Setup]().Fields() {
		if key := field.Tag.Get("json"); values.SchemaOf[values.Setup]().Accepts(key) && !strings.Contains(chosen, key+":") && !elsewhere[key] {
			t.Errorf("this test does not choose %s", key)
		}
	}
	installed := linkerd(t, "install", "setup", "-f", write(t, chosen))
	for _, record := range []*config.Setup{installed.record(), helm(t, "setup", chosen).record()} {
		flags := strings.Fields(strings.Join(must(setupstage.Flags(record)), " "))
		same(t, installed, linkerd(t, append([]string{"install", "setup"}, flags...)...))
	}

	request := installed.without(names.Record("linkerd")).request(values.Tree{"dataPlaneNamespaces": []any{"a", "b"}, "viz": false})
	_, _, err := setupstage.Render(t.Context(), setupstage.Request{Request: request})
	expectError(t, "with flags left out", err, "--no-rbac --set optInOnly=true --set webhookTimeoutSeconds=3 --tap --webhook-ca cert-manager\n")

	forged := installed.record()
	forged.DataPlaneNamespaces = []string{"a; reboot"}
	_, err = setupstage.Flags(forged)
	expectError(t, "a forged copy", err, "is not a namespace")

	installed.upgrade("setup", "--webhook-ca", "controller").
		fails("--data-plane-namespaces a,b", "--set optInOnly=true", "--webhook-ca controller", "upgrade setup --fail-closed")
	// No step that deletes is offered for a stage that could not be installed afterwards.
	refusal := linkerd(t, "install", "setup", "--data-plane-namespaces=").upgrade("setup", "--webhook-ca", "controller")
	if refusal.fails("lockdown"); strings.Contains(refusal.stderr, "uninstall") {
		t.Errorf("got %s", refusal.stderr)
	}
}

func TestAScopeNeverChangesSilently(t *testing.T) {
	t.Parallel()
	const narrows, widens = "narrows the scope", "widens the scope"
	for _, tc := range []struct{ before, after, want string }{
		{"", "--exclude-namespaces=a", narrows},
		{"", "--data-plane-namespaces=a", narrows},
		{"--data-plane-namespaces=a,b", "--data-plane-namespaces=a,c", narrows},
		{"--data-plane-namespaces=a", "--set=scope=lockdown", narrows},
		{"--data-plane-namespaces=", "--data-plane-namespaces=*", narrows}, // a cluster-wide mesh leaves out its own namespace
		{"--data-plane-namespaces=a", "--data-plane-namespaces=*", widens},
		{"--data-plane-namespaces=a", "--data-plane-namespaces=a,b", widens},
		{"--exclude-namespaces=a", "--unset=excludeNamespaces", widens},
		{"--data-plane-namespaces=a", "--exclude-namespaces=b", ""},
	} {
		installed := linkerd(t, append([]string{"install", "setup"}, strings.Fields(tc.before)...)...)
		got := installed.upgrade("setup", tc.after)
		needless := tc.want == "" && strings.Contains(got.stderr, "Warning")
		if (got.code != 0) != (tc.want == narrows) || !strings.Contains(got.stderr, tc.want) || needless {
			t.Errorf("%+v: exit status %d: %s", tc, got.code, got.stderr)
		}
		if tc.want == narrows {
			installed.upgrade("setup", tc.after, "--force").says("Warning: this scope may leave running proxies outside").ok()
		}
	}
}

func TestUpgradeWarnsOfLiveChanges(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "--identity-trust-domain", "mesh.example", "--fail-closed")
	for flag, want := range map[string]string{
		"--default-inbound-policy=deny":       `proxy.defaultInboundPolicy changes from "all-unauthenticated" to "deny"`,
		"--set=clusterNetworks=10.244.0.0/16": "clusterNetworks no longer holds all of 10.0.0.0/8",
		"--set=proxy.opaquePorts=25":          "proxy.opaquePorts changes",
		"--cluster-domain=k8s.example":        "clusterDomain changes",
		"--linkerd-cni-enabled":               "from now on a meshed pod starts only",
		"--set=optInOnly=true":                "with optInOnly",
		"--reset-values":                      "this turns --fail-closed off",

		"--set-file=webhook.clientCA=" + write(t, newRoot("API server").CertPEM()): "the webhooks will refuse",
	} {
		installed.upgrade(flag).says("Warning: " + want).ok()
		installed.upgrade(flag, "--diff").says("Warning: " + want).ok()
	}
	for _, flag := range []string{"--ha", "--proxy-log-level=debug", "--set=clusterNetworks={0.0.0.0/0,::/0}"} {
		if got := installed.upgrade(flag); got.ok() == "" || strings.Contains(got.stderr, "Warning") {
			t.Errorf("%s: %s", flag, got.stderr)
		}
	}
}

func TestUpgradeBringsGKEsServiceRangeUnlessNetworksWereChosen(t *testing.T) {
	t.Parallel()
	const gke = "34.118.224.0/20,"
	if networks := linkerd(t, "install").replacing(gke, "").upgrade().mesh().ClusterNetworks; !strings.Contains(networks, gke) {
		t.Errorf("the default became %s", networks)
	}
	if networks := linkerd(t, "install", "--set", "clusterNetworks=10.0.0.0/8").upgrade().mesh().ClusterNetworks; networks != "10.0.0.0/8" {
		t.Errorf("the choice became %s", networks)
	}
}

func TestExplainTakesAnOutputFormat(t *testing.T) {
	t.Parallel()
	for _, stage := range []string{"setup", "cni"} {
		var fromJSON, fromYAML []permissions.Permission
		if err := json.Unmarshal([]byte(linkerd(t, "install", stage, "--explain", "-o", "json").ok()), &fromJSON); err != nil {
			t.Fatal(err)
		}
		if err := yaml.UnmarshalStrict([]byte(linkerd(t, "install", stage, "--explain", "-o", "yaml").ok()), &fromYAML); err != nil {
			t.Fatal(err)
		}
		rows := strings.Count(linkerd(t, "install", stage, "--explain").ok(), "\n") - 1
		if rows == 0 || len(fromJSON) != rows || !cmp.Equal(fromJSON, fromYAML) {
			t.Errorf("%s: the table has %d rows, JSON %d and YAML %d", stage, rows, len(fromJSON), len(fromYAML))
		}
	}
	linkerd(t, "upgrade", "--diff", "-o", "json").fails("no JSON form")
	linkerd(t, "upgrade", "--diff", "--explain").fails("drop one")
}

func TestAMistakeIsNamedWithNoFalseHint(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"viz bogus x -n y":                           `unknown command "bogus"`,
		"viz -n y bogus":                             `unknown command "bogus"`,
		"diagnostics bogus --pod=y":                  `unknown command "bogus"`,
		"install controlplane --from-setup x":        "the nearest is 'linkerd install control-plane'",
		"install bogus":                              "use one of",
		"install --bogus x":                          "unknown flag: --bogus",
		"install --set disableHeartBeat=true":        "there is no heartbeat",
		"install --set proxyInjectorResources.cpu=1": "use resources.proxyInjector",
		"install --set proxy.ports.dns=1":            "lists them all",
		"install --set proxy.lgoLevel=info":          "the nearest is proxy.logLevel",
		"install --set nativeSidcar=true":            "the nearest is proxy.nativeSidecar",
	} {
		linkerd(t, strings.Fields(args)...).fails(want)
	}
	linkerd(t, "install").upgrade("--unset", "proxy.banana").fails("lists them all")
}

func TestCertificatesInAnotherFormAreNamed(t *testing.T) {
	t.Parallel()
	root := newRoot("root")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	encoded := func(text []byte) []byte { return []byte(base64.StdEncoding.EncodeToString(text) + "\n") }
	bundle := []byte("-----BEGIN PKCS7-----\nMAA=\n-----END PKCS7-----\n")
	for _, tc := range []struct {
		anchors, cert, key []byte
		want               string
	}{
		{encoded(root.CertPEM()), issuer.CertPEM(), issuer.KeyPEM(), "base64 -d"},
		{root.CertPEM(), issuer.CertPEM(), encoded(issuer.KeyPEM()), "base64 -d"},
		{slices.Concat(root.CertPEM(), bundle), issuer.CertPEM(), issuer.KeyPEM(), "openssl pkcs7"},
		{root.KeyPEM(), issuer.CertPEM(), issuer.KeyPEM(), `only a block of type "PRIVATE KEY"`},
		{root.CertPEM(), pki.EncodeCerts(root.Cert, issuer.Cert), issuer.KeyPEM(), `certificate 2 ("issuer"), which must come first`},
	} {
		linkerd(t, "install", "--identity-trust-anchors-file", write(t, tc.anchors),
			"--identity-issuer-certificate-file", write(t, tc.cert), "--identity-issuer-key-file", write(t, tc.key)).fails(tc.want)
	}
	linkerd(t, "install", "--set-file", "webhook.clientCA="+write(t, encoded(root.CertPEM()))).fails("base64 -d")
}

func TestAnUpgradeSaysThatTheAdmissionPolicyMustBePruned(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "--ha")
	for _, flag := range []string{"--ha=false", "--set=optInOnly=true"} {
		installed.upgrade("setup", flag).says("Warning: the admission policy of --ha goes on refusing").ok()
	}
}

package stage_test

import (
	"bytes"
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/controlplane"
	setupstage "example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
)

func everyFlag() []string {
	return strings.Fields(`
		--fail-closed --exclude-namespaces x --no-rbac --no-namespace --linkerd-cni-enabled --data-plane-namespaces b,a,b --ha
		--registry example.com/r --controller-image example.com/c --image-pull-policy Always --cluster-domain k8s.example
		--controller-replicas 2 --controller-log-level debug --controller-uid 1000000 --controller-gid 8
		--identity-trust-domain mesh.example --identity-issuance-lifetime 1h --identity-clock-skew-allowance 1m
		--proxy-image example.com/p:1 --proxy-log-level info --proxy-uid 2000000000 --proxy-gid 9 --proxy-cpu-request 1m
		--proxy-cpu-limit 1 --proxy-memory-request 8Mi --proxy-memory-limit 1Gi --inbound-port 5143 --outbound-port 5140
		--control-port 5190 --admin-port 5191 --skip-inbound-ports 1,2-3 --skip-outbound-ports 4 --default-inbound-policy deny
		--enable-external-profiles --ignore-pods-with-host-network --ignore-pods-with-annotation a.example/b=c
		--ignore-pods-without-annotation d=e --set controller.nodeSelector.kubernetes\.io/os=null`)
}

func (r result) upgrade(args ...string) result {
	r.t.Helper()
	return linkerd(r.t, slices.Concat([]string{"upgrade"}, args, []string{"--from-manifests", r.saved()})...)
}

// then returns the manifests of r with those of next applied over them.
func (r result) then(next result) result {
	r.t.Helper()
	later := next.objects()
	r.stdout = string(must(append(r.objects().Filter(func(object *unstructured.Unstructured) bool {
		return !later.Has(object)
	}), later...).YAML()))
	r.stderr = next.stderr
	return r
}

func (r result) without(objectNames ...string) result {
	r.t.Helper()
	r.stdout = string(must(r.objects().Filter(func(object *unstructured.Unstructured) bool {
		return !slices.Contains(objectNames, object.GetName())
	}).YAML()))
	return r
}

func (r result) replacing(old, updated string) result {
	r.t.Helper()
	if !strings.Contains(r.ok(), old) {
		r.t.Fatalf("the manifests lack %q", old)
	}
	r.stdout = strings.ReplaceAll(r.stdout, old, updated)
	return r
}

func same(t *testing.T, want, got result) {
	t.Helper()
	if diff := cmp.Diff(want.ok(), got.ok()); diff != "" {
		t.Errorf("the manifests differ:\n%s", diff)
	}
}

func TestUpgradeKeepsEveryChoice(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, append([]string{"install"}, everyFlag()...)...)
	same(t, installed, installed.upgrade())
	if mesh := installed.mesh(); mesh.Proxy.UID != 2000000000 || mesh.IgnorePod.WithAnnotation["a.example/b"] != "c" || !mesh.CNIEnabled {
		t.Errorf("the flags did not take effect: %+v", mesh)
	}
	if strings.Contains(installed.stdout, "kubernetes.io/os: linux") {
		t.Error("a null did not remove the default")
	}

	setup := linkerd(t, "install", "setup")
	plane := linkerd(t, "install", "control-plane", "--from-setup", setup.saved())
	same(t, setup, setup.then(plane).upgrade("setup"))
	same(t, plane, setup.then(plane).upgrade("control-plane"))
}

func TestChoicesAreStoredAndDefaultsAreNot(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install", "--proxy-log-level", "debug", "--proxy-uid", "7", "--data-plane-namespaces", "a",
		"--cluster-domain", "k8s.example", "--fail-closed")
	choices := string(must(stored.ControlPlane(t.Context(), stored.Manifests(installed.objects()), "linkerd")).Choices)
	if !strings.Contains(choices, "debug") || strings.Contains(choices, version.Proxy) || strings.Contains(choices, "BEGIN") {
		t.Errorf("stored %s", choices)
	}
	if proxy := installed.upgrade("--proxy-uid", "8").mesh().Proxy; proxy.UID != 8 || proxy.LogLevel != "debug" {
		t.Errorf("a new flag gave %+v", proxy)
	}
	if proxy := installed.upgrade("--unset", "proxy.uid").mesh().Proxy; proxy.UID != 2102 || proxy.LogLevel != "debug" {
		t.Errorf("--unset gave %+v", proxy)
	}
	installed.upgrade("--unset", "proxy.uids").fails("proxy.uid")

	reset := installed.upgrade("--reset-values")
	if mesh, record := reset.mesh(), reset.record(); mesh.Proxy.UID != 2102 || record.FailClosed ||
		mesh.ClusterDomain != "k8s.example" || record.Scope != config.ScopeNamespaces {
		t.Errorf("--reset-values gave %+v and %+v", mesh, record)
	}
	if !cmp.Equal(reset.secret(names.IssuerSecret), installed.secret(names.IssuerSecret)) ||
		reset.record().CABundle != installed.record().CABundle {
		t.Error("--reset-values changed a key")
	}
}

func TestUpgradeRefusals(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	current := `"version": "` + version.String() + `"`
	future, past := installed.replacing(current, `"version": "99.0.0"`), installed.replacing(current, `"version": "0.0.1"`)
	future.upgrade("setup").fails("newer than this CLI", "--force")
	future.upgrade("control-plane").fails("newer than this CLI")
	same(t, installed, future.upgrade("--force"))
	past.upgrade("control-plane").fails("a cluster admin runs", "linkerd upgrade setup | kubectl apply -f -")
	past.upgrade("control-plane", "--force").ok()
	same(t, installed, past.upgrade())

	installed.upgrade("setup", "--webhook-ca", "controller").fails("cannot change", "The safe steps")
	installed.upgrade("--identity-trust-domain", "other.example").fails("cuts off every running proxy")
	installed.without(names.Record("linkerd")).upgrade("setup").fails("no usable record", "linkerd install setup")
	installed.without(names.ChoicesConfigMap).upgrade("control-plane").fails("linkerd install control-plane")
	installed.replacing(`"format": 1`, `"format": 2`).upgrade("setup").fails("format 2")
}

func TestUpgradeRepairsFromWhatIsLeft(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	for _, object := range installed.objects() {
		if name := object.GetName(); !slices.Contains([]string{names.Record("linkerd"), names.ChoicesConfigMap, names.IssuerSecret}, name) {
			same(t, installed, installed.without(name).upgrade())
		}
	}

	installed.without(names.IssuerSecret).upgrade().fails("no usable Secret", "--force")
	reissued := installed.without(names.IssuerSecret).upgrade("--force").says("restart every meshed workload")
	roots := must(pki.ParseCerts(reissued.secret(names.IssuerSecret)[names.CABundleKey]))
	for _, issuer := range []*pki.Authority{installed.authority(names.IssuerSecret), reissued.authority(names.IssuerSecret)} {
		if err := issuer.Verify(roots, time.Now()); err != nil {
			t.Error(err)
		}
	}

	keyless := installed.without(names.HandOffSecret, names.WebhookCASecret)
	keyless.upgrade("setup").fails("--rotate-ca")
	keyless.upgrade("control-plane").fails("--rotate-ca")
	replaced := keyless.then(keyless.upgrade("setup", "--rotate-ca").says("apply this first"))
	trusted := must(pki.ParseCerts([]byte(replaced.record().CABundle)))
	if err := replaced.upgrade("control-plane").authority(names.WebhookCASecret).Verify(trusted, time.Now()); err != nil {
		t.Error(err)
	}
}

func TestUpgradeReplacesExpiredCAs(t *testing.T) {
	t.Parallel()
	later := time.Now().AddDate(11, 0, 0)
	request := stage.Request{Namespace: "linkerd", State: stored.Manifests(linkerd(t, "install").objects()), Now: later, Upgrade: true}
	if _, err := controlplane.Render(t.Context(), controlplane.Request{Request: request}); err == nil ||
		!strings.Contains(err.Error(), "cluster admin") {
		t.Errorf("the owner alone got %v", err)
	}
	setup, record, err := setupstage.Render(t.Context(), setupstage.Request{Request: request})
	if err != nil {
		t.Fatal(err)
	}
	plane := must(controlplane.Render(t.Context(),
		controlplane.Request{Request: request, Setup: stored.Manifests(setup.Objects), WithSetup: true}))
	upgraded := result{t: t, stdout: string(must(plane.Objects.YAML()))}
	if err := upgraded.authority(names.WebhookCASecret).Verify(must(pki.ParseCerts([]byte(record.CABundle))), later); err != nil {
		t.Error(err)
	}
	trusted := must(pki.ParseCerts(upgraded.secret(names.IssuerSecret)[names.CABundleKey]))
	if err := upgraded.authority(names.IssuerSecret).Verify(trusted, later); err != nil {
		t.Error(err)
	}
}

func TestWebhookCARotationStepsRepeat(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	same(t, installed.upgrade("setup"), installed.upgrade("setup", "--retire-ca").says("no old webhook CA"))
	published := installed.upgrade("setup", "--rotate-ca").says("upgrade control-plane", "--retire-ca")
	state := installed.then(published)
	same(t, published, state.upgrade("setup", "--rotate-ca"))
	same(t, published, state.upgrade("setup"))
	state.upgrade("setup", "--retire-ca").fails("needs the cluster")

	switched := state.upgrade("control-plane").authority(names.WebhookCASecret)
	bundle := must(pki.ParseCerts([]byte(published.record().CABundle)))
	if len(bundle) != 2 || !switched.Cert.Equal(bundle[0]) {
		t.Fatalf("the bundle has %d CAs, or the replicas do not get the new one", len(bundle))
	}
	for i := range bundle {
		if err := switched.Verify(bundle[i:i+1], time.Now()); err != nil {
			t.Errorf("under CA %d alone: %v", i, err)
		}
	}

	own := newRoot("own")
	files := []string{"setup", "--ca-cert-file", write(t, own.CertPEM()), "--ca-key-file", write(t, own.KeyPEM())}
	installed.upgrade(files...).fails("--rotate-ca")
	if !installed.upgrade(append(files, "--rotate-ca")...).authority(names.HandOffSecret).Cert.Equal(own.Cert) {
		t.Error("the rotation is not to the user's CA")
	}
}

// An apply can stop after any object. Whatever the owner then does, the replicas' CA must be one that every webhook trusts.
func TestAnInterruptedRotationLosesNothing(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	published := installed.upgrade("setup", "--rotate-ca").objects()
	trusted := func(state result, when string) {
		t.Helper()
		for _, object := range state.objects() {
			webhooks, _, _ := unstructured.NestedSlice(object.Object, "webhooks")
			for _, webhook := range webhooks {
				fields, _ := webhook.(map[string]any)
				encoded, _, _ := unstructured.NestedString(fields, "clientConfig", "caBundle")
				trusted := must(pki.ParseCerts(must(base64.StdEncoding.DecodeString(encoded))))
				if err := state.authority(names.WebhookCASecret).Verify(trusted, time.Now()); err != nil {
					t.Errorf("%s: %v", when, err)
				}
			}
		}
	}
	first := slices.IndexFunc(published, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "MutatingWebhookConfiguration"
	})
	for cut := first; cut < len(published); cut++ {
		when := "stopped after " + objects.Describe(published[cut])
		state := installed.then(result{t: t, stdout: string(must(published[:cut+1].YAML()))})
		state = state.then(state.upgrade("control-plane"))
		trusted(state, when)
		state = state.then(state.upgrade("setup", "--rotate-ca"))
		trusted(state, when+", then resumed")
		state = state.then(state.upgrade("control-plane"))
		trusted(state, when+", then finished")
		if state.authority(names.WebhookCASecret).Cert.Equal(installed.authority(names.WebhookCASecret).Cert) {
			t.Errorf("%s: the old CA still serves", when)
		}
	}
}

func TestTrustAnchorStepsRepeat(t *testing.T) {
	t.Parallel()
	roots := func(r result) int { return len(must(pki.ParseCerts(r.secret(names.IssuerSecret)[names.CABundleKey]))) }
	installed := linkerd(t, "install")
	same(t, installed, installed.upgrade("--switch-anchor"))
	same(t, installed, installed.upgrade("--retire-anchor"))

	published := installed.upgrade("--rotate-anchor")
	same(t, published, published.upgrade("--rotate-anchor"))
	same(t, published, published.upgrade())
	published.upgrade("--retire-anchor").fails("--switch-anchor")
	published.upgrade("--switch-anchor").fails("no telling")
	switched := published.upgrade("--switch-anchor", "--force")
	same(t, switched, switched.upgrade("--switch-anchor"))
	same(t, switched, switched.upgrade("--rotate-anchor"))
	retired := switched.upgrade("--retire-anchor", "--force")
	same(t, retired, retired.upgrade("--retire-anchor"))

	key := func(r result) []byte { return r.secret(names.IssuerSecret)["tls.key"] }
	if roots(published) != 2 || roots(retired) != 1 || !bytes.Equal(key(published), key(installed)) ||
		bytes.Equal(key(switched), key(installed)) || !bytes.Equal(key(retired), key(switched)) {
		t.Error("the steps are not publish, switch, retire")
	}
}

func TestDiffMasksSecrets(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, "install")
	if diff := installed.upgrade("--diff").says("Nothing would change").ok(); diff != "" {
		t.Errorf("got %s", diff)
	}
	diff := installed.upgrade("--diff", "--rotate-ca", "--rotate-anchor", "--ha").ok()
	for _, want := range []string{"+  replicas: 3", "+  next.key: (masked, new)", "-  tls.key: (masked)", "+++ PodDisruptionBudget"} {
		if !strings.Contains(diff, want) {
			t.Errorf("the diff lacks %q", want)
		}
	}
	if strings.Contains(diff, base64.StdEncoding.EncodeToString([]byte("-----BEGIN PRIVATE KEY--"))) {
		t.Error("the diff shows a key")
	}
}

// The fixture is what the first release stored. It must never be regenerated.
func TestFormatOneStillOpens(t *testing.T) {
	t.Parallel()
	const fixture = "testdata/format-1.yaml"
	before := result{t: t, stdout: string(must(os.ReadFile(fixture)))}
	state := stored.Manifests(before.objects())
	request := stage.Request{Namespace: "linkerd", State: state,
		Now: before.authority(names.IssuerSecret).Cert.NotBefore.Add(time.Hour), Upgrade: true}
	setup, record, err := setupstage.Render(t.Context(), setupstage.Request{Request: request})
	if err != nil {
		t.Fatal(err)
	}
	plane := must(controlplane.Render(t.Context(),
		controlplane.Request{Request: request, Setup: stored.Manifests(setup.Objects), WithSetup: true}))
	after := result{t: t, stdout: string(must(append(setup.Objects, plane.Objects...).YAML()))}
	for _, secret := range []string{names.HandOffSecret, names.WebhookCASecret, names.IssuerSecret} {
		if !cmp.Equal(before.secret(secret), after.secret(secret)) {
			t.Errorf("Secret %s changed", secret)
		}
	}
	want := before.record()
	want.Version = record.Version
	if diff := cmp.Diff(want, record); diff != "" {
		t.Errorf("the admin's record changed:\n%s", diff)
	}
	choices := func(source stored.Source) string {
		return string(must(stored.ControlPlane(t.Context(), source, "linkerd")).Choices)
	}
	if diff := cmp.Diff(choices(state), choices(stored.Manifests(plane.Objects))); diff != "" {
		t.Errorf("the owner's choices changed:\n%s", diff)
	}
}

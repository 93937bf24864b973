package stage_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	appsv1 "k8s.io/api/apps/v1"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
)

func TestEveryObjectHasOneOwner(t *testing.T) {
	t.Parallel()
	setup := linkerd(t, "install", "setup", "-l", "mesh").says("No kubeconfig found", "Cluster-wide")
	for _, object := range setup.objects() {
		switch labels := object.GetLabels(); {
		case labels[names.LabelStage] == "shared" && labels[names.LabelNamespace] == "":
		case labels[names.LabelStage] != "setup" || labels[names.LabelNamespace] != "mesh":
			t.Errorf("%s has the labels %v", objects.Describe(object), labels)
		case object.GetNamespace() == "" && !strings.Contains(object.GetName(), "mesh"):
			t.Errorf("%s would clash with another control plane's", objects.Describe(object))
		}
	}
	for _, object := range linkerd(t, "-L", "mesh", "install", "control-plane", "--from-setup", setup.saved()).objects() {
		if labels := object.GetLabels(); object.GetNamespace() != "mesh" || labels[names.LabelStage] != "control-plane" ||
			labels[names.LabelNamespace] != "mesh" {
			t.Errorf("%s has the labels %v", objects.Describe(object), labels)
		}
	}
}

func TestBothStagesShareTheWebhookCAAndNotTheMeshCA(t *testing.T) {
	t.Parallel()
	setup := linkerd(t, "install", "config", "-o", "json")
	plane := linkerd(t, "install", "control-plane", "--from-setup", setup.saved())
	bundle := must(pki.ParseCerts([]byte(setup.record().CABundle)))
	roots := must(pki.ParseCerts(plane.secret(names.IssuerSecret)[names.CABundleKey]))
	webhook, issuer := plane.authority(names.WebhookCASecret), plane.authority(names.IssuerSecret)
	inNineYears := time.Now().AddDate(9, 11, 0)
	if err := webhook.Verify(bundle, inNineYears); err != nil {
		t.Error(err)
	}
	if err := issuer.Verify(roots, inNineYears); err != nil {
		t.Error(err)
	}
	if issuer.Verify(bundle, time.Now()) == nil || webhook.Verify(roots, time.Now()) == nil {
		t.Error("one key can stand in for the other")
	}
}

func TestNamespaceSpellings(t *testing.T) {
	t.Parallel()
	fromEnv := map[string]string{"LINKERD_NAMESPACE": "from-env"}
	for want, args := range map[string][]string{
		"from-env": {"install", "setup"},
		"linkerd":  {"install", "setup", "-l", "linkerd"},
		"a":        {"-l", "a", "install", "setup"},
		"b":        {"install", "-L", "b", "setup"},
		"c":        {"install", "setup", "--linkerd-namespace=c"},
		"123":      {"install", "setup", "--control-plane-namespaces", "123"},
		"no":       {"install", "-l", "no"},
	} {
		if linkerdWith(t, fromEnv, args...).objects().Find("Namespace", want) == nil {
			t.Errorf("%v does not make namespace %s", args, want)
		}
	}
}

func TestCRDsAlone(t *testing.T) {
	t.Parallel()
	list := linkerd(t, "install", "--crds").objects()
	if list.Find("CustomResourceDefinition", names.ServiceProfileCRD) == nil || list.Find("Namespace", "linkerd") != nil {
		t.Errorf("got %d objects, and not only the shared ones", len(list))
	}
}

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	ca, other := newRoot("ours"), newRoot("another")
	cert, key, wrongKey := write(t, ca.CertPEM()), write(t, ca.KeyPEM()), write(t, other.KeyPEM())
	expired := must(pki.NewRoot("old", time.Now().Add(-2*time.Hour), time.Hour))
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x,x,x,x,x,x,x,x,x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"--set", "proxy.logLevl=debug"}, "proxy.logLevl: no such value; the nearest is proxy.logLevel"},
		{[]string{"--set", "nativeSidecar=false"}, "the nearest is proxy.nativeSidecar"},
		{[]string{"--set", "proxy.uid=root"}, "proxy.uid: want a whole number"},
		{[]string{"--set", "proxy=1"}, "proxy: want a mapping"},
		{[]string{"--set-string", "highAvailability=true"}, "highAvailability: want true or false"},
		{[]string{"--set", "controller.tolerations[0].kye=a"}, "the nearest is controller.tolerations[0].key"},
		{[]string{"--set", "proxy.opaquePorts=1,2"}, `\,`},
		{[]string{"--set", "pki.caBundle=x"}, "use --ca-cert-file"},
		{[]string{"--set", "resources.identity.memory.limit=1Mi"}, "resources.identity: the request"},
		{[]string{"--set", "controller.drainDelay=1h"}, "controller.drainDelay: use less than"},
		{[]string{"--proxy-memory-limit", "1 gig"}, "proxy.resources.memory.limit"},
		{[]string{"--controller-image", "Not An Image"}, "controller.image"},
		{[]string{"--registry", "https://example.com"}, "registry"},
		{[]string{"--cluster-domain", "bad_domain"}, "clusterDomain"},
		{[]string{"--admin-port", "4143"}, "4143"},
		{[]string{"--webhook-ca", "acme"}, "generated, controller, cert-manager"},
		{[]string{"-l", "Bad_NS"}, "Bad_NS"},
		{[]string{"-l", "app=web"}, "never a selector"},
		{[]string{"-l", "kube-system"}, "belongs to Kubernetes"},
		{[]string{"--exclude-namespaces", "ok,NOT"}, "excludeNamespaces[1]"},
		{[]string{"--data-plane-namespaces", "", "--webhook-ca", "controller"}, "lockdown"},
		{[]string{"--ca-cert-file", cert, "--ca-key-file", wrongKey}, "does not match"},
		{[]string{"--ca-cert-file", write(t, expired.CertPEM()), "--ca-key-file", write(t, expired.KeyPEM())}, "expired"},
		{[]string{"--ca-cert-file", cert, "--ca-key-file", key, "--webhook-ca", "controller"}, "do not apply"},
		{[]string{"--identity-trust-anchors-file", write(t, other.CertPEM()), "--identity-issuer-certificate-file", cert,
			"--identity-issuer-key-file", key}, "does not chain"},
		{[]string{"--identity-trust-anchors-file", cert}, "--identity-issuer-certificate-file"},
		{[]string{"--set-file", "webhook.clientCA=" + key}, "holds a private key"},
		{[]string{"-f", write(t, "proxy:\n\tuid: 1\n")}, "line 2"},
		{[]string{"-f", write(t, "proxy: {uid: 1}\nproxy: {gid: 1}\n")}, "already defined"},
		{[]string{"-f", write(t, bomb.String())}, "expand to more than the limit"},
		{[]string{"-f", write(t, "a: &a [*a]")}, "inside its own anchor"},
		{[]string{"-f", "absent.yaml"}, "absent.yaml"},
		{[]string{"-o", "xml"}, "yaml or json"},
		{[]string{"controlplane"}, "install control-plane"},
		{[]string{"control-plane", "-l", "mesh"}, "linkerd install control-plane -l mesh --from-setup setup.yaml"},
		{[]string{"control-plane", "-l", "mesh", "--from-setup", linkerd(t, "install", "setup").saved()}, "pass -l linkerd"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			got := linkerd(t, append([]string{"install"}, tc.args...)...)
			got.fails(tc.want)
			if strings.Contains(got.stderr, "PRIVATE KEY") {
				t.Error("a key reached stderr")
			}
		})
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	for _, text := range []string{`say "hi" 'there' \n`, "two\nlines\n---\nkind: Secret\n", "{{ .Values.pki }}", "<no value>",
		"a: b # c", "null", "007", "\u0085\u2028\x7f\t日本語😀 "} {
		file := write(t, text)
		got := linkerd(t, "install", "--set-file", "controller.podAnnotations.note="+file, "--set", "proxy.additionalEnv[0].name=NOTE",
			"--set-file", "proxy.additionalEnv[0].value="+file)
		deployment := must(objects.As[appsv1.Deployment](got.objects().Find("Deployment", "linkerd-identity")))
		if note := deployment.Spec.Template.Annotations["note"]; note != text {
			t.Errorf("the annotation %q became %q", text, note)
		}
		if note := got.mesh().Proxy.AdditionalEnv[0].Value; note != text {
			t.Errorf("the variable %q became %q", text, note)
		}
		if linkerd(t, "upgrade", "--from-manifests", got.saved()).ok() != got.ok() {
			t.Errorf("%q does not survive being stored", text)
		}
	}
}

func TestValuesFilesHoweverSaved(t *testing.T) {
	t.Parallel()
	const plain = "# ours\nproxy:\n  nativeSidecar: no\n  opaquePorts: 25\n  image: {version: 1.10}\n  resources:\n    cpu: &b " +
		"{limit: 1}\n    ephemeralStorage: {<<: *b}\nidentity:\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"plain": plain, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "UTF-16": string(wide),
		"empty documents": "---\n---\n" + plain + "---\n",
		"JSON": `{"proxy": {"nativeSidecar": false, "opaquePorts": "25", "image": {"version": "1.10"}, ` +
			`"resources": {"ephemeralStorage": {"limit": 1}}}}`,
	} {
		proxy := linkerd(t, "install", "-f", write(t, text)).mesh().Proxy
		if proxy.NativeSidecar || proxy.OpaquePorts != "25" || proxy.Image.Version != "1.10" ||
			proxy.Resources.EphemeralStorage.Limit != "1" {
			t.Errorf("%s: read as %+v", name, proxy)
		}
	}
}

func TestImages(t *testing.T) {
	t.Parallel()
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, tc := range []struct {
		args              []string
		controller, proxy string
	}{
		{nil, "localhost/linkerd/controller:" + version.String(), "cr.l5d.io/linkerd/proxy:" + version.Proxy},
		{[]string{"--proxy-image", "example.com/p" + digest}, "localhost/linkerd/controller:" + version.String(),
			"example.com/p:" + version.Proxy + digest},
		{[]string{"--registry", "example.com:5000/m"}, "example.com:5000/m/controller:" + version.String(),
			"example.com:5000/m/proxy:" + version.Proxy},
		{[]string{"--registry", "example.com/"}, "example.com/controller:" + version.String(), "example.com/proxy:" + version.Proxy},
		{[]string{"--controller-image", "example.com:5000/c", "--proxy-image", "example.com:5000/p"},
			"example.com:5000/c:" + version.String(), "example.com:5000/p:" + version.Proxy},
		{[]string{"--controller-image", "example.com/c" + digest, "--proxy-image", "example.com/p:1" + digest},
			"example.com/c" + digest, "example.com/p:1" + digest},
	} {
		got := linkerd(t, append([]string{"install"}, tc.args...)...)
		controller := must(objects.As[appsv1.Deployment](got.objects().Find("Deployment",
			"linkerd-identity"))).Spec.Template.Spec.Containers[0].Image
		if proxy := got.mesh().Proxy.Image; controller != tc.controller || proxy.Name+":"+proxy.Version != tc.proxy {
			t.Errorf("%v: got %s and %v", tc.args, controller, proxy)
		}
	}
}

func TestKeylessModesAreByteStable(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"controller", "cert-manager"} {
		first := linkerd(t, "install", "--webhook-ca", mode)
		if first.ok() != linkerd(t, "install", "--webhook-ca", mode).ok() {
			t.Errorf("%s: two renderings differ", mode)
		}
		for _, object := range first.objects() {
			if _, hasData := object.Object["data"]; hasData && object.GetKind() == "Secret" {
				t.Errorf("%s: %s has data", mode, objects.Describe(object))
			}
		}
		if strings.Contains(first.stdout, "caBundle:") {
			t.Errorf("%s: applying this would wipe the caBundle", mode)
		}
	}
}

func TestOwnKeysAreByteStable(t *testing.T) {
	t.Parallel()
	ca, root := newRoot("webhooks"), newRoot("mesh")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	args := []string{
		"install", "--ca-cert-file", write(t, ca.CertPEM()), "--ca-key-file", write(t, ca.KeyPEM()), "--identity-trust-anchors-file",
		write(t, root.CertPEM()),
		"--identity-issuer-certificate-file", write(t, issuer.CertPEM()), "--identity-issuer-key-file", write(t, issuer.KeyPEM()),
	}
	first := linkerd(t, args...)
	if first.ok() != linkerd(t, args...).ok() || first.ok() != linkerd(t, "upgrade", "--from-manifests", first.saved()).ok() {
		t.Error("renderings with the same keys differ")
	}
	if !first.authority(names.WebhookCASecret).Cert.Equal(ca.Cert) || !first.authority(names.IssuerSecret).Cert.Equal(issuer.Cert) {
		t.Error("the user's CAs are not the ones in use")
	}
}

func TestDisruptionBudgetsNeedSeveralReplicas(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]int32{"": 1, "--ha": 3, "--ha --controller-replicas=5": 5, "--ha --controller-replicas=1": 1} {
		list := linkerd(t, slices.Concat([]string{"install"}, strings.Fields(args))...).objects()
		replicas := *must(objects.As[appsv1.Deployment](list.Find("Deployment", "linkerd-destination"))).Spec.Replicas
		if budget := list.Find("PodDisruptionBudget", "linkerd-destination") != nil; replicas != want || budget != (want > 1) {
			t.Errorf("%q: %d replicas, budget %v", args, replicas, budget)
		}
	}
}

func TestASilentClusterNeverGetsAFreshCA(t *testing.T) {
	t.Parallel()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	kubeconfig := fmt.Sprintf("{apiVersion: v1, kind: Config, clusters: [{name: c, cluster: {server: 'https://%s'}}], "+
		"contexts: [{name: c, context: {cluster: c}}]", listener.Addr())
	silent := write(t, kubeconfig+", current-context: c}")
	linkerd(t, "install", "setup", "--kubeconfig", silent).fails("does not answer", "--ignore-cluster")
	linkerd(t, "install", "setup", "--kubeconfig", write(t, kubeconfig+"}")).fails("no current context")
	linkerd(t, "install", "setup", "--kubeconfig", "absent").fails("absent")
	linkerd(t, "install", "setup", "--kubeconfig", silent, "--ignore-cluster").ok()
}

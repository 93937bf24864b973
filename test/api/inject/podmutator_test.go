package inject_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"example.com/linkerd/test/harness"
)

// mutation returns a file with both strategies on, which ends inside its spec.
func mutation(template string) string {
	return "apiVersion: legion.planet.com/v1alpha1\nkind: PodMutation\nspec:\n  strategy: {overwrite: true, append: true}\n  template: " + template
}

type keyPair struct{ cert, key []byte }

func newKeyPair() keyPair {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	return must(keyPair{certPEM, keyPEM}, err)
}

type mutator struct {
	dir, addr, adminAddr string
	first                keyPair
}

func startMutator(t *testing.T, file string, flags ...string) *mutator {
	t.Helper()
	m := &mutator{dir: t.TempDir(), addr: harness.FreeAddr(t), adminAddr: harness.FreeAddr(t), first: newKeyPair()}
	m.mount(t, m.first, file)
	path := func(name string) string { return filepath.Join(m.dir, "data", name) }
	harness.NoCluster(t).WithEnv("LEGION_KEY="+path("key.pem")).Start(t, "linkerd-controller", append([]string{
		"pod-mutator", "-d", "--cert", path("cert.pem"), "--listen-webhook", m.addr, "--listen-insecure", m.adminAddr, path("mutation.yaml"),
	}, flags...)...)
	harness.Eventually(t, "the pod-mutator serves", func() error { return m.serves(t, m.first) })
	must(harness.Get(t.Context(), "http://"+m.adminAddr+"/healthz"))
	return m
}

// mount replaces the files as the kubelet does, by swapping a symbolic link.
func (m *mutator) mount(t *testing.T, pair keyPair, file string) {
	t.Helper()
	content, link := t.TempDir(), filepath.Join(m.dir, "next")
	for name, data := range map[string][]byte{"cert.pem": pair.cert, "key.pem": pair.key, "mutation.yaml": []byte(file)} {
		noError(t, os.WriteFile(filepath.Join(content, name), data, 0o600))
	}
	noError(t, os.Symlink(content, link))
	noError(t, os.Rename(link, filepath.Join(m.dir, "data")))
}

func (m *mutator) serves(t *testing.T, pair keyPair) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pair.cert)
	connection, err := (&tls.Dialer{Config: &tls.Config{RootCAs: roots}}).DialContext(t.Context(), "tcp", m.addr)
	if err != nil {
		return err
	}
	return connection.Close()
}

func (m *mutator) register(t *testing.T, c *harness.Cluster, namespace, reviewVersion string) {
	t.Helper()
	must(c.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &admissionregistrationv1.MutatingWebhookConfiguration{
		// Webhooks are called in the order of their names.
		ObjectMeta: metav1.ObjectMeta{Name: "z-" + namespace},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name:                    "pods.example.com",
			AdmissionReviewVersions: []string{reviewVersion},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			ClientConfig:            admissionregistrationv1.WebhookClientConfig{URL: new("https://" + m.addr + "/webhook"), CABundle: m.first.cert},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{}))
}

func TestPodMutator(t *testing.T) {
	t.Parallel()
	const marker = "example.planet.com/injected"
	nginx := func(image string) string {
		return mutation("{metadata: {annotations: {" + marker + ": 'true'}}, " +
			"spec: {containers: [{name: nginx, image: " + image + ", ports: [{containerPort: 80}]}]}}")
	}
	c := harness.Start(t)
	m := startMutator(t, nginx("nginx:1"), "--ignore-pods-with-annotation", marker+"=true", "--ignore-pods-with-host-network")
	gets := func(namespace, image string) error {
		pod := create(t, c, namespace, "", app, metav1.DryRunAll)
		containers := pod.Spec.Containers
		return expect(len(containers) == 2 && containers[1].Image == image && pod.Annotations[marker] == "true", "got %v and %+v", pod.err, pod.Pod)
	}
	for _, version := range []string{"v1", "v1beta1"} {
		m.register(t, c, c.Namespace(t, version), version)
		harness.Eventually(t, "a pod gets nginx through "+version, func() error { return gets(version, "nginx:1") })
		for metadata, spec := range map[string]string{
			"annotations: {" + marker + ": 'true'}": app, "": "hostNetwork: true, " + app,
			"annotations: {" + corev1.MirrorPodAnnotationKey + ": hash}": "nodeName: node, " + app,
		} {
			pod := create(t, c, version, metadata, spec, metav1.DryRunAll)
			noError(t, expect(len(pod.Spec.Containers) == 1, "an ignored pod got %v and %+v", pod.err, pod.Pod))
		}
	}

	m.mount(t, m.first, nginx("nginx:2"))
	harness.Eventually(t, "the new file applies", func() error { return gets("v1", "nginx:2") })
	second := newKeyPair()
	m.mount(t, keyPair{second.cert, m.first.key}, "{")
	awaitMetric(t, m.adminAddr, `linkerd_pod_mutator_reload_failing{source="certificate"} 1`)
	awaitMetric(t, m.adminAddr, `linkerd_pod_mutator_reload_failing{source="pod-mutations"} 1`)
	noError(t, m.serves(t, m.first))
	noError(t, gets("v1", "nginx:2"))
	m.mount(t, second, nginx("nginx:2"))
	harness.Eventually(t, "the new certificate is served", func() error { return m.serves(t, second) })
	awaitMetric(t, m.adminAddr, `linkerd_pod_mutator_reload_failing{source="certificate"} 0`)
	m.mount(t, m.first, nginx("nginx:2"))
	harness.Eventually(t, "the first certificate is served again", func() error { return m.serves(t, m.first) })
}

func TestPodMutatorRefusesBadInput(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mutation.yaml")
	run := func(text string, args ...string) harness.Result {
		noError(t, os.WriteFile(file, []byte(text), 0o600))
		return harness.NoCluster(t).Run(t, "linkerd-controller",
			append([]string{"pod-mutator", "--listen-insecure", harness.FreeAddr(t), "--listen-webhook", harness.FreeAddr(t)}, args...)...)
	}
	run("").Fails("name a PodMutation file")
	run("", file, "--ignore-pods-with-annotation", "key").Fails("use KEY=VALUE")
	run(mutation("{spec: {hostPid: true}}"), file).Fails(file, "spec.template.spec.hostPid")
	run(mutation("{}")+"\n  namespaceSelector: {matchLabels: {team: a}}", file).Fails("no cluster access")
	run(mutation("{}"), file).Fails("cert.pem")
}

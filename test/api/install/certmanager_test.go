package install_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const openCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.cert-manager.io},
 spec: {group: cert-manager.io, scope: Namespaced, names: {kind: %[1]s, plural: %[2]ss},
 versions: [{name: v1, served: true, storage: true,
   schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// The test plays cert-manager's part by hand. Its real CRDs are used if LINKERD_TEST_CERT_MANAGER_CRDS names a file or folder of them.
func TestCertManagerMode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	if path := os.Getenv("LINKERD_TEST_CERT_MANAGER_CRDS"); path != "" {
		c.Admin.Kubectl(t, "apply", "--server-side", "-f", path).OK()
	} else {
		for _, kind := range []string{"Issuer", "Certificate"} {
			c.Admin.Apply(t, fmt.Sprintf(openCRD, kind, strings.ToLower(kind)))
		}
	}
	c.AwaitCRDs(t)
	manifests := c.Admin.Linkerd(t, "install", "--webhook-ca", "cert-manager").OK()
	c.Admin.Apply(t, manifests, "--validate=strict")

	const fields = `jsonpath={range .items[*]}{.spec.secretName} {.spec.issuerRef.name} {.spec.isCA} ` +
		`{.spec.privateKey.rotationPolicy}{"\n"}{end}`
	want := "linkerd-identity-issuer linkerd-trust-anchor true Never\nlinkerd-trust-anchor linkerd-self-signed true Never\n" +
		"linkerd-webhook-ca linkerd-self-signed true Never\n"
	if got := c.Admin.Kubectl(t, "-n", "linkerd", "get", "certificates", "-o", fields).OK(); got != want {
		t.Errorf("the Certificates are:\n%s", got)
	}

	webhookCA, anchor := newRoot(t), newRoot(t)
	issuer, err := anchor.NewIssuer("issuer", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for name, pair := range map[string][2]*pki.Authority{names.WebhookCASecret: {webhookCA, webhookCA},
		names.IssuerSecret: {issuer, anchor}} {
		if _, err := c.Admin.Client.CoreV1().Secrets("linkerd").Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name,
				Labels: map[string]string{names.LabelNamespace: "linkerd", names.LabelStage: "control-plane"}},
			Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{"tls.crt": pair[0].CertPEM(), "tls.key": pair[0].KeyPEM(), "ca.crt": pair[1].CertPEM()},
		}, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	checktest.Run(t, c.Admin, "setup").Expect(t, "setup-ca-bundle", "error", "cainjector")
	configurations := c.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(t.Context(), names.MutatingWebhook("linkerd"), metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if from := configuration.Annotations["cert-manager.io/inject-ca-from"]; from != "linkerd/linkerd-webhook-ca" {
		t.Errorf("the CA is injected from %q", from)
	}
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = webhookCA.CertPEM()
	}
	if _, err := configurations.Update(t.Context(), configuration, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	for _, component := range []string{names.Identity, names.Injector} {
		c.StartController(t, harness.ControllerSpec{Subcommand: component, Namespace: "linkerd",
			ServiceAccount: names.Workload(component), Service: names.Workload(component)})
	}

	// Applying again must not wipe what the cluster filled in.
	if c.Admin.LinkerdApply(t, "upgrade").Stdout != manifests {
		t.Error("upgrade differs from the install")
	}
	if surplus := c.Admin.Linkerd(t, "prune").OK(); surplus != "" {
		t.Errorf("prune shows:\n%s", surplus)
	}
	harness.Eventually(t, "an injected pod", func() error {
		got := c.Admin.WithStdin(pod(c.Namespace(t, "apps"), "p", "annotations: {linkerd.io/inject: enabled}")).
			Kubectl(t, "create", "--dry-run=server", "-f", "-", "-o", "jsonpath={.spec.initContainers[*].env[*].value}")
		if !strings.Contains(got.Stdout, strings.TrimSpace(string(anchor.CertPEM()))) {
			return fmt.Errorf("it lacks the trust anchor: %s", got)
		}
		return nil
	})
}

func newRoot(t *testing.T) *pki.Authority {
	t.Helper()
	root, err := pki.NewRoot("cert-manager", time.Now(), pki.TenYears)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

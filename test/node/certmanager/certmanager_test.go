package certmanager_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/tlsprobe"
)

func TestCertManager(t *testing.T) {
	harness.CertManagerFile(t, "cert-manager.yaml")
	c := harness.Node(t)
	c.InstallCertManager(t)
	c.ApplyShared(t)

	corp := must(pki.NewRoot("corp", time.Now(), pki.TenYears))
	c.Admin.Apply(t, fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, metadata: {name: corp, namespace: cert-manager}, stringData: {tls.crt: %q, tls.key: %q}}
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: corp}, spec: {ca: {secretName: corp}}}`, corp.CertPEM(), corp.KeyPEM()))

	for name, test := range map[string]func(*testing.T){
		"renewal":       func(t *testing.T) { testRenewal(t, c) },
		"lost anchor":   func(t *testing.T) { testLostAnchor(t, c) },
		"move":          func(t *testing.T) { testMove(t, c, corp) },
		"own from Helm": func(t *testing.T) { testOwnIssuersUnderHelm(t, c, corp) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testRenewal(t *testing.T, c *harness.Cluster) {
	m := newMesh(t, c, "renewal", "--identity-issuance-lifetime", "45s")
	addr, identity := m.proxy(t, "server")
	t.Run("TLS", func(t *testing.T) { tlsprobe.Compare(t, "Proxy", addr, identity) })

	m.underTraffic(t, "the webhook CA's renewal", func() {
		m.awaitInjectorSigner(t, m.renew(t, names.WebhookCASecret))
		checktest.Green(t, m.admin, "control-plane").Expect(t, "webhook-injects", "success")
	})
	m.underTraffic(t, "the anchor's and the issuer's renewal", func() {
		m.renew(t, names.AnchorSecret)
		checktest.Green(t, m.admin, "control-plane")
		issuer := m.renew(t, names.IssuerSecret)
		for _, name := range []string{"client", "server"} {
			addr, identity := m.proxy(t, name)
			awaitSigner(t, addr, identity, issuer.Cert)
		}
		checktest.Green(t, m.admin, "control-plane")
	})
	// A sync would take back nothing that cert-manager or its cainjector has written.
	for _, stage := range []string{"setup", "control-plane"} {
		// kubectl reads each object twice, and destination may renew its Lease in between. A real difference would stay.
		harness.Eventually(t, "a sync of "+stage+" to change nothing", func() error {
			return m.shell(t, "linkerd upgrade "+stage+" | kubectl diff --server-side --field-manager gitops --force-conflicts -f -").Err()
		})
	}

	// The anchor's key is in the cluster, so an issuer in files can be made below the same root.
	own := must(must(m.authority(t, names.AnchorSecret)).NewIssuer("own", time.Now()))
	m.write(t, "own.crt", own.CertPEM())
	m.write(t, "own.key", own.KeyPEM())
	const takeOver = "linkerd upgrade control-plane --identity-issuer-certificate-file own.crt --identity-issuer-key-file own.key"
	refusal := m.shell(t, takeOver).Fails("cert-manager overwrites")
	_, first, _ := strings.Cut(refusal.Stderr, "First run:\n")
	m.underTraffic(t, "the move to an issuer in files", func() {
		m.shell(t, first+"\n"+takeOver+" | kubectl apply -f -\nlinkerd prune control-plane | kubectl delete -f -").OK()
		awaitSigner(t, addr, identity, own.Cert)
		checktest.Green(t, m.admin, "control-plane")
	})
	if !must(m.authority(t, names.IssuerSecret)).Cert.Equal(own.Cert) {
		t.Error("the user's issuer was overwritten")
	}
}

func testLostAnchor(t *testing.T, c *harness.Cluster) {
	m := newMesh(t, c, "lost")
	steps := manual(t, "A lost anchor Secret", "sh")
	var anchor *pki.Authority
	m.underTraffic(t, "the loss of the anchor", func() {
		anchor = m.reissued(t, names.AnchorSecret, func() { m.shell(t, "kubectl -n linkerd delete secret "+names.AnchorSecret).OK() })
		m.await(t, "identity-anchors", "error", "has a new key")
		m.shell(t, steps[0]).OK()
		m.await(t, "anchor-rotation", "warning", "rollout restart deployment/server")
		m.settle(t)
	})
	m.restart(t)

	m.await(t, "anchor-rotation", "warning", "delete secret/"+names.IssuerSecret)
	m.underTraffic(t, "the switch to the new anchor", func() {
		m.reissued(t, names.IssuerSecret, func() { m.shell(t, steps[1]).OK() })
		m.await(t, "anchor-rotation", "warning", "--identity-trust-anchors-file NEW_ROOT")
		m.shell(t, steps[2]).Fails("old trust anchor")
	})
	m.restart(t)

	m.shell(t, steps[2]).OK()
	m.restart(t)
	m.underTraffic(t, "the return to published anchors", func() {
		m.shell(t, steps[3]).OK()
		checktest.Green(t, m.admin)
	})
	if roots := m.roots(t); roots != string(anchor.CertPEM()) {
		t.Errorf("the roots are:\n%s", roots)
	}

	issuer := must(m.authority(t, names.IssuerSecret))
	_, leave, _ := strings.Cut(m.shell(t, "linkerd upgrade setup --webhook-ca generated").Fails().Stderr, "until the last is done:\n")
	m.underTraffic(t, "the change to another CA mode", func() {
		m.shell(t, leave+"\nlinkerd prune control-plane | kubectl delete -f -").OK()
		checktest.Green(t, m.admin).Expect(t, "cert-manager", "skipped")
	})
	if !must(m.authority(t, names.IssuerSecret)).Cert.Equal(issuer.Cert) {
		t.Error("the change of mode replaced the issuer")
	}
}

func (m *mesh) roots(t *testing.T) string {
	t.Helper()
	return m.shell(t, `kubectl -n linkerd get configmap linkerd-identity-trust-roots -o jsonpath='{.data.ca-bundle\.crt}'`).OK()
}

func testMove(t *testing.T, c *harness.Cluster, corp *pki.Authority) {
	m := newMesh(t, c, "linkerd")
	m.write(t, "corp-root.pem", corp.CertPEM())
	m.write(t, "issuers.yaml", []byte(manual(t, "Your own cert-manager issuer", "yaml")[0]))
	steps := manual(t, "Moving a running mesh to your issuer", "sh")

	m.shell(t, "linkerd upgrade control-plane -f issuers.yaml").Fails("may not trust the root behind ClusterIssuer corp")
	m.shell(t, steps[0]).OK()
	m.shell(t, steps[1]).Fails("would cut off 2 running proxies")
	m.settle(t)
	m.restart(t)

	m.underTraffic(t, "the move to the user's issuer", func() {
		m.awaitInjectorSigner(t, m.reissued(t, names.WebhookCASecret, func() { m.shell(t, steps[1]).OK() }))
		m.shell(t, steps[2]).Fails("old trust anchor")
	})
	m.restart(t)
	m.shell(t, steps[2]).OK()
	m.restart(t)
	checktest.Green(t, m.admin)
	if left := m.shell(t, "kubectl -n linkerd get issuers,certificates -o name").OK(); strings.Count(left, "\n") != 2 {
		t.Errorf("besides the two Certificates in use there are:\n%s", left)
	}

	t.Run("trust-manager", func(t *testing.T) {
		m.admin.Kubectl(t, "apply", "--server-side", "-f", harness.CertManagerFile(t, "trust-manager.yaml")).OK()
		const publish = "kubectl -n cert-manager create configmap mesh-roots --from-file roots.pem --dry-run=client -o yaml | kubectl apply -f -"
		m.write(t, "roots.pem", corp.CertPEM())
		m.shell(t, publish).OK()
		bundle := manual(t, "Roots from trust-manager", "yaml")[0]
		harness.Eventually(t, "trust-manager's webhook", func() error { return m.admin.WithStdin(bundle).Kubectl(t, "apply", "-f", "-").Err() })
		other := must(pki.NewRoot("second cluster", time.Now(), pki.TenYears))
		m.underTraffic(t, "the move to trust-manager", func() {
			m.shell(t, manual(t, "Roots from trust-manager", "sh")[0]).OK()
			m.write(t, "roots.pem", pki.EncodeCerts(corp.Cert, other.Cert))
			m.shell(t, publish).OK()
			checktest.Await(t, m.admin, "data-plane-trust", "warning", "started before the newest trust anchor", "data-plane")
			m.settle(t)
		})
		m.restart(t)
		checktest.Green(t, m.admin)
	})
}

func testOwnIssuersUnderHelm(t *testing.T, c *harness.Cluster, corp *pki.Authority) {
	m := &mesh{Cluster: c, namespace: "helmed", admin: c.Admin.WithEnv("LINKERD_NAMESPACE=helmed"), dir: filepath.Join(harness.Root(t), "charts")}
	m.shell(t, `helm install helmed setup -n kube-system --set namespace=helmed,scope=lockdown,webhookCA=cert-manager
		helm install linkerd control-plane -n linkerd --set webhookCA=cert-manager \
		  --set certManager.identityIssuerRef.name=team,certManager.webhookIssuerRef.name=team`).OK()
	m.await(t, "cert-manager", "error", `"team" not found`)

	// This issuer is an intermediate, so each chain has three certificates.
	m.admin.Apply(t, `---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: team, namespace: helmed},
 spec: {isCA: true, commonName: team, secretName: team, duration: 20000h, issuerRef: {kind: ClusterIssuer, name: corp}}}
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: team, namespace: helmed}, spec: {ca: {secretName: team}}}`)
	m.shell(t, "kubectl -n linkerd wait --for condition=Ready certificate --all --timeout 3m").OK()
	checktest.Green(t, m.admin, "control-plane", "--wait", "4m")
	if roots := m.roots(t); roots != string(corp.CertPEM()) {
		t.Errorf("the roots are:\n%s", roots)
	}

	// Some issuers ignore name constraints.
	m.reissued(t, names.WebhookCASecret, func() {
		m.shell(t, `kubectl -n linkerd patch certificate linkerd-webhook-ca --type merge -p '{"spec":{"nameConstraints":null,"duration":"8000h"}}'`).OK()
	})
	m.await(t, "webhook-ca", "error", "could sign as any workload")
}

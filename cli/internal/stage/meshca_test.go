package stage_test

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// ownCA returns the flags that bring one CA as both anchor and issuer.
func ownCA(t *testing.T, change func(*x509.Certificate)) []string {
	t.Helper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "own"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true,
		BasicConstraintsValid: true,
	}
	change(template)
	key := must(pki.NewKey())
	cert := write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE",
		Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}))
	return []string{
		"--identity-trust-anchors-file", cert, "--identity-issuer-certificate-file", cert,
		"--identity-issuer-key-file",
		write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
	}
}

// filled returns keyless manifests as they are once the cluster has made an issuer, and that issuer.
func (r result) filled() (result, *pki.Authority) {
	r.t.Helper()
	root := newRoot("in the cluster")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	encode := base64.StdEncoding.EncodeToString
	secret := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: linkerd}\n"+
		"data: {tls.crt: %s, tls.key: %s, ca.crt: %s}\n",
		names.IssuerSecret, encode(issuer.CertPEM()), encode(issuer.KeyPEM()), encode(root.CertPEM()))
	return r.then(result{t: r.t, stdout: secret}), issuer
}

func TestAnIssuerThatCannotServeTheMeshIsRefused(t *testing.T) {
	t.Parallel()
	install := func(change func(*x509.Certificate), args ...string) result {
		return linkerd(t, slices.Concat([]string{"install"}, ownCA(t, change), args)...)
	}
	install(func(c *x509.Certificate) {
		c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}).fails("cannot serve the mesh", "key usage")
	constrained := func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }
	install(constrained).fails("cannot serve the mesh", "identity.linkerd.cluster.local")
	install(constrained, "--identity-trust-domain", "mesh.example.com").ok()
}

func TestAnOwnAnchorIsNotRotatedAwayUnasked(t *testing.T) {
	t.Parallel()
	installed := linkerd(t, append([]string{"install"}, ownCA(t, func(*x509.Certificate) {})...)...)
	installed.upgrade("--rotate-anchor").fails("is your own", "--identity-trust-anchors-file")
	if installed.upgrade("--rotate-anchor", "--unset", "identity.issuerSource").secret(names.IssuerSecret)["next.key"] == nil {
		t.Error("no generated issuer is waiting")
	}
}

func TestAChangeOfModeKeepsTheIssuer(t *testing.T) {
	t.Parallel()
	for _, modes := range [][2]string{{"controller", "cert-manager"}, {"cert-manager", "controller"}, {"controller", "generated"}} {
		running, issuer := linkerd(t, "install", "--webhook-ca", modes[0]).filled()
		running = running.then(linkerd(t, "install", "setup", "--webhook-ca", modes[1]))
		moved := running.upgrade("control-plane")
		if moved.objects().Find("Certificate", names.IssuerSecret) != nil || !moved.authority(names.IssuerSecret).Cert.Equal(issuer.Cert) {
			t.Errorf("%v: the issuer would be replaced", modes)
		}
		same(t, moved, running.then(moved).upgrade("control-plane"))
	}
}

func TestLostChoicesDoNotWipeARotatedIssuer(t *testing.T) {
	t.Parallel()
	running, _ := linkerd(t, "install", "--webhook-ca", "controller").filled()
	published := running.upgrade("--rotate-anchor")
	published.says("the CLI holds the mesh's issuer")
	same(t, published, published.upgrade("--unset", "identity.issuerSource"))
	same(t, published, published.without(names.ChoicesConfigMap).upgrade("--reset-values"))
}

func TestKeylessManifestsCannotReplaceTheIssuer(t *testing.T) {
	t.Parallel()
	keyless := linkerd(t, "install", "--webhook-ca", "controller")
	same(t, keyless, keyless.upgrade())
	keyless.upgrade("--rotate-anchor").fails("not in these manifests")
	keyless.upgrade(ownCA(t, func(*x509.Certificate) {})...).fails("not in these manifests")
}

func TestRootsGivenAsAValueAreChecked(t *testing.T) {
	t.Parallel()
	roots := "identity.trustAnchorsPEM=" + write(t, newRoot("stranger").CertPEM())
	external, _ := linkerd(t, "install", "--identity-external-issuer").filled()
	external.upgrade("--set-file", roots).fails("does not chain")
	linkerd(t, "install").upgrade("--set-file", roots).fails("no issuer chains")
	if !strings.Contains(linkerd(t, "install", "--identity-external-issuer", "--set-file", roots).ok(), names.TrustRootsKey) {
		t.Error("a first install dropped the roots")
	}
}

func TestTheWebhookCAIsNoneOfTheMeshs(t *testing.T) {
	t.Parallel()
	root := newRoot("root")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	for _, ca := range []*pki.Authority{root, issuer} {
		linkerd(t, "install", "--ca-cert-file", write(t, ca.CertPEM()), "--ca-key-file", write(t, ca.KeyPEM()),
			"--identity-trust-anchors-file", write(t, root.CertPEM()),
			"--identity-issuer-certificate-file", write(t, issuer.CertPEM()), "--identity-issuer-key-file", write(t,
				issuer.KeyPEM())).fails("a CA of its own")
	}
}

func TestPEMFilesHoweverSaved(t *testing.T) {
	t.Parallel()
	root, other := newRoot("root"), newRoot("other")
	issuer := must(root.NewIssuer("issuer", time.Now()))
	install := func(change func(string) string) result {
		saved := func(text []byte) string { return change(string(text)) }
		return linkerd(t, "install", "--identity-trust-anchors-file", write(t, saved(other.CertPEM())+saved(root.CertPEM())),
			"--identity-issuer-certificate-file", write(t, saved(issuer.CertPEM())), "--identity-issuer-key-file", write(t,
				saved(issuer.KeyPEM())))
	}
	for name, change := range map[string]func(string) string{
		"indented":          func(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") },
		"carriage returns":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"a byte order mark": func(text string) string { return "\uFEFF" + text },
	} {
		stored := install(change).secret(names.IssuerSecret)
		if string(stored["ca.crt"]) != string(pki.EncodeCerts(other.Cert, root.Cert)) ||
			string(stored["tls.key"]) != string(issuer.KeyPEM()) {
			t.Errorf("%s: the key differs, or the roots, which are:\n%s", name, stored["ca.crt"])
		}
	}
	install(func(text string) string { return strings.ReplaceAll(text, "CERTIFICATE", "TRUSTED CERTIFICATE") }).fails("openssl x509")
	install(func(string) string { return string(root.Cert.Raw) }).fails("is not PEM")
}

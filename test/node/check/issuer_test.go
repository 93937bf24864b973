package check_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ownIssuerExpires lets a real proxy's certificate run out with its issuer, and mends that without replacing the pod.
func ownIssuerExpires(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	file := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	root := must(pki.NewRoot("own root", time.Now(), 400*24*time.Hour))
	lasting := must(root.NewIssuer("lasting", time.Now()))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "brief"}, NotBefore: lasting.Cert.NotBefore, NotAfter: time.Now().Add(30 * time.Second),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	rootKey := must(tls.X509KeyPair(root.CertPEM(), root.KeyPEM())).PrivateKey
	brief := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, root.Cert, lasting.Cert.PublicKey, rootKey))))
	key := file(lasting.KeyPEM())
	admin.LinkerdApply(t, "upgrade", "control-plane", "--force", "--identity-trust-anchors-file", file(root.CertPEM()),
		"--identity-issuer-certificate-file", file(pki.EncodeCerts(brief)), "--identity-issuer-key-file", key)
	checktest.Await(t, admin, "mesh-certificates", "success", "", "control-plane")
	admin.Shell(t, "kubectl rollout restart -n shop deployment/web\nkubectl rollout status -n shop deployment/web --timeout 1m").OK()
	pod := c.ReadyPods(t, "shop", "app=web", 1)[0]

	checktest.Await(t, admin, "identity-issuer", "error", "expired on")
	report := checktest.Await(t, admin, "data-plane-certificates", "error", "expired with its issuer")
	if strings.Contains(report.String(), "rollout restart") {
		t.Errorf("a restart is advised:\n%s", report)
	}
	next := checktest.Result{Fix: report.Next}
	checktest.Follow(t, admin, next.With("NEW_ISSUER_CERT", file(lasting.CertPEM())).With("NEW_ISSUER_KEY", key))
	checktest.Green(t, admin).Expect(t, "data-plane-certificates", "success")
	if after := c.ReadyPods(t, "shop", "app=web", 1)[0]; after.UID != pod.UID {
		t.Errorf("pod %s was replaced by %s", pod.Name, after.Name)
	}
}

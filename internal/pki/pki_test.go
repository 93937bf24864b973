package pki_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
)

const year = 365 * 24 * time.Hour

func epoch() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}

func certs(authorities ...*pki.Authority) []*x509.Certificate {
	var all []*x509.Certificate
	for _, a := range authorities {
		all = append(all, a.Cert)
	}
	return all
}

// foreign is a CA that another tool made.
type foreign struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func newForeign(key crypto.Signer, parent *foreign, change func(*x509.Certificate)) *foreign {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "foreign " + rand.Text()}, NotBefore: epoch().Add(-year), NotAfter: epoch().Add(year),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if change != nil {
		change(template)
	}
	if parent == nil {
		parent = &foreign{template, key}
	}
	return &foreign{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)))), key}
}

func (f *foreign) parse(chain ...*x509.Certificate) (*pki.Authority, error) {
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(f.key))})
	return pki.ParseAuthority(pki.EncodeCerts(append([]*x509.Certificate{f.cert}, chain...)...), key)
}

func TestParseCerts(t *testing.T) {
	a, b := must(pki.NewRoot("a", epoch(), year)), must(pki.NewRoot("b", epoch(), year))
	both := string(a.CertPEM()) + string(b.CertPEM())
	for name, test := range map[string]struct{ text, err string }{
		"plain":                {both, ""},
		"CRLF":                 {strings.ReplaceAll(both, "\n", "\r\n"), ""},
		"no final newline":     {strings.TrimSpace(both), ""},
		"text and key between": {"subject=a\n" + string(a.CertPEM()) + string(a.KeyPEM()) + "# b\n" + string(b.CertPEM()), ""},
		"empty":                {"", "no PEM certificate"},
		"only a key":           {string(a.KeyPEM()), "no PEM certificate"},
		"cut short":            {both[:len(both)-40], "1 of 2 PEM certificates are damaged"},
		"first damaged":        {strings.Replace(both, "MII", "M!I", 1), "1 of 2 PEM certificates are damaged"},
		"not DER":              {both + "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "certificate 3"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := pki.ParseCerts([]byte(test.text))
			wantError(t, err, test.err)
			if err == nil && string(pki.EncodeCerts(got...)) != both {
				t.Errorf("read %d certificates, not the two written", len(got))
			}
		})
	}
}

func TestParseAuthority(t *testing.T) {
	root, other := must(pki.NewRoot("root", epoch(), year)), must(pki.NewRoot("other", epoch(), year))
	again := must(pki.ParseAuthority(root.CertPEM(), root.KeyPEM()))
	if !bytes.Equal(again.CertPEM(), root.CertPEM()) || !bytes.Equal(again.KeyPEM(), root.KeyPEM()) {
		t.Error("an authority changed on being read back")
	}
	_, err := pki.ParseAuthority(root.CertPEM(), other.KeyPEM())
	wantError(t, err, `does not match certificate "root"`)
	_, err = pki.ParseAuthority(root.CertPEM(), root.CertPEM())
	wantError(t, err, "no unencrypted PEM private key")

	key := must(pki.NewKey())
	_, err = newForeign(key, nil, func(c *x509.Certificate) { c.IsCA = false }).parse()
	wantError(t, err, "is not a CA")
	_, err = newForeign(key, nil, func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }).parse()
	wantError(t, err, "is not a CA")

	// As `openssl ecparam -genkey` writes it.
	sec1 := slices.Concat([]byte("-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}))
	_, err = pki.ParseAuthority(pki.EncodeCerts(newForeign(key, nil, nil).cert), sec1)
	wantError(t, err, "")
}

func TestLeafNeverOutlivesItsAuthority(t *testing.T) {
	root := must(pki.NewRoot("root", epoch(), time.Hour))
	leaf := must(root.Issue(pki.Leaf{DNSNames: []string{"a.svc"}, PublicKey: must(pki.NewKey()).Public(), NotBefore: epoch(), NotAfter: epoch().Add(year)}))
	if !leaf.NotAfter.Equal(root.Cert.NotAfter) || leaf.IsCA || !slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}) {
		t.Errorf("leaf: expires %s, CA %t, usages %v", leaf.NotAfter, leaf.IsCA, leaf.ExtKeyUsage)
	}
	_, err := root.Issue(pki.Leaf{})
	wantError(t, err, "needs a DNS name")
}

func TestVerify(t *testing.T) {
	root, twin := must(pki.NewRoot("root", epoch(), year)), must(pki.NewRoot("root", epoch(), year))
	issuer := must(root.NewIssuer("issuer", epoch()))
	wantError(t, issuer.Verify(certs(twin, root), epoch()), "")
	wantError(t, issuer.Verify(certs(root), epoch().Add(-time.Minute)), "")
	wantError(t, issuer.Verify(certs(twin), epoch()), `"issuer" is not trusted`)
	wantError(t, issuer.Verify(nil, epoch()), `"issuer" is not trusted`)
	wantError(t, issuer.Verify(certs(root), epoch().Add(2*year)), "expired on 2031-01-01")
	wantError(t, issuer.Verify(certs(root), epoch().Add(-time.Hour)), "not valid until")

	below := must(issuer.NewIssuer("below", epoch()))
	below.Chain = certs(issuer)
	wantError(t, below.Verify(certs(root), epoch()), "path length")
}

func TestCrossSignedChainVerifiesUnderEitherRoot(t *testing.T) {
	old, next := must(pki.NewRoot("ca", epoch(), year)), must(pki.NewRoot("ca", epoch(), 3*year))
	signed := must(old.CrossSign(next, epoch()))
	signed = must(pki.ParseAuthority(signed.CertPEM(), signed.KeyPEM()))
	for _, roots := range [][]*x509.Certificate{certs(old), certs(next), certs(old, next)} {
		wantError(t, signed.Verify(roots, epoch()), "")
	}
	wantError(t, signed.Verify(certs(next), epoch().Add(2*year)), "")

	_, err := old.CrossSign(next, epoch().Add(2*year))
	wantError(t, err, "expired")
	_, err = must(old.NewIssuer("issuer", epoch())).CrossSign(next, epoch())
	wantError(t, err, "path length")
}

func TestMeshPathRefusesWhatTheProxyWould(t *testing.T) {
	p256, rsa2048 := must(pki.NewKey()), must(rsa.GenerateKey(rand.Reader, 2048))
	for name, test := range map[string]struct {
		rootKey crypto.Signer
		change  func(*x509.Certificate)
		err     string
	}{
		"P-521":       {must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)), nil, ""},
		"Ed25519":     {ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), nil, ""},
		"RSA":         {rsa2048, nil, ""},
		"constrained": {rsa2048, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"cluster.local"} }, ""},
		"other names": {rsa2048, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }, "not permitted"},
		"RSA-PSS":     {rsa2048, func(c *x509.Certificate) { c.SignatureAlgorithm = x509.SHA256WithRSAPSS }, "RSA-PSS"},
		"small RSA":   {must(rsa.GenerateKey(rand.Reader, 1024)), nil, "1024-bit"},
		"P-224":       {must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)), nil, "P-224"},
		"only server": {rsa2048, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }, "key usage"},
	} {
		t.Run(name, func(t *testing.T) {
			root := newForeign(test.rootKey, nil, nil)
			_, err := must(newForeign(p256, root, test.change).parse()).MeshPath("a.cluster.local", []*x509.Certificate{root.cert}, epoch())
			wantError(t, err, test.err)
		})
	}
}

func TestMeshPathLastsLongest(t *testing.T) {
	old, next := must(pki.NewRoot("old", epoch(), year)), must(pki.NewRoot("next", epoch(), 3*year))
	signed := must(old.CrossSign(next, epoch()))
	for _, test := range []struct {
		roots []*x509.Certificate
		want  *pki.Authority
	}{{certs(old), old}, {certs(old, next), next}} {
		if got := pki.FirstToExpire(must(signed.MeshPath("a.cluster.local", test.roots, epoch()))).NotAfter; !got.Equal(test.want.Cert.NotAfter) {
			t.Errorf("under %d roots the path ends on %s", len(test.roots), got)
		}
	}
}

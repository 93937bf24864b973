package check

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
)

func TestAServedCertificateIsBlamedForWhatIsWrongWithIt(t *testing.T) {
	const name = "linkerd-proxy-injector.linkerd.svc"
	now := time.Now()
	newCA := func() *pki.Authority {
		ca, err := pki.NewRoot("test CA", now.Add(-48*time.Hour), pki.TenYears)
		if err != nil {
			t.Fatal(err)
		}
		return ca
	}
	trusted := newCA()
	for want, served := range map[string]struct {
		by     *pki.Authority
		name   string
		expiry time.Duration
	}{
		"":            {trusted, name, time.Hour},
		"wrong dates": {trusted, name, -time.Hour},
		"wrong name":  {trusted, "linkerd-proxy-injector.other.svc", time.Hour},
		"wrong chain": {newCA(), name, time.Hour},
	} {
		leaf, err := served.by.Issue(pki.Leaf{
			DNSNames: []string{served.name}, PublicKey: newCA().Cert.PublicKey, NotBefore: now.Add(-24 * time.Hour), NotAfter: now.Add(served.expiry),
		})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if err := verifyServed([]*x509.Certificate{leaf}, trusted.Certs(), name, x509.ExtKeyUsageServerAuth, now); err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

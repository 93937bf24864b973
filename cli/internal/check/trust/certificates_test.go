package trust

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
			DNSNames: []string{served.name}, PublicKey: newCA().Cert.PublicKey, NotBefore: now.Add(-24 * time.Hour),
			NotAfter: now.Add(served.expiry),
		})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if err := VerifyServed([]*x509.Certificate{leaf}, trusted.Certs(), name, x509.ExtKeyUsageServerAuth, now); err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestExpiryWarningScalesWithLifetime(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	now := time.Now()
	for _, c := range []struct {
		lifetime, left time.Duration
		warns          bool
	}{
		{day, day - time.Minute, false},
		{day, 7 * time.Hour, false}, // a proxy renews at seven tenths
		{day, time.Hour, true},
		{time.Minute, 20 * time.Second, false},
		{year, 100 * day, false},
		{year, day, true},
		{10 * year, year, false},
		{10 * year, 60 * day, true},
	} {
		cert := &x509.Certificate{NotBefore: now.Add(c.left - c.lifetime - pki.Backdate), NotAfter: now.Add(c.left)}
		if text := expiresSoon(cert, now); (text != "") != c.warns {
			t.Errorf("%s left of %s: got %q", c.left, c.lifetime, text)
		}
	}
}

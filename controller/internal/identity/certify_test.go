package identity

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/satoken"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

const (
	suffix = ".serviceaccount.identity.linkerd.cluster.local"
	web    = "web.shop" + suffix
)

// namedTokens takes "NAMESPACE/NAME" as that account's token. Real ones are tested against the API server.
type namedTokens struct{}

func (namedTokens) Verify(_ context.Context, token string, account satoken.Account) error {
	switch token {
	case account.String():
		return nil
	case "outage":
		return errors.New("connection refused")
	}
	return satoken.ErrInvalid
}

func startService(t testing.TB) (*service, *clocktesting.FakeClock) {
	clk := clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	var s *service
	apptest.Start(t, clk, func(_ context.Context, a *app.App) error {
		s = newService(a, &live.Value[*config.Mesh]{}, &live.Value[*config.Setup]{}, &live.Value[*issuer]{}, namedTokens{})
		return nil
	})
	s.mesh.Set(apptest.Must(config.DefaultMesh("linkerd")))
	s.setup.Set(&config.Setup{Namespace: "linkerd", Scope: config.ScopeCluster, ExcludedNamespaces: []string{"kube-system"}})
	s.issuer.Set(apptest.Must(newIssuer(clk.Now())))
	return s, clk
}

func newCSR(template *x509.CertificateRequest, key crypto.Signer) []byte {
	return apptest.Must(x509.CreateCertificateRequest(rand.Reader, template, key))
}

func newRequest(name, token string) *pb.CertifyRequest {
	return &pb.CertifyRequest{
		Identity: name, Token: []byte(token),
		CertificateSigningRequest: newCSR(&x509.CertificateRequest{DNSNames: []string{name}}, apptest.Must(pki.NewKey())),
	}
}

func TestCertifyDecisions(t *testing.T) {
	s, _ := startService(t)
	withCSR := func(der []byte) *pb.CertifyRequest {
		return &pb.CertifyRequest{Identity: web, Token: []byte("shop/web"), CertificateSigningRequest: der}
	}
	changed := func(change func(*x509.CertificateRequest)) *pb.CertifyRequest {
		template := &x509.CertificateRequest{DNSNames: []string{web}}
		change(template)
		return withCSR(newCSR(template, apptest.Must(pki.NewKey())))
	}
	forged := newRequest(web, "shop/web")
	forged.CertificateSigningRequest[len(forged.GetCertificateSigningRequest())-1]++

	for name, test := range map[string]struct {
		request *pb.CertifyRequest
		code    codes.Code
		text    string
	}{
		"good":           {newRequest(web, "shop/web\n"), codes.OK, ""},
		"matching CN":    {changed(func(c *x509.CertificateRequest) { c.Subject.CommonName = web }), codes.OK, ""},
		"dotted account": {newRequest("web.v2.shop"+suffix, "shop/web.v2"), codes.OK, ""},
		"component":      {newRequest("linkerd-destination.linkerd"+suffix, "linkerd/linkerd-destination"), codes.OK, ""},

		"another's token":      {newRequest(web, "shop/db"), codes.Unauthenticated, "not valid"},
		"dot moved":            {newRequest("web.v2.shop"+suffix, "v2/web"), codes.Unauthenticated, "not valid"},
		"API server away":      {newRequest(web, "outage"), codes.Unavailable, "connection refused"},
		"excluded namespace":   {newRequest("a.kube-system"+suffix, "kube-system/a"), codes.PermissionDenied, `"kube-system"`},
		"beside the component": {newRequest("default.linkerd"+suffix, "linkerd/default"), codes.PermissionDenied, "does not cover"},

		"empty":               {&pb.CertifyRequest{}, codes.InvalidArgument, "ACCOUNT.NAMESPACE" + suffix},
		"no namespace":        {newRequest("web"+suffix, "/web"), codes.InvalidArgument, "ACCOUNT.NAMESPACE"},
		"wildcard":            {newRequest("*.shop"+suffix, "shop/*"), codes.InvalidArgument, "ACCOUNT.NAMESPACE"},
		"other control plane": {newRequest("web.shop.serviceaccount.identity.other.cluster.local", "shop/web"), codes.InvalidArgument, "ACCOUNT.NAMESPACE"},
		"no token":            {newRequest(web, ""), codes.InvalidArgument, "0 bytes"},
		"huge token":          {newRequest(web, strings.Repeat("x", maxTokenSize+1)), codes.InvalidArgument, "16385 bytes"},
		"huge CSR":            {withCSR(make([]byte, maxCSRSize+1)), codes.InvalidArgument, "limit is 8192"},
		"not a CSR":           {withCSR([]byte("rubbish")), codes.InvalidArgument, "not a DER"},
		"forged CSR":          {forged, codes.InvalidArgument, "own key"},
		"Ed25519 key": {
			withCSR(newCSR(&x509.CertificateRequest{DNSNames: []string{web}}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))), codes.InvalidArgument, "ECDSA",
		},
		"second name": {changed(func(c *x509.CertificateRequest) { c.DNSNames = []string{web, "db.shop" + suffix} }), codes.InvalidArgument, "only subject"},
		"other name":  {changed(func(c *x509.CertificateRequest) { c.DNSNames = []string{"db.shop" + suffix} }), codes.InvalidArgument, "only subject"},
		"IP":          {changed(func(c *x509.CertificateRequest) { c.IPAddresses = []net.IP{net.IPv6loopback} }), codes.InvalidArgument, "only subject"},
		"URI":         {changed(func(c *x509.CertificateRequest) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }), codes.InvalidArgument, "only subject"},
		"email":       {changed(func(c *x509.CertificateRequest) { c.EmailAddresses = []string{"a@b.test"} }), codes.InvalidArgument, "only subject"},
		"other CN":    {changed(func(c *x509.CertificateRequest) { c.Subject.CommonName = "db" }), codes.InvalidArgument, "common name"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := s.Certify(t.Context(), test.request)
			if got := status.Convert(err); got.Code() != test.code || !strings.Contains(got.Message(), test.text) {
				t.Errorf("Certify = %v, want %s with %q", err, test.code, test.text)
			}
		})
	}
}

func TestLeafDates(t *testing.T) {
	s, clk := startService(t)
	check := func(wantEnd time.Time) {
		t.Helper()
		answer := apptest.Must(s.Certify(t.Context(), newRequest(web, "shop/web")))
		leaf := apptest.Must(x509.ParseCertificate(answer.GetLeafCertificate()))
		if !leaf.NotBefore.Equal(clk.Now().Add(-20*time.Second)) || !leaf.NotAfter.Equal(wantEnd) || !answer.GetValidUntil().AsTime().Equal(wantEnd) {
			t.Errorf("valid from %s to %s, announced as %s; want it to end on %s", leaf.NotBefore, leaf.NotAfter, answer.GetValidUntil().AsTime(), wantEnd)
		}
	}
	check(clk.Now().Add(24*time.Hour + 20*time.Second))

	current, _ := s.issuer.Get()
	current.anchor().NotAfter = clk.Now().Add(time.Hour)
	check(current.anchor().NotAfter)

	clk.Step(2 * time.Hour)
	if _, err := s.Certify(t.Context(), newRequest(web, "shop/web")); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "expired") {
		t.Errorf("Certify = %v under an expired anchor", err)
	}
}

func FuzzCertify(f *testing.F) {
	s, _ := startService(f)
	f.Add(web, newRequest(web, "").GetCertificateSigningRequest())
	f.Add("."+suffix, []byte{0x30, 0x80})
	f.Fuzz(func(t *testing.T, name string, csr []byte) {
		answer, err := s.certify(t.Context(), &pb.CertifyRequest{Identity: name, Token: []byte("shop/web"), CertificateSigningRequest: csr})
		if err != nil {
			return
		}
		if leaf := apptest.Must(x509.ParseCertificate(answer.GetLeafCertificate())); len(leaf.DNSNames) != 1 || leaf.DNSNames[0] != web || leaf.IsCA {
			t.Errorf("the token of shop/web got a certificate for %q", leaf.DNSNames)
		}
	})
}

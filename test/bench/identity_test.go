package bench_test

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	identitypb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const proxies = 1000

func BenchmarkIdentity(b *testing.B) {
	b.Run("cluster", func(b *testing.B) { certifyAtOnce(b, "with TokenReview") })
	b.Run("scoped", func(b *testing.B) { certifyAtOnce(b, "scoped, without it", "--data-plane-namespaces", apps) })
}

// certifyAtOnce has each proxy make its own connection, and show a token that the API server has not seen before.
func certifyAtOnce(b *testing.B, mode string, setupFlags ...string) {
	c := harness.Start(b)
	install(b, c, setupFlags...)
	start(b, c, names.Injector)
	m := admitModel(b, c)
	c.Store(b, copies(proxies, m.podCopy)...)
	identity, roots, name := start(b, c, names.Identity), trustAnchors(b, c), meshIdentity("default", apps)

	requests := make([]*identitypb.CertifyRequest, proxies)
	for i := range requests {
		csr := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, must(pki.NewKey())))
		requests[i] = &identitypb.CertifyRequest{Identity: name, Token: identityToken(b, c, m.podCopy(i)), CertificateSigningRequest: csr}
	}
	before := cpuTime(identity.PID())
	took := allAtOnce(b, func(i int) error { return certify(b.Context(), identity.Addr, roots, requests[i]) })
	cpu, peak := cpuTime(identity.PID())-before, peakMiB(identity.PID())
	// An empty request costs a connection and a call, but no token is verified and nothing is signed.
	floor := allAtOnce(b, func(int) error {
		if err := certify(b.Context(), identity.Addr, roots, &identitypb.CertifyRequest{}); status.Code(err) != codes.InvalidArgument {
			return errors.Join(errors.New("an empty request was not refused as invalid"), err)
		}
		return nil
	})
	figure{what: "1,000 proxies certified, " + mode, unit: "s", value: took.Seconds(), target: 4 * floor.Seconds(), floor: floor.Seconds()}.show()
	figure{what: "  identity's CPU for each", unit: "ms", value: ms(cpu) / proxies}.show()
	figure{what: "  identity's peak", unit: "MiB", value: peak}.show()
}

// allAtOnce returns the time until every proxy has made its call.
func allAtOnce(b *testing.B, call func(proxy int) error) time.Duration {
	b.Helper()
	var group errgroup.Group
	began := time.Now()
	for i := range proxies {
		group.Go(func() error { return call(i) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

func certify(ctx context.Context, addr string, roots []*x509.Certificate, request *identitypb.CertifyRequest) error {
	conn := must(meshdial.Dial(addr, meshIdentity(names.Workload(names.Identity), home), roots))
	defer conn.Close()
	answer, err := identitypb.NewIdentityClient(conn).Certify(ctx, request)
	if err != nil {
		return err
	}
	return must(x509.ParseCertificate(answer.GetLeafCertificate())).VerifyHostname(request.GetIdentity())
}

package meshtls

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"github.com/spf13/pflag"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	// issuerPoll is how often a component asks which issuer linkerd-identity uses: nothing else may read that Secret.
	issuerPoll = 3 * time.Second
	// Retries start fast, as the components of a new install start together.
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Second
	// A connection made before the Service has endpoints may never be answered.
	connectTimeout = time.Second
	certifyTimeout = 15 * time.Second
)

// Flags say how a component reaches linkerd-identity.
type Flags struct {
	TokenFile string
	// IdentityAddr is empty for the Service linkerd-identity.
	IdentityAddr string
}

// Register adds the flags to a component's command.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.TokenFile, "token-file", "/var/run/secrets/tokens/linkerd-identity-token", "the token with which to ask linkerd-identity for a certificate")
	flags.StringVar(&f.IdentityAddr, "identity-addr", "", "address of linkerd-identity (default: its Service)")
}

// Obtain keeps a certificate from linkerd-identity for a component's ServiceAccount until ctx ends.
// It waits only for mesh; Serve holds readiness back until the certificate has come.
func Obtain(ctx context.Context, a *app.App, component string, flags Flags, mesh *live.Value[*config.Mesh]) (*Certificate, error) {
	anchors := a.WatchTrustAnchors(ctx)
	if _, err := mesh.Wait(ctx); err != nil {
		return nil, err
	}
	r := &requester{app: a, component: component, flags: flags, mesh: mesh, anchors: anchors}
	a.Go(func() error {
		r.run(ctx)
		return nil
	})
	return &r.cert, nil
}

// A requester is a component's client of linkerd-identity.
type requester struct {
	app       *app.App
	component string
	flags     Flags
	mesh      *live.Value[*config.Mesh]
	anchors   *live.Value[string]

	cert    Certificate
	renewAt time.Time
}

func (r *requester) run(ctx context.Context) {
	retry := firstRetry
	for ctx.Err() == nil {
		meshChanged, anchorsChanged := r.mesh.Changed(), r.anchors.Changed()
		var wait time.Duration
		if err := r.refresh(ctx); err == nil {
			retry, wait = firstRetry, min(issuerPoll, max(firstRetry, r.renewAt.Sub(r.app.Clock.Now())))
		} else if ctx.Err() == nil {
			if r.cert.FailAnew(err) {
				r.app.Log.Warn("cannot get a mesh certificate; retrying", "error", err)
			}
			retry, wait = min(2*retry, lastRetry), retry
		}
		live.Sleep(ctx, r.app.Clock, wait, meshChanged, anchorsChanged)
	}
}

// refresh asks for a certificate unless the one in hand is young, trusted, and from the issuer now in use.
func (r *requester) refresh(ctx context.Context) error {
	anchors, ok := r.anchors.Get()
	if !ok {
		return fmt.Errorf("waiting for trust anchors in the ConfigMap %s", names.TrustRootsConfigMap)
	}
	roots, err := pki.ParseCerts([]byte(anchors))
	if err != nil {
		return err
	}
	settings, _ := r.mesh.Get()
	identityOf := func(component string) string {
		return names.MeshIdentity(names.Workload(component), r.app.Namespace, r.app.Namespace, settings.IdentityTrustDomain)
	}
	name, server, addr := identityOf(r.component), identityOf(names.Identity), r.flags.IdentityAddr
	if addr == "" {
		addr = net.JoinHostPort(names.Workload(names.Identity)+"."+r.app.Namespace+".svc."+settings.ClusterDomain+".", strconv.Itoa(names.IdentityPort))
	}

	pair, _ := r.cert.Get()
	fresh := pair != nil && r.app.Clock.Now().Before(r.renewAt) && r.verify(pair, name, roots) == nil
	served, err := r.probe(ctx, addr, server, roots)
	switch {
	case fresh && (err != nil || sameIssuer(pair, served)):
		r.cert.Set(pair)
		return nil //nolint:nilerr // a good certificate outlasts an absence of linkerd-identity
	case err != nil:
		return fmt.Errorf("reaching linkerd-identity at %s: %w", addr, err)
	}
	if pair, err = r.certify(ctx, addr, server, name, roots); err != nil {
		return err
	}
	now := r.app.Clock.Now().Round(0)
	r.renewAt = now.Add(pair.Leaf.NotAfter.Sub(now) / 2)
	r.cert.Set(pair)
	r.app.Log.Info("got a mesh certificate", "identity", name, "issuer", pair.Leaf.Issuer.String(), "expires", pair.Leaf.NotAfter)
	return nil
}

// probe returns the chain that linkerd-identity serves. It is patient only after a failure, when slowness may be the cause.
func (r *requester) probe(ctx context.Context, addr, server string, roots []*x509.Certificate) ([]*x509.Certificate, error) {
	timeout := connectTimeout
	if errors.Is(r.cert.Err(), context.DeadlineExceeded) {
		timeout *= 6 // past one lost DNS query
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return meshdial.Chain(ctx, addr, server, roots)
}

func sameIssuer(pair *tls.Certificate, served []*x509.Certificate) bool {
	return slices.EqualFunc(pair.Certificate[1:], served[1:], func(der []byte, cert *x509.Certificate) bool { return bytes.Equal(der, cert.Raw) })
}

func (r *requester) certify(ctx context.Context, addr, server, name string, roots []*x509.Certificate) (*tls.Certificate, error) {
	token, err := os.ReadFile(r.flags.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("reading the identity token: %w", err)
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, key)
	if err != nil {
		return nil, err
	}
	conn, err := meshdial.Dial(addr, server, roots)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, certifyTimeout)
	defer cancel()
	answer, err := pb.NewIdentityClient(conn).Certify(ctx, &pb.CertifyRequest{Identity: name, Token: bytes.TrimSpace(token), CertificateSigningRequest: csr})
	if err != nil {
		return nil, fmt.Errorf("asking linkerd-identity at %s: %w", addr, err)
	}
	leaf, err := x509.ParseCertificate(answer.GetLeafCertificate())
	if err != nil {
		return nil, fmt.Errorf("reading the certificate from linkerd-identity: %w", err)
	}
	pair := &tls.Certificate{Certificate: append([][]byte{leaf.Raw}, answer.GetIntermediateCertificates()...), PrivateKey: key, Leaf: leaf}
	if err := r.verify(pair, name, roots); err != nil {
		return nil, fmt.Errorf("verifying the certificate from linkerd-identity: %w", err)
	}
	return pair, nil
}

func (r *requester) verify(pair *tls.Certificate, name string, roots []*x509.Certificate) error {
	chain, err := x509.ParseCertificates(slices.Concat(pair.Certificate[1:]...))
	if err != nil {
		return err
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: pki.Pool(roots...), Intermediates: pki.Pool(chain...), CurrentTime: r.app.Clock.Now()})
	return err
}

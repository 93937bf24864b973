package servingcert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

const (
	day  = 24 * time.Hour
	host = "web.linkerd.svc"
)

type replica struct {
	*apptest.Process

	clock  *clocktesting.FakeClock
	mesh   live.Value[*config.Mesh]
	secret live.Value[*pki.Authority]
	config *tls.Config
}

func startReplica(t *testing.T) *replica {
	r := &replica{clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	r.mesh.Set(apptest.Must(config.DefaultMesh("linkerd")))
	r.Process = apptest.Start(t, r.clock, func(ctx context.Context, a *app.App) error {
		r.config = serve(ctx, a, "web", &source{app: a, mesh: &r.mesh, setup: &live.Value[*config.Setup]{}, secret: &r.secret})
		return nil
	})
	return r
}

func (r *replica) newCA(lifetime time.Duration) *pki.Authority {
	return apptest.Must(pki.NewRoot("ca", r.clock.Now(), lifetime))
}

// advance moves the clock and waits until the replica has acted on it.
func (r *replica) advance(t *testing.T, d time.Duration) {
	t.Helper()
	apptest.Eventually(t, "the replica to idle", r.clock.HasWaiters)
	r.clock.Step(d)
	apptest.Eventually(t, "the replica to idle", r.clock.HasWaiters)
}

// handshake returns the leaf that a client who trusts ca accepts, with the error of either side.
func (r *replica) handshake(ca *pki.Authority, name string, clientCerts ...tls.Certificate) (*x509.Certificate, error) {
	listener := apptest.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn := apptest.Must(listener.Accept())
		defer conn.Close()
		served <- tls.Server(conn, r.config).Handshake()
	}()
	client := tls.Client(apptest.Must(net.Dial("tcp", listener.Addr().String())),
		&tls.Config{ServerName: name, RootCAs: pki.Pool(ca.Cert), Time: r.clock.Now, Certificates: clientCerts})
	defer client.Close()
	if err := errors.Join(client.Handshake(), <-served); err != nil {
		return nil, err
	}
	return client.ConnectionState().PeerCertificates[0], nil
}

func (r *replica) await(t *testing.T, ca *pki.Authority) (leaf *x509.Certificate) {
	t.Helper()
	apptest.Eventually(t, "a certificate from the CA", func() bool {
		leaf, _ = r.handshake(ca, host)
		return leaf != nil
	})
	return leaf
}

func (r *replica) awaitMetric(t *testing.T, line string) {
	t.Helper()
	apptest.Eventually(t, line, func() bool {
		_, metrics := r.Admin("/metrics")
		return strings.Contains(metrics, line+"\n")
	})
}

func TestReadyOnlyWithACurrentCertificate(t *testing.T) {
	r := startReplica(t)
	if _, body := r.Admin("/ready"); !strings.Contains(body, "linkerd-webhook-ca") {
		t.Errorf("/ready = %q, which does not say what is awaited", body)
	}
	ca := r.newCA(3 * day)
	r.secret.Set(ca)
	apptest.Eventually(t, "readiness", r.Ready)
	if _, err := r.handshake(ca, host+".cluster.local"); err != nil {
		t.Error(err)
	}
	r.awaitMetric(t, fmt.Sprintf(`linkerd_certificate_expiry_timestamp_seconds{certificate="webhook-ca"} %g`, float64(ca.Cert.NotAfter.Unix())))

	r.advance(t, 4*day)
	if _, body := r.Admin("/ready"); !strings.Contains(body, "expired") {
		t.Errorf("/ready = %q after the CA expired", body)
	}
}

func TestRenewsAtTwoThirds(t *testing.T) {
	r := startReplica(t)
	ca := r.newCA(100 * day)
	r.secret.Set(ca)
	leaf := r.await(t, ca)
	for range 3 {
		r.advance(t, 15*time.Hour)
		if !apptest.Must(r.handshake(ca, host)).Equal(leaf) {
			t.Fatal("renewed early")
		}
		r.advance(t, time.Hour)
		leaf = apptest.Must(r.handshake(ca, host))
		if want := r.clock.Now().Add(day); !leaf.NotAfter.Equal(want) {
			t.Fatalf("after 16 hours the certificate ends on %s, want %s", leaf.NotAfter, want)
		}
	}
}

func TestFollowsTheSecretAndSendsTheCrossSignedCA(t *testing.T) {
	r := startReplica(t)
	old, next := r.newCA(100*day), r.newCA(100*day)
	r.secret.Set(old)
	r.await(t, old)
	r.secret.Set(apptest.Must(old.CrossSign(next, r.clock.Now())))
	r.await(t, next)
	if _, err := r.handshake(old, host); err != nil {
		t.Errorf("a client with only the old CA: %v", err)
	}
}

func TestKeepsTheLastGoodCA(t *testing.T) {
	for name, spoil := range map[string]func(*replica){
		"unreadable":    func(r *replica) { r.secret.Fail(errors.New("the key does not match")) },
		"expired":       func(r *replica) { r.secret.Set(apptest.Must(pki.NewRoot("ca", r.clock.Now().Add(-2*day), day))) },
		"not yet valid": func(r *replica) { r.secret.Set(apptest.Must(pki.NewRoot("ca", r.clock.Now().Add(50*day), day))) },
	} {
		t.Run(name, func(t *testing.T) {
			r := startReplica(t)
			ca := r.newCA(100 * day)
			r.secret.Set(ca)
			r.await(t, ca)
			spoil(r)
			r.awaitMetric(t, `linkerd_certificate_refresh_failing{certificate="webhook-ca"} 1`)
			r.advance(t, 2*day)
			r.await(t, ca)
			r.secret.Set(ca)
			r.awaitMetric(t, `linkerd_certificate_refresh_failing{certificate="webhook-ca"} 0`)
		})
	}
}

func TestVerifiesClientsOnceAskedTo(t *testing.T) {
	r := startReplica(t)
	ca, clientCA := r.newCA(day), r.newCA(day)
	r.secret.Set(ca)
	r.await(t, ca)
	client := func(ca *pki.Authority, name string, clientAuth bool) []tls.Certificate {
		key := apptest.Must(pki.NewKey())
		return []tls.Certificate{pki.KeyPair(key, apptest.Must(ca.Issue(pki.Leaf{
			DNSNames: []string{name}, PublicKey: key.Public(), NotBefore: ca.Cert.NotBefore, NotAfter: ca.Cert.NotAfter, ClientAuth: clientAuth,
		})))}
	}
	mesh := apptest.Must(config.DefaultMesh("linkerd"))
	mesh.Webhook.ClientCA, mesh.Webhook.ClientNames = string(clientCA.CertPEM()), []string{"apiserver"}
	r.mesh.Set(mesh)

	if _, err := r.handshake(ca, host, client(clientCA, "apiserver", true)...); err != nil {
		t.Errorf("the API server was refused: %v", err)
	}
	for want, certs := range map[string][]tls.Certificate{
		"sent no certificate":        nil,
		"unknown authority":          client(ca, "apiserver", true),
		"key usage":                  client(clientCA, "apiserver", false),
		"not in webhook.clientNames": client(clientCA, "kubelet", true),
	} {
		if _, err := r.handshake(ca, host, certs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("handshake = %v, want %q", err, want)
		}
	}
}

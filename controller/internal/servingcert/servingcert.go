// Package servingcert gives a server that the API server calls its certificate. Each replica mints its own, in memory,
// from the CA in the Secret linkerd-webhook-ca.
package servingcert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/expiry"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// Start keeps a certificate for the named Service current until ctx ends, and returns the TLS settings that serve it.
// It waits only for mesh: until there is a certificate, handshakes fail and the component is not ready.
func Start(ctx context.Context, a *app.App, service string, mesh *live.Value[*config.Mesh], setup *live.Value[*config.Setup]) (*tls.Config, error) {
	if _, err := mesh.Wait(ctx); err != nil {
		return nil, err
	}
	_ = setup
	stored := app.Secret(ctx, a, names.WebhookCASecret, func(secret *corev1.Secret) (*pki.Authority, error) {
		return pki.ParseAuthority(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	})
	return serve(ctx, a, service, mesh, stored), nil
}

func serve(ctx context.Context, a *app.App, service string, mesh *live.Value[*config.Mesh], stored *live.Value[*pki.Authority]) *tls.Config {
	m := &minter{log: a.Log, clock: a.Clock, stored: stored}
	a.ReadyWhen(m.ready)
	expiry.Export(a.Metrics, expiry.WebhookCA, m.reading(func(s *serving) *x509.Certificate { return s.authority.Cert }))
	expiry.Export(a.Metrics, expiry.WebhookServing, m.reading(func(s *serving) *x509.Certificate { return s.Leaf }))
	a.Go(func() error {
		for ctx.Err() == nil {
			meshChanged, storedChanged := mesh.Changed(), stored.Changed()
			settings, _ := mesh.Get()
			lifetime := settings.Webhook.ServingLifetime.Duration
			m.refresh(names.ServiceHosts(service, a.Namespace, settings.ClusterDomain), lifetime)
			// One long timer would stall while the machine is suspended, so the clock is polled.
			live.Sleep(ctx, a.Clock, min(lifetime/20, 10*time.Second), meshChanged, storedChanged)
		}
		return nil
	})
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: m.certificate,
		// A resumed session would hide which CA a replica serves now.
		SessionTicketsDisabled: true,
		// Whether a client certificate is needed can change while the server runs.
		ClientAuth: tls.RequestClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			settings, _ := mesh.Get()
			return verifyClient(settings.Webhook, state.PeerCertificates, a.Clock.Now())
		},
	}
}

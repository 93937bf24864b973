// Package servingcert gives a server that the API server calls its certificate. Each replica mints its own, in memory,
// from the CA in the Secret linkerd-webhook-ca.
package servingcert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"time"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/expiry"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// Start keeps a certificate for the named Service current until ctx ends, and returns the TLS settings that serve it.
// In the injector it also keeps the CA itself, where the setup leaves that to the controllers.
// It waits only for mesh: until there is a certificate, handshakes fail and the component is not ready.
func Start(ctx context.Context, a *app.App, service string, mesh *live.Value[*config.Mesh], setup *live.Value[*config.Setup]) (*tls.Config, error) {
	if _, err := mesh.Wait(ctx); err != nil {
		return nil, err
	}
	return serve(ctx, a, service, &source{
		app: a, mesh: mesh, setup: setup, secret: watchSecret(ctx, a), mayKeep: service == names.Workload(names.Injector),
	}), nil
}

func serve(ctx context.Context, a *app.App, service string, source *source) *tls.Config {
	m, mesh := &minter{log: a.Log, clock: a.Clock}, source.mesh
	a.ReadyWhen(m.ready)
	expiry.Export(a.Metrics, expiry.WebhookCA, m.reading(func(s *serving) *x509.Certificate { return s.authority.Cert }))
	expiry.Export(a.Metrics, expiry.WebhookServing, m.reading(func(s *serving) *x509.Certificate { return s.Leaf }))
	a.Go(func() error {
		for ctx.Err() == nil {
			meshChanged, setupChanged := mesh.Changed(), source.setup.Changed()
			stored, err := source.current(ctx)
			if err != nil {
				return err
			}
			storedChanged := stored.Changed()
			settings, _ := mesh.Get()
			lifetime := settings.Webhook.ServingLifetime.Duration
			m.refresh(stored, names.ServiceHosts(service, a.Namespace, settings.ClusterDomain), lifetime)
			// One long timer would stall while the machine is suspended, so the clock is polled.
			live.Sleep(ctx, a.Clock, min(lifetime/20, 10*time.Second), meshChanged, setupChanged, storedChanged)
		}
		return nil
	})
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		CipherSuites:   pki.WebhookCipherSuites(),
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

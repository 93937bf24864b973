package servingcert

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

// verifyClient admits anyone unless webhook.clientCA is set.
func verifyClient(settings config.Webhook, chain []*x509.Certificate, now time.Time) error {
	if settings.ClientCA == "" {
		return nil
	}
	roots, err := pki.ParseCerts([]byte(settings.ClientCA))
	if err != nil {
		return fmt.Errorf("webhook.clientCA: %w", err)
	}
	if len(chain) == 0 {
		return errors.New("the client sent no certificate, and webhook.clientCA asks for one")
	}
	name := chain[0].Subject.CommonName
	if _, err := chain[0].Verify(x509.VerifyOptions{
		Roots: pki.Pool(roots...), Intermediates: pki.Pool(chain[1:]...), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}); err != nil {
		return fmt.Errorf("client certificate %q is not trusted by webhook.clientCA: %w", name, err)
	}
	if len(settings.ClientNames) > 0 && !slices.Contains(settings.ClientNames, name) {
		return fmt.Errorf("client certificate %q is not in webhook.clientNames", name)
	}
	return nil
}

// Package expiry exports the dates of the certificates that a component depends on.
package expiry

import (
	"crypto/x509"

	"github.com/prometheus/client_golang/prometheus"
)

// The values of the "certificate" label.
const (
	WebhookCA      = "webhook-ca"
	WebhookServing = "webhook-serving"
	TrustAnchor    = "trust-anchor"
	Issuer         = "identity-issuer"
	MeshServing    = "mesh-serving"
)

// A Reading returns the certificate in use, nil before there is one, and why it could not be replaced, if so.
type Reading func() (*x509.Certificate, error)

// Export reports read on every scrape. A certificate that is missing has no dates, so no alert takes it for expired.
func Export(registry prometheus.Registerer, certificate string, read Reading) {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("linkerd_certificate_"+name, help, nil, prometheus.Labels{"certificate": certificate})
	}
	registry.MustRegister(&collector{
		read:   read,
		start:  describe("start_timestamp_seconds", "When the certificate in use became valid."),
		expiry: describe("expiry_timestamp_seconds", "When the certificate in use expires."),
		stale:  describe("refresh_failing", "1 while the certificate's source is missing or unusable; the log says why."),
	})
}

type collector struct {
	read                 Reading
	start, expiry, stale *prometheus.Desc
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.start
	descriptions <- c.expiry
	descriptions <- c.stale
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	cert, err := c.read()
	failing := 0.0
	if err != nil {
		failing = 1
	}
	metrics <- prometheus.MustNewConstMetric(c.stale, prometheus.GaugeValue, failing)
	if cert != nil {
		metrics <- prometheus.MustNewConstMetric(c.start, prometheus.GaugeValue, float64(cert.NotBefore.Unix()))
		metrics <- prometheus.MustNewConstMetric(c.expiry, prometheus.GaugeValue, float64(cert.NotAfter.Unix()))
	}
}

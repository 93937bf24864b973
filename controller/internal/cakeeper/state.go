package cakeeper

import (
	"crypto/x509"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// The Secret's keys during a rotation, beside tls.crt, tls.key and ca.crt.
const (
	nextCertKey = "next.crt"
	nextKeyKey  = "next.key"
	retireAtKey = "retire-at"
)

// A state is the content of the Secret: all that a replica needs to carry on where another stopped.
type state struct {
	// current signs the serving certificates.
	current *pki.Authority
	// next is being published.
	next *pki.Authority
	// retiring stay trusted until retireAt, as a replica may still serve them.
	retiring []*x509.Certificate
	retireAt time.Time
}

// decode leaves out whatever is damaged or out of date.
func decode(data map[string][]byte, now time.Time) state {
	read := func(certKey, keyKey string) *pki.Authority {
		authority, err := pki.ParseAuthority(data[certKey], data[keyKey])
		if err != nil || authority.Verify([]*x509.Certificate{authority.Cert}, now) != nil {
			return nil
		}
		return authority
	}
	s := state{current: read(corev1.TLSCertKey, corev1.TLSPrivateKeyKey), next: read(nextCertKey, nextKeyKey)}
	bundle, _ := pki.ParseCerts(data[names.CABundleKey])
	for _, cert := range bundle {
		if !pki.Contains(s.bundle(), cert) && !now.After(cert.NotAfter) {
			s.retiring = append(s.retiring, cert)
		}
	}
	if len(s.retiring) > 0 {
		s.retireAt, _ = time.Parse(time.RFC3339, string(data[retireAtKey]))
	}
	return s
}

// encode returns data with the keys of the state replaced. Keys that others added stay.
func (s state) encode(data map[string][]byte) map[string][]byte {
	encoded := map[string][]byte{
		corev1.TLSCertKey: s.current.CertPEM(), corev1.TLSPrivateKeyKey: s.current.KeyPEM(),
		names.CABundleKey: pki.EncodeCerts(s.bundle()...),
	}
	if s.next != nil {
		encoded[nextCertKey], encoded[nextKeyKey] = s.next.CertPEM(), s.next.KeyPEM()
	}
	if len(s.retiring) > 0 {
		encoded[retireAtKey] = []byte(s.retireAt.UTC().Format(time.RFC3339))
	}
	for key, value := range data {
		if _, ours := encoded[key]; !ours && !slices.Contains([]string{nextCertKey, nextKeyKey, retireAtKey}, key) {
			encoded[key] = value
		}
	}
	return encoded
}

// bundle returns what the API server must trust.
func (s state) bundle() []*x509.Certificate {
	var certs []*x509.Certificate
	for _, authority := range []*pki.Authority{s.current, s.next} {
		if authority != nil {
			certs = append(certs, authority.Cert)
		}
	}
	return append(certs, s.retiring...)
}

// withRetiring keeps cert trusted for grace from now.
func (s state) withRetiring(cert *x509.Certificate, now time.Time, grace time.Duration) state {
	if !pki.Contains(s.bundle(), cert) {
		s.retiring, s.retireAt = append(slices.Clone(s.retiring), cert), now.Add(grace)
	}
	return s
}

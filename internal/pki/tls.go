package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
)

// WebhookCipherSuites returns the TLS 1.2 suites of the servers that the API server calls. Go's default would add CBC with SHA-1.
func WebhookCipherSuites() []uint16 {
	return []uint16{
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
		// Only the standalone pod mutator, whose certificate is the user's, can have an RSA key.
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	}
}

// KeyPair returns what a TLS peer presents: leaf, then chain.
func KeyPair(key crypto.Signer, leaf *x509.Certificate, chain ...*x509.Certificate) tls.Certificate {
	pair := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair
}

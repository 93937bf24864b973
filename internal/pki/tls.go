package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
)

// KeyPair returns what a TLS peer presents: leaf, then chain.
func KeyPair(key crypto.Signer, leaf *x509.Certificate, chain ...*x509.Certificate) tls.Certificate {
	pair := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair
}

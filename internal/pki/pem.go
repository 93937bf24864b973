package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// ParseCerts returns every certificate in text, and at least one.
func ParseCerts(text []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	// The decoder steps over a damaged block, which would silently drop a trusted certificate.
	if begun := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")); begun > len(certs) {
		return nil, fmt.Errorf("%d of %d PEM certificates are damaged or cut short", begun-len(certs), begun)
	}
	if len(certs) == 0 {
		if err := otherForm(text); err != nil {
			return nil, fmt.Errorf("no PEM certificate found: %w", err)
		}
		if block, _ := pem.Decode(text); block != nil {
			return nil, fmt.Errorf("no PEM certificate found, only a block of type %.40q", block.Type)
		}
		return nil, errors.New("no PEM certificate found")
	}
	return certs, nil
}

// otherForm names a form that is often mistaken for PEM certificates, with the command that converts it.
func otherForm(text []byte) error {
	// Every PEM block begins with five hyphens and BEGIN, which look like this in base64.
	const encodedBegin = "LS0tLS1CRUdJTi"
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte(encodedBegin)):
		return errors.New("this is PEM encoded in base64, as a Secret holds it; decode it with 'base64 -d FILE'")
	case bytes.Contains(text, []byte("-----BEGIN PKCS7-----")):
		return errors.New("this is a PKCS #7 bundle; convert it with 'openssl pkcs7 -print_certs -in FILE'")
	case bytes.Contains(text, []byte("-----BEGIN TRUSTED CERTIFICATE-----")):
		return errors.New("a TRUSTED CERTIFICATE is in a form that only OpenSSL reads; convert it with 'openssl x509 -in FILE'")
	}
	return nil
}

// indentation also takes the byte order marks of files that were joined.
var indentation = regexp.MustCompile(`(?m)^[ \t\x{FEFF}]+`)

// Tidy undoes what editors and pasting from YAML do to a PEM file. What is stored in a cluster gets no such
// allowance, because the proxy and the API server give it none.
func Tidy(text []byte) ([]byte, error) {
	if err := otherForm(text); err != nil {
		return nil, err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	return []byte(indentation.ReplaceAllString(lines, "")), nil
}

// EncodeCerts returns the certificates as PEM.
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var text []byte
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}

// Contains reports whether cert is one of certs.
func Contains(certs []*x509.Certificate, cert *x509.Certificate) bool {
	return slices.ContainsFunc(certs, cert.Equal)
}

// Pool returns the certificates as a pool for verification.
func Pool(certs ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

func parseKey(text []byte) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM(text)
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return nil, errors.New("no unencrypted PEM private key found")
	}
	return signer, nil
}

func encodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encoding the private key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

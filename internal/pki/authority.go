// Package pki makes, reads and verifies the certificate authorities of the webhooks and of the mesh.
package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// Backdate lets a peer whose clock is behind accept a new certificate.
	Backdate = 5 * time.Minute
	// TenYears is the lifetime of the authorities that the CLI generates.
	TenYears = 3653 * 24 * time.Hour
)

// An Authority is a CA certificate with its key.
type Authority struct {
	Cert *x509.Certificate
	// Chain links Cert to other roots: its intermediates, or a cross-signed copy of it.
	Chain []*x509.Certificate

	key    crypto.Signer
	keyPEM []byte
}

// A Leaf describes a certificate to issue.
type Leaf struct {
	DNSNames            []string
	PublicKey           crypto.PublicKey
	NotBefore, NotAfter time.Time
	// ClientAuth adds that usage to serverAuth.
	ClientAuth bool
}

// NewKey returns an ECDSA P-256 key, the one kind that both the API server and the proxy accept everywhere.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NewRoot returns a self-signed authority.
func NewRoot(name string, now time.Time, lifetime time.Duration) (*Authority, error) {
	return newAuthority(caTemplate(name, now, now.Add(lifetime)), nil)
}

// NewIssuer returns an authority below a that signs only leaves, and lasts as long as a.
func (a *Authority) NewIssuer(name string, now time.Time) (*Authority, error) {
	template := caTemplate(name, now, a.Cert.NotAfter)
	template.MaxPathLenZero = true
	return newAuthority(template, a)
}

func caTemplate(name string, now, expiry time.Time) *x509.Certificate {
	return &x509.Certificate{
		// The serial number keeps successive authorities of one name apart in chain building.
		Subject:               pkix.Name{CommonName: name, SerialNumber: rand.Text()[:8]},
		NotBefore:             now.Add(-Backdate),
		NotAfter:              expiry,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
}

func newAuthority(template *x509.Certificate, parent *Authority) (*Authority, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &Authority{Cert: template, key: key}
	}
	cert, err := parent.sign(template, key.Public())
	if err != nil {
		return nil, err
	}
	keyPEM, err := encodeKey(key)
	if err != nil {
		return nil, err
	}
	return &Authority{Cert: cert, key: key, keyPEM: keyPEM}, nil
}

// ParseAuthority reads a CA certificate, any chain after it, and its key. It does not look at dates.
func ParseAuthority(certPEM, keyPEM []byte) (*Authority, error) {
	certs, err := ParseCerts(certPEM)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	cert := certs[0]
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	switch at := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return ok && public.Equal(cert.PublicKey) }); {
	case at < 0:
		return nil, fmt.Errorf("the private key does not match certificate %q", cert.Subject.CommonName)
	case at > 0:
		return nil, fmt.Errorf("the chain is out of order: the private key belongs to certificate %d (%q), "+
			"which must come first, before those that signed it",
			at+1, certs[at].Subject.CommonName)
	}
	if err := CheckCA(cert); err != nil {
		return nil, err
	}
	if keyPEM, err = encodeKey(key); err != nil {
		return nil, err
	}
	return &Authority{Cert: cert, Chain: certs[1:], key: key, keyPEM: keyPEM}, nil
}

// CheckCA reports a certificate that may not sign others.
func CheckCA(cert *x509.Certificate) error {
	if !cert.IsCA || cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return fmt.Errorf("certificate %q is not a CA that may sign certificates", cert.Subject.CommonName)
	}
	return nil
}

// CheckDates reports a certificate that is not valid at now.
func CheckDates(cert *x509.Certificate, now time.Time) error {
	switch {
	case now.After(cert.NotAfter):
		return fmt.Errorf("certificate %q expired on %s", cert.Subject.CommonName, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("certificate %q is not valid until %s", cert.Subject.CommonName, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// Certs returns the authority's certificate followed by its chain: what a server sends after its leaf.
func (a *Authority) Certs() []*x509.Certificate {
	return append([]*x509.Certificate{a.Cert}, a.Chain...)
}

// CertPEM returns Certs as PEM.
func (a *Authority) CertPEM() []byte { return EncodeCerts(a.Certs()...) }

// KeyPEM returns the private key as PKCS #8 PEM.
func (a *Authority) KeyPEM() []byte { return a.keyPEM }

// Issue signs a leaf, which never outlives the authority.
func (a *Authority) Issue(leaf Leaf) (*x509.Certificate, error) {
	if len(leaf.DNSNames) == 0 {
		return nil, errors.New("a leaf certificate needs a DNS name")
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: leaf.DNSNames[0]},
		DNSNames:              leaf.DNSNames,
		NotBefore:             leaf.NotBefore,
		NotAfter:              earlier(leaf.NotAfter, a.Cert.NotAfter),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if leaf.ClientAuth {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	return a.sign(template, leaf.PublicKey)
}

// Verify reports whether a leaf issued now would be trusted by a peer that holds only roots.
func (a *Authority) Verify(roots []*x509.Certificate, now time.Time) error {
	_, err := a.paths("", roots, now, x509.ExtKeyUsageServerAuth)
	return err
}

// paths returns each way from the authority to one of roots, for a leaf with usage. Name constraints apply only if it has a name.
func (a *Authority) paths(name string, roots []*x509.Certificate, now time.Time, usage x509.ExtKeyUsage) ([][]*x509.Certificate, error) {
	if err := CheckDates(a.Cert, now); err != nil {
		return nil, err
	}
	// Only a real leaf exercises path length limits.
	leaf, err := a.Issue(Leaf{
		DNSNames: []string{cmp.Or(name, "verify.svc")}, PublicKey: a.key.Public(), ClientAuth: true,
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(time.Hour),
	})
	if err != nil {
		return nil, err
	}
	if name == "" {
		leaf.DNSNames, leaf.Extensions = nil, nil
	}
	paths, err := leaf.Verify(x509.VerifyOptions{
		Roots: Pool(roots...), Intermediates: Pool(a.Certs()...), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
	})
	// Go's message names neither the certificate nor its date alone, and changes every second.
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		err = cmp.Or(CheckDates(invalid.Cert, now), err)
	}
	if err != nil {
		return nil, fmt.Errorf("certificate %q is not trusted: %w", a.Cert.Subject.CommonName, err)
	}
	for i := range paths {
		paths[i] = paths[i][1:]
	}
	return paths, nil
}

// CrossSign returns next with a certificate from a added to its chain, so that peers who trust only a trust next too.
// It fails if a has expired or may not sign other authorities.
func (a *Authority) CrossSign(next *Authority, now time.Time) (*Authority, error) {
	if err := CheckDates(a.Cert, now); err != nil {
		return nil, err
	}
	template := caTemplate("", now, earlier(next.Cert.NotAfter, a.Cert.NotAfter))
	template.RawSubject, template.SubjectKeyId = next.Cert.RawSubject, next.Cert.SubjectKeyId
	cross, err := a.sign(template, next.Cert.PublicKey)
	if err != nil {
		return nil, err
	}
	signed := *next
	signed.Chain = []*x509.Certificate{cross}
	if err := signed.Verify([]*x509.Certificate{a.Cert}, now); err != nil {
		return nil, err
	}
	return &signed, nil
}

func (a *Authority) sign(template *x509.Certificate, public crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.Cert, public, a.key)
	if err != nil {
		return nil, fmt.Errorf("signing with %q: %w", a.Cert.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

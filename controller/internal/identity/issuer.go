package identity

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/pki"
)

// An issuer is an authority that the proxies were found to trust.
type issuer struct {
	*pki.Authority

	// path leads from the authority to its anchor. Of several it is the one that lasts longest.
	path []*x509.Certificate
}

// readIssuer returns the Secret's authority if a proxy that holds roots would accept what it signs.
func (k *keeper) readIssuer(secret *corev1.Secret, roots []*x509.Certificate, now time.Time) (*issuer, error) {
	authority, err := pki.ParseAuthority(pki.SecretPair(secret.Data))
	if err != nil {
		return nil, err
	}
	path, err := authority.MeshPath(k.ownIdentity(), roots, now)
	if err != nil {
		return nil, err
	}
	return &issuer{Authority: authority, path: path}, nil
}

func (i *issuer) anchor() *x509.Certificate { return i.path[len(i.path)-1] }

// firstToExpire returns the certificate that limits how long a leaf is of use.
func (i *issuer) firstToExpire() *x509.Certificate { return pki.FirstToExpire(i.path) }

func (i *issuer) same(other *issuer) bool {
	return other != nil && slices.EqualFunc(i.Certs(), other.Certs(), (*x509.Certificate).Equal)
}

func (i *issuer) issue(name string, key crypto.PublicKey, settings config.Identity, now time.Time) (*x509.Certificate, error) {
	limit := i.firstToExpire()
	if err := pki.CheckDates(limit, now); err != nil {
		return nil, fmt.Errorf("the issuer cannot sign: %w", err)
	}
	skew := max(0, settings.ClockSkewAllowance.Duration)
	expires := now.Add(settings.IssuanceLifetime.Duration + skew)
	if limit.NotAfter.Before(expires) {
		expires = limit.NotAfter
	}
	// The proxy is both ends of mesh connections; without clientAuth it would be ready, and fail every outbound request.
	return i.Issue(pki.Leaf{DNSNames: []string{name}, PublicKey: key, NotBefore: now.Add(-skew), NotAfter: expires, ClientAuth: true})
}

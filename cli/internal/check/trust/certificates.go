// Package trust reads and judges the certificates of the webhook CA and of the mesh, for the checks of several categories.
package trust

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/pki"
)

const (
	// warningShare is well past the two thirds of a life at which anything is renewed by itself.
	warningShare = 5
	// longestWarning keeps a ten-year certificate from warning for two years.
	longestWarning = 90 * 24 * time.Hour
)

// expiresSoon describes a valid certificate that should have been replaced by now, or returns "".
func expiresSoon(cert *x509.Certificate, now time.Time) string {
	if cert.NotAfter.Sub(now) >= min(cert.NotAfter.Sub(cert.NotBefore.Add(pki.Backdate))/warningShare, longestWarning) {
		return ""
	}
	return expiry(cert, now)
}

// NotRenewed is runningOut for a served chain. A leaf that ends with its CA cannot be renewed, and the CA's own check warns of that.
func NotRenewed(chain []*x509.Certificate, now time.Time) string {
	if len(chain) > 1 && !chain[0].NotAfter.Before(chain[1].NotAfter) {
		return ""
	}
	return expiresSoon(chain[0], now)
}

func expiry(cert *x509.Certificate, now time.Time) string {
	return fmt.Sprintf("certificate %q expires in %s, on %s", cert.Subject.CommonName, duration.HumanDuration(cert.NotAfter.Sub(now)),
		cert.NotAfter.Format(time.RFC3339))
}

// CheckLifetime judges how long a valid authority has left.
func CheckLifetime(s *snapshot.Snapshot, where string, cert *x509.Certificate, renew ...remedy.Command) error {
	now := s.Now()
	if cert.NotAfter.Sub(now) < s.MinCertLifetime {
		return finding.Failf("%s: %s, sooner than --min-cert-lifetime allows", where, expiry(cert, now)).FixedBy(renew...)
	}
	if text := expiresSoon(cert, now); text != "" {
		return finding.Warnf("%s: %s", where, text).FixedBy(renew...)
	}
	return nil
}

// VerifyServed says which of the dates, the name and the chain is wrong with what a server presents.
func VerifyServed(chain, roots []*x509.Certificate, name string, usage x509.ExtKeyUsage, now time.Time) error {
	leaf := chain[0]
	if err := pki.CheckDates(leaf, now); err != nil {
		return fmt.Errorf("wrong dates: %w", err)
	}
	if leaf.VerifyHostname(name) != nil {
		return fmt.Errorf("wrong name: the certificate is for %q, not %s", leaf.DNSNames, name)
	}
	options := x509.VerifyOptions{
		Roots: pki.Pool(roots...), Intermediates: pki.Pool(chain[1:]...), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("wrong chain: the certificate from %q is not trusted: %w", leaf.Issuer.CommonName, err)
	}
	return nil
}

// Authority reads the CA in a Secret of the control plane. If that is missing or broken, the error is a failure without a fix.
func Authority(ctx context.Context, s *snapshot.Snapshot, name string) (*pki.Authority, error) {
	secret, err := stored.Secret(ctx, s, s.Namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, finding.Failf("Secret %s/%s is missing", s.Namespace, name)
	case err != nil:
		return nil, err
	}
	cert, key := pki.SecretPair(secret.Data)
	if len(cert) == 0 {
		return nil, finding.Failf("Secret %s/%s holds no certificate", s.Namespace, name)
	}
	authority, err := pki.ParseAuthority(cert, key)
	if err == nil {
		err = pki.CheckDates(authority.Cert, s.Now())
	}
	if err != nil {
		return nil, finding.Failf("Secret %s/%s: %v", s.Namespace, name, err)
	}
	return authority, nil
}

func byExpiry(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

// ContainsAll reports whether certs hold each of wanted.
func ContainsAll(certs, wanted []*x509.Certificate) bool {
	return !slices.ContainsFunc(wanted, func(cert *x509.Certificate) bool { return !pki.Contains(certs, cert) })
}

// RestartsToTrust returns the commands after which every proxy trusts all of roots.
func RestartsToTrust(s *snapshot.Snapshot, roots []*x509.Certificate) ([]remedy.Command, error) {
	groups, err := s.TrustGroups()
	var commands []remedy.Command
	for _, group := range groups {
		if !ContainsAll(group.Roots, roots) {
			for _, g := range snapshot.ByWorkload(group.Pods) {
				commands = append(commands, s.Reinject(g))
			}
		}
	}
	return commands, err
}

package pki

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// MeshPath is Verify for the mesh's issuer, which must also suit the proxy: its leaves serve clients too, and the proxy knows
// fewer algorithms than Go. It must be allowed to certify identity, any name in the mesh.
// MeshPath returns the longest-lasting path from the authority to one of roots.
func (a *Authority) MeshPath(identity string, roots []*x509.Certificate, now time.Time) ([]*x509.Certificate, error) {
	if _, err := a.paths(identity, roots, now, x509.ExtKeyUsageServerAuth); err != nil {
		return nil, err
	}
	paths, err := a.paths(identity, roots, now, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	unsuitable := checkProxyAlgorithms(paths[0])
	paths = slices.DeleteFunc(paths, func(path []*x509.Certificate) bool { return checkProxyAlgorithms(path) != nil })
	if len(paths) == 0 {
		return nil, unsuitable
	}
	return slices.MaxFunc(paths, func(a, b []*x509.Certificate) int {
		return FirstToExpire(a).NotAfter.Compare(FirstToExpire(b).NotAfter)
	}), nil
}

// ContainsKey reports whether one of roots has the subject and the key of root, and so verifies all that root does.
func ContainsKey(roots []*x509.Certificate, root *x509.Certificate) bool {
	return slices.ContainsFunc(roots, func(other *x509.Certificate) bool {
		return slices.Equal(root.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo) && slices.Equal(root.RawSubject, other.RawSubject)
	})
}

// FirstToExpire returns the certificate with the earliest expiry. There must be at least one.
func FirstToExpire(certs []*x509.Certificate) *x509.Certificate {
	return slices.MinFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

func checkProxyAlgorithms(path []*x509.Certificate) error {
	pss := []x509.SignatureAlgorithm{x509.SHA256WithRSAPSS, x509.SHA384WithRSAPSS, x509.SHA512WithRSAPSS}
	for i, cert := range path {
		name := cert.Subject.CommonName
		if isRoot := i == len(path)-1; !isRoot && slices.Contains(pss, cert.SignatureAlgorithm) {
			return fmt.Errorf("certificate %q is signed with RSA-PSS, which the proxy cannot verify; use ECDSA, Ed25519 or RSA PKCS #1", name)
		}
		switch key := cert.PublicKey.(type) {
		case *rsa.PublicKey:
			if bits := key.N.BitLen(); bits < 2048 || bits > 8192 {
				return fmt.Errorf("certificate %q has a %d-bit RSA key; the proxy needs 2048 to 8192 bits", name, bits)
			}
		case *ecdsa.PublicKey:
			if curve := key.Params(); curve.BitSize < 256 {
				return fmt.Errorf("certificate %q has a %s key; the proxy needs P-256, P-384 or P-521", name, curve.Name)
			}
		}
	}
	return nil
}

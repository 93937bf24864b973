package pki

import corev1 "k8s.io/api/core/v1"

// The keys under which upstream Linkerd stores an issuer that it manages itself.
const (
	UpstreamCertKey = "crt.pem"
	UpstreamKeyKey  = "key.pem"
)

// SecretPair returns the PEM certificate and key in a Secret's data. An issuer in upstream's form counts too,
// so that taking over its mesh neither copies the private key nor finds the Secret empty and makes a new trust anchor.
func SecretPair(data map[string][]byte) (cert, key []byte) {
	if len(data[corev1.TLSCertKey]) == 0 {
		return data[UpstreamCertKey], data[UpstreamKeyKey]
	}
	return data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
}

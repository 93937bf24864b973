package inspect

import (
	"context"
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/pki"
)

// Chains returns the certificates that each pod's proxy presents, leaf first.
func Chains(ctx context.Context, client *cluster.Client, pods []corev1.Pod) []Answer[[]*x509.Certificate] {
	return askEach(pods, func(pod *corev1.Pod) ([]*x509.Certificate, error) {
		if err := proxyRuns(pod); err != nil {
			return nil, err
		}
		return client.ProxyChain(ctx, pod)
	})
}

// DescribeChain lays out a proxy's certificate and what it chains to, among the anchors that the pod was started with.
func DescribeChain(pod *corev1.Pod, chain []*x509.Certificate, now time.Time) string {
	leaf := chain[0]
	var text strings.Builder
	row := func(label string, value any) { fmt.Fprintf(&text, "  %-14s%v\n", label+":", value) }
	row("Identity", strings.Join(leaf.DNSNames, ", "))
	row("Not before", leaf.NotBefore.Format(time.RFC3339))
	row("Not after", describeExpiry(leaf, now))
	row("Serial", fmt.Sprintf("%X", leaf.SerialNumber))
	key := leaf.PublicKeyAlgorithm.String()
	if public, ok := leaf.PublicKey.(*ecdsa.PublicKey); ok {
		key += " " + public.Params().Name
	}
	row("Key", key)
	row("SHA-256", fmt.Sprintf("%X", sha256.Sum256(leaf.Raw)))
	for _, issuer := range chain[1:] {
		row("Issuer", describeCA(issuer, now))
	}
	// Dates are shown above, so the path is found as of the leaf's last day.
	roots, _ := pki.ParseCerts([]byte(meshpod.Setting(pod, "IDENTITY_TRUST_ANCHORS")))
	paths, err := leaf.Verify(x509.VerifyOptions{
		Roots: pki.Pool(roots...), Intermediates: pki.Pool(chain[1:]...), CurrentTime: leaf.NotAfter,
	})
	if err != nil {
		row("Trust anchor", "not among those in the pod's spec")
	} else {
		row("Trust anchor", describeCA(paths[0][len(paths[0])-1], now))
	}
	return text.String()
}

func describeCA(cert *x509.Certificate, now time.Time) string {
	return fmt.Sprintf("%q, until %s", cert.Subject, describeExpiry(cert, now))
}

func describeExpiry(cert *x509.Certificate, now time.Time) string {
	date := cert.NotAfter.Format(time.RFC3339)
	if now.After(cert.NotAfter) {
		return fmt.Sprintf("%s (EXPIRED %s ago)", date, duration.HumanDuration(now.Sub(cert.NotAfter)))
	}
	return fmt.Sprintf("%s (in %s)", date, duration.HumanDuration(cert.NotAfter.Sub(now)))
}

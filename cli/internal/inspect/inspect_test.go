package inspect

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/pki"
)

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"web": "pod shop/web", "po/web": "pod shop/web", "deploy/web": "deployment shop/web", "Deployments.apps/web": "deployment shop/web",
		"cj/nightly": "cronjob shop/nightly", "shop/web": "give the namespace with -n", "deploy/": "not KIND/NAME",
		"a/b/c": "not KIND/NAME",
	} {
		target, err := ParseTarget(text, "shop")
		if err == nil && target.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("ParseTarget(%q) = %s, %v; want %s", text, target, err, want)
		}
	}
}

func TestImageVersion(t *testing.T) {
	for image, want := range map[string]string{
		"registry.test:5000/proxy:v1": "v1", "registry.test:5000/proxy": "latest", "proxy:v1@sha256:ab": "v1",
		"proxy@sha256:ab": "sha256:ab",
	} {
		if got := imageVersion(image); got != want {
			t.Errorf("imageVersion(%q) = %q, want %q", image, got, want)
		}
	}
}

func TestDescribeChainShowsWhatIsWrong(t *testing.T) {
	made := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	root, err := pki.NewRoot("root", made, pki.TenYears)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := root.Issue(pki.Leaf{
		DNSNames: []string{"web.shop"}, PublicKey: root.Cert.PublicKey, NotBefore: made, NotAfter: made.Add(time.Hour),
	})
	if err != nil {
		t.Fatal(err)
	}
	for anchors, want := range map[string]string{string(root.CertPEM()): "CN=root", "": "not among those in the pod's spec"} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "linkerd-proxy", Env: []corev1.EnvVar{{Name: "LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS", Value: anchors}}},
		}}}
		if got := DescribeChain(pod, []*x509.Certificate{leaf}, made.Add(5*time.Hour)); !strings.Contains(got, "EXPIRED 4h ago") ||
			!strings.Contains(got, want) {
			t.Errorf("want the expiry and %q in:\n%s", want, got)
		}
	}
}

package bench_test

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

// hasPeerController reports whether one was given, and fails if it cannot run.
func hasPeerController(b *testing.B) bool {
	b.Helper()
	if *peerController != "" && (*peerCLI == "" || !harness.Sealed()) {
		b.Fatal("--peer-controller needs --peer-cli for its settings, and what the node tier needs, as it reads them from /var/run")
	}
	return *peerController != ""
}

func startPeer(b *testing.B, c *harness.Cluster, component string, args ...string) (p *harness.Process, addr, admin string) {
	b.Helper()
	addr, admin = harness.FreeAddr(b), harness.FreeAddr(b)
	p = c.Admin.WithEnv("HOSTNAME=peer").Start(b, *peerController,
		append([]string{component, "-kubeconfig", c.Admin.Kubeconfig, "-addr", addr, "-metrics-addr", admin}, args...)...)
	harness.Eventually(b, "the peer's "+component, func() error {
		if p.Exited() {
			b.Fatalf("the peer's %s has exited", component)
		}
		_, err := harness.Get(b.Context(), "http://"+admin+"/ready")
		return err
	})
	return p, addr, admin
}

// startPeerInjector returns nil if there is no peer.
func startPeerInjector(b *testing.B, c *harness.Cluster) *webhook {
	b.Helper()
	if !hasPeerController(b) {
		return nil
	}
	var settings corev1.ConfigMap
	for document := range strings.SplitSeq(harness.NoCluster(b).Run(b, *peerCLI, "install", "--ignore-cluster").OK(), "\n---\n") {
		var object corev1.ConfigMap
		if yaml.Unmarshal([]byte(document), &object) == nil && object.Kind == "ConfigMap" && object.Name == "linkerd-config" {
			settings = object
		}
	}
	root, cert, key := servingPair()
	for name, content := range map[string][]byte{
		"config/values": []byte(settings.Data["values"]), "identity/trust-roots/ca-bundle.crt": pki.EncodeCerts(trustAnchors(b, c)...),
		"tls/tls.crt": cert, "tls/tls.key": key,
	} {
		path := filepath.Join("/run/linkerd", name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, content, 0o600))
	}
	p, addr, _ := startPeer(b, c, "proxy-injector")
	return connect(b, p, "https://"+addr+"/", root)
}

// startPeerDestination replaces the CRDs with the peer's. It serves plaintext, as a sidecar ends its TLS, and no policy.
func startPeerDestination(b *testing.B, c *harness.Cluster) discovery {
	b.Helper()
	crds := harness.NoCluster(b).Run(b, *peerCLI, "install", "--crds", "--ignore-cluster", "--set", "installGatewayAPI=true").OK()
	c.Admin.Apply(b, crds, "--server-side", "--force-conflicts")
	c.AwaitCRDs(b)
	p, addr, admin := startPeer(b, c, "destination", "-cluster-domain", "cluster.local", "-identity-trust-domain", "cluster.local")
	return discovery{Process: p, admin: admin, dial: func() (*grpc.ClientConn, error) {
		return grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithStaticStreamWindowSize(meshdial.Window), grpc.WithStaticConnWindowSize(meshdial.Window))
	}}
}

// servingPair returns a PEM certificate and key for injectorHost, and their CA.
func servingPair() (root *x509.Certificate, cert, key []byte) {
	ca, private := must(pki.NewRoot("bench", time.Now(), time.Hour)), must(pki.NewKey())
	leaf := must(ca.Issue(pki.Leaf{DNSNames: []string{injectorHost}, PublicKey: private.Public(), NotBefore: ca.Cert.NotBefore, NotAfter: ca.Cert.NotAfter}))
	return ca.Cert, pki.EncodeCerts(leaf), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

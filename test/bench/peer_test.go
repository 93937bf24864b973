package bench_test

import (
	"crypto/x509"
	"encoding/pem"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

var peerPolicyController = flag.String("peer-policy-controller", "", "path of upstream Linkerd's policy controller")

// hasPeerController reports whether one was given, and fails if it cannot run.
func hasPeerController(b *testing.B) bool {
	b.Helper()
	if *peerController != "" && (*peerCLI == "" || !harness.Sealed()) {
		b.Fatal("--peer-controller needs --peer-cli for its settings, and what the node tier needs, as it reads them from /var/run")
	}
	return *peerController != ""
}

func startPeer(b *testing.B, c *harness.Cluster, component string, args ...string) (p *harness.Process, addr string) {
	b.Helper()
	addr, admin := harness.FreeAddr(b), harness.FreeAddr(b)
	p = c.Admin.WithEnv("HOSTNAME=peer").Start(b, *peerController,
		append([]string{component, "-kubeconfig", c.Admin.Kubeconfig, "-addr", addr, "-metrics-addr", admin}, args...)...)
	awaitPeer(b, p, component, admin)
	return p, addr
}

func awaitPeer(b *testing.B, p *harness.Process, component, admin string) {
	b.Helper()
	harness.Eventually(b, "the peer's "+component, func() error {
		if p.Exited() {
			b.Fatalf("the peer's %s has exited", component)
		}
		_, err := harness.Get(b.Context(), "http://"+admin+"/ready")
		return err
	})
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
	p, addr := startPeer(b, c, "proxy-injector")
	return connect(b, p, "https://"+addr+"/", root)
}

// hasPeerDiscovery reports whether both of the programs that answer the peer's proxies were given, and fails if only one was.
func hasPeerDiscovery(b *testing.B) bool {
	b.Helper()
	if hasPeerController(b) != (*peerPolicyController != "") {
		b.Fatal("this row needs both --peer-controller and --peer-policy-controller, or neither")
	}
	return *peerPolicyController != ""
}

// startPeerDiscovery runs the peer's destination and policy controllers. They serve plaintext, so a relay ends TLS in place of their sidecar.
func startPeerDiscovery(b *testing.B, e *estate) side {
	b.Helper()
	// The other CRDs stay this project's, so that a write costs the API server the same on both sides.
	for crd := range strings.SplitSeq(harness.NoCluster(b).Run(b, *peerCLI, "install", "--crds", "--ignore-cluster").OK(), "\n---\n") {
		if strings.Contains(crd, "name: externalworkloads.") {
			e.Admin.Apply(b, crd)
		}
	}
	e.AwaitCRDs(b)
	e.Store(b, copies(e.services, e.replicaSet)...)

	destination, destinationAddr := startPeer(b, e.Cluster, "destination", "-cluster-domain", "cluster.local", "-identity-trust-domain", "cluster.local")
	policyAddr, admin := harness.FreeAddr(b), harness.FreeAddr(b)
	policy := e.Admin.WithEnv("HOSTNAME=peer").Start(b, *peerPolicyController, "--kubeconfig", e.Admin.Kubeconfig,
		"--admission-controller-disabled", "--grpc-addr", policyAddr, "--admin-addr", admin, "--default-opaque-ports", "3306")
	awaitPeer(b, policy, "policy controller", admin)

	root, cert, key := servingPair()
	fronts := [...]string{harness.FreeAddr(b), harness.FreeAddr(b)}
	relay := e.Admin.Start(b, harness.Build(b, "./test/bench/relay", ""), writeFile(b, cert), writeFile(b, key), fronts[0], destinationAddr, fronts[1], policyAddr)
	awaitIdle(b, destination, policy, relay)
	roots := []*x509.Certificate{root}
	return side{servers: []*harness.Process{destination, policy}, relay: relay, dial: func() (_, _ *grpc.ClientConn) {
		return must(meshdial.Dial(fronts[0], injectorHost, roots)), must(meshdial.Dial(fronts[1], injectorHost, roots))
	}}
}

// servingPair returns a PEM certificate and key for injectorHost, and their CA.
func servingPair() (root *x509.Certificate, cert, key []byte) {
	ca, private := must(pki.NewRoot("bench", time.Now(), time.Hour)), must(pki.NewKey())
	leaf := must(ca.Issue(pki.Leaf{DNSNames: []string{injectorHost}, PublicKey: private.Public(), NotBefore: ca.Cert.NotBefore, NotAfter: ca.Cert.NotAfter}))
	return ca.Cert, pki.EncodeCerts(leaf), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

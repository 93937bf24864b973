// Package takeover moves a real upstream Linkerd to this control plane, back, and over again, under load.
// It is a package of its own because each way of installing upstream needs a cluster to itself.
package takeover

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	plane = "linkerd"
	// A proxy renews a certificate of this lifetime within each phase.
	lifetime = "identity.issuer.issuanceLifetime=2m"
)

// An Upstream is a cluster with a build of upstream at hand.
type Upstream struct {
	*harness.Cluster

	dir, version string
	// helmReleases are those that the install has made.
	helmReleases []string
}

// Load starts the cluster, and gives it upstream's images.
func Load(t *testing.T) *Upstream {
	t.Helper()
	u := &Upstream{dir: harness.UpstreamFolder(t)}
	u.Cluster = harness.Node(t)
	u.ProxyImage(t)
	archives, _ := filepath.Glob(filepath.Join(u.dir, "*.tar")) // The pattern is well formed.
	for _, archive := range archives {
		u.LoadArchive(t, archive)
	}
	u.version = strings.TrimSpace(u.cli(t, "version", "--client", "--short"))
	if !u.stable() {
		u.ApplyGatewayCRDs(t)
	}
	return u
}

func (u *Upstream) stable() bool { return strings.HasPrefix(u.version, "stable-") }

func (u *Upstream) cli(t *testing.T, args ...string) string {
	t.Helper()
	return u.Admin.Run(t, filepath.Join(u.dir, "linkerd"), args...).OK()
}

// InstallByCLI lets upstream's CLI make the issuer.
// It uses the CNI plugin if LINKERD_TEST_CNI_IMAGE is set, unless the release predates that plugin.
func (u *Upstream) InstallByCLI(t *testing.T) {
	t.Helper()
	flags := []string{"install", "--ignore-cluster", "--set", lifetime}
	if os.Getenv("LINKERD_TEST_CNI_IMAGE") != "" && !u.stable() {
		_, tag, _ := strings.Cut(u.CNIImage(t), ":")
		u.Admin.Apply(t, u.cli(t, "install-cni", "--set", "image.version="+tag))
		harness.Eventually(t, "upstream's plugin to be installed", func() error {
			return u.Admin.Run(t, "grep", "-rq", "linkerd-cni", harness.CNIConfDir).Err()
		})
		flags = append(flags, "--linkerd-cni-enabled")
	}
	u.Admin.Apply(t, u.cli(t, "install", "--crds"))
	u.AwaitCRDs(t)
	u.Admin.Apply(t, u.cli(t, flags...))
	u.awaitReady(t)
}

// InstallByHelm uses upstream's values for high availability, with a replica on every node, and an issuer that it does not own.
func (u *Upstream) InstallByHelm(t *testing.T) {
	t.Helper()
	root, err := pki.NewRoot("root.linkerd.cluster.local", time.Now(), pki.TenYears)
	must(t, err)
	issuer, err := root.NewIssuer("identity.linkerd.cluster.local", time.Now())
	must(t, err)
	files := t.TempDir()
	for name, text := range map[string][]byte{"ca.crt": root.CertPEM(), "tls.crt": issuer.CertPEM(), "tls.key": issuer.KeyPEM()} {
		must(t, os.WriteFile(filepath.Join(files, name), text, 0o600))
	}
	u.Namespace(t, plane)
	u.Admin.Kubectl(t, "-n", plane, "create", "secret", "generic", "linkerd-identity-issuer", "--type", "kubernetes.io/tls", "--from-file", files).OK()

	u.helmReleases = []string{"linkerd-control-plane", "linkerd-crds"}
	chart := filepath.Join(u.dir, "charts", "linkerd-control-plane")
	u.Admin.Helm(t, "install", "-n", plane, "linkerd-crds", filepath.Join(u.dir, "charts", "linkerd-crds")).OK()
	u.AwaitCRDs(t)
	u.Admin.Helm(t, "install", "-n", plane, "linkerd-control-plane", chart, "-f", filepath.Join(chart, "values-ha.yaml"),
		"--set-file", "identityTrustAnchorsPEM="+filepath.Join(files, "ca.crt"), "--set", lifetime+",identity.issuer.scheme=kubernetes.io/tls",
		"--set", "linkerdVersion="+u.version+",controllerReplicas=2",
		// The test's nodes share two cores, of which these requests would leave too little.
		"--set", "proxy.resources.cpu.request=10m,destinationResources.cpu.request=10m,identityResources.cpu.request=10m",
		"--set", "proxyInjectorResources.cpu.request=10m").OK()
	u.awaitReady(t)
}

func (u *Upstream) awaitReady(t *testing.T) {
	t.Helper()
	u.Admin.Kubectl(t, "-n", plane, "rollout", "status", "deployment", "--timeout=5m").OK()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

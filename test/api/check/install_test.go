package check_test

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

// install applies both stages, and runs the real injector for them.
func install(t testing.TB, c *harness.Cluster, namespace string) {
	t.Helper()
	c.Admin.LinkerdApply(t, "install", "setup", "-l", namespace)
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane", "-l", namespace)
	startInjector(t, c, namespace)
}

func startInjector(t testing.TB, c *harness.Cluster, namespace string) {
	t.Helper()
	injector := names.Workload(names.Injector)
	c.StartController(t, harness.ControllerSpec{Subcommand: names.Injector, Namespace: namespace, ServiceAccount: injector, Service: injector})
}

// newCA returns an authority that was made age ago.
func newCA(t *testing.T, age, lifetime time.Duration) *pki.Authority {
	t.Helper()
	ca, err := pki.NewRoot("test CA", time.Now().Add(-age), lifetime)
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func encoded(text []byte) string { return base64.StdEncoding.EncodeToString(text) }

// putCA returns the command that overwrites a Secret's key pair.
func putCA(secret string, ca *pki.Authority) string {
	return fmt.Sprintf(`kubectl patch secret %s -n linkerd -p '{"data":{"tls.crt":%q,"tls.key":%q}}'`, secret, encoded(ca.CertPEM()), encoded(ca.KeyPEM()))
}

// deployment returns a manifest with the given annotations on its own metadata and on its pods, and more of the pod's spec.
func deployment(namespace, name, own, pods, spec string) string {
	return fmt.Sprintf(`kubectl apply -f - <<'END'
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s, namespace: %[1]s, annotations: {%[3]s}}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}, annotations: {%[4]s}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 5m}, limits: {cpu: 10m, memory: 10Mi}}}], %[5]s}
END
`, namespace, name, own, pods, spec)
}

// rolledOut returns the command that waits until a Deployment has only its newest pods.
func rolledOut(namespace, name string) string {
	return fmt.Sprintf("kubectl rollout status -n %s deployment/%s --timeout 1m\n", namespace, name)
}

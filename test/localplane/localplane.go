// Package localplane installs a control plane on a cluster that has no node, and runs its components as local processes.
package localplane

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

const (
	home = names.DefaultNamespace
	// DestinationUser is destination's name in RBAC and in the audit log.
	DestinationUser = "system:serviceaccount:" + home + ":linkerd-destination"
)

// A Plane is an install in the default namespace.
type Plane struct {
	*harness.Cluster
	Injector *harness.Controller

	roots []*x509.Certificate
	// flags let a replica of destination get its certificate.
	flags []string
}

// Install starts the injector and identity, and leaves destination to be started.
func Install(t testing.TB, c *harness.Cluster, setupFlags []string, planeFlags ...string) *Plane {
	t.Helper()
	c.Admin.LinkerdApply(t, append([]string{"install", "setup"}, setupFlags...)...)
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, append([]string{"install", "control-plane"}, planeFlags...)...)
	injector := spec(names.Injector)
	injector.Service = names.Workload(names.Injector)
	p := &Plane{Cluster: c, Injector: c.StartController(t, injector)}
	identity := c.StartController(t, spec(names.Identity))

	roots, err := c.Admin.Client.CoreV1().ConfigMaps(home).Get(t.Context(), names.TrustRootsConfigMap, metav1.GetOptions{})
	check(t, err)
	p.roots, err = pki.ParseCerts([]byte(roots.Data[names.TrustRootsKey]))
	check(t, err)

	// Identity accepts a token only if its pod exists.
	account := names.Workload(names.Destination)
	deployment, err := c.Admin.Client.AppsV1().Deployments(home).Get(t.Context(), account, metav1.GetOptions{})
	check(t, err)
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Name = account
	_, err = c.Admin.Client.CoreV1().Pods(home).Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
	token := c.Admin.Kubectl(t, "-n", home, "create", "token", account,
		"--audience=identity.l5d.io", "--bound-object-kind=Pod", "--bound-object-name", account).OK()
	tokenFile := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	p.flags = []string{"--token-file", tokenFile, "--identity-addr", identity.Addr}
	return p
}

// DestinationSpec says how to start one more replica of destination.
func (p *Plane) DestinationSpec(args ...string) harness.ControllerSpec {
	return spec(names.Destination, append(args, p.flags...)...)
}

// Dial connects to a replica of destination as the proxy does.
func (p *Plane) Dial(t testing.TB, destination *harness.Controller) *grpc.ClientConn {
	t.Helper()
	conn, err := meshdial.Dial(destination.Addr, Identity(names.Workload(names.Destination), home), p.roots)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Identity returns the mesh identity of a ServiceAccount.
func Identity(account, namespace string) string {
	return names.MeshIdentity(account, namespace, home, "cluster.local")
}

func spec(component string, args ...string) harness.ControllerSpec {
	return harness.ControllerSpec{Subcommand: component, Args: args, Namespace: home, ServiceAccount: names.Workload(component)}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

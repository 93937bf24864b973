// Package certmanager_test runs the mesh with the real cert-manager and trust-manager, and the commands of docs/certificates.md.
package certmanager_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

// Both workloads refuse plaintext, so an answer proves mTLS. Each TCP call is a new handshake between the proxies.
const workload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: {linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: all-authenticated, config.linkerd.io/opaque-ports: "7070"}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: app, image: %[3]s, args: [serve], ports: [{containerPort: 8080}, {containerPort: 7070}]}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: %[2]s, annotations: {config.linkerd.io/opaque-ports: "7070"}}
spec: {selector: {app: %[1]s}, ports: [{name: http, port: 8080}, {name: tcp, port: 7070}]}
`

// A mesh is one control plane in cert-manager mode, with the workloads client and server.
type mesh struct {
	*harness.Cluster

	namespace, apps string
	admin           *harness.User
	// dir is where scripts run.
	dir string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newMesh installs the control plane as its owner, who holds only the admin role.
func newMesh(t *testing.T, c *harness.Cluster, namespace string, flags ...string) *mesh {
	t.Helper()
	c.ProxyImage(t)
	choose := "LINKERD_NAMESPACE=" + namespace
	m := &mesh{Cluster: c, namespace: namespace, apps: c.Namespace(t, namespace+"-apps"), admin: c.Admin.WithEnv(choose), dir: t.TempDir()}
	m.admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces", m.apps, "--webhook-ca", "cert-manager")
	owner := c.OwnerOf(t, namespace).WithEnv(choose)
	// On a first install cert-manager's anchor does not exist yet, so no file can hold it.
	m.write(t, "early.pem", must(pki.NewRoot(names.AnchorSecret, time.Now(), time.Hour)).CertPEM())
	m.shell(t, "linkerd install control-plane --identity-trust-anchors-file early.pem").Fails("the root that cert-manager makes")
	owner.LinkerdApply(t, append([]string{"install", "control-plane"}, flags...)...)
	checktest.Green(t, owner, "control-plane", "--wait", "4m").Expect(t, "cert-manager", "success")
	for _, name := range []string{"client", "server"} {
		m.admin.Apply(t, fmt.Sprintf(workload, name, m.apps, harness.TestAppImage))
	}
	m.talk(t)
	return m
}

func (m *mesh) write(t *testing.T, name string, content []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(m.dir, name), content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// shell runs a script of the manual, in this mesh's namespace.
func (m *mesh) shell(t *testing.T, script string) harness.Result {
	t.Helper()
	return m.admin.WithEnv("DIR="+m.dir).Shell(t, `cd "$DIR"`+"\n"+strings.ReplaceAll(script, "-n linkerd ", "-n "+m.namespace+" "))
}

func manual(t *testing.T, heading, language string) []string {
	t.Helper()
	return console.Blocks(string(must(os.ReadFile(filepath.Join(harness.Root(t), "docs/certificates.md")))), heading, language)
}

func (m *mesh) pod(t *testing.T, name string) *corev1.Pod {
	t.Helper()
	return &m.ReadyPods(t, m.apps, "app="+name, 1)[0]
}

func calls(args ...string) []string {
	return append(append([]string{"/testapp", "load"}, args...), "http://server:8080/", "tcp://server:7070")
}

// talk waits until the client reaches the server. It retries because a restarted server's address takes a moment to spread.
func (m *mesh) talk(t *testing.T) {
	t.Helper()
	client, _ := m.pod(t, "client"), m.pod(t, "server")
	harness.Eventually(t, "an answer", func() error { return m.Exec(t, m.apps, client.Name, "app", calls("--requests=3")...).Err() })
}

// restart replaces one workload after the other, so that old and new proxies must talk.
func (m *mesh) restart(t *testing.T) {
	t.Helper()
	for _, name := range []string{"client", "server"} {
		m.admin.Kubectl(t, "-n", m.apps, "delete", "pod", "-l", "app="+name).OK()
		m.talk(t)
	}
}

// underTraffic fails if any request does while step runs. None is retried.
func (m *mesh) underTraffic(t *testing.T, what string, step func()) {
	t.Helper()
	cmd := m.admin.Command(t, "kubectl", append([]string{"-n", m.apps, "exec", "-i", m.pod(t, "client").Name, "-c", "app", "--"},
		calls("--requests=0", "--interval=200ms", "--until-eof", "--duration=1h")...)...)
	var stdout strings.Builder
	cmd.Stdout = &stdout
	stdin := must(cmd.StdinPipe())
	defer stdin.Close()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the traffic to start", func() error {
		return m.Exec(t, m.apps, "deploy/client", "app", "sh", "-c", "ps | grep -q 'until-eo[f]'").Err()
	})
	step()
	_ = stdin.Close()
	_ = cmd.Wait() // The report says more than the exit status.
	var report load.Report
	if err := json.Unmarshal([]byte(stdout.String()), &report); err != nil || report.Sent == 0 || report.Failed > 0 {
		t.Fatalf("%s: %+v, %v", what, report, err)
	}
	t.Logf("%s: %d requests, none failed", what, report.Sent)
}

func (m *mesh) authority(t *testing.T, name string) (*pki.Authority, error) {
	t.Helper()
	secret, err := m.admin.Client.CoreV1().Secrets(m.namespace).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return pki.ParseAuthority(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// reissued runs change, and returns the CA that cert-manager then puts in a Secret.
func (m *mesh) reissued(t *testing.T, name string, change func()) (next *pki.Authority) {
	t.Helper()
	old := must(m.authority(t, name))
	change()
	harness.Eventually(t, "a new "+name, func() (err error) {
		if next, err = m.authority(t, name); err == nil && next.Cert.Equal(old.Cert) {
			return errors.New("it is the old one")
		}
		return err
	})
	return next
}

// renew sets the condition that cert-manager sets when a certificate is due, as `cmctl renew` does.
func (m *mesh) renew(t *testing.T, name string) *pki.Authority {
	t.Helper()
	return m.reissued(t, name, func() {
		m.admin.Kubectl(t, "-n", m.namespace, "patch", "certificate", name, "--subresource=status", "--type=json", "-p",
			`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered",`+
				`"lastTransitionTime":"`+time.Now().UTC().Format(time.RFC3339)+`"}}]`).OK()
	})
}

// awaitSigner waits until the server at addr presents a certificate from ca.
func awaitSigner(t *testing.T, addr, name string, ca *x509.Certificate) {
	t.Helper()
	harness.Eventually(t, name+" to serve below the new CA", func() error {
		dialer := tls.Dialer{Config: &tls.Config{ServerName: name, RootCAs: pki.Pool(ca), MinVersion: tls.VersionTLS13}}
		conn, err := dialer.DialContext(t.Context(), "tcp", addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		if secure, _ := conn.(*tls.Conn); !pki.Contains(secure.ConnectionState().PeerCertificates, ca) {
			return errors.New("it sends the earlier CA")
		}
		return nil
	})
}

// proxy returns the address and the name at which a workload's proxy ends TLS.
func (m *mesh) proxy(t *testing.T, name string) (addr, identity string) {
	t.Helper()
	return net.JoinHostPort(m.pod(t, name).Status.PodIP, "4143"), names.MeshIdentity("default", m.apps, m.namespace, "cluster.local")
}

func (m *mesh) awaitInjectorSigner(t *testing.T, ca *pki.Authority) {
	t.Helper()
	hosts := names.ServiceHosts(names.Workload(names.Injector), m.namespace, "cluster.local")
	awaitSigner(t, net.JoinHostPort(hosts[1], "443"), hosts[0], ca.Cert)
}

func (m *mesh) await(t *testing.T, id, status, text string) checktest.Result {
	t.Helper()
	return checktest.Await(t, m.admin, id, status, text, "control-plane").Find(id)
}

func (m *mesh) settle(t *testing.T) {
	t.Helper()
	m.shell(t, "kubectl -n linkerd rollout status deployment --timeout 3m").OK()
}

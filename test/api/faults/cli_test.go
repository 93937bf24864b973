package faults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func cliUser(t *testing.T, c *harness.Cluster) *harness.User {
	t.Helper()
	return c.ServiceAccount(t, "default", "cli")
}

func through(t *testing.T, c *harness.Cluster, f *front) *harness.User {
	t.Helper()
	return c.Admin.WithEnv("KUBECONFIG=" + f.kubeconfig(t, cliUser(t, c)))
}

func adminWith(t *testing.T, c *harness.Cluster, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) *harness.User {
	t.Helper()
	return c.Admin.WithEnv("KUBECONFIG=" + editKubeconfig(t, c.Admin, edit))
}

// refuses wants a failure that names its cause, with no part of a manifest.
func refuses(t *testing.T, result harness.Result, causes ...string) {
	t.Helper()
	if result.Fails(causes...); result.Stdout != "" || result.Code != 1 {
		t.Errorf("want no output and the status 1, but %s", result)
	}
}

// everyCommandSays tries one command of each way to meet a cluster.
func everyCommandSays(t *testing.T, user *harness.User, cause string) {
	t.Helper()
	tests := map[string]func(*testing.T, *harness.Cluster){"check": func(t *testing.T, _ *harness.Cluster) {
		result := user.Linkerd(t, "check", "-o", "json", "--wait", "0")
		var report checktest.Report
		if result.Code != 1 || json.Unmarshal([]byte(result.Stdout), &report) != nil || report.Success || report.Has("api-reachable", "error", cause) != nil {
			t.Errorf("want one failed report that says %q, but %s", cause, result)
		}
	}}
	for _, command := range []string{"install", "upgrade", "uninstall", "diagnostics bundle -o -"} {
		tests[command] = func(t *testing.T, _ *harness.Cluster) { refuses(t, user.Linkerd(t, strings.Fields(command)...), cause) }
	}
	sideBySide(t, nil, tests)
}

// upgrades wants the command to have read the install.
func upgrades(t *testing.T, user *harness.User) harness.Result {
	t.Helper()
	result := user.Linkerd(t, "upgrade", "control-plane", "--skip-checks")
	if !strings.Contains(result.OK(), "linkerd-identity-issuer") {
		t.Errorf("want manifests, but %s", result)
	}
	return result
}

func testSilent(t *testing.T, c *harness.Cluster) {
	everyCommandSays(t, through(t, c, newFront(t, c, stall)), "does not answer")
}

func testAway(t *testing.T, c *harness.Cluster) {
	everyCommandSays(t, adminWith(t, c, func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server = "https://" + harness.FreeAddr(t)
	}), "connection refused")
}

func testThrottled(t *testing.T, c *harness.Cluster) {
	var requests atomic.Int64
	f := newFront(t, c, pastVersion(func(w http.ResponseWriter, r *http.Request) bool { return requests.Add(1) <= 2 && throttle(w, r) }))
	user := through(t, c, f)
	if upgrades(t, user); f.faulted.Load() != 2 {
		t.Errorf("%d requests were throttled, want 2", f.faulted.Load())
	}
	f.set(t, throttle)
	everyCommandSays(t, user, "is throttling")
}

// A Secret that cannot be read must not be taken for one that is not there, or new keys would replace it.
func testCutOff(t *testing.T, c *harness.Cluster) {
	user := through(t, c, newFront(t, c, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/secrets") {
			return false
		}
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
		return true
	}))
	for _, command := range []string{"install control-plane --skip-checks", "upgrade --skip-checks", "uninstall"} {
		refuses(t, user.Linkerd(t, strings.Fields(command)...), "unable to handle the request")
	}
	if result := user.Linkerd(t, "diagnostics", "bundle", "-o", "-"); result.OK() == "" || !strings.Contains(result.Stderr, "Not read: linkerd/secrets: ") {
		t.Errorf("the bundle's notes are %s", result.Stderr)
	}
}

func withPlugin(t *testing.T, c *harness.Cluster, command string, args ...string) *harness.User {
	t.Helper()
	return adminWith(t, c, func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: command, Args: args,
		}}
	})
}

// A sign-in may take longer than the API server is given to answer.
func testSlowPlugin(t *testing.T, c *harness.Cluster) {
	credential := fmt.Sprintf(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`, c.Token(t, "default", "cli"))
	result := upgrades(t, withPlugin(t, c, "sh", "-c", `echo signing in >&2; sleep 9; echo "$0"`, credential))
	if strings.Count(result.Stderr, "signing in") != 1 {
		t.Errorf("want one sign-in, but %s", result)
	}
}

func testBrokenPlugin(t *testing.T, c *harness.Cluster) {
	everyCommandSays(t, withPlugin(t, c, "false"), "credential plugin false failed")
	refuses(t, withPlugin(t, c, "no-such-plugin").Linkerd(t, "upgrade"), "no-such-plugin not found")

	// The plugin ends when the test's directory goes.
	hanging := withPlugin(t, c, "sh", "-c", `while [ -d "$0" ]; do sleep 1; done`, t.TempDir()).Start(t, "linkerd", "upgrade")
	harness.Eventually(t, "word of the wait", func() error {
		if !strings.Contains(hanging.Output(), "Waiting for the kubeconfig's credential plugin sh") {
			return errors.New("none yet")
		}
		return nil
	})
	interrupt(t, hanging)
}

func testProxyURL(t *testing.T, c *harness.Cluster) {
	// The kubeconfig names a port on which nothing listens, so only the proxy leads to the API server.
	apiServer, closed := strings.TrimPrefix(c.Admin.Config.Host, "https://"), harness.FreeAddr(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far := must(new(net.Dialer).DialContext(t.Context(), "tcp", apiServer))
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		must(0, err)
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	user := adminWith(t, c, func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server, cluster.ProxyURL = "https://"+closed, proxy.URL
	})
	upgrades(t, user)
	proxy.Close()
	refuses(t, user.Linkerd(t, "upgrade"), "proxyconnect", strings.TrimPrefix(proxy.URL, "http://"))
}

// The API server is on loopback, which Go never asks a proxy for, so whatever reaches this one was meant for the outside.
func testAirGap(t *testing.T, c *harness.Cluster) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the CLI called %s", r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	user := c.Admin.WithEnv("HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	checktest.Run(t, user, "--wait", "0").Expect(t, "setup-version", "success")
	user.Linkerd(t, "version").OK()
	upgrades(t, user)
}

// A kubelet may write its status only every five minutes, which says nothing of the clocks.
func testStaleNodeStatus(t *testing.T, c *harness.Cluster) {
	heartbeat := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(time.Now().Add(-4 * time.Minute))}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "quiet"}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{heartbeat}}}
	must(c.Admin.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}))
	checktest.Run(t, c.Admin, "setup", "--wait", "0").Expect(t, "clock-skew", "success")
}

func testExpired(t *testing.T, c *harness.Cluster) {
	everyCommandSays(t, c.Admin.WithEnv("KUBECONFIG="+c.ExpiredUser(t, "late").Kubeconfig), "may have expired")
}

func testClosedStdout(t *testing.T, c *harness.Cluster) {
	for _, command := range []string{"install --ignore-cluster", "inject -", "check pre --wait 0", "version", "diagnostics bundle -o -", "--help"} {
		reader, writer, err := os.Pipe()
		must(0, errors.Join(err, reader.Close()))
		var stderr strings.Builder
		cmd := c.Admin.WithStdin("{apiVersion: v1, kind: Namespace, metadata: {name: a}}").Command(t, "linkerd", strings.Fields(command)...)
		cmd.Stdout, cmd.Stderr = writer, &stderr
		err = errors.Join(cmd.Run(), writer.Close())
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(stderr.String(), "the output is incomplete") {
			t.Errorf("%s: got %v and %q", command, err, &stderr)
		}
	}
}

func interrupt(t *testing.T, process *harness.Process) {
	t.Helper()
	process.Signal(t, os.Interrupt)
	if code := process.Wait(t); code != 130 || !strings.HasSuffix(process.Output(), "Interrupted.\n") || strings.Contains(process.Output(), "apiVersion") {
		t.Errorf("got the status %d and %q", code, process.Output())
	}
}

func testInterrupted(t *testing.T, c *harness.Cluster) {
	for _, command := range []string{"upgrade", "check", "diagnostics bundle -o -"} {
		var arrived atomic.Bool
		f := newFront(t, c, pastVersion(func(w http.ResponseWriter, r *http.Request) bool { arrived.Store(true); return stall(w, r) }))
		process := through(t, c, f).Start(t, "linkerd", strings.Fields(command)...)
		harness.Eventually(t, "a request", func() error {
			if !arrived.Load() {
				return errors.New("none yet")
			}
			return nil
		})
		interrupt(t, process)
	}
	for _, command := range []string{"inject -", "install --ignore-cluster -f -", "upgrade --from-manifests -"} {
		var stdout, stderr strings.Builder
		cmd := c.Admin.Command(t, "linkerd", strings.Fields(command)...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		stdin := must(cmd.StdinPipe())
		must(0, cmd.Start())
		// This is more than a pipe holds, so the write ends only once the command is reading.
		must(io.WriteString(stdin, "#"+strings.Repeat(" ", 512<<10)))
		must(0, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || stdout.Len() > 0 || stderr.String() != "Interrupted.\n" {
			t.Errorf("%s: got %v, %q and %q", command, err, &stdout, &stderr)
		}
	}
}

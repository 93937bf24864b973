// Package harness_test proves the node that the other suites rely on.
package harness_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy, harness.NeedsCNI)) }

func TestServicesWorkFromPodsAndFromTests(t *testing.T) {
	t.Parallel()
	c := harness.Node(t)
	ns := c.Namespace(t, "services")
	c.Admin.Kubectl(t, "-n", ns, "run", "web", "--image", harness.TestAppImage, "--port", "80", "--expose", "--command", "--",
		"sh", "-c", "echo started; echo hello >/tmp/index.html; httpd -f -h /tmp").OK()
	c.Admin.Kubectl(t, "-n", ns, "run", "client", "--image", harness.BusyboxImage).OK()
	c.ReadyPods(t, ns, "", 2)

	harness.Eventually(t, "the Service, from the test", func() error {
		_, err := harness.Get(t.Context(), "http://web.services.svc.cluster.local")
		return err
	})
	if got := c.Exec(t, ns, "client", "client", "wget", "-qO-", "http://web").OK(); got != "hello\n" {
		t.Errorf("the Service answered a pod with %q", got)
	}
	if got := c.Logs(t, ns, "web", "web"); got != "started\n" {
		t.Errorf("log = %q", got)
	}
}

func TestImagesRun(t *testing.T) {
	t.Parallel()
	c := harness.Node(t)
	ns := c.Namespace(t, "images")
	prints := func(t *testing.T, want, pod, image string, flags ...string) {
		t.Helper()
		c.Admin.Kubectl(t, append([]string{"-n", ns, "run", pod, "--restart=Never", "--image", image}, flags...)...).OK()
		harness.Eventually(t, "the output of "+pod, func() error {
			if result := c.Admin.Kubectl(t, "-n", ns, "logs", pod); !strings.Contains(result.Stdout, want) {
				return fmt.Errorf("want %q, but %s", want, result)
			}
			return nil
		})
	}

	t.Run("controller", func(t *testing.T) {
		t.Parallel()
		prints(t, "control plane", "controller", harness.ControllerImage(), "--", "--help")
	})
	t.Run("packed directory", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		c.Admin.WithEnv("DIR="+dir).Shell(t, `cp "$(command -v busybox)" "$DIR"; ln -s busybox "$DIR/echo"`).OK()
		c.PackImage(t, "localhost/packed:test", dir, "/echo", "packed")
		prints(t, "packed", "packed", "localhost/packed:test")
	})
	t.Run("stock proxy sets up iptables without root", func(t *testing.T) {
		t.Parallel()
		prints(t, "REDIRECT --to-ports 4143", "init", c.ProxyImage(t), "--override-type=strategic", "--overrides",
			`{"spec":{"containers":[{"name":"init","volumeMounts":[{"name":"run","mountPath":"/run"}],
			"securityContext":{"runAsUser":65534,"allowPrivilegeEscalation":false,"capabilities":{"add":["NET_ADMIN","NET_RAW"]}}}],
			"volumes":[{"name":"run","emptyDir":{}}]}}`,
			"--command", "--", "/usr/lib/linkerd/linkerd2-proxy-init", "--ipv6=false",
			"--firewall-bin-path=iptables-nft", "--firewall-save-bin-path=iptables-nft-save",
			"--incoming-proxy-port=4143", "--outgoing-proxy-port=4140", "--proxy-uid=2102")
	})
	t.Run("stock CNI plugin", func(t *testing.T) {
		t.Parallel()
		prints(t, "supportedVersions", "cni", c.CNIImage(t), "--env=CNI_COMMAND=VERSION", "--command", "--", "/opt/cni/bin/linkerd-cni")
	})
}

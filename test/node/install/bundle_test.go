package install_test

import (
	"encoding/base64"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// Every secret here contains "hush". The second container stands in for a proxy that logs some.
const leakyPod = `apiVersion: v1
kind: Pod
metadata: {name: leaky, namespace: bundled, annotations: {linkerd.io/inject: disabled}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
  - {name: app, image: IMAGE, command: [sh, -c, "echo hush; sleep 999"]}
  - name: linkerd-proxy
    image: IMAGE
    env: [{name: DB_PASSWORD, value: hush-hush}, {name: OTHER, value: hush}]
    command: [sh, -c, "echo started with $DB_PASSWORD; cat /var/run/secrets/*/*/token; echo; sleep 999"]
`

// testBundle wants a running install in a namespace that owner holds.
func testBundle(t *testing.T, c *harness.Cluster, owner *harness.User, home string) {
	c.Namespace(t, "bundled")
	c.Admin.Apply(t, strings.ReplaceAll(leakyPod, "IMAGE", harness.BusyboxImage))
	c.ReadyPod(t, "bundled", "leaky")
	harness.Eventually(t, "the log", func() error {
		if !strings.Contains(c.Logs(t, "bundled", "leaky", "linkerd-proxy"), "eyJ") {
			return errors.New("no token yet")
		}
		return nil
	})
	// A pod that goes while the bundle is made is rightly listed as not read.
	harness.Eventually(t, "the replaced pods to go", func() error {
		if going := owner.Kubectl(t, "-n", home, "get", "pods", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}").OK(); going != "" {
			return errors.New("deleted at " + going)
		}
		return nil
	})
	secrets := []string{"hush", "eyJ", "PRIVATE KEY", "sh.helm.release"}
	stored, err := owner.Client.CoreV1().Secrets(home).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, secret := range stored.Items {
		if key := secret.Data["tls.key"]; key != nil {
			secrets = append(secrets, strings.Split(string(key), "\n")[1], base64.StdEncoding.EncodeToString(key)[60:120])
		}
	}

	for user, want := range map[*harness.User]map[string]string{
		c.Admin: {
			"objects/_cluster/mutatingwebhookconfigurations.yaml": "caBundle", "objects/bundled/events.yaml": "Started",
			"objects/bundled/pods.yaml": "DB_PASSWORD", "logs/bundled/leaky/linkerd-proxy.log": "started with REDACTED",
			"check.json": `"success": true`,
		},
		// The owner may not read the namespace that the bundle is asked for, so check does not pass it.
		owner: {"summary.txt": "bundled/pods", "check.json": `"success": false`},
	} {
		maps.Copy(want, map[string]string{
			"objects/*/secrets.yaml": "BEGIN CERTIFICATE", "objects/" + home + "/configmaps.yaml": "clusterDomain",
			"logs/*/linkerd-identity-*/identity.log": "listening", "metrics/linkerd-proxy-injector-*": "linkerd_certificate_expiry",
		})
		archive := filepath.Join(t.TempDir(), "bundle.tar.gz")
		args := []string{"diagnostics", "bundle", "-l", home, "-n", "bundled", "-o", archive}
		result := user.Linkerd(t, args...)
		if result.OK(); strings.Contains(result.Stderr, "Not read") != (user == owner) {
			t.Errorf("only the owner should lack anything, but %s", result)
		}
		user.Linkerd(t, args...).Fails("exists")
		files := checktest.Unpack(t, archive)
		for name, text := range files {
			for _, secret := range secrets {
				if strings.Contains(text, secret) {
					t.Errorf("%s's %s holds %q", user.Name, name, secret)
				}
			}
		}
		names := slices.Sorted(maps.Keys(files))
		for pattern, text := range want {
			if !slices.ContainsFunc(names, func(name string) bool {
				matches, _ := path.Match("linkerd-bundle/"+pattern, name)
				return matches && strings.Contains(files[name], text)
			}) {
				t.Errorf("%s has no %s with %q among %q", user.Name, pattern, text, names)
			}
		}
	}
	c.Admin.Kubectl(t, "-n", "bundled", "delete", "pod", "leaky").OK()
}

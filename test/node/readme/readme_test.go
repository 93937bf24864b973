// Package readme_test runs the commands of README.md, as they are written there.
package readme_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const app = `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata:
      labels: {app: app}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: app, image: "` + harness.BusyboxImage + `"}]
`

// elsewhere holds the commands that cannot run here, each with what covers it.
var elsewhere = map[string]string{
	"bin/demo": "test/node/demo",
	"bin/test": "it runs this test",
	"bin/image --output controller.tar && kind load image-archive controller.tar": "tools/image and test/node/release",
	"bin/image --push registry.example.com/controller":                            "tools/image",
}

type command struct{ text, comment string }

func commands(readme string) (all []command) {
	inShell := false
	for line := range strings.Lines(readme) {
		if fence, ok := strings.CutPrefix(line, "```"); ok {
			inShell = strings.TrimSpace(fence) != ""
		} else if text, comment, _ := strings.Cut(line, " # "); inShell && strings.TrimSpace(text) != "" {
			all = append(all, command{strings.Join(strings.Fields(text), " "), strings.TrimSpace(comment)})
		}
	}
	return all
}

func TestReadme(t *testing.T) {
	c, root, work := harness.Node(t), harness.Root(t), t.TempDir()
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	manifest := strings.Replace(app, "spec:\n", "spec:\n  replicas: 0\n", 1)
	t.Run("the app has a pod if there is a proxy image", func(t *testing.T) {
		c.ProxyImage(t)
		manifest = app
	})
	if err := os.WriteFile(filepath.Join(work, "app.yaml"), []byte(manifest), 0o600); err != nil {
		t.Fatal(err)
	}

	var skipped []string
	user := c.Admin
	for _, command := range commands(string(readme)) {
		if elsewhere[command.text] != "" {
			skipped = append(skipped, command.text)
			continue
		}
		t.Log(command.text)
		if strings.HasPrefix(command.text, "go ") {
			harness.NoCluster(t).WithEnv("GOBIN="+work, "DIR="+root).Shell(t, `cd "$DIR"; `+command.text).OK()
			continue
		}
		// The owner goes on from where the README names them, for as long as the commands are about their stage.
		if command.comment == "namespace owner" {
			user = c.OwnerOf(t, "linkerd")
		} else if !strings.Contains(command.text, "control-plane") {
			user = c.Admin
		}
		// This is the CLI that `go install` made, and kubectl as it comes.
		user.WithEnv("DIR="+work).Shell(t, `cd "$DIR"; unset -f kubectl; linkerd() { ./linkerd "$@"; }; `+command.text).OK()

		if strings.Contains(command.text, "app.yaml") && manifest == app {
			c.Admin.Kubectl(t, "rollout", "status", "deployment/app").OK()
			harness.Eventually(t, "the old pod to go", func() error {
				return c.Admin.Shell(t, "test $(kubectl get pods -o name | wc -l) = 1").Err()
			})
			pod := c.ReadyPods(t, "default", "app=app", 1)[0]
			if meshed := len(pod.Spec.InitContainers) > 0; meshed == strings.Contains(command.text, "uninject") {
				t.Fatalf("after %s, the pod has the init containers %v", command.text, pod.Spec.InitContainers)
			}
		}
	}
	if slices.Sort(skipped); !slices.Equal(skipped, slices.Sorted(maps.Keys(elsewhere))) {
		t.Errorf("the README no longer has every exception; it has %q", skipped)
	}
	if left := c.Admin.Kubectl(t, "get", "clusterroles,mutatingwebhookconfigurations,crds", "-o", "name").OK(); strings.Contains(left, "linkerd") {
		t.Errorf("the last command left:\n%s", left)
	}
}

// Package readme_test runs the commands of README.md and docs/quickstart.md, as they are written there.
// Each page ends with an uninstall, so they take turns on one cluster. The quick start goes first, because
// the README's uninstall keeps the namespace, which holds the owner's RoleBinding.
package readme_test

import (
	"os"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const (
	example = "examples/hello.yaml"
	// The node cannot pull the example's public image, so the harness's BusyBox stands in for it.
	exampleImage = "docker.io/library/busybox:1.37"
)

// elsewhere holds the commands that cannot run here, each with what covers it.
var elsewhere = map[string]string{
	"bin/demo":                               "test/node/demo",
	"bin/test":                               "it runs this test",
	"kind create cluster":                    "the node stands in for kind's",
	"bin/image --output controller.tar":      "tools/image and test/node/release",
	"kind load image-archive controller.tar": "the node has the controller's image",
}

type command struct{ text, comment string }

// commands reads the sh blocks of a page.
func commands(page string) (all []command) {
	inShell := false
	for line := range strings.Lines(page) {
		if fence, ok := strings.CutPrefix(line, "```"); ok {
			inShell = fence == "sh\n"
		} else if text, comment, _ := strings.Cut(line, " # "); inShell && strings.TrimSpace(text) != "" {
			all = append(all, command{strings.Join(strings.Fields(text), " "), strings.TrimSpace(comment)})
		}
	}
	return all
}

// A reader follows a page in the directory dir. `go install` puts their CLI in bin.
type reader struct {
	*harness.Cluster
	dir, bin string
}

func newReader(t *testing.T) *reader {
	t.Helper()
	c := harness.Node(t)
	c.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, exampleImage).OK()
	return &reader{Cluster: c, dir: harness.Root(t), bin: t.TempDir()}
}

// shell runs a script with the CLI that `go install` made, and kubectl as it comes.
func (r *reader) shell(t *testing.T, user *harness.User, script string) harness.Result {
	t.Helper()
	const prelude = `cd "$DIR"; unset -f kubectl; linkerd() { "$BIN/linkerd" "$@"; }; `
	return user.WithEnv("DIR="+r.dir, "BIN="+r.bin).Shell(t, prelude+script)
}

// run runs a command whose output the page does not show.
func (r *reader) run(t *testing.T, user *harness.User, text string) {
	t.Helper()
	t.Log(text)
	switch {
	case elsewhere[text] != "":
	case strings.HasPrefix(text, "go "):
		harness.NoCluster(t).WithEnv("GOBIN="+r.bin, "DIR="+harness.Root(t)).Shell(t, `cd "$DIR"; `+text).OK()
	default:
		if output := r.shell(t, user, text).OK(); strings.Contains(output, "tls.key") {
			t.Errorf("%s prints a private key", text)
		}
	}
}

func (r *reader) expectNothingLeft(t *testing.T) {
	t.Helper()
	left := r.Admin.Kubectl(t, "get", "clusterroles,mutatingwebhookconfigurations,crds", "-o", "name").OK()
	if strings.Contains(left, "linkerd") {
		t.Errorf("the last command left:\n%s", left)
	}
}

func TestReadme(t *testing.T) {
	r := newReader(t)
	hasProxy := false
	t.Run("the example has pods if there is a proxy image", func(t *testing.T) {
		r.ProxyImage(t)
		hasProxy = true
	})
	if !hasProxy {
		r.dir = t.TempDir()
		script := "mkdir examples; sed 's/replicas: 1/replicas: 0/' >" + example
		r.shell(t, r.Admin.WithStdin(harness.ReadFile(t, example)), script).OK()
	}

	user := r.Admin
	for _, command := range commands(harness.ReadFile(t, "README.md")) {
		// The owner goes on from where the README names them, for as long as the commands are about their stage.
		if command.comment == "namespace owner" {
			user = r.OwnerOf(t, "linkerd")
		} else if !strings.Contains(command.text, "control-plane") {
			user = r.Admin
		}
		r.run(t, user, command.text)
		if hasProxy && strings.Contains(command.text, "inject "+example) {
			r.expectProxies(t, !strings.Contains(command.text, "uninject"))
		}
	}
	r.expectNothingLeft(t)
}

func (r *reader) expectProxies(t *testing.T, want bool) {
	t.Helper()
	r.Admin.Kubectl(t, "-n", "hello", "rollout", "status", "deployment").OK()
	harness.Eventually(t, "the old pods to go", func() error {
		return r.Admin.Shell(t, "test $(kubectl -n hello get pods -o name | wc -l) = 2").Err()
	})
	for _, pod := range r.ReadyPods(t, "hello", "app", 2) {
		if meshed := len(pod.Spec.InitContainers) > 0; meshed != want {
			t.Fatalf("pod %s has the init containers %v", pod.Name, pod.Spec.InitContainers)
		}
	}
}

package authz_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

// testManual replays the console blocks of the page in order. A step that changes nothing is tried until it shows what the page does,
// as a person takes seconds to type it.
func (m mesh) testManual(t *testing.T) {
	m.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, "docker.io/library/busybox:1.37").OK()
	page := harness.ReadFile(t, "docs/authorization.md")
	steps := console.Steps(page)
	if len(steps) == 0 {
		t.Fatal("the page has no steps")
	}
	for _, step := range steps {
		attempt := func() error {
			result := m.Admin.WithEnv("DIR="+harness.Root(t)).Shell(t, `cd "$DIR"; exec 2>&1; `+step.Command)
			if !console.Shows(step.Shown, result.Stdout) {
				return fmt.Errorf("the page shows:\n%s\nbut %s", step.Shown, result)
			}
			t.Logf("$ %s\n%s", step.Command, result.Stdout)
			return nil
		}
		if !strings.Contains(step.Command, " apply ") && !strings.Contains(step.Command, " run ") {
			harness.EventuallyWithin(t, patience, step.Command, attempt)
		} else if err := attempt(); err != nil {
			t.Fatal(err)
		}
	}

	example := harness.ReadFile(t, "examples/hello-policy.yaml")
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if !strings.Contains(example, block[1]) {
			t.Errorf("the page shows YAML that the example does not have:\n%s", block[1])
		}
	}
}

package readme_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

func TestQuickStart(t *testing.T) {
	r := newReader(t)
	needsProxy := map[string]bool{"4. Add the application to the mesh": true, "5. See mutual TLS": true}
	sections := strings.Split(harness.ReadFile(t, "docs/quickstart.md"), "\n## ")
	ran := 0
	for _, section := range sections[1:] {
		title, _, _ := strings.Cut(section, "\n")
		passed := t.Run(title, func(t *testing.T) {
			if needsProxy[title] {
				r.ProxyImage(t)
			}
			for _, command := range commands(section) {
				r.run(t, r.Admin, command.text)
			}
			for _, step := range console.Steps(section) {
				r.follow(t, step)
				ran++
			}
		})
		if !passed {
			t.FailNow()
		}
	}
	if ran == 0 {
		t.Error("the page has no steps")
	}
	r.expectNothingLeft(t)
}

// follow runs a step as a terminal would show it, with both streams together.
func (r *reader) follow(t *testing.T, s console.Step) {
	t.Helper()
	attempt := func() error {
		result := r.shell(t, r.Admin, "exec 2>&1; "+s.Command)
		if result.Code != 0 || !console.Shows(s.Shown, result.Stdout) {
			return fmt.Errorf("the page shows:\n%s\nbut %s", s.Shown, result)
		}
		t.Logf("$ %s\n%s", s.Command, result.Stdout)
		return nil
	}
	// A person takes seconds to type the next command. In that time old pods go, and a Service gets its endpoints.
	if strings.Contains(s.Command, " get pods") || strings.Contains(s.Command, " wget ") {
		harness.Eventually(t, s.Command, attempt)
	} else if err := attempt(); err != nil {
		t.Fatal(err)
	}
}

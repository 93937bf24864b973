package readme_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// A step is a command of the quick start, with the output that the page shows for it.
type step struct{ command, shown string }

// steps reads the console blocks of a section.
func steps(section string) (all []step) {
	inConsole := false
	for line := range strings.Lines(section) {
		fence, isFence := strings.CutPrefix(line, "```")
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case isFence:
			inConsole = fence == "console\n"
		case inConsole && isCommand:
			all = append(all, step{command: strings.TrimSpace(command)})
		case inConsole:
			all[len(all)-1].shown += line
		}
	}
	return all
}

// shows reports whether output is what the page shows. A line of "..." stands for any lines, and "..." within a line for any text.
// A table's columns are as wide as its values, so the number of spaces does not count.
func shows(shown, output string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(shown) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
			continue
		}
		words := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
		pattern.WriteString(" *" + strings.NewReplacer(`\.\.\.`, ".*", " ", " +").Replace(words) + ` *\n`)
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\z`).MatchString(output)
}

func TestShownOutputIsCompared(t *testing.T) {
	const shown = "...\nweb-...   2/2\n"
	for output, want := range map[string]bool{
		"web-x 2/2\n": true, "NAME\nweb-abc     2/2\n": true, "web-x 1/2\n": false, "web-x 2/2\nmore\n": false, "": false,
	} {
		if shows(shown, output) != want {
			t.Errorf("shows(%q, %q) is %t", shown, output, !want)
		}
	}
}

func TestQuickStart(t *testing.T) {
	r := newReader(t)
	needsProxy := map[string]bool{"4. Add the application to the mesh": true, "5. See mutual TLS": true}
	sections := strings.Split(readFile(t, "docs/quickstart.md"), "\n## ")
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
			for _, step := range steps(section) {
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
func (r *reader) follow(t *testing.T, s step) {
	t.Helper()
	attempt := func() error {
		result := r.shell(t, r.Admin, "exec 2>&1; "+s.command)
		if result.Code != 0 || !shows(s.shown, result.Stdout) {
			return fmt.Errorf("the page shows:\n%s\nbut %s", s.shown, result)
		}
		t.Logf("$ %s\n%s", s.command, result.Stdout)
		return nil
	}
	// A person takes seconds to type the next command. In that time old pods go, and a Service gets its endpoints.
	if strings.Contains(s.command, " get pods") || strings.Contains(s.command, " wget ") {
		harness.Eventually(t, s.command, attempt)
	} else if err := attempt(); err != nil {
		t.Fatal(err)
	}
}

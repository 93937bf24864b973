// Package console reads the terminal sessions that the manual shows, so that a test can replay them.
package console

import (
	"regexp"
	"strings"
)

// A Step is a command, with the output that the page shows for it.
type Step struct{ Command, Shown string }

// Steps reads the console blocks of a section.
func Steps(section string) (all []Step) {
	inConsole := false
	for line := range strings.Lines(section) {
		fence, isFence := strings.CutPrefix(line, "```")
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case isFence:
			inConsole = fence == "console\n"
		case inConsole && isCommand:
			all = append(all, Step{Command: strings.TrimSpace(command)})
		case inConsole:
			all[len(all)-1].Shown += line
		}
	}
	return all
}

// Shows reports whether output is what the page shows. A line of "..." stands for any lines, and "..." within a line for any text.
// A table's columns are as wide as its values, so the number of spaces does not count.
func Shows(shown, output string) bool {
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

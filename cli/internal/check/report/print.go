package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/fatih/color"
)

// JSON returns the report as one document.
func (r *Report) JSON() string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(r) // strings and booleans always encode
	return text.String()
}

// A Style chooses how Text prints.
type Style struct {
	// Short leaves out what passed or was skipped.
	Short bool
	Color bool
}

// Text returns the report for a reader.
func (r *Report) Text(style Style) string {
	var text strings.Builder
	for _, category := range r.Categories {
		results := slices.DeleteFunc(slices.Clone(category.Checks), func(result Result) bool {
			return result.foldable() || style.Short && (result.Status == Success || result.Status == Skipped)
		})
		if len(results) == 0 {
			continue
		}
		fmt.Fprintf(&text, "%s\n%s\n", category.Name, strings.Repeat("-", len(category.Name)))
		for _, result := range results {
			text.WriteString(result.Text(style))
		}
		text.WriteString("\n")
	}
	if !style.Short {
		text.WriteString(r.skips(style))
	}
	verdict := Success
	if !r.Success {
		verdict = Error
	}
	fmt.Fprintf(&text, "Status check results are %s (%s)\n", style.mark(verdict), r.tally())
	if len(r.Next) > 0 {
		fmt.Fprintf(&text, "\nNext:\n%s", indent("  ", "  ", r.Next...))
	}
	return text.String()
}

// foldable reports a skipped check that has no command to offer.
func (r Result) foldable() bool { return r.Status == Skipped && len(r.Fix) == 0 }

// skips returns a section with one line for each reason to skip checks.
func (r *Report) skips(style Style) string {
	const named = 3
	var reasons []string
	ids, notes := map[string][]string{}, map[string][]string{}
	for result := range r.Results() {
		if !result.foldable() {
			continue
		}
		reason := result.Reason
		if ids[reason] == nil {
			reasons = append(reasons, reason)
		}
		ids[reason] = append(ids[reason], result.ID)
		if !slices.Contains(notes[reason], result.Note) {
			notes[reason] = append(notes[reason], result.Note)
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	var text strings.Builder
	for _, reason := range reasons {
		which := strings.Join(ids[reason], ", ")
		if len(ids[reason]) > named {
			which = fmt.Sprint(len(ids[reason]), " checks")
		}
		text.WriteString(indent(style.mark(Skipped)+" ", "    ", which+": "+reason) + indent("    ", "    ", notes[reason]...))
	}
	return "skipped\n-------\n" + text.String() + "\n"
}

func (r *Report) tally() string {
	var unverified int
	for result := range r.Results() {
		if result.Unverified {
			unverified++
		}
	}
	var parts []string
	for _, part := range []struct {
		count int
		label string
	}{
		{len(r.With(Success)), "passed"}, {len(r.With(Warning)), "warned"}, {len(r.With(Error)), "failed"},
		{unverified, "could not be verified"}, {len(r.With(Skipped)) - unverified, "skipped"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.label))
		}
	}
	return strings.Join(parts, ", ")
}

// Text returns the result's lines.
func (r Result) Text(style Style) string {
	text := style.mark(r.Status) + " " + r.Description
	if r.Status == Warning || r.Status == Error {
		text += " [" + r.ID + "]"
	}
	return text + "\n" +
		indent("    skipped: ", "      ", r.Reason) +
		indent("    ", "    ", r.Cause, r.Note) +
		indent("    fix: ", "         ", r.Fix...) +
		indent("    see: ", "", r.Hint)
}

func (s Style) mark(status Status) string {
	symbol, attribute := "-", color.Faint
	switch status {
	case Success:
		symbol, attribute = "√", color.FgGreen
	case Warning:
		symbol, attribute = "‼", color.FgYellow
	case Error:
		symbol, attribute = "×", color.FgRed
	}
	if !s.Color {
		return symbol
	}
	paint := color.New(attribute)
	paint.EnableColor()
	return paint.Sprint(symbol)
}

// indent prefixes the first line of the texts with first, and the others with rest.
func indent(first, rest string, texts ...string) string {
	var out strings.Builder
	for _, text := range texts {
		for line := range strings.Lines(text) {
			out.WriteString(first + printable(strings.TrimSuffix(line, "\n")) + "\n")
			first = rest
		}
	}
	return out.String()
}

// printable blanks control characters, so that text from the cluster cannot drive the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

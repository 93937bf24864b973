package yamledit

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	kubeyaml "sigs.k8s.io/yaml"
)

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// The parser counts lines from 0 in these messages, and from 1 in the others.
	countedFromZero = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// syntaxError gives a parser's error the line that the user should look at.
func (d *Document) syntaxError(err error) *Error {
	section := d.section
	if fault := section.jsonError(); fault != nil {
		return fault
	}
	line, cause := splitMessage(err)
	if countedFromZero.MatchString(cause) || strings.Contains(cause, "tab character") {
		// This parser names the line where the enclosing node starts, and kubectl's names that of the fault.
		if _, other := kubeyaml.YAMLToJSON([]byte(d.text)); other != nil {
			if otherLine, otherCause := splitMessage(other); otherCause == cause {
				line = otherLine
			}
		}
	}
	if countedFromZero.MatchString(cause) {
		line++
	}
	if match := unknownAnchor.FindStringSubmatch(cause); match != nil {
		return section.errorAt(max(0, strings.Index(section.Text, "*"+match[1])), "the alias *%s has no anchor before it in the same document", match[1])
	}
	switch {
	case strings.Contains(cause, "exceeded max depth"):
		cause = errTooDeep.Error()
	case strings.Contains(cause, "control characters"):
		at := strings.IndexFunc(section.Text, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r) })
		return section.errorAt(max(0, at), "not valid YAML: %s", cause)
	default:
		cause = "not valid YAML: " + cause
	}
	// A fault at the end of the text is on its last line.
	line = min(max(line, 1), strings.Count(d.text, "\n"))
	return &Error{Line: section.line + line - 1, Cause: cause + hintFor(d.text, line)}
}

func splitMessage(err error) (line int, cause string) {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// hintFor looks for a likely cause on the line of a fault, and on those before it, where the fault may have begun.
func hintFor(text string, line int) string {
	lines := strings.SplitN(text, "\n", line+1)[:line]
	near := strings.Join(lines[max(0, line-3):], "\n")
	switch {
	case strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(near, "{{"):
		return "; if this is a template, render it first"
	case strings.Contains(near, "\u00a0"):
		return "; replace the no-break spaces near it with ordinary ones"
	case strings.HasPrefix(lines[line-1], "```"):
		return "; remove the Markdown fence"
	case strings.HasPrefix(text, "//"):
		return "; neither YAML nor JSON has // comments"
	}
	return ""
}

// jsonError explains the fault in JSON's terms if the section was meant to be JSON.
func (s Section) jsonError() *Error {
	start := skipSpace(s.Text, s.body)
	if !strings.HasPrefix(s.Text[start:], "{") || !strings.HasPrefix(s.Text[skipSpace(s.Text, start+1):], `"`) {
		return nil
	}
	ends, err := jsonEnds(s.Text, s.body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return s.errorAt(len(strings.TrimRight(s.Text, " \t\r\n")), "not valid JSON: it ends too soon")
	}
	if len(ends) > 0 {
		start = ends[len(ends)-1]
	}
	// Only Unmarshal's offsets count every byte.
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(s.Text[start:]), new(json.RawMessage))); ok {
		return s.errorAt(start+max(0, int(fault.Offset)-1), "not valid JSON: %v", fault)
	}
	return nil
}

// Explain returns the line and the cause if text is not valid YAML, and otherwise err, which another reader gave for it.
func Explain(text string, err error) error {
	for _, section := range Split(text) {
		if _, syntaxErr := section.Parse(); syntaxErr != nil {
			return syntaxErr
		}
	}
	return err
}

// Package yamledit changes what a YAML or JSON document means by touching as little of its text as it can.
//
// Text is read as kubectl reads it. Rewrite is its own inverse: rewriting a document to a larger value and
// then back gives the original bytes.
package yamledit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

const byteOrderMark = "\ufeff"

// An Error is a fault at a line of the text.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// A Section is the text of one document, with the separator and comments before it.
type Section struct {
	Text string
	// IsJSON says that the document is written in JSON.
	IsJSON bool

	line int
	// body is where the text starts after its separator.
	body int
	// expansion is shared by the sections of one text.
	expansion *atomic.Int64
	// excess marks the section that holds all the text past MaxDocuments.
	excess bool
}

// Split cuts text into sections, which add up to it exactly. They can be parsed at the same time.
func Split(text string) []Section {
	var sections []Section
	expansion, line, taken := new(atomic.Int64), 1, 0
	add := func(section Section) {
		if len(sections) > MaxDocuments {
			return
		}
		if len(sections) == MaxDocuments {
			section = Section{Text: text[taken:], excess: true}
		}
		taken += len(section.Text)
		section.line, section.expansion = line, expansion
		line += strings.Count(section.Text, "\n")
		sections = append(sections, section)
	}
	// No YAML scalar can hold a line that starts with a marker, so lines are enough to find them.
	start, at := 0, 0
	for content := range strings.Lines(text) {
		if len(sections) > MaxDocuments {
			break
		}
		if startsWithMarker(content, "---") && at > start {
			splitJSON(text[start:at], add)
			start = at
		}
		if at += len(content); startsWithMarker(content, "...") || at == len(text) {
			splitJSON(text[start:at], add)
			start = at
		}
	}
	return sections
}

func startsWithMarker(line, marker string) bool {
	rest, found := strings.CutPrefix(line, marker)
	return found && (rest == "" || isSpace(rest[0]) || marker == "---" && rest[0] == '#')
}

// splitJSON adds a section for each object if text is a run of JSON objects, and otherwise one for all of it.
func splitJSON(text string, add func(Section)) {
	body := 0
	if startsWithMarker(text, "---") {
		body = len("---")
		// Files that were joined keep their byte order marks, which kubectl allows.
		if second := nextLine(text, 0); skipComments(text, body) == second && strings.HasPrefix(text[second:], byteOrderMark) {
			body = second + len(byteOrderMark)
		}
	}
	ends, err := jsonEnds(text, body)
	if err != nil || len(ends) == 0 {
		add(Section{Text: text, body: body})
		return
	}
	start := 0
	for _, end := range ends {
		add(Section{Text: text[start:end], body: body, IsJSON: true})
		start, body = end, 0
	}
}

// jsonEnds returns where each JSON value ends, with the space after it. It returns nothing unless an object comes first.
func jsonEnds(text string, start int) (ends []int, err error) {
	if start = skipSpace(text, start); !strings.HasPrefix(text[start:], "{") {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text[start:]))
	for len(ends) <= MaxDocuments {
		var skipped json.RawMessage
		if err := decoder.Decode(&skipped); errors.Is(err, io.EOF) {
			return ends, nil
		} else if err != nil {
			return ends, err
		}
		ends = append(ends, skipSpace(text, start+int(decoder.InputOffset())))
	}
	return ends, nil
}

// HasSeparator reports whether the section starts with "---".
func (s Section) HasSeparator() bool { return s.body > 0 }

// isBlank reports whether the section holds only markers, comments and directives.
func (s Section) isBlank() bool {
	for line := range strings.FieldsFuncSeq(s.Text[s.body:], func(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) }) {
		content := strings.TrimLeft(line, " \t")
		if content != "" && content[0] != '#' && line[0] != '%' && !startsWithMarker(line, "...") {
			return false
		}
	}
	return true
}

func (s Section) endsLinesWithCR() bool {
	return !strings.Contains(s.Text, "\n") && strings.Contains(s.Text, "\r")
}

func (s Section) errorAt(offset int, format string, args ...any) *Error {
	return &Error{Line: s.line + strings.Count(s.Text[:min(offset, len(s.Text))], "\n"), Cause: fmt.Sprintf(format, args...)}
}

// A Document is a parsed section.
type Document struct {
	section Section
	// text always ends its last line, as kubectl does before it parses.
	text       string
	root       *node
	hasAliases bool
	// intricate says that there is an anchor, a tag or a block scalar, whose reach an edit could change.
	intricate bool
	located   bool
}

// A node is a value as it is written.
type node struct {
	value   *Value
	entries []entry
	// anchor names this node, and alias names the node that it stands for.
	anchor, alias string
	style         style
	// start is before any anchor and tag, and content is after them.
	start, content, end int
	// scalar is the text of a YAML scalar before it is given a type.
	scalar string
	tagged bool
}

type style uint8

const (
	stylePlain style = iota
	styleSingleQuoted
	styleDoubleQuoted
	styleBlockScalar
	styleAlias
	styleBlock
	styleFlow
)

// An entry is an item of a list, or a key of a map with its value.
type entry struct {
	key   *node
	name  string
	merge bool
	value *node
	// start is at the dash or the key, and slot is just after the dash or the colon.
	start, slot int
}

// Parse reads the section. Any error is an *Error.
func (s Section) Parse() (*Document, error) {
	if s.excess {
		return nil, s.errorAt(0, "more than the limit of %d documents; split the file", MaxDocuments)
	}
	if len(s.Text) > MaxMarks && Marks(s.Text) > MaxMarks {
		return nil, s.errorAt(0, "the document has more than the limit of %d line ends and punctuation marks; split it with ---", MaxMarks)
	}
	document := &Document{section: s, text: s.Text}
	if s.endsLinesWithCR() {
		document.text = strings.ReplaceAll(s.Text, "\r", "\n")
	}
	if !strings.HasSuffix(document.text, "\n") {
		document.text += lineEnding(s.Text, len(s.Text))
	}
	if s.isBlank() {
		document.root = &node{value: &Value{}}
		return document, nil
	}
	if !s.IsJSON {
		return document, document.readYAML()
	}
	reader := &jsonReader{text: document.text, at: s.body, keepEntries: true}
	document.root, document.located = &node{}, true
	if err := reader.read(document.root, 0); err != nil {
		return nil, s.errorAt(reader.at, "%v", err)
	}
	return document, nil
}

// Value returns what the document means. That of an empty document is Null.
func (d *Document) Value() *Value { return d.root.value }

// Line returns the line of the value under a path of keys and list indexes, or of its nearest written parent.
func (d *Document) Line(path ...any) int {
	d.locate()
	current, offset := d.root, d.root.content
	for _, step := range path {
		parent := current
		for i, entry := range parent.entries {
			if entry.key != nil && step == entry.name || entry.key == nil && step == i {
				current, offset = entry.value, entry.start
			}
		}
		if current == parent {
			break
		}
	}
	return d.section.errorAt(offset, "").Line
}

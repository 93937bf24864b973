package yamledit

import (
	"slices"
	"strings"
	"sync/atomic"
)

// Most edits show how to undo them. Where text has to give way, such as null or an alias, it stays as a comment:
//
//	annotations: # before inject: *common
//	  <<: *common
//	  linkerd.io/inject: enabled
//
// JSON has no comments, and inside brackets a new {} looks like an old one. There, one character before
// the closing bracket tells what the members were added to.
const (
	notePrefix = "# before inject: "
	// noteBlank is the note for a value that was left out.
	noteBlank = "(blank)"

	wasEmptyMark = ' '
	wasNullMark  = '\t'
)

// A note is the comment that holds what a value replaced.
type note struct {
	// at is where the comment starts, and text is the rest of its line.
	at   int
	text string
	// value is what the text would mean now, or nil.
	value *Value
}

func (e *editor) noteAt(p place) *note {
	if p.parent == nil || !e.thorough || p.slot > p.value.content {
		return nil
	}
	i := strings.Index(e.text[p.slot:p.value.content], notePrefix)
	if i < 0 {
		return nil
	}
	found := &note{at: p.slot + i}
	found.text = strings.TrimRight(e.text[found.at+len(notePrefix):nextLine(e.text, found.at)], "\r\n")
	switch name, isAlias := strings.CutPrefix(found.text, "*"); {
	case isAlias:
		found.value = e.anchors[name[:strings.IndexAny(name+" ", " \t#")]]
	case strings.HasPrefix(found.text, noteBlank):
		found.value = &Value{}
	default:
		if parsed, err := (Section{Text: "- " + found.text, expansion: new(atomic.Int64)}).Parse(); err == nil && len(parsed.Value().Items) == 1 {
			found.value = parsed.Value().Items[0]
		}
	}
	return found
}

// supersede turns the one-line node at p into a note, and writes want below it.
func (e *editor) supersede(p place, want *Value) {
	n := p.value
	if n.content == n.end {
		e.insert(n.content, " "+notePrefix+noteBlank)
	} else {
		e.insert(n.content, notePrefix)
	}
	if p.inFlow() {
		start := lineStart(e.text, n.content)
		indent := e.text[start:skipSpace(e.text, start)] + "    "
		e.insert(n.end, "\n"+indent+flowStyle{gap: " "}.value(want))
		return
	}
	indent := column(e.text, p.start) + len("- ")
	if p.key != nil {
		indent = e.block.under(column(e.text, p.start), want)
	}
	if n.content > nextLine(e.text, p.slot) {
		indent = column(e.text, n.content)
	}
	e.insert(nextLine(e.text, n.end), e.superseding(n.alias, want, indent))
}

// superseding returns the lines for want. A map that only adds to an alias still refers to it.
func (e *editor) superseding(alias string, want *Value, indent int) string {
	pad := strings.Repeat(" ", indent)
	if len(want.Items) == 0 {
		return pad + inline(want, stylePlain, false) + "\n"
	}
	if base := e.anchors[alias]; base.Is(Map) && want.Is(Map) {
		inBase, members := base.lookup(), membersOf(want)
		members = slices.DeleteFunc(members, func(m member) bool { return e.Equal(inBase(m.key), m.value) })
		if len(members) > 0 && len(members)+len(base.Keys) == len(want.Keys) {
			return pad + "<<: *" + alias + "\n" + e.block.lines(Map, members, indent)
		}
	}
	return e.block.lines(want.Kind, membersOf(want), indent)
}

// restore undoes supersede.
func (e *editor) restore(p place, old *note) {
	if strings.HasPrefix(old.text, noteBlank) {
		e.remove(old.at-len(" "), old.at+len(notePrefix)+len(noteBlank))
	} else {
		e.remove(old.at, old.at+len(notePrefix))
	}
	if p.inFlow() {
		e.remove(old.at+len(notePrefix)+len(old.text), p.value.end)
	} else {
		e.remove(lineStart(e.text, p.value.content), nextLine(e.text, p.value.end))
	}
}

// isPlaceholder reports whether n is null or an empty collection.
func (e *editor) isPlaceholder(n *node) bool {
	return n.value.Kind == Null && !n.tagged || n.value.isCollection() && len(n.entries) == 0
}

// fill gives members to a placeholder.
func (e *editor) fill(p place, want *Value) {
	n := p.value
	layout := e.flowStyleAt(p)
	oneLine := !strings.Contains(e.text[n.content:n.end], "\n")
	switch {
	case n.value.Kind == Null && e.isJSON:
		e.replace(n.content, n.end, brackets(want)[:1]+layout.members(want.Kind, membersOf(want))+string(wasNullMark)+brackets(want)[1:])
	case n.value.Kind == Null:
		e.supersede(p, want)
	case n.value.Kind != want.Kind:
		e.overwrite(p, want)
	case p.inFlow():
		e.insert(n.content+1, layout.members(want.Kind, membersOf(want))+string(wasEmptyMark))
	case p.parent != nil && oneLine && slices.ContainsFunc(want.Items, (*Value).isCollection):
		e.supersede(p, want)
	default:
		e.insert(n.content+1, layout.members(want.Kind, membersOf(want)))
	}
}

// markAfter returns the character after the last entry of a collection inside brackets.
func (e *editor) markAfter(p place) byte {
	if n := p.value; p.inFlow() && len(n.entries) > 0 && n.entries[0].start == n.content+1 {
		return e.text[min(n.entries[len(n.entries)-1].value.end, len(e.text)-1)]
	}
	return 0
}

func (e *editor) wasNull(p place) bool { return e.isJSON && e.markAfter(p) == wasNullMark }

// outlivesContent reports whether an optional key was written before it got its content, and so stays when that goes.
func (e *editor) outlivesContent(p place) bool {
	n := p.value
	if !slices.Contains(e.Optional, p.name) || !n.value.isCollection() && !n.value.Is(Null) {
		return false
	}
	// What an alias will stand for is not known until the walk gets there.
	if e.void(n.value) || n.alias != "" || e.noteAt(p) != nil {
		return true
	}
	if n.style == styleFlow && !p.inFlow() || e.markAfter(p) == wasEmptyMark || e.wasNull(p) {
		return true
	}
	return slices.ContainsFunc(n.entries, func(item entry) bool { return item.merge || e.outlivesContent(place{n, item}) })
}

// setScalar keeps the scalar's quoting, and leaves a note if putting the old value back would not give the old text.
func (e *editor) setScalar(p place, want *Value) {
	n := p.value
	old, text := e.text[n.content:n.end], inline(want, n.style, p.inFlow())
	back := n.style
	if strings.HasPrefix(text, `"`) {
		back = styleDoubleQuoted
	}
	switch {
	case !e.isJSON && !strings.Contains(old, "\n") && n.style != styleBlockScalar && inline(n.value, back, p.inFlow()) != old && e.noteAt(p) == nil:
		e.supersede(p, want)
	case old == "":
		e.insert(n.content, " "+text)
	default:
		e.replace(n.content, n.end, text)
	}
}

// overwrite replaces a node, with its anchor and tag, by a value of another kind.
func (e *editor) overwrite(p place, want *Value) {
	text := e.flowStyleAt(p).value(want)
	if n := p.value; p.parent != nil && (n.style == styleBlock || n.start == n.end) {
		e.replace(p.slot, n.end, " "+text)
	} else {
		e.replace(n.start, n.end, text)
	}
}

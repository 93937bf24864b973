package yamledit

import (
	"slices"
	"strings"
)

// blockStyle returns the indentation of the document's first nested map and first nested list.
func (d *Document) blockStyle() blockStyle {
	steps := map[Kind]int{}
	var walk func(n *node)
	walk = func(n *node) {
		for _, item := range n.entries {
			child := item.value
			if len(steps) == 2 || child.style != styleBlock {
				continue
			}
			if _, known := steps[child.value.Kind]; !known && item.key != nil {
				steps[child.value.Kind] = max(0, column(d.text, child.content)-column(d.text, item.start))
			}
			walk(child)
		}
	}
	walk(d.root)
	if steps[Map] == 0 {
		steps[Map] = 2
	}
	return blockStyle{step: steps[Map], listStep: steps[List]}
}

// editBlock adds and removes whole lines.
func (e *editor) editBlock(p place, changes plan) {
	n := p.value
	if len(changes.added) == 0 && !slices.ContainsFunc(changes.wanted, func(v *Value) bool { return v != nil }) {
		e.empty(p)
		return
	}
	if _, startsLine := indentBefore(e.text, n.content); !startsLine && (changes.wanted[0] == nil || changes.added[0] != nil) {
		e.editCompact(p, changes)
		return
	}
	e.editEntries(p, changes, 0)
}

func (e *editor) editEntries(p place, changes plan, from int) {
	n := p.value
	indent := column(e.text, n.content)
	for i := from; i < len(n.entries); i++ {
		if added := changes.added[i]; added != nil {
			e.insertLines(e.above(p, i), e.block.lines(n.value.Kind, added, indent))
		}
		if changes.wanted[i] != nil {
			e.visitEntry(n, i, changes.wanted[i])
		} else {
			e.removeLines(n.entries[i])
		}
	}
	if added := changes.added[len(n.entries)]; added != nil {
		e.insertLines(nextLine(e.text, n.end), e.block.lines(n.value.Kind, added, indent))
	}
}

func (e *editor) insertLines(at int, lines string) {
	e.insert(at, lines)
	e.lineInserts++
}

// above returns where lines go before an entry, so that the comments over it stay with it.
func (e *editor) above(p place, i int) int {
	n := p.value
	var floor int
	switch {
	case i > 0:
		floor = nextLine(e.text, n.entries[i-1].value.end)
	case p.parent != nil:
		floor = nextLine(e.text, p.slot)
	default:
		return lineStart(e.text, n.content)
	}
	at := lineStart(e.text, n.entries[i].start)
	for at > floor {
		previous := lineStart(e.text, at-1)
		if line := strings.TrimSpace(e.text[previous:at]); !strings.HasPrefix(line, "#") || strings.HasPrefix(line, notePrefix) {
			break
		}
		at = previous
	}
	return at
}

// removeLines removes an entry. Comments between the keys of a map are the user's, and stay.
func (e *editor) removeLines(item entry) {
	n := item.value
	if item.key == nil || n.style != styleBlock || n.content != n.start {
		e.remove(lineStart(e.text, item.start), nextLine(e.text, n.end))
		return
	}
	e.remove(lineStart(e.text, item.start), nextLine(e.text, item.slot))
	for _, child := range n.entries {
		e.removeLines(child)
	}
}

// empty replaces all the entries of a collection by {} or [].
func (e *editor) empty(p place) {
	n := p.value
	// This is after any anchor, and before any comment.
	at := p.slot
	for next := skipComments(e.text, at); next < n.content; next = skipComments(e.text, at) {
		at = next + strings.IndexAny(e.text[next:], " \t\r\n")
	}
	if p.parent == nil {
		at = n.content
	}
	e.replace(at, n.end, " "+brackets(n.value))
}

// editCompact changes the start of a collection whose first entry shares a line with its parent's dash.
func (e *editor) editCompact(p place, changes plan) {
	n := p.value
	indent := column(e.text, n.content)
	first := slices.IndexFunc(changes.wanted, func(v *Value) bool { return v != nil })
	if first < 0 {
		first = len(n.entries)
	}
	var leading []member
	for i := range first + 1 {
		leading = append(leading, changes.added[i]...)
		delete(changes.added, i)
	}
	lines := ""
	if len(leading) > 0 {
		lines = e.block.lines(n.value.Kind, leading, indent)[indent:]
	}
	if first == len(n.entries) {
		e.replace(n.content, nextLine(e.text, n.end), lines)
		return
	}
	if lines != "" {
		lines += strings.Repeat(" ", indent)
	}
	e.replace(n.content, n.entries[first].start, lines)
	e.editEntries(p, changes, first)
}

package yamledit

import (
	"slices"
	"strings"
)

// flowStyleAt returns the one-line layout for members at p, after the way its key is written.
func (e *editor) flowStyleAt(p place) flowStyle {
	layout := flowStyle{gap: " "}
	if e.isJSON || p.inFlow() && p.key != nil && p.key.style == styleDoubleQuoted {
		layout.quoting = styleDoubleQuoted
	}
	if e.isJSON && p.key != nil && p.slot == p.value.start {
		layout.gap = ""
	}
	return layout
}

// flowStyleOf returns the layout for members that go beside an entry.
func (e *editor) flowStyleOf(n *node, item entry) flowStyle {
	layout := e.flowStyleAt(place{n, item})
	if item.key == nil && len(item.value.entries) > 0 {
		layout = e.flowStyleAt(place{item.value, item.value.entries[0]})
	}
	indent, startsLine := indentBefore(e.text, item.start)
	if !startsLine {
		return layout
	}
	layout.gap, layout.step = "\n"+indent, "  "
	start := lineStart(e.text, n.content)
	if step, deeper := strings.CutPrefix(indent, e.text[start:skipSpace(e.text, start)]); deeper && step != "" {
		layout.step = step
	}
	return layout
}

// editFlow adds and removes members between brackets, each with one comma.
func (e *editor) editFlow(p place, changes plan) {
	n := p.value
	if n.entries[0].start == n.content {
		e.braceLonePair(p, changes)
		return
	}
	// Entries from tail on all go.
	tail := len(n.entries)
	for tail > 0 && changes.wanted[tail-1] == nil {
		tail--
	}
	for i, item := range n.entries[:tail] {
		if added := changes.added[i]; added != nil {
			layout := e.flowStyleOf(n, item)
			e.insert(item.start, layout.members(n.value.Kind, added)+","+layout.gap)
		}
		if changes.wanted[i] != nil {
			e.visitEntry(n, i, changes.wanted[i])
		} else {
			e.removeWithComma(item)
		}
	}
	var last []member
	for i := tail; i <= len(n.entries); i++ {
		last = append(last, changes.added[i]...)
	}
	if last != nil {
		layout := e.flowStyleOf(n, n.entries[max(tail-1, 0)])
		if text := layout.members(n.value.Kind, last); tail > 0 {
			e.insert(n.entries[tail-1].value.end, ","+layout.gap+text)
		} else {
			e.replace(n.entries[0].start, n.entries[len(n.entries)-1].value.end, text)
			return
		}
	}
	e.removeTail(p, tail)
}

// braceLonePair edits the map in [key: value], which can have no other key without braces.
func (e *editor) braceLonePair(p place, changes plan) {
	n := p.value
	if changes.wanted[0] != nil && len(changes.added) == 0 {
		e.visitEntry(n, 0, changes.wanted[0])
		return
	}
	members := slices.Concat(changes.added[0], changes.added[1])
	if changes.wanted[0] != nil {
		members = append(members, member{n.entries[0].name, changes.wanted[0]})
	}
	e.replace(n.content, n.end, "{"+flowStyle{gap: " "}.members(Map, members)+"}")
}

func (e *editor) removeWithComma(item entry) {
	end := item.value.end
	if comma := skipComments(e.text, end); strings.HasPrefix(e.text[comma:], ",") {
		end = skipSpace(e.text, comma+1)
	}
	e.remove(item.start, end)
}

func (e *editor) removeTail(p place, tail int) {
	n := p.value
	if tail == len(n.entries) {
		return
	}
	end := n.entries[len(n.entries)-1].value.end
	start := n.entries[0].start
	if tail > 0 {
		start = n.entries[tail-1].value.end
	}
	switch {
	case tail > 0 && strings.Contains(e.text[start:n.entries[tail].start], "#"), tail == 0 && strings.HasPrefix(e.text[skipComments(e.text, end):], ","):
		// This leaves the user's comment, or takes a trailing comma that would be left alone.
		for _, item := range n.entries[tail:] {
			e.removeWithComma(item)
		}
	case tail == 0 && e.markAfter(p) == wasEmptyMark:
		e.remove(start, end+1)
	default:
		e.remove(start, end)
	}
}

package yamledit

import "strings"

// A locator walks the text beside its parsed nodes to find their bytes, as the parser tells where none of them ends.
type locator struct {
	text string
	at   int
}

func (d *Document) locate() {
	if !d.located {
		(&locator{text: d.text, at: d.section.body}).node(d.root, false)
		d.located = true
	}
}

// peek returns the next byte that is neither space nor comment, and its offset.
func (l *locator) peek() (byte, int) {
	next := skipComments(l.text, l.at)
	if next == len(l.text) {
		return 0, next
	}
	return l.text[next], next
}

// take moves past an indicator if it comes next. In block style, only one with space after it counts.
func (l *locator) take(indicator byte, flow bool) bool {
	c, next := l.peek()
	found := c == indicator && (flow || isSpace(l.text[next+1]))
	if found {
		l.at = next + 1
	}
	return found
}

func (l *locator) node(n *node, inFlow bool) {
	empty := n.style == stylePlain && n.scalar == ""
	_, n.start = l.peek()
	if empty && n.anchor == "" && !n.tagged {
		n.start = l.at
	}
	l.properties(n, empty)
	if !empty {
		_, l.at = l.peek()
	}
	n.content = l.at
	switch n.style {
	case styleAlias:
		l.at = min(l.at+len("*")+len(n.alias), len(l.text))
	case styleSingleQuoted, styleDoubleQuoted:
		l.at = quotedEnd(l.text, l.at)
	case stylePlain:
		l.words(n.scalar)
	case styleBlockScalar:
		l.blockScalar(n)
	case styleBlock, styleFlow:
		l.collection(n, inFlow || n.style == styleFlow)
	}
	n.end = l.at
}

// properties moves past the node's anchor and tag, which come in either order.
func (l *locator) properties(n *node, empty bool) {
	// The parser does not report the tag "!".
	anchor, tag := n.anchor != "", n.tagged || !empty && n.style != styleBlock
	for {
		switch c, next := l.peek(); {
		case c == '&' && anchor:
			anchor, l.at = false, min(next+len("&")+len(n.anchor), len(l.text))
		case c == '!' && tag:
			tag, l.at = false, next+strings.IndexAny(l.text[next:], " \t\r\n")
		default:
			return
		}
	}
}

// words moves past a scalar without escapes, of which folding changes only the space.
func (l *locator) words(scalar string) {
	for i := range len(scalar) {
		if !isSpace(scalar[i]) {
			l.at = min(skipSpace(l.text, l.at)+1, len(l.text))
		}
	}
}

// blockScalar stops at the end of the scalar's last line, which may be a blank one.
func (l *locator) blockScalar(n *node) {
	header, _, _ := strings.Cut(l.text[l.at:nextLine(l.text, l.at)], "#")
	l.at = nextLine(l.text, l.at) - 1
	l.words(n.scalar)
	l.at = nextLine(l.text, min(l.at, len(l.text)-1))
	trailing := n.scalar[len(strings.TrimRight(n.scalar, " \t\n")):]
	if strings.Contains(header, "+") || strings.ContainsAny(trailing, " \t") || trailing == n.scalar {
		l.at = max(l.at, lineStart(l.text, skipSpace(l.text, l.at)))
	}
	l.at -= len(lineEnding(l.text, l.at))
}

func (l *locator) collection(n *node, flow bool) {
	// A map with one key needs no braces inside a flow list.
	bracketed := flow && l.take(brackets(n.value)[0], true)
	for i := range n.entries {
		item := &n.entries[i]
		item.slot = l.at
		if flow && i > 0 {
			l.take(',', true)
		}
		_, item.start = l.peek()
		switch {
		case item.key != nil:
			l.take('?', flow)
			l.node(item.key, flow)
			l.take(':', flow)
			item.slot = l.at
		case !flow:
			l.take('-', false)
			item.slot = l.at
		}
		l.node(item.value, flow)
	}
	if bracketed {
		l.take(',', true)
		l.take(brackets(n.value)[1], true)
	}
}

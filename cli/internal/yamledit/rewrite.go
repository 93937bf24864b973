package yamledit

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
)

// An editor walks a document in order beside the value it should have, and collects the changes to its text.
type editor struct {
	Optional
	text   string
	isJSON bool
	block  blockStyle
	// thorough says that even text whose value stays may have to change, as aliases tie it to other text.
	thorough bool
	// anchors holds what each anchor seen so far will stand for.
	anchors map[string]*Value
	// anchorVisits counts the anchors of each name seen so far.
	anchorVisits map[string]int
	splices      []splice
	// lineInserts counts the splices that add whole entries to a block.
	lineInserts int
}

type splice struct {
	start, end int
	text       string
}

// A place is where a node is written.
type place struct {
	parent *node
	entry
}

func (p place) inFlow() bool { return p.parent != nil && p.parent.style == styleFlow }

// Rewrite returns the section's text, changed as little as possible to mean want.
// Optional keys that want lacks keep, or get back, the empty form in which they were written.
func (d *Document) Rewrite(want *Value, optional Optional) (string, error) {
	if optional.Equal(d.Value(), want) {
		return d.section.Text, nil
	}
	d.locate()
	e := &editor{
		Optional:     optional,
		text:         d.text,
		isJSON:       d.section.IsJSON,
		block:        d.blockStyle(),
		thorough:     d.hasAliases || strings.Contains(d.text, notePrefix),
		anchors:      map[string]*Value{},
		anchorVisits: map[string]int{},
	}
	e.visit(place{entry: entry{value: d.root}}, want)
	edited := d.section
	edited.Text, edited.expansion = e.apply(), new(atomic.Int64)
	if added := d.text[len(d.section.Text):]; added != "" {
		edited.Text = strings.TrimSuffix(edited.Text, added)
	}
	if d.section.endsLinesWithCR() {
		edited.Text = strings.ReplaceAll(edited.Text, "\n", "\r")
	}
	// Reading the result again doubles the time, which the commonest edit can do without.
	simple := e.lineInserts == len(e.splices) && !e.thorough && !d.intricate && hasOrdinaryLines(d.text)
	if !simple && !edited.IsJSON && Marks(edited.Text) > MaxMarks {
		return "", d.section.errorAt(0, "the edited document would pass the limit of %d line ends and punctuation marks; "+
			"give the items of a List as separate documents, or fewer at a time", MaxMarks)
	}
	if !simple && !edited.means(want, optional) {
		at := d.root.content
		if len(e.splices) > 0 {
			at = e.splices[0].start
		}
		return "", d.section.errorAt(at, "this YAML cannot be edited in place without changing its meaning; write it in plain block style")
	}
	return edited.Text, nil
}

// means reads edited text again, so that an edit cannot go wrong unseen.
func (s Section) means(want *Value, optional Optional) bool {
	if s.IsJSON {
		// The value alone takes little memory, so JSON may grow past MaxMarks.
		value, err := ParseValue([]byte(s.Text[s.body:]))
		return err == nil && optional.Equal(value, want)
	}
	document, err := s.Parse()
	return err == nil && optional.Equal(document.Value(), want)
}

// replace notes a change. Its line ends become those of the text around it.
func (e *editor) replace(start, end int, text string) {
	if strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\n", lineEnding(e.text, start))
	}
	e.splices = append(e.splices, splice{start, end, text})
}

func (e *editor) insert(at int, text string) { e.replace(at, at, text) }
func (e *editor) remove(start, end int)      { e.replace(start, end, "") }

func (e *editor) apply() string {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	at := 0
	for _, s := range e.splices {
		out.WriteString(e.text[at:max(at, s.start)])
		out.WriteString(s.text)
		at = max(at, s.end)
	}
	out.WriteString(e.text[at:])
	return out.String()
}

// visit makes the node at p mean want.
func (e *editor) visit(p place, want *Value) {
	n := p.value
	if !e.thorough && n.value == want {
		return
	}
	visitsBefore := e.anchorVisits[n.anchor]
	if note := e.noteAt(p); note != nil && e.satisfies(p, note.value, want) {
		e.restore(p, note)
		want = note.value
	} else if !e.change(p, want) {
		return
	}
	// Of two anchors with one name the later counts, also if it is inside the earlier.
	if n.anchor != "" && e.anchorVisits[n.anchor] == visitsBefore {
		e.setAnchor(n.anchor, want)
	}
}

func (e *editor) setAnchor(name string, value *Value) {
	e.anchors[name] = value
	e.anchorVisits[name]++
}

// satisfies reports whether have will do for want at p.
func (e *editor) satisfies(p place, have, want *Value) bool {
	return have != nil && e.equalAt(p.name, have, want)
}

// change edits the node at p, and reports whether its anchor is still there.
func (e *editor) change(p place, want *Value) (anchorStays bool) {
	n := p.value
	switch {
	case n.alias != "":
		if !e.satisfies(p, e.anchors[n.alias], want) {
			e.supersede(p, want)
		}
	case len(n.entries) == 0 && e.satisfies(p, n.value, want):
	case e.wasNull(p) && e.void(want) && slices.Contains(e.Optional, p.name):
		e.replace(n.content, n.end, "null")
	case len(n.entries) > 0 && want.Kind == n.value.Kind:
		e.edit(p, want)
	case e.isPlaceholder(n) && len(want.Items) > 0:
		e.fill(p, want)
	case len(n.entries) == 0 && !n.value.isCollection() && !want.isCollection() && !n.tagged:
		e.setScalar(p, want)
	default:
		e.overwrite(p, want)
		return false
	}
	return true
}

// A plan says what becomes of a collection's entries.
type plan struct {
	// wanted holds the value for each entry, or nil if the entry goes.
	wanted []*Value
	// added holds the members that go before each entry, and under len(wanted) those that go last.
	added map[int][]member
}

func (p *plan) add(before int, m member) {
	if p.added == nil {
		p.added = map[int][]member{}
	}
	p.added[before] = append(p.added[before], m)
}

// edit changes the entries of a collection that has some.
func (e *editor) edit(p place, want *Value) {
	n := p.value
	var changes plan
	if want.Kind == List {
		changes = e.planList(n, want)
	} else {
		changes = e.planMap(n, want)
	}
	if n.style == styleFlow {
		e.editFlow(p, changes)
	} else {
		e.editBlock(p, changes)
	}
}

// visitEntry visits an entry that stays.
func (e *editor) visitEntry(parent *node, i int, want *Value) {
	item := parent.entries[i]
	if item.key != nil && item.key.anchor != "" {
		e.setAnchor(item.key.anchor, item.key.value)
	}
	e.visit(place{parent, item}, want)
}

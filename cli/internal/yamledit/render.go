package yamledit

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// A member is a key with its value, or a list's item, that is yet to be written.
type member struct {
	key   string
	value *Value
}

func membersOf(v *Value) []member {
	members := make([]member, len(v.Items))
	for i, item := range v.Items {
		if members[i].value = item; v.Kind == Map {
			members[i].key = v.Keys[i]
		}
	}
	return members
}

// quote returns a string in double quotes that is both JSON and YAML.
func quote(text string) string {
	var out bytes.Buffer
	writeQuoted(&out, text)
	return out.String()
}

func writeQuoted(out *bytes.Buffer, text string) {
	out.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteByte('\\')
			out.WriteRune(r)
		case r == '\n':
			out.WriteString(`\n`)
		case r <= 0xFFFF && !unicode.IsPrint(r):
			fmt.Fprintf(out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	out.WriteByte('"')
}

// canBePlain reports whether every YAML library reads text, unquoted, as that string.
func canBePlain(text string, inFlow bool) bool {
	if _, isBool := yaml11Bool(text); isBool || text == "" || strings.EqualFold(text, "null") {
		return false
	}
	inner := "._/-"
	if !inFlow {
		inner += " ,:=$(){}[]@+*^"
	}
	for i := range len(text) {
		if c := text[i]; !isLetter(c) && !isDigit(c) && strings.IndexByte(inner, c) < 0 {
			return false
		}
	}
	if strings.HasSuffix(text, " ") || strings.HasSuffix(text, ":") || strings.Contains(text, ": ") {
		return false
	}
	if isDigit(text[0]) {
		// Such as 100m and 64Mi, but no date, time or number.
		return strings.ContainsFunc(text, unicode.IsLetter) && !strings.ContainsAny(text, ":,") && !strings.HasPrefix(text, "0") &&
			(&yaml.Node{Kind: yaml.ScalarNode, Value: text}).ShortTag() == "!!str"
	}
	return isLetter(text[0]) || len(text) > 1 && text[0] == '_' && isLetter(text[1]) ||
		text[0] == '/' || text[0] == '$' || len(text) > 2 && text[:2] == "--" && isLetter(text[2])
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }
func isDigit(c byte) bool  { return c >= '0' && c <= '9' }

// inline returns a scalar or an empty collection, in the preferred style if that can hold it.
func inline(v *Value, preferred style, inFlow bool) string {
	switch {
	case v.Kind != String:
		return string(v.JSON())
	case preferred == stylePlain && canBePlain(v.Text, inFlow):
		return v.Text
	case preferred == styleSingleQuoted && isPrintable(v.Text):
		return "'" + strings.ReplaceAll(v.Text, "'", "''") + "'"
	}
	return quote(v.Text)
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// A blockStyle is how a document indents.
type blockStyle struct {
	// step is the indentation of a map under its key, and listStep that of a list, which may be 0.
	step, listStep int
}

// under returns the indentation of a collection whose key is at indent.
func (s blockStyle) under(indent int, v *Value) int {
	if v.Is(List) && len(v.Items) > 0 {
		return indent + s.listStep
	}
	return indent + s.step
}

type blockWriter struct {
	blockStyle
	strings.Builder
}

// lines returns whole lines for the members of a map or list.
func (s blockStyle) lines(kind Kind, members []member, indent int) string {
	w := &blockWriter{blockStyle: s}
	w.pad(indent)
	w.members(kind, members, indent, true)
	return w.String()
}

func (w *blockWriter) pad(indent int) { w.WriteString(strings.Repeat(" ", indent)) }

// members starts on a line that is already indented. With last, the user's own text comes after it.
func (w *blockWriter) members(kind Kind, members []member, indent int, last bool) {
	for i, m := range members {
		if i > 0 {
			w.pad(indent)
		}
		isLast := last && i == len(members)-1
		if kind == List {
			w.WriteString("-")
		} else {
			w.WriteString(inline(&Value{Kind: String, Text: m.key}, stylePlain, false) + ":")
		}
		switch {
		case len(m.value.Items) > 0 && kind == List:
			w.WriteString(" ")
			w.members(m.value.Kind, membersOf(m.value), indent+len("- "), isLast)
		case len(m.value.Items) > 0:
			w.WriteString("\n")
			w.pad(w.under(indent, m.value))
			w.members(m.value.Kind, membersOf(m.value), w.under(indent, m.value), isLast)
		// A block scalar at the very end could swallow the user's next line, if that is an indented comment.
		case !isLast && isParagraph(m.value):
			w.WriteString(" |\n")
			for line := range strings.Lines(m.value.Text) {
				w.pad(indent + w.step)
				w.WriteString(line)
			}
		default:
			w.WriteString(" " + inline(m.value, stylePlain, false) + "\n")
		}
	}
}

// isParagraph reports whether v is whole lines of plain text, such as a certificate.
func isParagraph(v *Value) bool {
	text, complete := strings.CutSuffix(v.String(), "\n")
	for line := range strings.SplitSeq(text, "\n") {
		if !complete || line == "" || strings.TrimSpace(line) != line || !isPrintable(line) {
			return false
		}
	}
	return true
}

// A flowStyle is how a collection in brackets is laid out.
type flowStyle struct {
	// gap comes before each member: nothing, a space, or a line end and indentation.
	gap string
	// step is the further indentation of each level, where members have their own lines.
	step string
	// quoting is that of strings.
	quoting style
}

func (s flowStyle) member(kind Kind, m member) string {
	if kind == List {
		return s.value(m.value)
	}
	colon := ": "
	if s.gap == "" && s.quoting == styleDoubleQuoted {
		colon = ":"
	}
	return inline(&Value{Kind: String, Text: m.key}, s.quoting, true) + colon + s.value(m.value)
}

func (s flowStyle) members(kind Kind, members []member) string {
	texts := make([]string, len(members))
	for i, m := range members {
		texts[i] = s.member(kind, m)
	}
	return strings.Join(texts, ","+s.gap)
}

func (s flowStyle) value(v *Value) string {
	if len(v.Items) == 0 {
		return inline(v, s.quoting, true)
	}
	inner, before, after := s, "", ""
	if strings.Contains(s.gap, "\n") {
		inner.gap += s.step
		before, after = inner.gap, s.gap
	}
	return brackets(v)[:1] + before + inner.members(v.Kind, membersOf(v)) + after + brackets(v)[1:]
}

// YAML returns the value as a document in block style.
func (v *Value) YAML() string {
	if len(v.Items) == 0 {
		return inline(v, stylePlain, false) + "\n"
	}
	return blockStyle{step: 2}.lines(v.Kind, membersOf(v), 0)
}

package yamledit

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// A yamlReader turns the parser's tree into nodes, with the meaning that kubectl's YAML 1.1 gives them.
type yamlReader struct {
	document *Document
	anchored map[*yaml.Node]anchored
	// size and deepest measure what has been read so far, with aliases expanded.
	size, deepest int
}

type anchored struct {
	value        *Value
	size, height int
}

// nodeSize is what a value counts towards maxExpansion, beside its text.
const nodeSize = 16

func (d *Document) readYAML() error {
	text := d.text
	if body := d.section.body; body > len("---") {
		text = "\n" + text[body:]
	} else if body > 0 && text[body] == '#' {
		// kubectl takes this for a separator, though YAML wants a space before a comment.
		text = text[body:]
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var tree yaml.Node
	err := decoder.Decode(&tree)
	if errors.Is(err, io.EOF) {
		d.root = &node{value: &Value{}}
		return nil
	}
	if err == nil {
		if err = decoder.Decode(new(yaml.Node)); err == nil {
			err = errors.New("lines must end in LF or CRLF for documents to be told apart")
		}
	}
	if !errors.Is(err, io.EOF) {
		return d.syntaxError(err)
	}
	d.root, err = (&yamlReader{document: d}).node(tree.Content[0], 0)
	return err
}

func (r *yamlReader) errorAt(source *yaml.Node, format string, args ...any) error {
	return &Error{Line: r.document.section.line + source.Line - 1, Cause: fmt.Sprintf(format, args...)}
}

func (r *yamlReader) node(source *yaml.Node, depth int) (n *node, err error) {
	n = &node{anchor: source.Anchor, tagged: source.Style&yaml.TaggedStyle != 0, style: styleOf(source)}
	if n.anchor != "" || n.tagged || n.style == styleBlockScalar {
		r.document.intricate = true
	}
	sizeBefore, deepestBefore := r.size, r.deepest
	r.size, r.deepest = r.size+nodeSize+len(source.Value), depth
	switch {
	case depth > maxDepth:
		err = r.errorAt(source, "%v", errTooDeep)
	case source.Kind == yaml.AliasNode:
		err = r.alias(n, source, depth)
	case source.Kind == yaml.MappingNode:
		err = r.mapping(n, source, depth)
	case source.Kind == yaml.SequenceNode:
		err = r.sequence(n, source, depth)
	default:
		n.scalar = source.Value
		if n.value, err = scalarValue(source); err != nil {
			err = r.errorAt(source, "%q is not a value that Kubernetes can read; put it in quotes, with no tag", source.Value)
		}
	}
	if n.anchor != "" {
		if r.anchored == nil {
			r.anchored = map[*yaml.Node]anchored{}
		}
		r.anchored[source] = anchored{value: n.value, size: r.size - sizeBefore, height: r.deepest - depth}
	}
	r.deepest = max(r.deepest, deepestBefore)
	return n, err
}

func styleOf(source *yaml.Node) style {
	switch {
	case source.Kind == yaml.AliasNode:
		return styleAlias
	case source.Style&yaml.FlowStyle != 0:
		return styleFlow
	case source.Kind != yaml.ScalarNode:
		return styleBlock
	case source.Style&yaml.DoubleQuotedStyle != 0:
		return styleDoubleQuoted
	case source.Style&yaml.SingleQuotedStyle != 0:
		return styleSingleQuoted
	case source.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return styleBlockScalar
	}
	return stylePlain
}

func (r *yamlReader) alias(n *node, source *yaml.Node, depth int) error {
	target, complete := r.anchored[source.Alias]
	if !complete {
		return r.errorAt(source, "the alias *%s is inside its own anchor", source.Value)
	}
	n.alias, n.value, r.document.hasAliases = source.Value, target.value, true
	r.size, r.deepest = r.size+target.size, depth+target.height
	if r.deepest > maxDepth {
		return r.errorAt(source, "%v", errTooDeep)
	}
	if r.document.section.expansion.Add(int64(target.size)) > maxExpansion {
		return r.errorAt(source, "the aliases up to *%s expand to more than the limit of %d MiB; nest them less, or split the file", n.alias, maxExpansion>>20)
	}
	return nil
}

func (r *yamlReader) sequence(n *node, source *yaml.Node, depth int) (err error) {
	n.value = &Value{Kind: List, Items: make([]*Value, len(source.Content))}
	n.entries = make([]entry, len(source.Content))
	for i, item := range source.Content {
		if n.entries[i].value, err = r.node(item, depth+1); err != nil {
			return err
		}
		n.value.Items[i] = n.entries[i].value.value
	}
	return nil
}

func (r *yamlReader) mapping(n *node, source *yaml.Node, depth int) (err error) {
	n.entries = make([]entry, len(source.Content)/2)
	members := newMapBuilder(len(n.entries))
	for i := range n.entries {
		item, key := &n.entries[i], source.Content[2*i]
		if item.key, err = r.node(key, depth+1); err != nil {
			return err
		}
		if item.value, err = r.node(source.Content[2*i+1], depth+1); err != nil {
			return err
		}
		if kind := item.key.value.Kind; kind != String && kind != Literal {
			return r.errorAt(key, "a key must be a string; if this is a template, render it first")
		}
		item.name, item.merge = item.key.value.Text, key.Value == "<<" && key.Tag == "!!merge"
		if !item.merge {
			members.set(item.name, item.value.value)
			continue
		}
		parts := item.value.value
		if !parts.Is(Map) && (!parts.Is(List) || item.value.alias != "" || slices.ContainsFunc(parts.Items, func(part *Value) bool { return !part.Is(Map) })) {
			return r.errorAt(key, "the merge key << needs a map, or a list of maps")
		}
		// For kubectl, unlike the YAML specification, a merge also overrides the keys written before it.
		inherited := merged(parts)
		for i, key := range inherited.Keys {
			members.set(key, inherited.Items[i])
		}
	}
	n.value = members.Value
	return nil
}

func scalarValue(source *yaml.Node) (*Value, error) {
	switch {
	case source.Style&yaml.TaggedStyle != 0:
		if !strings.HasPrefix(source.Tag, "!!") {
			break
		}
		return askKubernetes(source.Tag + " " + quote(source.Value))
	case source.Style != 0:
	case source.Tag == "!!null":
		return &Value{}, nil
	case source.Tag == "!!int" || source.Tag == "!!float":
		if number, err := strconv.Atoi(source.Value); err == nil && strconv.Itoa(number) == source.Value {
			return &Value{Kind: Literal, Text: source.Value}, nil
		}
		return askKubernetes(source.Value)
	default:
		if truth, isBool := yaml11Bool(source.Value); isBool {
			return &Value{Kind: Literal, Text: strconv.FormatBool(truth)}, nil
		}
	}
	return &Value{Kind: String, Text: source.Value}, nil
}

func yaml11Bool(text string) (truth, isBool bool) {
	switch text {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
		return false, true
	}
	return false, false
}

// askKubernetes has kubectl's own library read a scalar such as 0644 or !!binary, on which libraries differ.
func askKubernetes(scalar string) (*Value, error) {
	text, err := kubeyaml.YAMLToJSON([]byte(scalar))
	if err != nil {
		return nil, err
	}
	return ParseValue(text)
}

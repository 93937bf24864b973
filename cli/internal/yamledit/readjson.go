package yamledit

import (
	"encoding/json"
	"fmt"
	"strings"
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep, a limit that no Kubernetes object reaches", maxDepth)

// A jsonReader finds the parts of text that is known to be valid JSON.
// A YAML parser would refuse some of it, such as surrogate pairs.
type jsonReader struct {
	text string
	at   int
	// keepEntries is for text that will be edited.
	keepEntries bool
}

func (r *jsonReader) read(n *node, depth int) (err error) {
	r.at = skipSpace(r.text, r.at)
	*n = node{start: r.at, content: r.at}
	switch r.text[r.at] {
	case '{', '[':
		err = r.collection(n, depth)
	case '"':
		r.at = quotedEnd(r.text, r.at)
		n.style, n.value = styleDoubleQuoted, &Value{Kind: String, Text: r.text[n.start+1 : r.at-1]}
		if strings.Contains(n.value.Text, `\`) {
			err = json.Unmarshal([]byte(r.text[n.start:r.at]), &n.value.Text)
		}
	default:
		for r.at < len(r.text) && strings.IndexByte("+-.0123456789Eaeflnrstu", r.text[r.at]) >= 0 {
			r.at++
		}
		if n.value = (&Value{Kind: Literal, Text: r.text[n.start:r.at]}); n.value.Text == "null" {
			n.value = &Value{}
		}
	}
	n.end = r.at
	return err
}

func (r *jsonReader) collection(n *node, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	isMap := r.text[r.at] == '{'
	n.style, n.value = styleFlow, &Value{Kind: List}
	members := mapBuilder{Value: n.value}
	if isMap {
		n.value.Kind = Map
	}
	var pair []node
	for r.at++; ; {
		item := entry{slot: r.at}
		if r.at = skipSpace(r.text, r.at); r.text[r.at] == '}' || r.text[r.at] == ']' {
			r.at++
			return nil
		}
		if r.text[r.at] == ',' {
			r.at = skipSpace(r.text, r.at+1)
		}
		if pair == nil || r.keepEntries {
			pair = make([]node, 2)
		}
		item.start, item.value = r.at, &pair[1]
		if isMap {
			item.key = &pair[0]
			if err := r.read(item.key, depth+1); err != nil {
				return err
			}
			r.at = skipSpace(r.text, r.at) + len(":")
			item.name, item.slot = item.key.value.Text, r.at
		}
		if err := r.read(item.value, depth+1); err != nil {
			return err
		}
		if r.keepEntries {
			n.entries = append(n.entries, item)
		}
		if isMap {
			members.set(item.name, item.value.value)
		} else {
			n.value.Items = append(n.value.Items, item.value.value)
		}
	}
}

package yamledit

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A Kind is one of JSON's types.
type Kind uint8

// The kinds. A Literal is a number or a boolean.
const (
	Null Kind = iota
	Literal
	String
	List
	Map
)

// A Value is what a piece of text means to Kubernetes, with the keys in their written order.
// Values are shared and never modified. A nil *Value stands for one that is absent.
type Value struct {
	Kind Kind
	// Text is the content of a String, or a Literal as JSON.
	Text string
	// Keys name the Items of a Map.
	Keys  []string
	Items []*Value
}

// Get returns the value under a path of keys, or nil.
func (v *Value) Get(path ...string) *Value {
	for _, key := range path {
		if v == nil {
			return nil
		}
		i := slices.Index(v.Keys, key)
		if i < 0 {
			return nil
		}
		v = v.Items[i]
	}
	return v
}

// Is reports whether the value is present and of that kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// String returns the content of a String, and "" for any other value.
func (v *Value) String() string {
	if !v.Is(String) {
		return ""
	}
	return v.Text
}

// With returns a copy of the Map v that has item under a path of keys. A nil item removes the key.
func (v *Value) With(item *Value, path ...string) *Value {
	if len(path) == 0 {
		return item
	}
	item = v.Get(path[0]).With(item, path[1:]...)
	result := &Value{Kind: Map}
	if v.Is(Map) {
		result.Keys, result.Items = slices.Clone(v.Keys), slices.Clone(v.Items)
	}
	switch i := slices.Index(result.Keys, path[0]); {
	case i >= 0 && item != nil:
		result.Items[i] = item
	case i >= 0:
		result.Keys, result.Items = slices.Delete(result.Keys, i, i+1), slices.Delete(result.Items, i, i+1)
	case item != nil:
		result.Keys, result.Items = append(result.Keys, path[0]), append(result.Items, item)
	}
	return result
}

func (v *Value) isCollection() bool { return v.Is(Map) || v.Is(List) }

// shortMap is the size up to which a search beats an index.
const shortMap = 16

// lookup returns Get for one key, at a cost that does not grow with the Map.
func (v *Value) lookup() func(key string) *Value {
	if v == nil || len(v.Keys) <= shortMap {
		return func(key string) *Value { return v.Get(key) }
	}
	index := make(map[string]*Value, len(v.Keys))
	for i, key := range v.Keys {
		index[key] = v.Items[i]
	}
	return func(key string) *Value { return index[key] }
}

// A mapBuilder makes a Map in which the last value of a key wins, as it does for kubectl.
type mapBuilder struct {
	*Value
	index map[string]int
}

func newMapBuilder(size int) mapBuilder {
	return mapBuilder{Value: &Value{Kind: Map, Keys: make([]string, 0, size), Items: make([]*Value, 0, size)}}
}

func (b *mapBuilder) set(key string, item *Value) {
	if b.index == nil && len(b.Keys) > shortMap {
		b.index = map[string]int{}
		for i, key := range b.Keys {
			b.index[key] = i
		}
	}
	i, found := b.index[key]
	if b.index == nil {
		i = slices.Index(b.Keys, key)
		found = i >= 0
	}
	if found {
		b.Items[i] = item
		return
	}
	if b.index != nil {
		b.index[key] = len(b.Keys)
	}
	b.Keys, b.Items = append(b.Keys, key), append(b.Items, item)
}

// merged returns the Map that a merge key brings in. Of several, the first wins.
func merged(source *Value) *Value {
	if !source.Is(List) {
		return source
	}
	all := newMapBuilder(0)
	for _, part := range slices.Backward(source.Items) {
		for i, key := range part.Keys {
			all.set(key, part.Items[i])
		}
	}
	return all.Value
}

// Optional lists the keys for which absent, null and empty all mean the same.
type Optional []string

// void reports whether a value says nothing under an optional key.
func (o Optional) void(v *Value) bool {
	if v == nil || v.Kind == Null {
		return true
	}
	if v.Kind != Map {
		return v.Kind == List && len(v.Items) == 0
	}
	for i, key := range v.Keys {
		if !o.equalAt(key, v.Items[i], nil) {
			return false
		}
	}
	return true
}

func (o Optional) equalAt(key string, a, b *Value) bool {
	return o.Equal(a, b) || slices.Contains(o, key) && o.void(a) && o.void(b)
}

// Equal reports whether two values mean the same, whatever the order of their keys.
func (o Optional) Equal(a, b *Value) bool {
	switch {
	case a == b:
		return true
	case a == nil || b == nil || a.Kind != b.Kind || a.Text != b.Text:
		return false
	case a.Kind != Map:
		return slices.EqualFunc(a.Items, b.Items, o.Equal)
	}
	inA, inB := a.lookup(), b.lookup()
	for i, key := range a.Keys {
		if !o.equalAt(key, a.Items[i], inB(key)) {
			return false
		}
	}
	for i, key := range b.Keys {
		if inA(key) == nil && !o.equalAt(key, nil, b.Items[i]) {
			return false
		}
	}
	return true
}

// Prune returns v without the optional keys that say nothing, among the keys of the Map at path.
func (o Optional) Prune(v *Value, path ...string) *Value {
	parent := v.Get(path...)
	for _, key := range o {
		if item := parent.Get(key); item != nil && o.void(item) {
			parent = parent.With(nil, key)
			v = v.With(parent, path...)
		}
	}
	return v
}

// JSON returns the value in compact form.
func (v *Value) JSON() []byte {
	var out bytes.Buffer
	v.writeJSON(&out)
	return out.Bytes()
}

func (v *Value) writeJSON(out *bytes.Buffer) {
	switch {
	case v == nil || v.Kind == Null:
		out.WriteString("null")
	case v.Kind == Literal:
		out.WriteString(v.Text)
	case v.Kind == String:
		writeQuoted(out, v.Text)
	default:
		out.WriteByte(brackets(v)[0])
		for i, item := range v.Items {
			if i > 0 {
				out.WriteByte(',')
			}
			if v.Kind == Map {
				writeQuoted(out, v.Keys[i])
				out.WriteByte(':')
			}
			item.writeJSON(out)
		}
		out.WriteByte(brackets(v)[1])
	}
}

func brackets(v *Value) string {
	if v.Kind == Map {
		return "{}"
	}
	return "[]"
}

// ParseValue reads one JSON value.
func ParseValue(text []byte) (*Value, error) {
	if !json.Valid(text) {
		return nil, json.Unmarshal(text, new(any))
	}
	var root node
	err := (&jsonReader{text: string(text)}).read(&root, 0)
	return root.value, err
}

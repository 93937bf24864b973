package inject

import (
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// An Operation is one step of a JSON Patch (RFC 6902).
type Operation struct {
	// Op is add, replace or remove.
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// A Patch is a JSON Patch. Its paths start at the object that it was made for.
type Patch []Operation

// JSON returns the encoded patch, or nil if it is empty.
func (p Patch) JSON() []byte {
	if len(p) == 0 {
		return nil
	}
	size := 0
	for _, operation := range p {
		size += len(operation.Path) + len(operation.Value) + len(`,{"op":"replace","path":"","value":}`)
	}
	// The values are JSON already, and json.Marshal would scan them all again.
	out := append(make([]byte, 0, size), '[')
	for _, operation := range p {
		out = appendString(append(out, `{"op":`...), operation.Op)
		out = appendString(append(out, `,"path":`...), operation.Path)
		if operation.Value != nil {
			out = append(append(out, `,"value":`...), operation.Value...)
		}
		out = append(out, '}', ',')
	}
	out[len(out)-1] = ']'
	return out
}

// Apply returns the JSON document with the patch applied.
func (p Patch) Apply(document []byte) ([]byte, error) {
	if len(p) == 0 {
		return document, nil
	}
	decoded, err := jsonpatch.DecodePatch(p.JSON())
	if err != nil {
		return nil, err
	}
	return decoded.Apply(document)
}

func add(path string, value any) Operation {
	return Operation{Op: "add", Path: path, Value: encode(value)}
}

func replace(path string, value any) Operation {
	return Operation{Op: "replace", Path: path, Value: encode(value)}
}

func remove(path string) Operation { return Operation{Op: "remove", Path: path} }

// member returns the JSON Pointer to a key of the object at path.
func member(path, key string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

// encode is for this package's own values, which always have a JSON form.
func encode(value any) json.RawMessage {
	switch typed := value.(type) {
	case json.RawMessage:
		return typed
	case string:
		return appendString(make([]byte, 0, len(typed)+len(`""`)), typed)
	}
	return marshal(value)
}

// appendString appends text as JSON. Nearly all of it needs no escapes, and so no encoder.
func appendString(out []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return append(out, marshal(text)...)
		}
	}
	return append(append(append(out, '"'), text...), '"')
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encoding a %T: %v", value, err))
	}
	return text
}

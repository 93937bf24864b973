package yamledit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Patch returns v after one JSON Patch operation: add, replace or remove. Untouched parts are shared with v.
func (v *Value) Patch(op, pointer string, operand []byte) (*Value, error) {
	var item *Value
	switch op {
	case "add", "replace":
		var err error
		if item, err = ParseValue(operand); err != nil {
			return nil, fmt.Errorf("%s %s: %w", op, pointer, err)
		}
	case "remove":
	default:
		return nil, fmt.Errorf("%s %s: unsupported operation", op, pointer)
	}
	result, ok := v.patch(op, strings.Split(pointer, "/")[1:], item)
	if !ok {
		return nil, fmt.Errorf("%s %s: no such place", op, pointer)
	}
	return result, nil
}

func (v *Value) patch(op string, path []string, item *Value) (result *Value, ok bool) {
	if len(path) == 0 {
		return item, v != nil || op == "add"
	}
	if v.Is(Map) {
		key := strings.ReplaceAll(strings.ReplaceAll(path[0], "~1", "/"), "~0", "~")
		item, ok = v.Get(key).patch(op, path[1:], item)
		return v.With(item, key), ok
	}
	if !v.Is(List) {
		return nil, false
	}
	i, err := strconv.Atoi(path[0])
	if path[0] == "-" {
		i, err = len(v.Items), nil
	}
	inserts := op == "add" && len(path) == 1
	if err != nil || i < 0 || i > len(v.Items) || i == len(v.Items) && !inserts {
		return nil, false
	}
	items := slices.Clone(v.Items)
	if inserts {
		return &Value{Kind: List, Items: slices.Insert(items, i, item)}, true
	}
	if items[i], ok = items[i].patch(op, path[1:], item); items[i] == nil {
		items = slices.Delete(items, i, i+1)
	}
	return &Value{Kind: List, Items: items}, ok
}

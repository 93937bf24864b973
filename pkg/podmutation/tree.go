package podmutation

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/linkerd/pkg/inject"
)

// An object is decoded JSON. Pods stay in this form, so that fields newer than our libraries survive.
type object = map[string]any

func decodeObject(text []byte) (object, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree object
	if err := decoder.Decode(&tree); err != nil || tree == nil {
		return nil, errors.New("not a JSON object")
	}
	return tree, nil
}

func child(parent object, name string) object {
	member, _ := parent[name].(object)
	return member
}

func items(parent object, name string) []any {
	list, _ := parent[name].([]any)
	return list
}

func nameOf(item any) string {
	fields, _ := item.(object)
	name, _ := fields["name"].(string)
	return name
}

func isZero(value any) bool {
	list, isList := value.([]any)
	return value == nil || value == "" || value == false || value == json.Number("0") || isList && len(list) == 0
}

func clone[T any](value T) T {
	var copied any = value
	switch original := copied.(type) {
	case object:
		fields := make(object, len(original))
		for name, member := range original {
			fields[name] = clone(member)
		}
		copied = fields
	case []any:
		list := make([]any, len(original))
		for i := range original {
			list[i] = clone(original[i])
		}
		copied = list
	}
	result, _ := copied.(T)
	return result
}

func pointer(path, name string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
}

func indexed(path string, index int) string { return path + "/" + strconv.Itoa(index) }

// A differ gathers the operations that turn one tree into another.
type differ struct {
	patch inject.Patch
	err   error
}

func (d *differ) write(op, path string, value any) {
	text, err := json.Marshal(value)
	d.patch, d.err = append(d.patch, inject.Operation{Op: op, Path: path, Value: text}), errors.Join(d.err, err)
}

func (d *differ) compare(path string, before, after any) {
	oldFields, wasObject := before.(object)
	newFields, isObject := after.(object)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasObject && isObject:
		d.compareObjects(path, oldFields, newFields)
	case wasList && isList && len(oldList) > 0 && len(newList) >= len(oldList):
		for i := range oldList {
			d.compare(indexed(path, i), oldList[i], newList[i])
		}
		for _, item := range newList[len(oldList):] {
			d.write("add", path+"/-", item)
		}
	case !reflect.DeepEqual(before, after):
		d.write("replace", path, after)
	}
}

func (d *differ) compareObjects(path string, before, after object) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[name]; !kept {
			d.patch = append(d.patch, inject.Operation{Op: "remove", Path: pointer(path, name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[name]; existed {
			d.compare(pointer(path, name), old, after[name])
		} else {
			d.write("add", pointer(path, name), after[name])
		}
	}
}

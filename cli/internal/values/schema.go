package values

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/suggest"
)

// A Schema is the type of one chart's values.
type Schema struct {
	root reflect.Type
	// top holds the top-level values. Every command asks about them for each of its flags before it starts.
	top map[string]reflect.StructField
}

// SchemaOf returns the schema that the struct T describes.
func SchemaOf[T any]() Schema {
	root := reflect.TypeFor[T]()
	return Schema{root, fields(root)}
}

// Accepts reports whether a user of the CLI may set a top-level key.
func (s Schema) Accepts(key string) bool {
	field, ok := s.top[key]
	return ok && field.Tag.Get("cli") == ""
}

// Split checks what a user set, and returns the part that each schema accepts. The error names every bad key.
func Split(tree Tree, schemas ...Schema) ([]Tree, error) {
	known := map[string]reflect.StructField{}
	for _, schema := range schemas {
		for key, field := range schema.top {
			if _, seen := known[key]; !seen || schema.Accepts(key) {
				known[key] = field
			}
		}
	}
	c := &checker{fromUser: true, schemas: schemas}
	for _, schema := range schemas {
		c.paths = append(c.paths, paths("", schema.root)...)
	}
	checked := c.object("", tree, known)
	parts := make([]Tree, len(schemas))
	for i, schema := range schemas {
		parts[i] = Merge(checked)
		maps.DeleteFunc(parts[i], func(key string, _ any) bool { return !schema.Accepts(key) })
	}
	return parts, errors.Join(c.problems...)
}

// Check returns stored choices in their canonical form, or what is wrong with them.
func (s Schema) Check(tree Tree) (Tree, error) {
	c := &checker{paths: paths("", s.root), schemas: []Schema{s}}
	checked := c.object("", tree, s.top)
	return checked, errors.Join(c.problems...)
}

// CheckPath reports a dotted path that leads to no value of any of the schemas, nor to an entry in one.
func CheckPath(path string, schemas ...Schema) error {
	var known []string
	for _, schema := range schemas {
		t, rest := schema.root, path
		for found := true; found; {
			if rest == "" || t.Kind() == reflect.Map {
				return nil
			}
			var key string
			var field reflect.StructField
			if key, rest, _ = strings.Cut(rest, "."); t.Kind() != reflect.Struct {
				break
			}
			field, found = fields(t)[key]
			t = field.Type
		}
		known = append(known, paths("", schema.root)...)
	}
	return fmt.Errorf("%s: %s", path, noSuchValue(nearestPath(path, known)))
}

// fields returns a struct's values by key, those of embedded structs included.
func fields(t reflect.Type) map[string]reflect.StructField {
	byKey := map[string]reflect.StructField{}
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && key == "" && field.Type.Kind() == reflect.Struct:
			maps.Copy(byKey, fields(field.Type))
		case key != "" && key != "-" && field.Tag.Get("values") != "-":
			byKey[key] = field
		}
	}
	return byKey
}

func paths(prefix string, t reflect.Type) []string {
	var all []string
	for key, field := range fields(t) {
		if field.Tag.Get("cli") != "" {
			continue
		}
		all = append(all, prefix+key)
		if field.Type.Kind() == reflect.Struct {
			all = append(all, paths(prefix+key+".", field.Type)...)
		}
	}
	slices.Sort(all)
	return all
}

type checker struct {
	fromUser bool
	paths    []string
	schemas  []Schema
	problems []error
}

func (c *checker) failf(path, format string, args ...any) any {
	c.problems = append(c.problems, fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...)))
	return nil
}

func (c *checker) object(prefix string, tree Tree, known map[string]reflect.StructField) Tree {
	checked := Tree{}
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		field, ok := known[key]
		switch {
		case !ok:
			if !c.refuseUpstream(prefix+key, tree[key]) {
				c.failf(prefix+key, "%s", noSuchValue(c.nearest(prefix, key, known)))
			}
		case c.fromUser && field.Tag.Get("cli") != "":
			c.failf(prefix+key, "not a value to set here; %s", field.Tag.Get("cli"))
		case tree[key] != nil:
			checked[key] = c.value(prefix+key, tree[key], field.Type, field.Tag)
		}
	}
	return checked
}

// nearest looks for the key at another depth, then among its siblings, then for a misspelling at another depth. It may find none.
func (c *checker) nearest(prefix, key string, siblings map[string]reflect.StructField) string {
	for _, path := range c.paths {
		if strings.HasPrefix(path, prefix) && strings.HasSuffix(strings.ToLower(path), "."+strings.ToLower(key)) {
			return path
		}
	}
	candidates := slices.DeleteFunc(slices.Sorted(maps.Keys(siblings)), func(sibling string) bool {
		return siblings[sibling].Tag.Get("cli") != ""
	})
	if near := suggest.Near(key, candidates); near != "" {
		return prefix + near
	}
	return nearestPath(prefix+key, c.paths)
}

// nearestPath returns the closest of the paths whose last key is near that of path. Shared parents would make any two look alike.
func nearestPath(path string, known []string) string {
	lastKey := func(path string) string { return path[strings.LastIndex(path, ".")+1:] }
	return suggest.Nearest(path, slices.DeleteFunc(slices.Clone(known), func(other string) bool {
		return suggest.Near(lastKey(path), []string{lastKey(other)}) == ""
	}))
}

func noSuchValue(nearest string) string {
	if nearest == "" {
		return "no such value; docs/reference/values.md lists them all"
	}
	return "no such value; the nearest is " + nearest
}

func (c *checker) value(path string, value any, t reflect.Type, tag reflect.StructTag) any {
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return Plain(value)
	case reflect.TypeFor[metav1.Duration]():
		return c.text(path, value, `format:"duration"`)
	case reflect.TypeFor[resource.Quantity]():
		return c.text(path, value, `format:"quantity"`)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.value(path, value, t.Elem(), tag)
	case reflect.Struct, reflect.Map:
		tree, ok := value.(Tree)
		if !ok {
			return c.failf(path, "want a mapping, got %s", describe(value))
		}
		if t.Kind() == reflect.Struct {
			return c.object(path+".", tree, fields(t))
		}
		return c.entries(path, tree, t.Elem(), tag)
	case reflect.Slice:
		list, ok := value.([]any)
		if !ok {
			return c.failf(path, "want a list (with --set, write {a,b}), got %s", describe(value))
		}
		checked := make([]any, len(list))
		for i, item := range list {
			checked[i] = c.value(fmt.Sprintf("%s[%d]", path, i), item, t.Elem(), tag)
		}
		return checked
	case reflect.String:
		return c.text(path, value, tag)
	case reflect.Bool:
		if flag, ok := Plain(value).(bool); ok {
			return flag
		}
		return c.failf(path, "want true or false, got %s", describe(value))
	default:
		return c.number(path, value, tag)
	}
}

// entries checks a map of labels or annotations. A null stays, to remove a default entry.
func (c *checker) entries(path string, tree Tree, t reflect.Type, tag reflect.StructTag) Tree {
	checked := Tree{}
	for _, key := range slices.Sorted(maps.Keys(tree)) {
		if problems := validation.IsQualifiedName(strings.ToLower(key)); len(problems) > 0 {
			c.failf(path, "%q is not a valid key: %s", key, problems[0])
		}
		if checked[key] = nil; tree[key] != nil {
			checked[key] = c.value(path+"."+key, tree[key], t, tag)
		}
	}
	return checked
}

func (c *checker) text(path string, value any, tag reflect.StructTag) any {
	var text string
	switch value := value.(type) {
	case string:
		text = value
	case literal:
		text = value.text
	case int64, bool:
		text = fmt.Sprint(value)
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	case []any:
		return c.commaList(path, value, tag)
	default:
		return c.failf(path, "want text, got %s", describe(value))
	}
	if enum, ok := tag.Lookup("enum"); ok && !slices.Contains(strings.Split(enum, ","), text) {
		return c.failf(path, "%s is not one of %s", quote(text), strings.ReplaceAll(strings.TrimPrefix(enum, ","), ",", ", "))
	}
	format, optional := strings.CutSuffix(tag.Get("format"), ",optional")
	if text != "" || !optional {
		if err := checkFormat(format, text); err != nil {
			return c.failf(path, "%v", err)
		}
	}
	return text
}

// isCommaList reports a format of several entries, which a user may also write as a list.
func isCommaList(format string) bool { return format == "ports" || format == "cidrs" }

func (c *checker) commaList(path string, list []any, tag reflect.StructTag) any {
	if !isCommaList(strings.TrimSuffix(tag.Get("format"), ",optional")) {
		return c.failf(path, "want text, got a list")
	}
	entries := make([]string, len(list))
	for i, item := range list {
		var ok bool
		if entries[i], ok = c.text(fmt.Sprintf("%s[%d]", path, i), item, "").(string); !ok {
			return nil
		}
	}
	return c.text(path, strings.Join(entries, ","), tag)
}

func (c *checker) number(path string, value any, tag reflect.StructTag) any {
	number, ok := Plain(value).(int64)
	if text, quoted := value.(string); quoted {
		// Only the plain spelling is taken, as "010" is ten to some tools and eight to others.
		number, _ = strconv.ParseInt(text, 10, 64)
		ok = strconv.FormatInt(number, 10) == text
	}
	if !ok {
		return c.failf(path, "want a whole number, got %s", describe(value))
	}
	if low, high, bounded := bounds(tag); bounded && (number < low || number > high) {
		return c.failf(path, "%d is not between %d and %d", number, low, high)
	}
	return number
}

func bounds(tag reflect.StructTag) (low, high int64, ok bool) {
	_, err := fmt.Sscanf(tag.Get("range"), "%d,%d", &low, &high)
	return low, high, err == nil
}

// Plain returns a value as JSON would hold it, with whole numbers as int64.
func Plain(value any) any {
	switch value := value.(type) {
	case literal:
		switch value.value.(type) {
		case bool, int, float64:
			return Plain(value.value)
		}
		return value.text
	case int:
		return int64(value)
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1<<53 {
			return int64(value)
		}
	case Tree:
		tree := make(Tree, len(value))
		for key, entry := range value {
			tree[key] = Plain(entry)
		}
		return tree
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = Plain(item)
		}
		return list
	}
	return value
}

func describe(value any) string {
	switch value := Plain(value).(type) {
	case nil:
		return "nothing"
	case Tree:
		return "a mapping"
	case []any:
		return "a list"
	case string:
		return "the text " + quote(value)
	default:
		return fmt.Sprint(value)
	}
}

// quote shortens text for a message, and hides PEM, which may be a key given in the wrong place.
func quote(text string) string {
	if strings.Contains(text, "-----BEGIN") {
		return "(PEM)"
	}
	return fmt.Sprintf("%.100q", text)
}

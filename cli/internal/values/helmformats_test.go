package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/test/golden"
)

// formatsOf returns what testdata/formats.tpl checks in a value: a tree for a struct, the bounds of a number, or a format's name.
// It returns nil for a value that the JSON Schema checks in full.
func formatsOf(t reflect.Type, tag reflect.StructTag) any {
	format := tag.Get("format")
	switch {
	case t == reflect.TypeFor[metav1.Duration]():
		return "duration"
	case t.Kind() == reflect.Struct:
		tree := Tree{}
		for key, field := range fields(t) {
			if formats := formatsOf(field.Type, field.Tag); formats != nil {
				tree[key] = formats
			}
		}
		if len(tree) > 0 {
			return tree
		}
	case t.Kind() == reflect.Map:
		return "entries:" + format
	case t.Kind() == reflect.Slice && format != "":
		return "items:" + format
	case format != "":
		return format
	}
	if low, high, bounded := bounds(tag); bounded {
		return []int64{low, high}
	}
	return nil
}

// A chart can use no file of another, so each gets its own copy of the checks, with its own table.
func TestHelmFormatsAreCurrent(t *testing.T) {
	checks, err := os.ReadFile("testdata/formats.tpl")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range chartTable() {
		formats, _ := formatsOf(c.schema.root, "").(Tree)
		var table strings.Builder
		for _, key := range slices.Sorted(maps.Keys(formats)) {
			text, err := json.Marshal(formats[key])
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintf(&table, "%s: %s\n", key, text)
		}
		text := "{{/* Code generated from cli/internal/values. DO NOT EDIT. */}}\n\n{{- define \"CHART.formats\" }}\n" +
			table.String() + "{{- end }}\n\n" + string(checks)
		golden.Equal(t, c.path("templates/_formats.tpl"), strings.ReplaceAll(text, "CHART", strings.TrimPrefix(c.chart, "control-")))
	}
}

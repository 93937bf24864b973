package compat_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"testing"

	"example.com/linkerd/charts"
)

type schema struct {
	Type                 any
	Enum                 []any
	Properties           map[string]schema
	Items                *schema
	AdditionalProperties json.RawMessage
}

// The CLI and Helm both accept exactly what a chart's schema allows. Defaults are no promise: they follow the release.
func TestValues(t *testing.T) {
	t.Parallel()
	var facts []string
	for _, file := range must(fs.Glob(charts.FS, "*/values.schema.json"))(t) {
		var root schema
		noError(t, json.Unmarshal(must(charts.FS.ReadFile(file))(t), &root))
		for name, value := range root.Properties {
			facts = append(facts, value.facts(path.Dir(file)+": "+name)...)
		}
	}
	hold(t, "values", facts)
}

func (s schema) facts(key string) (facts []string) {
	kinds, isList := s.Type.([]any)
	if !isList {
		kinds = []any{s.Type}
	}
	for _, kind := range kinds {
		facts = append(facts, fmt.Sprintf("%s %v", key, kind))
	}
	for _, choice := range s.Enum {
		facts = append(facts, fmt.Sprintf("%s = %#v", key, choice))
	}
	for name, value := range s.Properties {
		facts = append(facts, value.facts(key+"."+name)...)
	}
	if s.Items != nil {
		facts = append(facts, s.Items.facts(key+"[]")...)
	}
	// additionalProperties is a schema for a mapping with free keys, and otherwise a boolean.
	var entry schema
	if json.Unmarshal(s.AdditionalProperties, &entry) == nil {
		facts = append(facts, entry.facts(key+".*")...)
	}
	return facts
}

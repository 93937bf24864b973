package injectfile

import (
	"fmt"
	"strings"

	"example.com/linkerd/cli/internal/yamledit"
)

// maxNested bounds the pod templates that are named for one object.
const maxNested = 10

// nestedTemplates returns the paths of the pod templates, in an object of an unknown kind, whose opt-in satisfies matches.
func (o *object) nestedTemplates(matches func(value string, set bool) bool) (paths []string) {
	var steps []any
	var walk func(v *yamledit.Value, key string)
	walk = func(v *yamledit.Value, key string) {
		if len(steps) > 0 && isTemplate(v, key) {
			if matches(injectValue(metadataOf(v))) {
				paths = append(paths, fieldPath(steps))
			}
			return
		}
		for i := 0; i < len(v.Items) && len(paths) < maxNested; i++ {
			var step any = i
			if v.Is(yamledit.Map) {
				key, step = v.Keys[i], v.Keys[i]
			}
			if len(steps) > 0 || key != "status" {
				steps = append(steps, step)
				walk(v.Items[i], key)
				steps = steps[:len(steps)-1]
			}
		}
	}
	walk(o.value, "")
	return paths
}

// isTemplate tells a pod template from text that only looks like one, such as a schema or a policy's pattern.
func isTemplate(v *yamledit.Value, key string) bool {
	return v.Get("spec", "containers").Is(yamledit.List) && (strings.Contains(strings.ToLower(key), "template") || v.Get("metadata") != nil)
}

func fieldPath(steps []any) string {
	var path strings.Builder
	for _, step := range steps {
		if index, isIndex := step.(int); isIndex {
			fmt.Fprintf(&path, "[%d]", index)
		} else {
			fmt.Fprintf(&path, ".%s", step)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

package podmutation

import (
	"reflect"
	"slices"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

func indexNamed(list []any, name string) int {
	return slices.IndexFunc(list, func(item any) bool { return nameOf(item) == name })
}

// keepMeshWorking corrects what the templates did to a meshed pod's spec, where traffic redirection would make it harmful.
func (m *merger) keepMeshWorking(before, after object) {
	inits := items(after, "initContainers")
	classic := indexNamed(items(after, "containers"), inject.ProxyContainerName) >= 0
	if !classic && indexNamed(inits, inject.ProxyContainerName) < 0 {
		return
	}
	if after["hostNetwork"] == true && before["hostNetwork"] != true {
		if delete(after, "hostNetwork"); before["hostNetwork"] != nil {
			after["hostNetwork"] = before["hostNetwork"]
		}
		m.warnings = append(m.warnings, "a PodMutation's hostNetwork is not applied, as the pod's proxy would capture the node's traffic")
	}
	// Between redirection and the start of a classic sidecar there is no network.
	if at := indexNamed(inits, names.InitContainer); classic && at >= 0 && !reflect.DeepEqual(inits, items(before, "initContainers")) {
		after["initContainers"] = slices.Concat(inits[:at], inits[at+1:], inits[at:at+1])
	}
}

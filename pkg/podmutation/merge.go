package podmutation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A merger applies mutations to one pod.
type merger struct {
	strategy strategy
	// current names the mutation being applied, and writes are the paths that each has set so far.
	current  string
	writes   []write
	warnings []string
}

type write struct{ path, by string }

func (m *merger) wrote(path string) { m.writes = append(m.writes, write{path, m.current}) }

// contest reports whether the template wins over a different value, and warns if another mutation had set that.
func (m *merger) contest(path string) (wins, warned bool) {
	for _, earlier := range slices.Backward(m.writes) {
		if earlier.by != m.current && strings.HasPrefix(path+"/", earlier.path+"/") {
			winner := earlier.by
			if m.strategy.Overwrite {
				winner = m.current
			}
			m.warnings = append(m.warnings, fmt.Sprintf("PodMutations %s and %s disagree on %s; %s wins", earlier.by, m.current, path, winner))
			return m.strategy.Overwrite, true
		}
	}
	return m.strategy.Overwrite, false
}

func (m *merger) set(into object, name, path string, value any) {
	into[name] = clone(value)
	m.wrote(path)
}

// mergeObject merges template into an object that is called, or is an item of the list called, parent.
func (m *merger) mergeObject(into, template object, parent, path string) {
	for _, name := range slices.Sorted(maps.Keys(template)) {
		if isAlternative(parent, name) && !m.makeRoom(into, parent, name, path) {
			continue
		}
		m.mergeField(into, name, pointer(path, name), template[name])
	}
}

// makeRoom reports whether the alternative called name may be set, and removes its rivals if so.
func (m *merger) makeRoom(into object, parent, name, path string) bool {
	for _, rival := range slices.Sorted(maps.Keys(into)) {
		if rival == name || !isAlternative(parent, rival) || isZero(into[rival]) {
			continue
		}
		wins, warned := m.contest(path)
		if !wins {
			// The template's mounts would silently get another kind of volume.
			if !warned && parent == "volumes" {
				m.warnings = append(m.warnings, fmt.Sprintf("PodMutation %s wants %s for volume %q, and the pod's own %s is kept", m.current, name, nameOf(into), rival))
			}
			return false
		}
		delete(into, rival)
	}
	return true
}

func (m *merger) mergeField(into object, name, path string, value any) {
	fields, isObject := value.(object)
	list, isList := value.([]any)
	switch {
	case isObject && name == "spec":
		m.mergeSpec(into, path, fields)
	case isObject && child(into, name) != nil && !isIndivisible(name):
		m.mergeObject(child(into, name), fields, name, path)
	case isList && len(items(into, name)) == 0:
		if len(list) > 0 {
			m.set(into, name, path, list)
		}
	case isList && m.strategy.Append:
		into[name] = m.appendItems(items(into, name), list, name, path)
	case into[name] == nil:
		m.set(into, name, path, value)
	case same(into[name], value):
	default:
		if wins, _ := m.contest(path); wins {
			m.set(into, name, path, value)
		}
	}
}

func (m *merger) appendItems(list, template []any, name, path string) []any {
	if isSequence(name) {
		for start := 0; start+len(template) <= len(list); start++ {
			if same(list[start:start+len(template)], template) {
				return list
			}
		}
		return append(list, template...)
	}
	for _, item := range template {
		fields, _ := item.(object)
		if index := find(list, item, mergeKeys[name]); index < 0 {
			m.wrote(indexed(path, len(list)))
			list = append(list, clone(item))
		} else if existing, ok := list[index].(object); ok && mergeKeys[name] != nil {
			m.mergeObject(existing, fields, name, indexed(path, index))
		}
	}
	return list
}

// find returns the last item with the same keys, which is the one in force, or the last that is the same if there are no keys.
func find(list []any, item any, keys []string) int {
	fields, _ := item.(object)
	id := identify(fields, keys)
	for i, candidate := range slices.Backward(list) {
		other, _ := candidate.(object)
		if keys == nil && same(candidate, item) || keys != nil && identify(other, keys) == id {
			return i
		}
	}
	return -1
}

// mergeSpec treats apart the three lists that hold the sidecar.
func (m *merger) mergeSpec(pod object, path string, template object) {
	if child(pod, "spec") == nil {
		pod["spec"] = object{}
	}
	spec, rest := child(pod, "spec"), maps.Clone(template)
	for _, name := range []string{"initContainers", "containers", "volumes"} {
		list, given := template[name].([]any)
		delete(rest, name)
		own := slices.DeleteFunc(slices.Clone(list), func(item any) bool { return m.adjust(spec, path, name, item) })
		// An empty list clears the pod's, but a pod cannot do without containers.
		if len(own) == 0 && (!given || len(list) > 0 || name == "containers") {
			continue
		}
		if !m.strategy.Append {
			if !m.strategy.Overwrite && !slices.ContainsFunc(items(spec, name), func(item any) bool { return !isSidecars(item) }) {
				// But for the sidecar the list is unset.
				if len(own) > 0 {
					spec[name] = m.appendItems(items(spec, name), own, name, pointer(path, name))
				}
				continue
			}
			own = keepSidecar(items(spec, name), own)
		}
		m.mergeField(spec, name, pointer(path, name), own)
	}
	m.mergeObject(spec, rest, "spec", path)
}

// adjust merges a template's item into the pod's item of that name where adding or replacing would break the pod,
// and reports whether that is all there is to do with it.
func (m *merger) adjust(spec object, path, name string, item any) bool {
	fields, _ := item.(object)
	partial := name != "volumes" && isZero(fields["image"])
	// A pod's container names are unique across both of its lists.
	lists := []string{"initContainers", "containers"}
	if name == "volumes" {
		lists = []string{name}
	}
	for _, list := range lists {
		index := find(items(spec, list), item, mergeKeys[list])
		if index < 0 || !partial && list == name && !isSidecars(item) {
			continue
		}
		existing, _ := items(spec, list)[index].(object)
		strategy := m.strategy
		// The proxy cannot run without its own variables and mounts.
		m.strategy.Append = strategy.Append || isSidecars(item)
		m.mergeObject(existing, fields, list, indexed(pointer(path, list), index))
		m.strategy = strategy
		return true
	}
	return partial
}

// keepSidecar returns replacement with the sidecar's items of list before and after it, as they were.
func keepSidecar(list, replacement []any) []any {
	lead := slices.IndexFunc(list, func(item any) bool { return !isSidecars(item) })
	if lead < 0 {
		lead = len(list)
	}
	trailing := slices.DeleteFunc(slices.Clone(list[lead:]), func(item any) bool { return !isSidecars(item) })
	return append(append(append([]any{}, list[:lead]...), replacement...), trailing...)
}

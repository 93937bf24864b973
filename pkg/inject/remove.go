package inject

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"example.com/linkerd/internal/names"
)

// Remove returns the patch that undoes [Injector.Inject] and [Annotate] on a pod, a pod template or a namespace.
// It also takes off a linkerd.io/inject annotation that asks for a proxy. All else that the user wrote stays.
func Remove(object []byte) (Patch, error) {
	p, err := decodePod(object)
	if err != nil {
		return nil, err
	}
	record, meshed := readUndo(p.Metadata.Annotations), p.Spec.hasSidecarPart()
	patch := record.restoreMetadata(object, p.Metadata, meshed)
	if !meshed {
		return patch, nil
	}
	return slices.Concat(patch,
		removeItems(record, pathInitContainers, p.Spec.InitContainers, record.injected),
		removeItems(record, pathContainers, p.Spec.Containers, record.injected),
		removeItems(record, pathVolumes, p.Spec.Volumes, func(volume named) bool { return isOurVolume(volume.Name) }),
	), nil
}

// hasSidecarPart is also true of a pod whose proxy was deleted by hand, as the init container alone cuts off its network.
func (s *podSpec) hasSidecarPart() bool {
	return s.has(ProxyContainerName) || s.has(names.InitContainer) || s.has(names.ValidatorContainer)
}

// injected reports whether injection added the container.
func (u undo) injected(c container) bool {
	return c.Name == ProxyContainerName || c.Name == names.InitContainer || c.Name == names.ValidatorContainer ||
		c.Name == names.DebugContainer && !u.OwnDebug
}

func (u undo) restoreMetadata(object []byte, meta *metadata, meshed bool) Patch {
	annotations := u.restoreMembers(pathAnnotations, meta.Annotations, u.Annotations, func(key, value string) bool {
		return key == names.Inject && (value == enabled || value == ingress) ||
			key == annotationUndo || meshed && isMarker(key) || slices.Contains(u.Added, key)
	})
	labels := u.restoreMembers(pathLabels, meta.Labels, u.Labels, func(key, _ string) bool { return meshed && isMeshLabel(key) })
	patch := slices.Concat(annotations, labels)

	var fields, members map[string]json.RawMessage
	if len(patch) == 0 || json.Unmarshal(object, &fields) != nil || json.Unmarshal(fields["metadata"], &members) != nil {
		return patch
	}
	for key := range members {
		if !slices.ContainsFunc(patch, func(o Operation) bool { return o.Op == "remove" && o.Path == member(pathMetadata, key) }) {
			return patch
		}
	}
	return Patch{u.clear(pathMetadata)}
}

// restoreMembers gives each key of the map at path its earlier value, or removes it if injection added it.
func (u undo) restoreMembers(path string, values, earlier map[string]string, added func(key, value string) bool) (patch Patch) {
	removed := 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if old, ok := earlier[key]; ok {
			if old != values[key] {
				patch = append(patch, replace(member(path, key), old))
			}
		} else if added(key, values[key]) {
			patch, removed = append(patch, remove(member(path, key))), removed+1
		}
	}
	if removed > 0 && removed == len(values) {
		return Patch{u.clear(path)}
	}
	return patch
}

func removeItems[T any](u undo, path string, list []T, added func(T) bool) (patch Patch) {
	for i, item := range slices.Backward(list) {
		if added(item) {
			patch = append(patch, remove(path+"/"+strconv.Itoa(i)))
		}
	}
	if len(patch) > 0 && len(patch) == len(list) {
		return Patch{u.clear(path)}
	}
	return patch
}

// clear empties a field that holds only what injection added: as the user had written it, or else by leaving it out.
func (u undo) clear(path string) Operation {
	if empty := emptyForm(u.Empty[path]); empty != nil {
		return replace(path, empty)
	}
	return remove(path)
}

package yamledit

import "slices"

// planList pairs the items that are written with those that are wanted, keeping their order.
func (e *editor) planList(n *node, want *Value) plan {
	if len(n.entries) == len(want.Items) {
		return plan{wanted: want.Items}
	}
	changes := plan{wanted: make([]*Value, len(n.entries))}
	next := 0
	for i, item := range n.entries {
		have, rest := item.value.value, want.Items[next:]
		// The very same value comes first, as it tells apart items that are alike.
		skipped := slices.Index(rest, have)
		if skipped < 0 {
			skipped = slices.IndexFunc(rest, func(other *Value) bool {
				return e.sameItem(have, other) && !slices.Contains(n.value.Items[i+1:], other)
			})
		}
		if skipped < 0 {
			continue
		}
		for _, added := range rest[:skipped] {
			changes.add(i, member{value: added})
		}
		changes.wanted[i], next = rest[skipped], next+skipped+1
	}
	for _, added := range want.Items[next:] {
		changes.add(len(n.entries), member{value: added})
	}
	return changes
}

// sameItem goes by name where there is one, as for containers and volumes.
func (e *editor) sameItem(a, b *Value) bool {
	name := a.Get("name").String()
	return name != "" && name == b.Get("name").String() || e.Equal(a, b)
}

// planMap gives each wanted key to the last entry that supplies it, as that is the one that counts.
func (e *editor) planMap(n *node, want *Value) plan {
	changes := plan{wanted: make([]*Value, len(n.entries))}
	wanted := want.lookup()
	supplied := make(map[string]bool, len(n.entries))
	for i, item := range slices.Backward(n.entries) {
		switch value := wanted(item.name); {
		case item.merge:
			changes.wanted[i] = e.planMerge(item.value, wanted, supplied)
		case supplied[item.name]:
			changes.wanted[i] = item.value.value
		case value != nil:
			changes.wanted[i], supplied[item.name] = value, true
		case e.outlivesContent(place{n, item}):
			changes.wanted[i], supplied[item.name] = emptied(item.value.value), true
		}
	}
	for i, key := range want.Keys {
		if !supplied[key] && !e.equalAt(key, nil, want.Items[i]) {
			changes.add(e.position(n, changes, key), member{key, want.Items[i]})
		}
	}
	return changes
}

func emptied(v *Value) *Value { return &Value{Kind: v.Kind} }

// planMerge returns the value for a merge key, and marks the keys that it will supply.
func (e *editor) planMerge(source *node, wanted func(string) *Value, supplied map[string]bool) *Value {
	if source.value.Kind == List {
		parts := &Value{Kind: List, Items: make([]*Value, len(source.entries))}
		for i, item := range source.entries {
			parts.Items[i] = e.planMerge(item.value, wanted, supplied)
		}
		return parts
	}
	// An alias can stay if its anchor has changed just as this map should.
	result := e.anchors[source.alias]
	if !result.Is(Map) || !e.brings(result, source.value, wanted, supplied) {
		members := newMapBuilder(len(source.value.Keys))
		for i, key := range source.value.Keys {
			switch value := wanted(key); {
			case supplied[key]:
				members.set(key, source.value.Items[i])
			case value != nil:
				members.set(key, value)
			}
		}
		result = members.Value
	}
	for _, key := range result.Keys {
		supplied[key] = true
	}
	return result
}

// brings reports whether a merge source that changes from old to source gives a map the values it wants.
func (e *editor) brings(source, old *Value, wanted func(string) *Value, supplied map[string]bool) bool {
	has := source.lookup()
	return !slices.ContainsFunc(slices.Concat(source.Keys, old.Keys), func(key string) bool {
		return !supplied[key] && !e.equalAt(key, has(key), wanted(key))
	})
}

// position returns the entry before which a new key goes: after any merge key, and otherwise in kubectl's alphabetical order.
func (e *editor) position(n *node, changes plan, key string) int {
	position := len(n.entries)
	for i, item := range slices.Backward(n.entries) {
		if item.merge {
			break
		}
		_, startsLine := indentBefore(e.text, item.start)
		// In brackets a key goes first, as the last would need a comma on the line before.
		if changes.wanted[i] != nil && (n.style == styleFlow || startsLine && item.name > key) {
			position = i
		}
	}
	return position
}

package values

import (
	"encoding/json"
	"fmt"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// A Tree is a sparse set of values. Unlike a struct, it tells a choice from a default that equals it.
type Tree = map[string]any

// ToTree converts a struct, or JSON in a json.RawMessage, to a Tree.
func ToTree(value any) (Tree, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var tree Tree
	if err := utiljson.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	return Merge(tree), nil
}

// FromTree converts a checked Tree to its struct.
func FromTree[T any](tree Tree) (*T, error) {
	text, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	typed := new(T)
	if err := json.Unmarshal(text, typed); err != nil {
		return nil, fmt.Errorf("reading the values: %w", err)
	}
	return typed, nil
}

// Merge returns a new Tree in which each layer overrides those before it. Maps are merged and lists replaced.
func Merge(layers ...Tree) Tree {
	merged := Tree{}
	for _, layer := range layers {
		for key, value := range layer {
			if over, ok := value.(Tree); ok {
				under, _ := merged[key].(Tree)
				value = Merge(under, over)
			}
			merged[key] = value
		}
	}
	return merged
}

// Resolve lays choices over defaults. As in Helm, a null removes an entry.
func Resolve(defaults Tree, choices ...Tree) Tree {
	resolved := Merge(defaults, Merge(choices...))
	dropNulls(resolved)
	return resolved
}

func dropNulls(tree Tree) {
	for key, value := range tree {
		if branch, ok := value.(Tree); ok {
			dropNulls(branch)
		} else if value == nil {
			delete(tree, key)
		}
	}
}

// Set stores value under a dotted path.
func Set(tree Tree, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		tree[key] = value
		return
	}
	branch, ok := tree[key].(Tree)
	if !ok {
		branch = Tree{}
		tree[key] = branch
	}
	Set(branch, rest, value)
}

// Get returns the value under a dotted path.
func Get(tree Tree, path string) (any, bool) {
	key, rest, nested := strings.Cut(path, ".")
	value, ok := tree[key]
	if !nested {
		return value, ok
	}
	branch, _ := value.(Tree)
	return Get(branch, rest)
}

// Unset removes the value under a dotted path, whose last key may hold dots itself, and reports whether it was there.
func Unset(tree Tree, path string) bool {
	path = strings.ReplaceAll(path, `\.`, ".")
	if _, ok := tree[path]; ok {
		delete(tree, path)
		return true
	}
	key, rest, _ := strings.Cut(path, ".")
	branch, ok := tree[key].(Tree)
	if !ok || !Unset(branch, rest) {
		return false
	}
	if len(branch) == 0 {
		delete(tree, key)
	}
	return true
}

package lookup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/linkerd/internal/suggest"
)

// FileAccounts holds, for each namespace that some manifests have objects in, the ServiceAccounts that they define or run pods as.
type FileAccounts map[string][]string

// Add records a namespace, and the accounts whose names are not empty. Every namespace has the account "default".
func (f FileAccounts) Add(namespace string, accounts ...string) {
	for _, account := range append([]string{"default"}, accounts...) {
		if account != "" && !slices.Contains(f[namespace], account) {
			f[namespace] = append(f[namespace], account)
		}
	}
}

// Find returns nil if the manifests have a ServiceAccount or a namespace.
// A caller from a namespace of which they have nothing is usual, so that is missing only if it looks like a misspelling of one of theirs.
func (f FileAccounts) Find(object Object) *Missing {
	namespace := cmp.Or(object.Namespace, object.Name)
	accounts, known := f[namespace]
	if !known {
		if nearest := suggest.Near(namespace, slices.Sorted(maps.Keys(f))); nearest != "" && stem(nearest) != stem(namespace) {
			return &Missing{Object: Namespace(namespace), Nearest: nearest, FromFiles: true}
		}
		return nil
	}
	if object.IsNamespace() || slices.Contains(accounts, object.Name) {
		return nil
	}
	return &Missing{Object: object, Nearest: suggest.Near(object.Name, accounts), FromFiles: true}
}

// stem returns what sibling namespaces have in common, such as team-a and team-b, or app1 and app2.
func stem(namespace string) string {
	if dash := strings.LastIndexByte(namespace, '-'); dash >= 0 {
		return namespace[:dash]
	}
	return strings.TrimRight(namespace, "0123456789")
}

package values

import (
	"reflect"
	"slices"

	"example.com/linkerd/cli/internal/migrate/upstream"
)

// upstreamKeys returns the values of the upstream chart that the schemas replace.
func upstreamKeys(schemas ...Schema) upstream.Table {
	if slices.ContainsFunc(schemas, func(schema Schema) bool { return schema.root == reflect.TypeFor[CNI]() }) {
		return upstream.CNI()
	}
	return upstream.ControlPlane()
}

// refuseUpstream gives the counterpart of each upstream key at or below an unknown path, and reports whether the path is upstream's.
func (c *checker) refuseUpstream(path string, value any) bool {
	table := upstreamKeys(c.schemas...)
	if _, isKey := table.Find(path); !isKey && !table.IsParent(path) {
		return false
	}
	table.Walk(path, value, func(key upstream.Key, _ any) {
		if key.Status == "" {
			c.failf(key.Path, "no such value here; 'linkerd migrate values' converts a file of upstream Linkerd's")
			return
		}
		c.failf(key.Path, "no such value here, but a value of upstream Linkerd's chart; %s", key.Advice())
	})
	return true
}

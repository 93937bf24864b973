package bundle

import (
	"slices"
	"testing"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/internal/kinds"
)

func TestEveryKindIsCollected(t *testing.T) {
	all := sources(check.Options{Namespace: "linkerd", DataPlaneNamespace: "shop"})
	for _, kind := range kinds.All() {
		if !slices.ContainsFunc(all, func(s source) bool { return s.resource == kind.GroupVersionResource() && s.namespace == "shop" }) {
			t.Errorf("the bundle lacks the objects of %s", kind.ID)
		}
		if !slices.ContainsFunc(all, func(s source) bool { return slices.Contains(s.names, string(kind.ID)) }) {
			t.Errorf("the bundle lacks the CRD %s", kind.ID)
		}
	}
}

package inventory

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// holding returns a client of a server that has one object of a kind, shop/web, and the CRD of no other registered kind.
func holding(t *testing.T, kind kinds.Kind) *cluster.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		items := ""
		for _, other := range kinds.All() {
			if !strings.HasPrefix(r.URL.Path, "/apis/"+other.Group.Name+"/") || !strings.HasSuffix(r.URL.Path, "/"+other.Resource()) {
				continue
			}
			if other.ID != kind.ID {
				http.NotFound(w, r)
				return
			}
			items = `{"metadata": {"namespace": "shop", "name": "web"}}`
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": [%s]}`, items)
	}))
	t.Cleanup(server.Close)
	return &cluster.Client{Metadata: metadata.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}
}

func TestUninstallAndPruneSeeEveryInstalledKindAndNoOther(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds.All() {
		client, object := holding(t, kind), objects.Reference(kind.GroupVersionKind(), "shop", "web")
		user, err := UserObject(t.Context(), client, nil)
		if err != nil || strings.HasPrefix(user, objects.Describe(object)) != kind.Group.Installed {
			t.Errorf("%s: the CRDs are kept for %q, with the error %v", kind.ID, user, err)
		}
		if user, err := UserObject(t.Context(), client, objects.List{object}); err != nil || user != "" {
			t.Errorf("%s: an object that is being deleted keeps the CRDs: %q, %v", kind.ID, user, err)
		}
		surplus, err := Surplus(t.Context(), client, "shop", names.StageControlPlane, nil)
		if err != nil || surplus.Has(object) != kind.Group.Installed {
			t.Errorf("%s: prune found %v, with the error %v", kind.ID, surplus, err)
		}
	}
}

package catalog

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
)

// runCatalog starts with the whole cluster as its scope. Every list is empty, but that a list of Servers fails if listErr says so.
func runCatalog(t *testing.T, servers apiwatch.Interface, listErr func(namespace string) error) (*Catalog, *live.Value[*config.Setup]) {
	t.Helper()
	mesh, err := config.DefaultMesh("linkerd")
	if err != nil {
		t.Fatal(err)
	}
	settings, err := ParseSettings(mesh)
	if err != nil {
		t.Fatal(err)
	}
	api := func(resource, namespace string) cache.ListerWatcherWithContext {
		isServer := resource == string(kinds.Server)
		return &cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				if err := listErr(namespace); isServer && err != nil {
					return nil, err
				}
				return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil
			},
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
				if isServer && servers != nil {
					return servers, nil
				}
				return apiwatch.NewFake(), nil
			},
		}
	}
	c := New(t.Context(), Options{
		API: api, Settings: settings, Hub: &feed.Hub{}, Log: slog.New(slog.DiscardHandler), Clock: clock.RealClock{},
		Metrics: prometheus.NewRegistry(),
	})
	setup, latest := &live.Value[*config.Setup]{}, &live.Value[*Settings]{}
	setup.Set(&config.Setup{Scope: config.ScopeCluster})
	latest.Set(settings)
	go c.Run(t.Context(), setup, latest)
	synctest.Wait()
	return c, setup
}

func refused(c *Catalog) bool {
	synctest.Wait()
	return Read(c, nil, func(view View) bool { return view.Refused(kinds.Server, "shop") })
}

func TestTheOldScopeServesUntilTheNewOneHasEveryKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, setup := runCatalog(t, nil, func(namespace string) error {
			if namespace == "" {
				return nil
			}
			return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no binding yet"))
		})
		setup.Set(&config.Setup{Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"shop"}})
		if time.Sleep(5 * time.Second); refused(c) {
			t.Error("a binding that is a moment late made the Servers unreadable")
		}
		if time.Sleep(time.Minute); !refused(c) {
			t.Error("the old scope is still in use after a minute")
		}
	})
}

func TestAKindThatCannotBeListedDoesNotHoldUpTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := runCatalog(t, nil, func(string) error { return apierrors.NewInternalError(errors.New("conversion webhook failed")) })
		if time.Sleep(5 * time.Second); c.Synced() == nil {
			t.Error("the catalog did not wait for an error that might pass")
		}
		if time.Sleep(time.Minute); c.Synced() != nil || !refused(c) {
			t.Errorf("want the catalog synced and the kind refused, got %v and %v", c.Synced(), refused(c))
		}
	})
}

func TestAChangeOfStatusLeavesAnswersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := apiwatch.NewFake()
		c, _ := runCatalog(t, servers, func(string) error { return nil })
		computed := 0
		answer := feed.NewGroup(c.Hub(), func(tracker *feed.Tracker, _ string) int {
			computed++
			return Read(c, tracker, func(view View) int { return len(view.Objects(kinds.Server, "shop")) })
		}).Open("")
		for _, version := range []string{"2", "3"} {
			servers.Modify(&unstructured.Unstructured{Object: map[string]any{
				"metadata": map[string]any{"namespace": "shop", "name": "web", "resourceVersion": version},
				"spec":     map[string]any{"podSelector": map[string]any{}, "port": "http"}, "status": map[string]any{"seen": version},
			}})
			synctest.Wait()
			answer.Current()
		}
		stored := Read(c, nil, func(view View) *Stored { return view.Stored(kinds.Server, Key{Namespace: "shop", Name: "web"}) })
		if computed != 1 || string(stored.Status) != `{"seen":"3"}` {
			t.Errorf("the answer was computed %d times, and the status is %s", computed, stored.Status)
		}
	})
}

func TestDiscoveryAloneDoesNotMakeAKindAbsent(t *testing.T) {
	var listCode atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch code := int(listCode.Load()); {
		case r.URL.Path != "/apis/policy.linkerd.io/v1beta3/namespaces/shop/servers":
			w.WriteHeader(http.StatusNotFound)
		case code != http.StatusOK:
			w.WriteHeader(code)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(`{"apiVersion": "policy.linkerd.io/v1beta3", "kind": "ServerList", "items": []}`))
		}
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	api, err := ClusterAPI(client, kube.NewServed(client))
	if err != nil {
		t.Fatal(err)
	}
	// Each case has the API server's answers to a series of lists, and whether the kind is absent after the last.
	for _, c := range []struct {
		codes  []int32
		absent bool
	}{
		{[]int32{200}, false},
		{[]int32{503}, false},
		{[]int32{404}, true},
		{[]int32{403}, true},
		{[]int32{200, 403}, false},
		{[]int32{200, 404}, true},
		{[]int32{404, 503}, true},
	} {
		servers := api(string(kinds.Server), "shop")
		for _, code := range c.codes {
			listCode.Store(code)
			_, err = servers.ListWithContext(t.Context(), metav1.ListOptions{})
		}
		if errors.Is(err, store.ErrAbsent) != c.absent {
			t.Errorf("after %v, got the error %v; want absent to be %v", c.codes, err, c.absent)
		}
	}
}

package status

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
)

// runCatalog returns an empty catalog of the whole cluster, and a function that puts an object in it, by default in the namespace "shop".
func runCatalog(t *testing.T) (objects *catalog.Catalog, put func(resource string, into runtime.Object, text string)) {
	watches := map[string]*watch.FakeWatcher{}
	for _, resource := range catalog.Resources() {
		watches[resource] = watch.NewFake()
	}
	api := func(resource, _ string) cache.ListerWatcherWithContext {
		return &cache.ListWatch{
			ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return &metav1.List{}, nil },
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watches[resource], nil },
		}
	}
	first := apptest.Must(catalog.ParseSettings(apptest.Must(config.DefaultMesh("linkerd"))))
	objects = catalog.New(t.Context(), catalog.Options{
		API: api, Settings: first, Hub: &feed.Hub{}, Log: slog.New(slog.DiscardHandler), Clock: clock.RealClock{}, Metrics: prometheus.NewRegistry(),
	})
	var setup live.Value[*config.Setup]
	var settings live.Value[*catalog.Settings]
	setup.Set(&config.Setup{Scope: config.ScopeCluster})
	settings.Set(first)
	go objects.Run(t.Context(), &setup, &settings)
	synctest.Wait()
	return objects, func(resource string, into runtime.Object, text string) {
		if err := yaml.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
		object := into.(metav1.Object)
		object.SetNamespace(cmp.Or(object.GetNamespace(), "shop"))
		watches[resource].Modify(into)
		synctest.Wait()
	}
}

func TestANamespaceIsReviewedOnlyForAChangeThatCanMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects, put := runCatalog(t)
		replica := func(name, annotations string) {
			put(catalog.Pods, &corev1.Pod{}, `{metadata: {name: `+name+`, labels: {linkerd.io/control-plane-ns: linkerd}, annotations: {`+annotations+`},
				ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]}, spec: {containers: [{name: linkerd-proxy}]}}`)
			put(catalog.Slices, &discoveryv1.EndpointSlice{}, `{metadata: {name: web, labels: {kubernetes.io/service-name: web}}, addressType: IPv4,
				ports: [{port: 80}], endpoints: [{addresses: [10.0.0.1], targetRef: {kind: Pod, name: `+name+`}}]}`)
		}
		const opaque = `config.linkerd.io/opaque-ports: "80"`
		replica("a", opaque)
		replica("b", "")
		put(catalog.Services, &corev1.Service{}, "{metadata: {name: web}, spec: {clusterIPs: [10.96.0.2], ports: [{port: 80}]}}")
		put(string(kinds.Server), &unstructured.Unstructured{}, "{kind: Server, metadata: {name: db, uid: db}, spec: {podSelector: {}, port: 5432}}")
		put(string(kinds.HTTPRoute), &unstructured.Unstructured{},
			"{kind: HTTPRoute, metadata: {name: web, uid: web}, spec: {parentRefs: [{group: core, kind: Service, name: web}], rules: [{}]}}")

		patches := make(chan string, 10)
		w := &writer{catalog: objects, controller: "us", clock: clock.RealClock{}}
		w.patch = func(_ context.Context, object *kinds.Object, patch []byte) (string, error) {
			if object.Kind == kinds.HTTPRoute {
				patches <- string(patch)
			}
			return "", nil
		}
		go w.run(t.Context())
		if patch := <-patches; strings.Contains(patch, "is opaque") {
			t.Fatalf("at first: %s", patch)
		}

		twin := (&term{writer: w}).follow("shop")
		defer twin.close()
		reviews := func(change string, want bool, apply func()) {
			_, stale := twin.reports.Current()
			apply()
			twin.facts.Recheck(w.readFact)
			if _, next := twin.reports.Current(); (next != stale) != want {
				t.Errorf("%s: reviewed again is %t", change, !want)
			}
		}
		clients := func(count int, prefix string) func() {
			return func() {
				put(string(kinds.MeshTLSAuthentication), &unstructured.Unstructured{},
					"{kind: MeshTLSAuthentication, metadata: {namespace: other, name: clients}, spec: {identities: ["+strings.Repeat(prefix+".example,", count)+"]}}")
			}
		}
		policy := func(name string) {
			put(string(kinds.AuthorizationPolicy), &unstructured.Unstructured{}, `{kind: AuthorizationPolicy, metadata: {name: `+name+`, uid: `+name+`}, spec: {
				targetRef: {kind: Namespace, name: shop},
				requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, namespace: other, name: clients}]}}`)
		}
		reviews("another replica", false, func() { replica("c", "") })
		reviews("a new policy", true, func() { policy("p") })
		reviews("its authentication appears", true, clients(1, "a"))
		reviews("other clients", false, clients(9, "b"))
		reviews("no client, which is not valid", true, clients(0, "b"))
		reviews("very many clients", true, clients(1000, "b"))
		reviews("as many others", true, clients(1000, "c"))
		reviews("fewer clients", true, clients(200, "c"))
		reviews("other clients in a short message", false, clients(200, "d"))
		for i := range 9 {
			policy(fmt.Sprint("p", i))
		}
		reviews("other clients in a long message", true, clients(200, "e"))

		// The template of this replica is already known, so only the Service's endpoints tell of the change.
		time.Sleep(2 * batchDelay)
		replica("a", opaque)
		time.Sleep(2 * batchDelay)
		if len(patches) != 1 || !strings.Contains(<-patches, "is opaque") {
			t.Error("want one write, which says that the route's port has become opaque")
		}
	})
}

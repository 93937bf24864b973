package cmd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// quietShop is an API server whose metrics have traffic only for the name "deleted". Nothing in the namespace "vault" may be read.
type quietShop struct{ lookups atomic.Int32 }

func (s *quietShop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Path == "/version":
		fmt.Fprint(w, `{"gitVersion": "v1.34.1"}`)
	case !strings.HasPrefix(r.URL.Path, metricsapi.Root(names.DefaultNamespace)):
		s.lookups.Add(1)
		s.serveObjects(w, r)
	case strings.Contains(r.URL.RawQuery, "deleted"):
		const deleted = `{"namespace": "shop", "kind": "deployment", "name": "deleted"}`
		fmt.Fprintf(w, `{"items": [{"object": %s, "to": %[1]s, "requests": 7}]}`, deleted)
	default:
		fmt.Fprint(w, `{"items": []}`)
	}
}

func (*quietShop) serveObjects(w http.ResponseWriter, r *http.Request) {
	const meta = `"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata`
	only := map[string]string{
		"/api/v1/namespaces": "shop", "/api/v1/namespaces/shop/services": "orders", "/api/v1/services": "orders",
		"/apis/apps/v1/namespaces/shop/deployments": "front", "/apis/batch/v1/namespaces/shop/cronjobs": "report",
	}
	name, isList := only[r.URL.Path]
	selector := r.URL.Query().Get("fieldSelector")
	switch {
	case strings.Contains(r.URL.Path, "/vault"):
		w.WriteHeader(http.StatusForbidden)
	case isList && (selector == "" || selector == "metadata.name="+name):
		fmt.Fprintf(w, `{%sList", "items": [{"metadata": {"name": %q}}]}`, meta, name)
	case isList:
		fmt.Fprintf(w, `{%sList", "items": []}`, meta)
	case only[path.Dir(r.URL.Path)] == path.Base(r.URL.Path):
		fmt.Fprintf(w, `{%s"}`, meta)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (s *quietShop) run(t *testing.T, line string) (stdout, stderr string, code int) {
	t.Helper()
	return runAgainst(t, s, line)
}

// runAgainst runs the CLI with a kubeconfig for a stand-in API server, whose context has the namespace shop.
func runAgainst(t *testing.T, api http.Handler, line string) (stdout, stderr string, code int) {
	t.Helper()
	server := httptest.NewServer(api)
	defer server.Close()
	kubeconfig := saveUnder(t, t.TempDir(), "kubeconfig",
		"{current-context: c, contexts: [{name: c, context: {cluster: c, namespace: shop}}], clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}")
	return pipeThrough(t, "", append(strings.Fields(line), "--kubeconfig", kubeconfig)...)
}

func TestTrafficCommandsNameWhatDoesNotExist(t *testing.T) {
	const noOrders, noShop = "service shop/ordres does not exist (the nearest is orders).\n", "namespace shpo does not exist (the nearest is shop).\n"
	for line, want := range map[string]string{
		"stat deploy --to svc/ordres":                     "--to: " + noOrders,
		"stat deploy,pods --to svc/ordres":                "--to: " + noOrders,
		"routes deploy/front --to svc/ordres":             "--to: " + noOrders,
		"stat deploy --from cj/reprot":                    "--from: cronjob shop/reprot does not exist (the nearest is report).\n",
		"stat deploy --to-namespace shpo":                 "--to: " + noShop,
		"stat deploy --to svc/orders --to-namespace shpo": "--to: " + noShop,
		"stat deploy --from-namespace shpo":               "--from: " + noShop,
		"stat deploy --to ns/shpo":                        "--to: " + noShop,
		"stat deploy -A --to svc/ordres":                  "--to: service ordres does not exist in any namespace (the nearest is orders).\n",
		"stat svc orders ordres":                          "Note: " + noOrders,
		"routes svc/ordres":                               "Note: " + noOrders,
		"edges deploy deleted unheard-of":                 "Note: deployment shop/unheard-of does not exist.\n",
		"edges ns/shpo":                                   "Note: " + noShop,
		"edges -n shpo":                                   "Note: " + noShop,
		"stat deploy -n shpo --to svc/orders":             "Note: " + noShop,
		"stat deploy --to svc/db --to-namespace vault":    "--to: you may not read service vault/db, so its name was not checked.\n",

		"stat deploy --to svc/orders":    "",
		"stat deploy -A --to svc/orders": "",
		"routes deploy/front":            "",
		"edges -n vault":                 "",
	} {
		if stdout, stderr, code := new(quietShop).run(t, line+" -o json"); code != 0 || stderr != want || !json.Valid([]byte(stdout)) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want stderr %q", line, code, stdout, stderr, want)
		}
	}
}

func TestCommandsThatFailNameWhatDoesNotExist(t *testing.T) {
	for line, want := range map[string]string{
		"stat deploy/fornt":                "deployment shop/fornt does not exist (the nearest is front)",
		"tap deploy/front --to svc/ordres": "Note: service shop/ordres does not exist (the nearest is orders)",
		"authz deploy/fornt":               "deployment shop/fornt does not exist (the nearest is front)",
		"authz explain --from sa/a --to deploy/front --to-namespace shpo --port 80": "namespace shpo does not exist (the nearest is shop)",
	} {
		if _, stderr, code := new(quietShop).run(t, line); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, stderr %q; want %q", line, code, stderr, want)
		}
	}
}

func TestNamesThatHaveFiguresAreNotLookedUp(t *testing.T) {
	for _, line := range []string{"stat deploy --to deploy/deleted", "stat deploy/deleted", "routes deploy/deleted", "edges deploy/deleted"} {
		shop := &quietShop{}
		stdout, stderr, code := shop.run(t, line+" -o json")
		if code != 0 || stderr != "" || !strings.Contains(stdout, `"name": "deleted"`) || shop.lookups.Load() > 0 {
			t.Errorf("%s: exit %d after %d look-ups: %s%s", line, code, shop.lookups.Load(), stdout, stderr)
		}
	}
}

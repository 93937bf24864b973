package cmd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// A cannedAPI is an API server with a fixed answer for each path. An outbound query of metrics has "?outbound" after its path.
type cannedAPI map[string]string

func (c cannedAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	key := r.URL.Path
	if r.URL.Query().Has("outbound") {
		key += "?outbound"
	}
	switch answer, found := c[key]; {
	case found:
		fmt.Fprint(w, answer)
	case key == "/version":
		fmt.Fprint(w, `{"gitVersion": "v1.34.1"}`)
	case strings.HasSuffix(key, "/pods"):
		fmt.Fprint(w, `{"items": []}`)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// installed returns a cluster that has the records of an install, and none of its Deployments.
func installed(t *testing.T, line string) cannedAPI {
	t.Helper()
	list, err := objects.Decode([]byte(mustPipe(t, "", strings.Fields(line)...)))
	if err != nil {
		t.Fatal(err)
	}
	api, roles := cannedAPI{}, []string{}
	for _, object := range list {
		text, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		switch object.GetKind() {
		case "ConfigMap":
			api["/api/v1/namespaces/"+object.GetNamespace()+"/configmaps/"+object.GetName()] = string(text)
		case "ClusterRole":
			roles = append(roles, string(text))
		}
	}
	api["/apis/rbac.authorization.k8s.io/v1/clusterroles"] = itemsOf(roles...)
	return api
}

func itemsOf(items ...string) string { return `{"items": [` + strings.Join(items, ",") + `]}` }

func TestTheRemedyFitsWhatIsInstalled(t *testing.T) {
	t.Parallel()
	setupOnly, plain := installed(t, "install setup"), installed(t, "install")
	partial := installed(t, "install --viz --tap --prometheus-url http://mine:9090 --set grafana.enabled=false")
	for _, test := range []struct {
		api                  cannedAPI
		line, want, unwanted string
	}{
		{cannedAPI{}, "stat", "linkerd install --viz | kubectl apply", "upgrade"},
		{cannedAPI{}, "top deploy", "linkerd install --tap | kubectl apply", "upgrade"},
		{installed(t, "install setup --data-plane-namespaces= --control-plane-namespaces="), "stat -l team", "install control-plane --viz -l team", "setup"},
		{setupOnly, "stat", "upgrade setup --viz | kubectl apply -f -\n  linkerd install control-plane --viz", "upgrade control-plane"},
		{plain, "stat", "upgrade setup --viz | kubectl apply -f -\n  linkerd upgrade control-plane --viz", "linkerd install"},
		{plain, "tap deploy", "upgrade setup --tap | kubectl apply -f -\n  linkerd upgrade control-plane --tap", "linkerd install"},
		{plain, "tap deploy -l app", "pass -l linkerd", "--tap"},
		{plain, "tap deploy -l app", "--selector app", "upgrade"},
		{plain, "dashboard --show grafana", "upgrade control-plane --viz", "grafana.enabled"},
		{partial, "dashboard --show grafana", "upgrade control-plane --set grafana.enabled=true", "--viz"},
		{partial, "dashboard --show prometheus", "your own Prometheus, at http://mine:9090", "upgrade"},
		{partial, "stat", "'linkerd check'", "upgrade"},
		{partial, "tap deploy", "'linkerd check'", "tap is off"},
	} {
		if _, stderr, code := runAgainst(t, test.api, test.line); code != 1 || !strings.Contains(stderr, test.want) || strings.Contains(stderr, test.unwanted) {
			t.Errorf("%s: want %q and no %q, got exit %d: %s", test.line, test.want, test.unwanted, code, stderr)
		}
	}
}

// busyShop has a Service orders, whose port 80 leads to the port 8080 of one meshed pod. That pod denies the calls of reports.
func busyShop(t *testing.T) cannedAPI {
	t.Helper()
	const (
		service = `{"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": "orders"},
			"spec": {"selector": {"app": "orders"}, "ports": [{"port": 80, "targetPort": 8080}]}}`
		pod = `{"metadata": {"namespace": "shop", "name": "orders-1", "labels": {"app": "orders", "linkerd.io/control-plane-ns": "linkerd"}},
			"spec": {"containers": [{"name": "app", "ports": [{"containerPort": 8080}]}, {"name": "linkerd-proxy"}]}, "status": {"phase": "Running"}}`
		job = `{"apiVersion": "batch/v1", "kind": "Job", "spec": {"selector": {"matchLabels": {"app": "orders"}}}}`
	)
	row := func(kind, name, figures string) string {
		return fmt.Sprintf(`{"object": {"namespace": "shop", "kind": %q, "name": %q}, %s}`, kind, name, figures)
	}
	api, root := installed(t, "install"), metricsapi.Root(names.DefaultNamespace)
	api[root] = "{}"
	api["/api/v1/namespaces/shop/services"], api["/api/v1/namespaces/shop/services/orders"] = itemsOf(service), service
	api["/api/v1/namespaces/shop/pods"], api["/api/v1/namespaces/shop/pods/orders-1"] = itemsOf(pod), pod
	api["/apis/batch/v1/namespaces/shop/jobs/orders"] = job
	metrics := root + "/namespaces/shop/"
	api[metrics+"workloadstats"] = itemsOf(row("deployment", "catalog", `"rateLimited": 112`), row("deployment", "orders", `"refused": 58`))
	api[metrics+"authzstats"] = itemsOf(row("pod", "orders-1", `"port": 8080, "outcome": "denied", "caller": {"namespace": "shop", "name": "reports"}`))
	api[metrics+"routestats"], api[metrics+"routestats?outbound"] = itemsOf(), itemsOf(row("deployment", "web", `"route": "items"`))
	api[root+"/namespaces/vacant/workloadstats"] = itemsOf()
	return api
}

func TestHintsNameTheRightObjectAndPort(t *testing.T) {
	t.Parallel()
	api := busyShop(t)
	for _, test := range []struct {
		line, text string
		said       bool
	}{
		{"stat", "\n  linkerd viz authz -n shop deploy/orders\n  linkerd viz authz -n shop deploy/catalog\n", true},
		{"stat -n vacant", `Found no matching pods in namespace "vacant".`, true},
		{"viz authz svc/orders", "--from serviceaccount/reports --to svc/orders --port 80\n", true},
		{"viz authz job/orders", "--to job/orders --port 8080\n", true},
		{"routes deploy/web", "deploy/web served no HTTP requests, but sent some; add --outbound", true},
		{"routes deploy/idle", "--outbound", false},
		{"routes svc/orders", "--outbound", false},
		{"diagnostics policy job/orders 80", "Port 80 of service shop/orders leads to port 8080", true},
		{"diagnostics policy po/orders-1 8080", "Note:", false},
		{"diagnostics policy svc/orders 8080", "service shop/orders has no TCP port 8080; give one of its own, and not a pod's: 80", true},
		{"diagnostics profile orders.shop.svc.cluster.local:8080", "has no TCP port 8080", true},
		{"diagnostics profile orders.shop", "Note:", false},
	} {
		if _, stderr, _ := runAgainst(t, api, test.line); strings.Contains(stderr, test.text) != test.said {
			t.Errorf("%s: want %q said: %t, got: %s", test.line, test.text, test.said, stderr)
		}
	}
}

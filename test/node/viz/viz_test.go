package viz_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/promimage"
	"example.com/linkerd/test/testapp/load"
)

// An install is a cluster with its users: the control plane's owner, and a tenant who may view the shop.
type install struct {
	*harness.Cluster

	owner, tenant *harness.User
}

func TestViz(t *testing.T) {
	t.Parallel()
	c := harness.Node(t)
	loadImages(t, c)
	c.Namespace(t, shop)
	c.Namespace(t, office)
	c.ApplyGatewayCRDs(t)
	c.Admin.LinkerdApply(t, "install", "setup", "--webhook-ca=controller")
	in := install{c, c.User(t, "owner", harness.AdminOf(plane)), c.User(t, "tenant", harness.ViewerOf(shop))}

	in.owner.Linkerd(t, "install", "control-plane", "--viz").Fails("linkerd upgrade setup --viz | kubectl apply -f -")
	in.owner.Linkerd(t, "stat").Fails("has no linkerd-controller-api", "install control-plane --viz")
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--viz")
	checktest.Await(t, c.Admin, "api-extension", "error", "no namespace finishes deleting")
	in.owner.LinkerdApply(t, "install", "control-plane", "--viz", "--set", testValues)
	c.ReadyPods(t, plane, names.LabelComponent+" in (proxy-injector,identity,destination)", 3)
	var manifests strings.Builder
	for _, a := range apps() {
		manifests.WriteString(a.manifest())
	}
	harness.Eventually(t, "the webhooks", func() error { return c.Admin.WithStdin(ordersProfile).Kubectl(t, "apply", "-f", "-").Err() })
	c.Admin.Apply(t, manifests.String())
	awaitScraped(t, c.Admin, shop, office)

	t.Run("cluster-wide", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"stat and routes report a known load": in.knownLoad, "edges": in.edges, "RBAC": in.rbac, "pods are kept out": in.isolation,
			"Grafana's queries and the alert rules": in.promQL, "the CA keeper changes only caBundle": in.keeperConfined,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
		}
	})
	t.Run("page", in.page)
	t.Run("every grant is used", in.grantsUsed)
	t.Run("check", func(t *testing.T) {
		// Nobody may call front, so check warns of its Service.
		c.Admin.Kubectl(t, "delete", "service", "-n", shop, "front").OK()
		report := checktest.Green(t, c.Admin)
		for _, id := range []string{"api-extension", "metrics-api", "data-plane-metrics", "webhook-certificates"} {
			report.Expect(t, id, "success")
		}
		checktest.Run(t, in.owner, "control-plane").Expect(t, "metrics-api", "success")
		first, _, _ := strings.Cut(strings.TrimPrefix(c.Admin.Linkerd(t, "uninstall", "--force").OK(), "---\n"), "---")
		wantAll(t, "the first object to delete", first, "kind: APIService")
	})
	t.Run("figures", in.figures)
	t.Run("Flagger", in.flagger)
	if !t.Failed() && t.Run("scoped", in.scoped) {
		t.Run("own Prometheus", func(t *testing.T) { t.Parallel(); in.ownPrometheus(t) })
		t.Run("total lockdown", func(t *testing.T) { t.Parallel(); in.selfService(t) })
	}
}

func near(got *float64, want, tolerance float64) bool {
	return got != nil && math.Abs(*got-want) <= tolerance
}

// knownLoad sends a fixed number of requests, so that their mean rate over a long window does not depend on this machine's speed.
func (in install) knownLoad(t *testing.T) {
	const requests, window = 500, 10 * time.Minute
	send := func(count int) (report load.Report) {
		result := in.Exec(t, shop, "deploy/front", "app", "/testapp", "load", fmt.Sprint("--requests=", count), "--interval=5ms", "http://orders/checkout?delay=12ms")
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			t.Fatal(result)
		}
		return report
	}
	traffic := func(args ...string) (metricsapi.Traffic, error) {
		items, err := ask[struct {
			metricsapi.Traffic
			Route string
		}](t, in.tenant, append(args, "-n", shop, "--time-window", window.String())...)
		for _, item := range items {
			if args[0] != "routes" || item.Route == checkoutRoute {
				return item.Traffic, nil
			}
		}
		return metricsapi.Traffic{}, errors.Join(err, fmt.Errorf("no row among %+v", items))
	}
	// A counter's first sample has nothing to be compared with, so each must exist before the load.
	in.ReadyPods(t, shop, "app in (front,orders)", 2)
	if report := send(5); report.Failed != 1 {
		t.Fatalf("the first requests report %+v", report)
	}
	for _, observer := range []string{"svc/orders", "deploy/orders"} {
		harness.Eventually(t, "the counters to be scraped", func() error { _, err := traffic("routes", observer); return err })
	}
	if report := send(requests); report.Failed != requests/5 {
		t.Fatalf("the load reports %+v", report)
	}
	const want float64 = requests
	for _, args := range [][]string{
		{"stat", "deploy/orders"}, {"viz", "stat", "deployments", "orders"}, {"edges", "deploy/orders"},
		{"routes", "svc/orders"}, {"routes", "deploy/orders"}, {"routes", "deploy/front", "--outbound"},
	} {
		harness.EventuallyWithin(t, 45*time.Second, strings.Join(args, " "), func() error {
			got, err := traffic(args...)
			count := got.RequestRate * window.Seconds()
			if err == nil && !(near(&count, want, want/10) && near(got.SuccessRate, 0.8, 0.01) && near(got.MTLSShare, 1, 0) &&
				*got.LatencyP50Ms >= 10 && *got.LatencyP99Ms >= *got.LatencyP50Ms) {
				text, _ := json.Marshal(got)
				err = fmt.Errorf("got %.0f requests, %s; want %.0f, of which 80%% succeed, all under mTLS, in 10ms or more", count, text, want)
			}
			return err
		})
	}
	for args, row := range map[string]string{
		"stat -A": `office +deploy/legacy +0/1 +- `, "stat ns": `ns/office +1/2 `, "stat po -n shop": `po/orders-\S+ +1/1 +(79|80)\.\d\d% `,
		"routes -n shop": `svc/cart +\[default] +cart.shop:80 `, "edges -A": `\(unmeshed\) +- +deploy/catalog +shop +PLAINTEXT `,
	} {
		if table := in.Admin.Linkerd(t, strings.Fields(args)...).OK(); !regexp.MustCompile(`(?m)^` + row).MatchString(table) {
			t.Errorf("linkerd %s has no row like %s:\n%s", args, row, table)
		}
	}
}

func (in install) edges(t *testing.T) {
	want := []string{
		"cart>legacy plaintext", "cart>store mtls", "catalog>store mtls", "front>cart mtls", "front>catalog mtls", "reports>cart mtls", "unmeshed>catalog plaintext",
	}
	harness.EventuallyWithin(t, time.Minute, "the edges", func() error {
		edges, err := ask[metricsapi.EdgeStat](t, in.tenant, "edges", "-n", shop, "-t", "10s")
		var got []string
		for _, edge := range edges {
			from, to, secured := "unmeshed", "external", map[bool]string{true: "plaintext", false: "mtls"}[edge.Plaintext]
			if edge.From != nil {
				from = edge.From.Name
			}
			if edge.To != nil {
				to = edge.To.Name
			}
			if from+">"+to != "front>orders" {
				got = append(got, from+">"+to+" "+secured)
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

func (in install) rbac(t *testing.T) {
	in.tenant.Linkerd(t, "stat", "-n", office).Fails("forbidden", "view role")
	in.tenant.Linkerd(t, "edges", "-A").Fails("forbidden")
	wantAll(t, "stat", in.tenant.Linkerd(t, "stat", "ns/shop").OK(), "ns/shop", "5/5")
	in.tenant.Linkerd(t, "stat", "deploy/absent", "-n", shop).Fails(`"absent" has no pods`)
	misspelt := in.tenant.Linkerd(t, "stat", "deploy", "-n", shop, "--to", "svc/ordres")
	wantAll(t, "stat --to", misspelt.OK()+misspelt.Stderr, "--to: service shop/ordres does not exist (the nearest is orders)")
	in.tenant.Linkerd(t, "stat", "-n", shop, "-t", "1s").Fails("use 4s or more")
	in.tenant.Kubectl(t, "get", "--raw", metricsapi.Root(plane)+"/namespaces/shop/workloadstats?name="+url.QueryEscape(`x"} or up{a="`)).
		Fails("not the name of an object")
	wantAll(t, "kubectl get", in.tenant.Kubectl(t, "get", "workloadstats", "-n", shop, "-o", "json").OK(), `"catalog"`)
	if len(in.Audit(t, harness.Request{User: "system:serviceaccount:linkerd:linkerd-controller-api", Resource: "subjectaccessreviews"})) == 0 {
		t.Error("the extension reviewed no caller's access")
	}
}

func (in install) keeperConfined(t *testing.T) {
	injector := in.ServiceAccount(t, plane, names.Workload(names.Injector))
	for _, spec := range []string{`{"service":{"name":"other"}}`, `{"versionPriority":1}`, `{"caBundle":null,"insecureSkipTLSVerify":true}`} {
		injector.WithEnv("NAME="+names.APIService(plane), `PATCH={"spec":`+spec+"}").
			Shell(t, `kubectl get apiservice "$NAME" -o json | kubectl patch --local -f - --type=merge -p "$PATCH" -o json | `+
				`kubectl replace --validate=false --dry-run=server -f -`).
			Fails("only the caBundle of an APIService")
	}
}

// scoped narrows the scope. Prometheus must follow without a restart, and the CLI must find the other way in.
func (in install) scoped(t *testing.T) {
	prometheus := in.ReadyPods(t, plane, names.LabelComponent+"=prometheus", 1)[0]
	// The office still has a meshed pod, so leaving it out takes --force.
	in.Admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces", shop, "--force")
	wantAll(t, "prune", in.Admin.Shell(t, "linkerd prune setup | kubectl delete -f -").OK(), "apiservice", "front-proxy-reader")
	awaitScraped(t, in.owner, shop)
	in.owner.Linkerd(t, "stat", "-n", office).Fails("not in this mesh, which covers shop")
	in.tenant.Linkerd(t, "stat", "-n", shop).Fails("port-forward")

	address := dashboard(t, in.owner, "--show=prometheus")
	harness.Eventually(t, "Prometheus to watch the shop alone", func() error {
		config, err := harness.Get(t.Context(), address+"/api/v1/status/config")
		if err == nil && !strings.Contains(config, "- shop") {
			err = errors.New(config)
		}
		return err
	})
	if after := in.ReadyPod(t, plane, prometheus.Name); after.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Error("Prometheus was restarted")
	}
}

// ownPrometheus replaces linkerd-prometheus by one on the node, which has the printed jobs and wants a token.
func (in install) ownPrometheus(t *testing.T) {
	const token = "let-me-in"
	addr := harness.FreeAddr(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	front := httptest.NewUnstartedServer(http.StripPrefix("/tenant", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "no token", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	})))
	_ = front.Listener.Close()
	var err error
	if front.Listener, err = net.Listen("tcp", net.JoinHostPort(harness.NodeIP, "0")); err != nil {
		t.Fatal(err)
	}
	front.Start()
	t.Cleanup(front.Close)

	in.owner.Kubectl(t, "-n", plane, "create", "secret", "generic", "metrics", "--from-literal=token="+token).OK()
	in.owner.LinkerdApply(t, "upgrade", "control-plane", "--prometheus-url", front.URL+"/tenant", "--set", "prometheus.secret=metrics,grafana.enabled=false")
	wantAll(t, "prune", in.owner.Shell(t, "linkerd prune control-plane | kubectl delete -f -").OK(),
		`deployment.apps "linkerd-prometheus"`, `deployment.apps "linkerd-grafana"`)
	checktest.Await(t, in.owner, "metrics-api", "error", "cannot query Prometheus", "control-plane")

	jobs := strings.ReplaceAll(in.owner.Linkerd(t, "viz", "scrape-config").OK(),
		"\n    role: pod\n", "\n    role: pod\n    kubeconfig_file: "+in.Admin.Kubeconfig+"\n")
	dir := t.TempDir()
	in.Admin.Start(t, promimage.Program(t), "--config.file="+writeFile(t, dir, "jobs.yaml", jobs), "--storage.tsdb.path="+dir, "--web.listen-address="+addr)
	awaitScraped(t, in.owner, shop)
	// This Prometheus first sees the counters of orders with their past in them, which is not traffic of the window.
	if stats, err := ask[metricsapi.WorkloadStat](t, in.owner, "stat", "deploy/orders", "-n", shop, "-t", "20s"); err != nil || stats[0].Requests > 0 {
		t.Errorf("an idle workload shows %+v: %v", stats, err)
	}
	wantAll(t, "the PodMonitors", in.owner.Linkerd(t, "viz", "pod-monitors").OK(),
		"kind: PodMonitor", "matchNames:\n    - shop", "port: linkerd-admin", "targetLabel: workload")
}

// selfService installs a second mesh, with nothing but the admin role in one namespace.
func (in install) selfService(t *testing.T) {
	team := in.Namespace(t, "team")
	in.Admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces=", "--control-plane-namespaces=")
	user := in.User(t, team, harness.AdminOf(team)).WithEnv("LINKERD_NAMESPACE=" + team)
	user.LinkerdApply(t, "install", "control-plane", "--viz", "--set", testValues)
	in.ReadyPods(t, team, names.LabelComponent+" in (identity,destination)", 2)
	user.WithStdin(app{namespace: team, name: "alone", policy: "deny"}.manifest()).LinkerdApply(t, "inject", "--manual", "-")
	harness.Eventually(t, "the proxy to be scraped", func() error {
		stats, err := ask[metricsapi.WorkloadStat](t, user, "stat", "-A")
		if err == nil && (len(stats) != 1 || stats[0].ScrapedPods != 1) {
			err = fmt.Errorf("got %+v", stats)
		}
		return err
	})
	checktest.Await(t, user, "metrics-api", "success", "", "control-plane")
}

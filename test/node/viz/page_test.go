package viz_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	page "example.com/linkerd/internal/viz/dashboard"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/harness"
)

// settled lets the page's first requests finish, and stops its clock before it polls again.
const settled = "--virtual-time-budget=3000"

// render returns the document that a browser makes of a page. With LINKERD_TEST_SCREENSHOTS, it saves a picture in that directory.
func render(t *testing.T, name, url string, flags ...string) string {
	t.Helper()
	flags = append(flags, "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--hide-scrollbars", "--user-data-dir="+t.TempDir(),
		"--window-size=1280,1180", "--enable-logging=stderr", "--dump-dom")
	if dir := os.Getenv("LINKERD_TEST_SCREENSHOTS"); dir != "" {
		flags = append(flags, "--screenshot="+filepath.Join(dir, name+".png"))
	}
	result := harness.NoCluster(t).Run(t, program(t, "chromium-headless-shell", "google-chrome"), append(flags, url)...)
	for _, complaint := range regexp.MustCompile(`(?m)^.*CONSOLE.*$`).FindAllString(result.Stderr, -1) {
		t.Errorf("the browser's console says: %s", complaint)
	}
	return result.OK()
}

func wantSections(t *testing.T, document, state string, count int) {
	t.Helper()
	if got := strings.Count(document, `data-state="`+state+`"`); got != count {
		t.Errorf("%d sections are %s, want %d:\n%s", got, state, count, document)
	}
}

func (in install) page(t *testing.T) {
	document := render(t, "mesh", dashboard(t, in.Admin)+"/?window=10s", settled)
	wantSections(t, document, "ready", 5)
	wantAll(t, "the page", document, "Control plane", "passed", "Trust anchor", "Webhook CA", "Proxies", "6 of 7", "not meshed", "1/1 meshed",
		"front to catalog: mutual TLS", "cart to legacy: plaintext", `class="trace" d="M`)

	tenants := dashboard(t, in.tenant)
	if _, err := harness.Get(t.Context(), tenants+"/api/workloadstats?namespace=shop"); err != nil {
		t.Error(err)
	}
	document = render(t, "forbidden", tenants, settled)
	if wantAll(t, "a tenant's page", document, "You may not read the metrics here"); strings.Contains(document, "legacy") {
		t.Error("a tenant's page shows another namespace")
	}
}

func TestPageStates(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x>`
	answer := func(items map[metricsapi.Resource]any, err error) page.Sources {
		return page.Sources{ControlPlane: plane, Metrics: func(_ context.Context, resource metricsapi.Resource, _ metricsapi.Query) ([]byte, error) {
			if items[resource] == nil {
				return []byte(`{"items":[]}`), err
			}
			return json.Marshal(struct {
				Items any `json:"items"`
			}{items[resource]})
		}}
	}
	checked := func(sources page.Sources, cause string) page.Sources {
		sources.Checks = func(context.Context) ([]byte, error) {
			return []byte(`{"next":["linkerd install setup -l linkerd | kubectl apply -f -"],"categories":[
				{"categoryName":"kubernetes-api","checks":[{"description":"the API server answers","result":"success"}]},
				{"categoryName":"setup","checks":[{"id":"setup-record","description":"the setup stage is installed","result":"error","error":"` + cause + `"}]},
				{"categoryName":"control-plane","checks":[{"description":"the control plane is installed","result":"skipped"}]}]}`), nil
		}
		return sources
	}
	a, b := metricsapi.Object{Namespace: markup, Kind: markup, Name: markup}, metricsapi.Object{Namespace: shop, Kind: "pod", Name: strings.Repeat("long", 40)}
	never := func(ctx context.Context) ([]byte, error) { <-ctx.Done(); return nil, ctx.Err() }

	for name, test := range map[string]struct {
		sources     page.Sources
		wait, state string
		sections    int
		want        []string
	}{
		"empty": {answer(nil, nil), settled, "ready", 5, []string{"No pods that could join the mesh", "No meshed pod has called", "linkerd dashboard"}},
		"error": {answer(nil, errors.New("cannot query Prometheus: "+markup)), settled, "error", 4,
			[]string{"Cannot read the metrics", "Prometheus: &lt;img"}},
		"not-installed": {checked(answer(nil, apierrors.NewNotFound(schema.GroupResource{}, "")), "there is none"), settled, "error", 4,
			[]string{"Metrics are not installed", "Next step", "1 failed"}},
		"loading": {page.Sources{
			Checks: never,
			Metrics: func(ctx context.Context, _ metricsapi.Resource, _ metricsapi.Query) ([]byte, error) {
				return never(ctx)
			},
		}, "--timeout=5000", "loading", 5, []string{"skeleton"}},
		"markup-and-cycles": {checked(answer(map[metricsapi.Resource]any{
			metricsapi.Workloads:    []metricsapi.WorkloadStat{{Object: a, Pods: 2, MeshedPods: 1}, {Object: b, Pods: 1}},
			metricsapi.Edges:        []metricsapi.EdgeStat{{From: &a, To: &b}, {From: &b, To: &a}, {From: &a, To: &a}, {From: &b, Plaintext: true}},
			metricsapi.Certificates: []metricsapi.CertificateStat{{Name: markup, RefreshFailing: true}},
		}, nil), markup), settled, "ready", 5, []string{"<strong>&lt;img src=x&gt;</strong>", "to External: plaintext", "expired"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(page.Handler(test.sources))
			defer server.Close()
			document := render(t, name, server.URL, test.wait)
			wantSections(t, document, test.state, test.sections)
			wantAll(t, "the page", document, test.want...)
			if strings.Count(document, "<img") != 1 || strings.Contains(document, "NaN") {
				t.Errorf("the page has an image besides its icon, or a number that is none:\n%s", document)
			}
		})
	}
}

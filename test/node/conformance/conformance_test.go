// Package conformance_test runs the mesh profiles of the Gateway API's own conformance suite, with the stock proxy.
package conformance_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/test/harness"
)

const (
	// module pins the suite. It is relative to this package.
	module = "../../conformance"
	page   = "docs/conformance.md"
	// reportEnv names a file that the suite's report is written to.
	reportEnv = "LINKERD_TEST_CONFORMANCE_REPORT"
)

// features are those claimed beyond the profiles' core. The suite would also pass a mesh that ignored a URL rewrite,
// so a feature is listed only if a test looks at its effect.
var features = []string{
	"MeshClusterIPMatching", "MeshConsumerRoute", "MeshHTTPRouteBackendRequestHeaderModification", "MeshHTTPRouteNamedRouteRule",
	"MeshHTTPRouteQueryParamMatching", "MeshHTTPRouteRedirectPath", "MeshHTTPRouteRedirectPort", "MeshHTTPRouteSchemeRedirect",
	"HTTPRouteParentRefPort", "HTTPRouteResponseHeaderModification",
}

var (
	suiteResult = regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): TestConformance/(Mesh\w+) `)
	pageResult  = regexp.MustCompile("(?m)^\\| `(Mesh\\w+)` \\|.*\\| (Passes|Not run)")
	pageReport  = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	// These lines of a report differ from one run or release to the next.
	variable = regexp.MustCompile(`(?m)^(date|  version): .*\n`)
)

func TestMain(m *testing.M) {
	if !harness.Sealed() {
		// The tests have no network. If this fails, so does the build of the suite, which then says what is missing.
		_ = exec.Command("go", "-C", module, "mod", "download").Run()
	}
	os.Exit(harness.NodeMain(m, harness.NeedsProxy, harness.NeedsEcho))
}

func TestConformance(t *testing.T) {
	harness.SkipWithout(t, harness.NeedsProxy)
	harness.SkipWithout(t, harness.NeedsEcho)
	suite := filepath.Join(t.TempDir(), "suite")
	build := exec.Command("go", "-C", module, "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", suite, "sigs.k8s.io/gateway-api/conformance")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the suite: %v\n%s", err, output)
	}

	c := harness.Node(t)
	c.ProxyImage(t)
	c.EchoImage(t)
	c.ApplyGatewayCRDs(t)
	c.Admin.LinkerdApply(t, "install", "setup")
	c.Admin.LinkerdApply(t, "install", "control-plane")
	c.ReadyPods(t, names.DefaultNamespace, names.LabelComponent, 3)
	c.Admin.Linkerd(t, "check", "--wait", "2m").OK()

	t.Run("suite", func(t *testing.T) { runSuite(t, c, suite) })
	t.Run("redirects lead to the right place", func(t *testing.T) { testLocations(t, c) })
}

func runSuite(t *testing.T, c *harness.Cluster, suite string) {
	report := os.Getenv(reportEnv)
	if report == "" {
		report = filepath.Join(t.TempDir(), "report.yaml")
	}
	output, err := c.Admin.Command(t, suite, "-test.v", "-test.run=^TestConformance$",
		"--conformance-profiles=MESH-HTTP,MESH-GRPC", "--supported-features="+strings.Join(features, ","),
		"--namespace-annotations="+names.Inject+"=enabled", "--cleanup-base-resources=false",
		"--organization=linkerd", "--project=linkerd", "--url=https://example.com/linkerd", "--contact=https://example.com/linkerd",
		"--version="+version.String(), "--report-output="+report).CombinedOutput()
	if err != nil {
		t.Errorf("the suite: %v\n%s", err, output)
	}

	// The report leaves out the mesh tests that are in neither profile, so the page lists every test too.
	got, want := map[string]string{}, map[string]string{}
	for _, result := range suiteResult.FindAllStringSubmatch(string(output), -1) {
		got[result[2]] = map[string]string{"PASS": "Passes", "FAIL": "Fails", "SKIP": "Not run"}[result[1]]
	}
	for _, name := range slices.Sorted(maps.Keys(got)) {
		t.Logf("%s: %s", name, got[name])
	}
	text := harness.ReadFile(t, page)
	for _, row := range pageResult.FindAllStringSubmatch(text, -1) {
		want[row[1]] = row[2]
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
		t.Errorf("the tests (-%s +this run):\n%s", page, diff)
	}

	written, err := os.ReadFile(report)
	if err != nil {
		t.Fatal(err)
	}
	shown := pageReport.FindStringSubmatch(text)
	if shown == nil {
		t.Fatalf("%s shows no report", page)
	}
	if diff := cmp.Diff(variable.ReplaceAllString(shown[1], ""), variable.ReplaceAllString(string(written), "")); diff != "" {
		t.Errorf("the report (-%s +this run):\n%s", page, diff)
	}
}

// testLocations looks at what the suite's mesh tests do not: they compare only the status of a redirect.
func testLocations(t *testing.T, c *harness.Cluster) {
	const namespace = "gateway-conformance-mesh"
	redirects := []struct{ filter, want string }{
		{"hostname: example.org", "302 http://example.org/0/rest"},
		{"port: 8083, statusCode: 301", "301 http://echo:8083/1/rest"},
		{"scheme: https, statusCode: 303", "303 https://echo/2/rest"},
		{"scheme: https, hostname: example.org, port: 8443, statusCode: 307", "307 https://example.org:8443/3/rest"},
		{"path: {type: ReplaceFullPath, replaceFullPath: /whole}, statusCode: 308", "308 http://echo/whole"},
		{"path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}", "302 http://echo/new/rest"},
	}
	var route strings.Builder
	route.WriteString(`apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: locations, namespace: ` + namespace + `}
spec:
  parentRefs: [{group: "", kind: Service, name: echo, port: 80}]
  rules:
`)
	for i, redirect := range redirects {
		fmt.Fprintf(&route, "  - {matches: [{path: {value: /%d}}], filters: [{type: RequestRedirect, requestRedirect: {%s}}]}\n", i, redirect.filter)
	}
	c.Admin.Apply(t, route.String())

	location := regexp.MustCompile(`(?is)StatusCode=(\d+).*ResponseHeader=Location:(\S*)`)
	for i, redirect := range redirects {
		var found []string
		harness.Eventually(t, "a redirect for "+redirect.filter, func() error {
			result := c.Exec(t, namespace, "deploy/echo-v1", "echo", "client", fmt.Sprintf("http://echo/%d/rest", i))
			if found = location.FindStringSubmatch(result.Stdout); found == nil {
				return fmt.Errorf("no Location in %s", result)
			}
			return nil
		})
		if got := found[1] + " " + found[2]; got != redirect.want {
			t.Errorf("%s: got %s, want %s", redirect.filter, got, redirect.want)
		}
	}
}

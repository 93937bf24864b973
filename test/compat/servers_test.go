package compat_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/util/cert"

	"example.com/linkerd/test/harness"
)

const (
	namespace = "linkerd"
	vizGroup  = "/apis/linkerd.viz.linkerd.io"
)

// A listener is a port of a component, with the routes to try there. A server cannot list its routes,
// so whoever adds one adds it here, and the next release's record then has it.
type listener struct {
	name, url string
	routes    []string
}

// TestServers runs the components against an API server, and asks them for their routes and metrics.
func TestServers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"vector","result":[]}}`)
	}))
	t.Cleanup(prometheus.Close)
	c.Admin.LinkerdApply(t, "install", "setup", "--viz")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane", "--viz", "--prometheus-url", prometheus.URL)

	identity := c.StartController(t, spec("identity", "identity"))
	withCertificate := func(subcommand, account string, args ...string) harness.ControllerSpec {
		token := writeFile(t, "token", []byte(c.Token(t, namespace, "linkerd-"+account, "identity.l5d.io")))
		return spec(subcommand, account, append(args, "--token-file", token, "--identity-addr", identity.Addr)...)
	}
	injectorSpec := spec("proxy-injector", "proxy-injector")
	injectorSpec.Service = "linkerd-proxy-injector"
	injector := c.StartController(t, injectorSpec)
	destination := c.StartController(t, withCertificate("destination", "destination"))
	apiAddr := harness.FreeAddr(t)
	api := c.StartController(t, withCertificate("controller-api", "controller-api", "--local-addr", apiAddr))
	// The gateway is ready only beside a Grafana. It adds the route /started last.
	gatewaySpec := withCertificate("grafana-gateway", "grafana")
	gatewaySpec.NoWait = true
	gateway := c.StartController(t, gatewaySpec)
	awaitPage(t, "http://"+gateway.AdminAddr+"/started")
	mutator := startPodMutator(t)
	components := map[string]*harness.Controller{
		"identity": identity, "proxy-injector": injector, "destination": destination, "controller-api": api, "pod-mutator": mutator,
	}

	t.Run("routes", func(t *testing.T) {
		listeners := []listener{
			{"proxy-injector", "https://" + injector.Addr, []string{"POST /inject", "POST /validate"}},
			{"pod-mutator", "https://" + mutator.Addr, []string{"POST /webhook"}},
			{"controller-api", "http://" + apiAddr, metricsAPIRoutes()},
			{"grafana-gateway", "http://" + gateway.Addr, under("GET /api/v1/",
				"query query_range query_exemplars series labels label/job/values metadata rules status/buildinfo")},
			{"grafana-gateway admin", "http://" + gateway.AdminAddr, under("GET /", "started healthz metrics")},
			{"dashboard", startDashboard(t, c), append(under("GET /api/",
				"about checks namespaces workloadstats edgestats routestats authzstats certificatestats policy explanation tap"), "GET /")},
		}
		for name, component := range components {
			listeners = append(listeners, listener{name + " admin", "http://" + component.AdminAddr, under("GET /", "healthz ready metrics")})
		}
		var facts []string
		for _, l := range listeners {
			facts = append(facts, l.routeFacts(t)...)
		}
		hold(t, "routes", facts)
	})
	t.Run("metrics", func(t *testing.T) {
		// Some series exist only after the first pod, and the first stream.
		harness.Eventually(t, "a pod to be injected", func() error {
			return c.Admin.Kubectl(t, "run", "web", "--image", "web", "--annotations", "linkerd.io/inject=enabled").Err()
		})
		openStream(t, c, destination)
		var facts []string
		for name, component := range components {
			facts = append(facts, metricFacts(t, name, component)...)
		}
		hold(t, "metrics", facts)
	})
}

func spec(subcommand, account string, args ...string) harness.ControllerSpec {
	return harness.ControllerSpec{Subcommand: subcommand, Args: args, Namespace: namespace, ServiceAccount: "linkerd-" + account}
}

func under(prefix, names string) (routes []string) {
	for name := range strings.FieldsSeq(names) {
		routes = append(routes, prefix+name)
	}
	return routes
}

func metricsAPIRoutes() []string {
	routes := []string{"GET " + vizGroup, "GET " + vizGroup + "/v1alpha1", "GET /openapi/v2", "GET /openapi/v3"}
	for _, scope := range []string{"/v1alpha1/", "/v1alpha1/namespaces/default/"} {
		routes = append(routes, under("GET "+vizGroup+scope, "workloadstats routestats edgestats authzstats certificatestats")...)
	}
	return routes
}

// routeFacts counts a route as served if its handler answers at all, even with an error about the empty request.
func (l listener) routeFacts(t *testing.T) (facts []string) {
	t.Helper()
	// Other tests verify the webhooks' certificates.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	answer := func(route string) string {
		method, path, _ := strings.Cut(route, " ")
		response, err := client.Do(must(http.NewRequestWithContext(t.Context(), method, l.url+path, http.NoBody))(t))
		noError(t, err)
		defer response.Body.Close()
		if response.StatusCode == http.StatusMethodNotAllowed {
			return ""
		}
		return response.Status + string(must(io.ReadAll(response.Body))(t))
	}
	unknown := answer(l.routes[0] + "-that-does-not-exist")
	for _, route := range l.routes {
		if got := answer(route); got != "" && got != unknown {
			facts = append(facts, l.name+": "+route)
		}
	}
	return facts
}

func metricFacts(t *testing.T, name string, component *harness.Controller) (facts []string) {
	t.Helper()
	text := must(harness.Get(t.Context(), "http://"+component.AdminAddr+"/metrics"))(t)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	for metric, family := range must(parser.TextToMetricFamilies(strings.NewReader(text)))(t) {
		if !strings.HasPrefix(metric, "linkerd_") {
			continue
		}
		facts = append(facts, fmt.Sprintf("%s: %s %s", name, metric, strings.ToLower(family.GetType().String())))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				facts = append(facts, fmt.Sprintf("%s: %s has the label %s", name, metric, label.GetName()))
			}
		}
	}
	return facts
}

func openStream(t *testing.T, c *harness.Cluster, destination *harness.Controller) {
	t.Helper()
	anchors := c.Admin.Kubectl(t, "-n", namespace, "get", "cm/linkerd-identity-trust-roots", "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
	const identity = "linkerd-destination.linkerd.serviceaccount.identity.linkerd.cluster.local"
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: identity}
	config.RootCAs.AppendCertsFromPEM([]byte(anchors))
	conn := must(grpc.NewClient("passthrough:///"+destination.Addr, grpc.WithTransportCredentials(credentials.NewTLS(config))))(t)
	t.Cleanup(func() { _ = conn.Close() })
	request := &destinationpb.GetDestination{Scheme: "k8s", Path: "linkerd-identity.linkerd.svc.cluster.local:8080"}
	stream := must(destinationpb.NewDestinationClient(conn).Get(t.Context(), request))(t)
	must(stream.Recv())(t)
}

func startPodMutator(t *testing.T) *harness.Controller {
	t.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	noError(t, err)
	const mutation = "apiVersion: legion.planet.com/v1alpha1\nkind: PodMutation\nspec: {template: {metadata: {labels: {a: b}}}}\n"
	m := &harness.Controller{Addr: harness.FreeAddr(t), AdminAddr: harness.FreeAddr(t)}
	m.Process = harness.NoCluster(t).Start(t, "linkerd-controller", "pod-mutator",
		"--listen-webhook", m.Addr, "--listen-insecure", m.AdminAddr,
		"--cert", writeFile(t, "cert.pem", certPEM), "--key", writeFile(t, "key.pem", keyPEM),
		writeFile(t, "mutation.yaml", []byte(mutation)))
	awaitPage(t, "http://"+m.AdminAddr+"/ready")
	return m
}

func startDashboard(t *testing.T, c *harness.Cluster) (url string) {
	t.Helper()
	dashboard := c.Admin.Start(t, "linkerd", "dashboard", "--port", "0", "--open=false")
	address := regexp.MustCompile(`(?m)^(http://127\.0\.0\.1:\d+)/$`)
	harness.Eventually(t, "the dashboard's address", func() error {
		match := address.FindStringSubmatch(dashboard.Output())
		if match == nil {
			return errors.New(dashboard.Output())
		}
		url = match[1]
		return nil
	})
	return url
}

func awaitPage(t *testing.T, url string) {
	t.Helper()
	harness.Eventually(t, url, func() error {
		_, err := harness.Get(t.Context(), url)
		return err
	})
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	noError(t, os.WriteFile(path, content, 0o600))
	return path
}

// Package profile_test checks ServiceProfiles and injected manifests against a real API server and the running webhooks.
package profile_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func profileWith(spec string) string {
	return "apiVersion: linkerd.io/v1alpha2\nkind: ServiceProfile\nmetadata: {name: web.shop.svc.corp.example, namespace: shop}\nspec: " + spec + "\n"
}

func TestWithTheWebhooksRunning(t *testing.T) {
	c := harness.Start(t)
	c.Admin.LinkerdApply(t, "install", "setup")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane", "--cluster-domain", "corp.example", "--proxy-uid", "3000")
	c.Admin.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {config.linkerd.io/proxy-log-level: debug}}}")
	c.Namespace(t, "shop")
	injector := names.Workload(names.Injector)
	c.StartController(t, harness.ControllerSpec{Subcommand: names.Injector, Namespace: names.DefaultNamespace, ServiceAccount: injector, Service: injector})
	developer := c.User(t, "developer", harness.AdminOf("shop"))
	harness.Eventually(t, "a namespace's admin may create a profile", func() error {
		return developer.WithStdin(profileWith("{}")).Kubectl(t, "apply", "-f", "-").Err()
	})

	t.Run("generated profiles are accepted", func(t *testing.T) {
		samples := filepath.Join(harness.Root(t), "cli/internal/profile/testdata")
		for _, source := range []string{"--template", "--open-api=" + samples + "/openapi.yaml",
			"--open-api=" + samples + "/swagger.json", "--proto=" + samples + "/cart.proto"} {
			applied := developer.Apply(t, c.Admin.Linkerd(t, "profile", source, "-n", "shop", "web").OK())
			if want := "serviceprofile.linkerd.io/web.shop.svc.corp.example configured\n"; applied != want {
				t.Errorf("%s: %s", source, applied)
			}
		}
	})

	t.Run("generated routes are accepted", func(t *testing.T) { testRoutes(t, c) })

	t.Run("the schema drops no field", func(t *testing.T) {
		const spec = `{"dstOverrides":[{"authority":"a.shop.svc.corp.example:80","weight":"500m"},{"authority":"b","weight":2}],"opaquePorts":{"25":{}},` +
			`"retryBudget":{"minRetriesPerSecond":1,"retryRatio":0.5,"ttl":"5s"},"routes":[{"condition":{"all":[{"not":{"any":[{"method":"GET"}]}}]},` +
			`"isRetryable":true,"name":"a","responseClasses":[{"condition":{"not":{"status":{"max":299,"min":200}}},"isFailure":true}],"timeout":"1s"}]}`
		if got := developer.Apply(t, profileWith(spec), "-o", "jsonpath={.spec}"); got != spec {
			t.Error(cmp.Diff(spec, got))
		}
	})

	t.Run("a bad profile is refused with the field's path", func(t *testing.T) {
		for spec, path := range map[string]string{
			"{routes: [{name: a, condition: {any: [{pathRegex: '/books/{id}'}]}}]}": "spec.routes[0].condition.any[0].pathRegex",
			"{routes: [{name: a, condition: {not: {method: GET, path: /a}}}]}":      "spec.routes[0].condition.not.path",
			"{routes: [{name: a, condition: {method: GET}, timeout: soon}]}":        "spec.routes[0].timeout",
			"{retryBudget: {retryRatio: 0.2, minRetriesPerSecond: 1, ttl: 5m}}":     "spec.retryBudget.ttl",
			"{dstOverrides: [{authority: a, weight: half}]}":                        "spec.dstOverrides[0].weight",
			"{opaquePorts: {smtp: {}}}":                                             "spec.opaquePorts",
		} {
			developer.WithStdin(profileWith(spec)).Kubectl(t, "apply", "-f", "-").Fails(path)
		}
	})

	t.Run("a viewer may only read profiles", func(t *testing.T) {
		viewer := c.User(t, "viewer", harness.ViewerOf("shop"))
		viewer.Kubectl(t, "get", "-n", "shop", "sp", "web.shop.svc.corp.example").OK()
		viewer.Kubectl(t, "delete", "-n", "shop", "sp", "web.shop.svc.corp.example").Fails("forbidden")
	})

	t.Run("manual injection", func(t *testing.T) { testManualInjection(t, c, developer) })
}

const pod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations: {}
spec:
  # Its mount would reach the sidecar only when that is there before admission.
  automountServiceAccountToken: false
  initContainers:
  - &app {name: migrate, image: web}
  containers:
  - <<: *app
    name: web
    ports: [{containerPort: 3306}]
  volumes: []
`

// admitted returns the pod as the API server would store it.
func admitted(t *testing.T, user *harness.User, manifest string) *corev1.Pod {
	t.Helper()
	stored := &corev1.Pod{}
	if err := json.Unmarshal([]byte(user.WithStdin(manifest).Kubectl(t, "create", "--dry-run=server", "-o", "json", "-f", "-").OK()), stored); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{names.Inject, "linkerd.io/created-by", "linkerd.io/undo"} {
		delete(stored.Annotations, key)
	}
	stored.ObjectMeta = metav1.ObjectMeta{Labels: stored.Labels, Annotations: stored.Annotations}
	return stored
}

func testManualInjection(t *testing.T, c *harness.Cluster, developer *harness.User) {
	owner := c.User(t, "owner", harness.AdminOf(names.DefaultNamespace), harness.AdminOf("shop"))
	for _, flags := range [][]string{nil, {"--native-sidecar=false", "--proxy-cpu-limit=1", "--enable-debug-sidecar"}} {
		byWebhook := admitted(t, developer, harness.NoCluster(t).WithStdin(pod).Linkerd(t, append([]string{"inject", "-"}, flags...)...).OK())
		manual := owner.WithStdin(pod).Linkerd(t, append([]string{"inject", "--manual", "-"}, flags...)...).OK()
		if diff := cmp.Diff(byWebhook, admitted(t, developer, manual)); diff != "" ||
			!strings.Contains(manual, "runAsUser: 3000") || !strings.Contains(manual, "proxy-log-level: debug") {
			t.Errorf("%v (-webhook +manual):\n%s\n%s", flags, diff, manual)
		}
		if got := harness.NoCluster(t).WithStdin(manual).Linkerd(t, "uninject", "-").OK(); got != pod {
			t.Error(cmp.Diff(pod, got))
		}
	}

	// What the API server prints of a workload goes through inject and back in.
	developer.Kubectl(t, "create", "-n", "shop", "deployment", "web", "--image=web").OK()
	developer.Kubectl(t, "create", "-n", "shop", "cronjob", "report", "--image=web", "--schedule=@daily").OK()
	for _, step := range []struct {
		command, format string
		proxies         int
	}{{"inject --manual", "yaml", 2}, {"uninject", "json", 0}} {
		owner.Shell(t, "kubectl get -n shop deployments,cronjobs -o "+step.format+" | linkerd "+step.command+" - | kubectl replace -f -").OK()
		containers := owner.Kubectl(t, "get", "-n", "shop", "deployments,cronjobs", "-o", "jsonpath={..initContainers[*].name}").OK()
		if strings.Count(containers, "linkerd-proxy") != step.proxies {
			t.Errorf("after %s the init containers are %q", step.command, containers)
		}
	}

	developer.WithStdin(pod).Linkerd(t, "inject", "--manual", "-").Fails("forbidden", "--from-manifests")
	stranger := c.User(t, "stranger", harness.AdminOf(names.DefaultNamespace))
	if result := stranger.WithStdin(pod).Linkerd(t, "inject", "--manual", "-"); result.Code != 0 ||
		!strings.Contains(result.Stderr, "you may not read the Namespace shop") {
		t.Error(result)
	}
}

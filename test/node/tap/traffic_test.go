package tap_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

const (
	shop           = "shop"
	collectorImage = "localhost/linkerd/collector:test"
)

func workload(namespace, name, image, annotations string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: %[2]s}}
---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {app: %[2]s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: otlp, port: 4317}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata:
      labels: {app: %[2]s, app.kubernetes.io/name: %[2]s}
      annotations: {linkerd.io/inject: enabled, %[4]s}
    spec:
      serviceAccountName: %[2]s
      terminationGracePeriodSeconds: 1
      containers: [{name: app, image: %[3]s}]
`, namespace, name, image, annotations)
}

// deploy turns tracing on as the manual does, and runs the quick start's application, a collector and a shop.
func (m mesh) deploy(t *testing.T) {
	values := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(harness.ReadFile(t, "docs/tracing.md"))[1]
	file := filepath.Join(t.TempDir(), "tracing.yaml")
	if err := os.WriteFile(file, []byte(values), 0o600); err != nil {
		t.Fatal(err)
	}
	m.owner.LinkerdApply(t, "upgrade", "control-plane", "-f", file)
	checktest.Await(t, m.Admin, "data-plane-tracing", "warning", "has no Service collector", "data-plane")

	dir := t.TempDir()
	m.Admin.Run(t, "install", "-m", "755", harness.Build(t, "./test/node/tap/collector", ""), dir+"/collector").OK()
	m.PackImage(t, collectorImage, dir, "/collector")
	m.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, "docker.io/library/busybox:1.37").OK()
	m.Admin.WithEnv("DIR="+harness.Root(t)).Shell(t, `linkerd inject "$DIR/examples/hello.yaml" | kubectl apply -f -`).OK()
	m.Admin.Apply(t, workload(m.Namespace(t, "tracing"), "collector", collectorImage, "")+
		workload(m.Namespace(t, shop), "front", harness.TestAppImage, `resource.opentelemetry.io/team: "$(_pod_sa) & co"`)+
		workload(shop, "api", harness.TestAppImage, "")+
		workload(shop, "rolling", harness.TestAppImage, "")+
		workload(shop, "vault", harness.TestAppImage, names.AnnotationDisableTap+`: "true"`)+
		workload(shop, "closed", harness.TestAppImage, "config.linkerd.io/default-inbound-policy: deny")+`---
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {namespace: shop, name: api.shop.svc.cluster.local}
spec:
  routes: [{name: order, condition: {pathRegex: /orders/.*}}]
`)
	m.ReadyPods(t, shop, "app", 5)
	m.ReadyPods(t, "hello", "app", 2)
	m.ReadyPods(t, "tracing", "app", 1)
}

// keepCalling has front run a command over and over, until the test ends and the command's output has nowhere to go.
func (m mesh) keepCalling(t *testing.T, command string) {
	t.Helper()
	m.Admin.Start(t, "kubectl", "exec", "-i", "-n", shop, "deploy/front", "-c", "app", "--", "sh", "-c",
		"while sleep 0.3; do "+command+" >/dev/null 2>&1; echo || exit; done")
}

// replay runs the console blocks of a page, each until it shows what the page does.
func (m mesh) replay(t *testing.T, page string) {
	t.Helper()
	steps := console.Steps(harness.ReadFile(t, page))
	if len(steps) == 0 {
		t.Fatalf("%s has no steps", page)
	}
	for _, step := range steps {
		harness.Eventually(t, step.Command, func() error {
			// The notices on stderr and the events on stdout reach a terminal in either order.
			result := m.Admin.Shell(t, step.Command)
			if result.Code != 0 || !console.Shows(step.Shown, result.Stderr+result.Stdout) {
				return fmt.Errorf("the page shows:\n%s\nbut %s", step.Shown, result)
			}
			t.Logf("$ %s\n%s", step.Command, result.Stdout)
			return nil
		})
	}
}

func (m mesh) testManual(t *testing.T) {
	m.Admin.Start(t, "kubectl", "exec", "-n", "hello", "deploy/client", "-c", "client", "--", "sh", "-c",
		regexp.MustCompile(`sh -c '(while .*done)'`).FindStringSubmatch(harness.ReadFile(t, "docs/tap.md"))[1])
	m.replay(t, "docs/tap.md")
}

func (m mesh) testEvents(t *testing.T) {
	m.keepCalling(t, "/testapp load 'http://api/orders/7?fail=1' grpc://api:9090 http://closed/refused")
	start := func(args string) *harness.Process {
		return m.Admin.Start(t, "linkerd", strings.Fields(args+" -n shop")...)
	}
	inbound := start("viz tap deploy -l app=api --path /orders --method get -o wide")
	awaitOutput(t, inbound, "proxy=in ", "tls=true", ":path=/orders/7 ", ":status=500", "src_deployment=front", "dst_deployment=api",
		"src_client_id=front.shop.", "dst_authz_name=all-unauthenticated")
	grpc := start("tap deploy/front --to deploy/api --method POST --authority api:9090 --scheme http")
	awaitOutput(t, grpc, "proxy=out", ":path=/grpc.health.v1.Health/Check", "grpc-status=OK")
	awaitOutput(t, start("tap deploy/front --to svc/closed"), ":path=/refused", ":status=403")
	if strings.Contains(inbound.Output(), "Health") || strings.Contains(grpc.Output(), "/orders") || strings.Contains(grpc.Output(), "/refused") {
		t.Errorf("a filter lets other requests through:\n%s\n%s", inbound.Output(), grpc.Output())
	}
	harness.Eventually(t, "top to show the failing route", func() error {
		result := m.Admin.Linkerd(t, strings.Fields("top deploy/front -n shop --path /orders --routes --hide-sources --duration 3s")...)
		if !regexp.MustCompile(`(?m)^out +api-\S+ +order +\d+ .* 0\.00% +0$`).MatchString(result.Stdout) {
			return errors.New(result.String())
		}
		return nil
	})
}

func (m mesh) testHeaders(t *testing.T) {
	m.keepCalling(t, "wget -qO- --header 'Cookie: s3cret' --header 'X-Colour: teal' http://api/login")
	for level, want := range map[string][]string{
		"requests":    {"Headers are left out", `"headers": null`},
		"headers":     {`"valueStr": "teal"`, `"valueStr": "[redacted]"`},
		"credentials": {`"valueStr": "s3cret"`},
	} {
		user := m.User(t, level, harness.Grant{ClusterRole: "linkerd-linkerd-tap-" + level, Namespace: shop})
		tap := user.Start(t, "linkerd", "tap", "deploy/api", "-n", shop, "--path=/login", "-o=json", fmt.Sprint("--show-credentials=", level == "credentials"))
		awaitOutput(t, tap, append(want, `"proxyDirection": "INBOUND"`, `"requestInitEvent"`, `"httpStatus": 200`, `"responseEndEvent"`)...)
		tap.Kill()
		if level != "credentials" && strings.Contains(tap.Output(), "s3cret") {
			t.Errorf("the level %s shows a credential:\n%s", level, tap.Output())
		}
	}
}

// testRollout also outlasts the limits of a single request: 35 seconds in linkerd-tap, and 60 in the API server.
func (m mesh) testRollout(t *testing.T) {
	m.keepCalling(t, "wget -qO- http://rolling/")
	tap := m.Admin.Start(t, "linkerd", "tap", "deploy/rolling", "-n", shop, "-o", "wide")
	old := m.ReadyPods(t, shop, "app=rolling", 1)[0].Name
	awaitOutput(t, tap, "dst_pod="+old)
	began := time.Now()
	m.Admin.Kubectl(t, "rollout", "restart", "-n", shop, "deploy/rolling").OK()
	m.Admin.Kubectl(t, "wait", "--for=delete", "--timeout=2m", "-n", shop, "pod/"+old).OK()
	awaitOutput(t, tap, "dst_pod="+m.ReadyPods(t, shop, "app=rolling", 1)[0].Name)
	early := 0
	harness.Eventually(t, "events after a minute", func() error {
		output := tap.Output()
		if time.Since(began) < 62*time.Second {
			early = len(output)
		}
		return lacks(output[early:], "req id=")
	})
	tap.Signal(t, os.Interrupt)
	if code := tap.Wait(t); code != 0 || strings.Contains(tap.Output(), "Not tapping") {
		t.Errorf("exit status %d after:\n%s", code, tap.Output())
	}
}

// testSlowReader stops the CLI while large requests pass, which fills every buffer between it and linkerd-tap.
func (m mesh) testSlowReader(t *testing.T) {
	tap := m.Admin.Start(t, "linkerd", "tap", "deploy/api", "-n", shop, "--path=/bulk", "--max-rps=10000", "-o=jsonpath={.routeMeta.none}")
	awaitOutput(t, tap, "Tapping 1 pod.")
	tap.Signal(t, syscall.SIGSTOP)
	admin := "http://" + m.ReadyPods(t, plane, names.LabelComponent+"="+names.Tap, 1)[0].Status.PodIP + ":9990/metrics"
	metric := func(name string) (value float64) {
		page, _ := harness.Get(t.Context(), admin)
		for lines := bufio.NewScanner(strings.NewReader(page)); lines.Scan(); {
			_, _ = fmt.Sscanf(lines.Text(), name+" %g", &value)
		}
		return value
	}
	sent, before := 0, metric("process_resident_memory_bytes")
	harness.Eventually(t, "events to be dropped", func() error {
		// Each & takes six bytes in JSON. The load fails if any request does.
		m.Exec(t, shop, "deploy/front", "app", "/testapp", "load", "--requests=200", "--interval=0", "http://api/bulk"+strings.Repeat("&", 8000)).OK()
		if sent += 200; metric("linkerd_tap_dropped_events_total") == 0 {
			return fmt.Errorf("none after %d requests", sent)
		}
		return nil
	})
	t.Logf("after %d requests, %v events were dropped, and linkerd-tap went from %.0f to %.0f MiB", sent, metric("linkerd_tap_dropped_events_total"),
		before/(1<<20), metric("process_resident_memory_bytes")/(1<<20))
	tap.Signal(t, syscall.SIGCONT)
	awaitOutput(t, tap, "events were dropped here")
}

func (m mesh) testOptOut(t *testing.T) {
	m.Admin.Linkerd(t, "tap", "deploy/vault", "-n", shop).Fails("opted out with the annotation")
	if spec := m.Admin.Kubectl(t, "get", "pods", "-n", shop, "-l", "app=vault", "-o", "yaml").OK(); strings.Contains(spec, "TAP_SVC_NAME") {
		t.Error("the proxy of a pod that opted out accepts taps")
	}
	tap := m.Admin.Start(t, "linkerd", "tap", "deploy/closed", "-n", shop)
	awaitOutput(t, tap, "Tapping 1 pod.")
	m.Admin.Kubectl(t, "annotate", "pods", "-n", shop, "-l", "app=closed", names.AnnotationDisableTap+"=true").OK()
	awaitOutput(t, tap, "opted out", "Tapping 0 pods.")
	m.Admin.Kubectl(t, "annotate", "pods", "-n", shop, "-l", "app=closed", names.AnnotationDisableTap+"-").OK()
}

// testTerminal gives top a terminal with script(1), and presses Ctrl-C once the table has a row.
func (m mesh) testTerminal(t *testing.T) {
	m.keepCalling(t, "wget -qO- http://api/screen")
	screen := m.Admin.WithEnv("OUT="+filepath.Join(t.TempDir(), "screen")).Shell(t, `
		{ for _ in $(seq 500); do grep -qs '/screen  ' "$OUT" && break; sleep 0.2; done; printf '\003'; } |
			script -qefc 'exec linkerd top deploy/api -n shop --path /screen' "$OUT"`).OK()
	live, after, _ := strings.Cut(screen, "\x1b[?1049l")
	wantAll(t, live, "\x1b[?1049h", "Tapping 1 pod. Press Ctrl-C to stop.", "/screen  ")
	wantAll(t, after, "SUCCESS", "/screen  ", "100.00%")
}

func (m mesh) testCheck(t *testing.T) {
	report := checktest.Await(t, m.Admin, "tap", "success", "")
	for _, id := range []string{"api-extension", "data-plane-tracing", "data-plane-settings", "data-plane-annotations", "setup-drift", "control-plane-drift"} {
		report.Expect(t, id, "success")
	}
	bundle := m.Admin.WithEnv("OUT="+filepath.Join(t.TempDir(), "bundle.tar.gz")).
		Shell(t, `linkerd diagnostics bundle -o "$OUT" >&2; tar -xzOf "$OUT"`).OK()
	wantAll(t, bundle, "name: "+names.TapAPIService(plane), `msg="tap started"`)
	if strings.Contains(bundle, "s3cret") {
		t.Error("the bundle, which has linkerd-tap's log, has a header of a tapped request")
	}
	m.owner.LinkerdApply(t, "upgrade", "control-plane", "--set", "proxy.tracing.collector.meshIdentity.serviceAccountName=default")
	checktest.Follow(t, m.Admin, checktest.Await(t, m.Admin, "data-plane-tracing", "warning", "runs as ServiceAccount collector", "data-plane").
		Find("data-plane-tracing"))
	checktest.Await(t, m.Admin, "data-plane-tracing", "success", "", "data-plane")
}

func (m mesh) testScoped(t *testing.T) {
	m.Admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces=shop,hello,tracing")
	m.Admin.Shell(t, "linkerd prune setup | kubectl delete -f -").OK()
	m.owner.LinkerdApply(t, "upgrade", "control-plane")
	m.Admin.Kubectl(t, "rollout", "status", "-n", plane, "deploy/linkerd-tap").OK()
	checktest.Await(t, m.owner, "tap", "success", "", "control-plane")
	m.keepCalling(t, "wget -qO- --header 'Cookie: s3cret' http://api/scoped")
	shows := func(parts ...string) {
		t.Helper()
		harness.Eventually(t, "a tap by port-forward", func() error {
			result := m.owner.Linkerd(t, "tap", "deploy/api", "-n", shop, "-o", "json", "--path=/scoped", "--duration=2s")
			return lacks(result.Stderr+result.Stdout, parts...)
		})
	}
	shows("--set tapServer.portForward=headers", `"path": "/scoped"`, `"headers": null`)
	m.owner.LinkerdApply(t, "upgrade", "control-plane", "--set", "tapServer.portForward=headers")
	shows(`"valueStr": "[redacted]"`)
	m.owner.Linkerd(t, "tap", "ns/mine").Fails("is not in this mesh")
	m.User(t, "viewer", harness.ViewerOf(plane), harness.AdminOf(shop)).Linkerd(t, "tap", "ns/shop").Fails("takes the right to port-forward")
}

// testSelfService taps a mesh that has no setup stage and no webhook, as a user who has only their own namespace.
func (m mesh) testSelfService(t *testing.T) {
	team := m.Namespace(t, "team")
	m.Admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces=", "--control-plane-namespaces=")
	user := m.User(t, team, harness.AdminOf(team)).WithEnv("LINKERD_NAMESPACE=" + team)
	user.LinkerdApply(t, "install", "control-plane", "--tap")
	m.ReadyPods(t, team, names.LabelComponent, 3)
	user.WithStdin(workload(team, "alone", harness.TestAppImage, "")).LinkerdApply(t, "inject", "--manual", "-")
	m.ReadyPods(t, team, "app=alone", 1)
	checktest.Await(t, user, "tap", "success", "", "control-plane")
	tap := user.Start(t, "linkerd", "tap", "deploy", "-n", team, "-l", "app=alone")
	awaitOutput(t, tap, "Tapping 1 pod.")
	m.Exec(t, team, "deploy/alone", "app", "wget", "-qO-", "http://alone/mine").OK()
	awaitOutput(t, tap, ":path=/mine", ":status=200")
}

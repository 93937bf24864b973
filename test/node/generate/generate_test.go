// Package generate_test has the stock proxy count real traffic, and then holds it to the policy that is generated from the counts.
package generate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const (
	shop   = "shop"
	meshed = "linkerd.io/inject: enabled, config.linkerd.io/opaque-ports: tcp"

	// The kubelet probes two ports of each pod in ways that must not pass for callers.
	manifest = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: shop, name: %[1]s}}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{name: http, port: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {%[2]s}}
    spec:
      serviceAccountName: %[1]s
      terminationGracePeriodSeconds: 2
      containers:
      - name: app
        image: %[3]s
        args: [serve, --name=%[1]s]
        ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 9090}, {name: tcp, containerPort: 7070}]
        readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 5}
        livenessProbe: {tcpSocket: {port: tcp}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 60}
`
	// A Server of the user's, which admits no one.
	ownServer = `{apiVersion: policy.linkerd.io/v1beta3, kind: Server, metadata: {namespace: shop, name: mine},
  spec: {podSelector: {matchLabels: {app: strict}}, port: grpc}}`
)

// A call is from a Deployment to a URL.
type call struct{ from, url string }

func seen() []call {
	return []call{
		{"client", "http://web:8080/"}, {"client", "grpc://web:9090"}, {"client", "tcp://web:7070"},
		{"client", "http://strict:8080/"}, {"plain", "http://client:8080/"},
	}
}

// refusedAllAlong are tried before anything is generated, too.
func refusedAllAlong() []call {
	return []call{{"plain", "http://strict:8080/"}, {"client", "grpc://strict:9090"}}
}

func unseen() []call {
	return []call{
		{"stranger", "http://web:8080/"}, {"stranger", "grpc://web:9090"}, {"stranger", "tcp://web:7070"}, {"stranger", "http://strict:8080/"},
		{"plain", "http://web:8080/"}, {"plain", "tcp://web:7070"},
	}
}

type mesh struct {
	*harness.Cluster

	// user owns the namespace shop, and may read nothing of the control plane.
	user *harness.User
}

func (m mesh) try(t *testing.T, c call) (report load.Report) {
	t.Helper()
	result := m.Exec(t, shop, "deploy/"+c.from, "app", "/testapp", "load", "--requests=3", c.url)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v printed no report: %s", c, result)
	}
	return report
}

// expectAdmitted gives no call a second try.
func (m mesh) expectAdmitted(t *testing.T, calls ...call) {
	t.Helper()
	for _, c := range calls {
		if report := m.try(t, c); report.Failed > 0 {
			t.Errorf("%v failed: %v", c, report.Errors)
		}
	}
}

func (m mesh) awaitRefused(t *testing.T, calls ...call) {
	t.Helper()
	for _, c := range calls {
		harness.EventuallyWithin(t, 30*time.Second, fmt.Sprint(c, " to be refused"), func() error {
			report := m.try(t, c)
			refusal := map[string]string{"http": "HTTP 403", "grpc": "PermissionDenied", "tcp:": "waiting for the greeting"}[c.url[:4]]
			if report.Failed < report.Sent || !strings.Contains(fmt.Sprint(report.Errors), refusal) {
				return fmt.Errorf("got %+v", report)
			}
			return nil
		})
	}
}

// during runs observe while a Deployment keeps calling, and returns the outcome of the calls.
func (m mesh) during(t *testing.T, from string, urls []string, observe func()) (report load.Report) {
	t.Helper()
	var stdout strings.Builder
	cmd := m.Admin.Command(t, "kubectl", append([]string{
		"-n", shop, "exec", "-i", "deploy/" + from, "-c", "app", "--", "/testapp", "load", "--requests=0", "--interval=50ms", "--until-eof",
	}, urls...)...)
	cmd.Stdout = &stdout
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	observe()
	_ = stdin.Close()
	_ = cmd.Wait() // The report says more than the exit status.
	if err := json.Unmarshal([]byte(stdout.String()), &report); err != nil || report.Sent == 0 {
		t.Fatalf("%s sent nothing: %v %s", from, err, &stdout)
	}
	return report
}

func (m mesh) generate(t *testing.T, flags ...string) harness.Result {
	t.Helper()
	return m.user.Linkerd(t, append([]string{"authz", "generate", "-n", shop}, flags...)...)
}

func install(t *testing.T) mesh {
	c := harness.Node(t)
	c.ProxyImage(t)
	c.Admin.LinkerdApply(t, "install", "setup")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane")
	c.Namespace(t, shop)
	checktest.Green(t, c.Admin, "control-plane")
	c.Admin.Apply(t, ownServer)
	apps := map[string]string{
		"web": meshed, "client": meshed, "stranger": meshed, "plain": "",
		"strict": meshed + ", config.linkerd.io/default-inbound-policy: all-authenticated",
	}
	for name, annotations := range apps {
		c.Admin.Apply(t, fmt.Sprintf(manifest, name, annotations, harness.TestAppImage))
	}
	c.ReadyPods(t, shop, "app", len(apps))
	return mesh{c, c.OwnerOf(t, shop)}
}

func TestGenerate(t *testing.T) {
	m := install(t)
	for _, c := range seen() {
		harness.Eventually(t, fmt.Sprint(c), func() error {
			return m.Exec(t, shop, "deploy/"+c.from, "app", "/testapp", "load", c.url).Err()
		})
	}
	m.awaitRefused(t, refusedAllAlong()...)
	// The self-test and the readings of check must leave no trace in the policy.
	checktest.Run(t, m.Admin, "data-plane").Expect(t, "data-plane-refusals", "success")

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"audit", m.testAudit}, {"enforce", m.testEnforce}, {"check names the refused", m.testCheck},
		{"a rollout", m.testRollout}, {"policy that destination may not read", m.testUnreadable},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (m mesh) testAudit(t *testing.T) {
	run := m.generate(t)
	policy := run.OK()
	for _, note := range []string{
		"Observed deployment/client for ", "Review NetworkAuthentication client-8080-unmeshed", "because it has the Server mine",
		"Server strict-8080 keeps its port's policy, all-authenticated", "Port 8080 of deployment/strict has refused clients with no proxy",
	} {
		if !strings.Contains(run.Stderr, note) {
			t.Errorf("want %q in:\n%s", note, run.Stderr)
		}
	}
	m.user.Apply(t, policy)
	stored := m.user.Kubectl(t, "get", "-n", shop, "servers,authorizationpolicies", "-o", "jsonpath={.items[*].metadata.name}").OK()
	const want = "client-8080 mine strict-8080 web-7070 web-8080 web-9090 client-8080-unmeshed strict-8080 web-7070 web-8080 web-9090"
	if stored != want || strings.Count(policy, "# REVIEW") != 1 {
		t.Fatalf("want the Servers and policies %s, got %s from:\n%s", want, stored, policy)
	}
	m.expectAdmitted(t, seen()...)
	m.awaitRefused(t, refusedAllAlong()...)
	if again := m.generate(t).OK(); again != policy {
		t.Errorf("once it is applied, the output changes from:\n%s\nto:\n%s", policy, again)
	}

	// A caller that comes during the audit is admitted and logged, and then holds up --enforce until it is authorized.
	late := call{"strict", "http://web:8080/"}
	harness.Eventually(t, "the late caller to be audited", func() error {
		m.expectAdmitted(t, late)
		return m.Admin.Shell(t, "kubectl logs -n shop deploy/web -c linkerd-proxy | grep 'Request allowed'").Err()
	})
	m.generate(t, "--enforce").Fails("Server web-8080: ServiceAccount shop/strict")
	m.user.Apply(t, m.generate(t).OK())

	m.User(t, "viewer", harness.ViewerOf(shop)).Linkerd(t, "authz", "generate", "-n", shop).Fails("no proxy could be read")
}

func (m mesh) testEnforce(t *testing.T) {
	report := m.during(t, "client", []string{"http://web:8080/", "grpc://web:9090", "tcp://web:7070", "http://strict:8080/"}, func() {
		m.user.Shell(t, "linkerd authz generate -n shop --enforce | kubectl apply -f -").OK()
		harness.Eventually(t, "every Server to be enforced", func() error {
			for _, c := range unseen() {
				if m.try(t, c).Failed == 0 {
					return fmt.Errorf("%v is admitted", c)
				}
			}
			return nil
		})
	})
	if report.Failed > 0 {
		t.Errorf("%d of %d calls failed: %v", report.Failed, report.Sent, report.Errors)
	}
	m.awaitRefused(t, slices.Concat(unseen(), refusedAllAlong())...)
	m.expectAdmitted(t, append(seen(), call{"strict", "http://web:8080/"})...)
	if policy := m.generate(t).OK(); strings.Contains(policy, "stranger") || strings.Contains(policy, "audit") {
		t.Errorf("a later run weakens the policy:\n%s", policy)
	}
}

func (m mesh) testCheck(t *testing.T) {
	// The counters of past refusals remain, and the tcpSocket probes are being refused, yet neither is reported.
	checktest.Run(t, m.user, "data-plane", "-n", shop).Expect(t, "data-plane-refusals", "success")

	const route = `{apiVersion: policy.linkerd.io/v1beta3, kind: HTTPRoute, metadata: {namespace: shop, name: only}, spec: {
  parentRefs: [{group: policy.linkerd.io, kind: Server, name: strict-8080}], rules: [{matches: [{path: {value: /only}}]}]}}`
	m.user.Apply(t, route)
	stranger := names.MeshIdentity("stranger", shop, names.DefaultNamespace, "cluster.local")
	var found checktest.Result
	m.during(t, "stranger", []string{"http://web:8080/", "tcp://web:7070", "http://strict:8080/"}, func() {
		harness.EventuallyWithin(t, 30*time.Second, "check to name the refusals", func() error {
			report := checktest.Run(t, m.user, "data-plane", "-n", shop, "--wait", "0")
			found = report.Find("data-plane-refusals")
			return report.Has(found.ID, "warning", "requests from "+stranger+" to port 8080: no authorization of Server web-8080",
				"connections from "+stranger+" to port 7070", "match no route of Server strict-8080")
		})
	})
	for _, fix := range found.With("PATH", "/").Fix {
		if run := m.user.Shell(t, fix); run.Code != 1 || !strings.Contains(run.Stdout, "kind: AuthorizationPolicy") {
			t.Errorf("the fix does not explain a refusal: %s", run)
		}
	}
	m.user.WithStdin(route).Kubectl(t, "delete", "-f", "-").OK()

	m.during(t, "plain", []string{"http://web:8080/"}, func() {
		const cause = "requests from a client with no proxy to port 8080"
		found = checktest.Await(t, m.user, found.ID, "warning", cause, "data-plane", "-n", shop).Find(found.ID)
	})
	address := m.ReadyPods(t, shop, "app=plain", 1)[0].Status.PodIP
	if log := m.user.Shell(t, found.Fix[0]).OK(); !strings.Contains(log, address) {
		t.Errorf("%s does not show the client's address, %s:\n%s", found.Fix[0], address, log)
	}
	if run := m.user.Shell(t, found.With("CLIENT_IP", address).Fix[1]); !strings.Contains(run.Stdout, "kind: NetworkAuthentication") {
		t.Errorf("the fix does not explain a refusal: %s", run)
	}
}

func (m mesh) testRollout(t *testing.T) {
	before := m.generate(t).OK()
	m.user.Shell(t, `old=$(kubectl get -n shop pods -l app=web -o name)
		kubectl rollout restart -n shop deployment/web
		kubectl wait -n shop --for=delete --timeout=2m $old`).OK()
	m.ReadyPods(t, shop, "app=web", 1)
	m.awaitRefused(t, unseen()...)
	m.expectAdmitted(t, seen()...)
	if after := m.generate(t).OK(); after != before {
		t.Errorf("with the old pod's counts gone, the output changes from:\n%s\nto:\n%s", before, after)
	}
}

// testUnreadable has the owner of the control plane, who may read no policy, learn of the fault from destination itself.
func (m mesh) testUnreadable(t *testing.T) {
	m.Admin.Shell(t, `kubectl get clusterrole linkerd-linkerd-destination -o json | sed 's/"servers"/"others"/' | kubectl replace -f -
		kubectl delete pod -n linkerd -l linkerd.io/control-plane-component=destination`).OK()
	checktest.Await(t, m.OwnerOf(t, names.DefaultNamespace), "control-plane-replicas", "error", "so the policy of shop", "control-plane")
	m.during(t, "client", []string{"http://web:8080/"}, func() {
		report := checktest.Await(t, m.user, "data-plane-refusals", "error", "may not read the policy", "data-plane", "-n", shop)
		report.Expect(t, "data-plane-policy-access", "error", "may not list servers")
	})
}

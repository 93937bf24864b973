package viz_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const (
	labNamespace = "lab"
	// labWindow holds the whole life of the lab, so that its counts are of all that a test sent.
	labWindow   = "30m"
	labPatience = 90 * time.Second
	outsideHost = "api.example.test"
)

// A lab is a namespace of idle pods, in which every call is one that a test made and counted.
type lab struct {
	install

	viewer *harness.User
	ips    map[string]string
}

// labApps has each Deployment's default inbound policy. All have an HTTP probe on 8080, but for quiet, which has a TCP probe there.
func labApps() map[string]string {
	const open = "all-unauthenticated"
	return map[string]string{"caller": open, "friend": open, "vault": "deny", "guarded": "deny", "open": open, "raw": open, "quiet": open}
}

func labService(name, app string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {namespace: lab, name: %s}
spec:
  selector: {app: %s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
`, name, app)
}

func labApp(name, policy string) string {
	probe := "httpGet: {path: /healthz, port: 8080}"
	if name == "quiet" {
		probe = "tcpSocket: {port: 8080}"
	}
	return labService(name, name) + fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: lab, name: %[1]s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: lab, name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations:
        linkerd.io/inject: enabled
        config.linkerd.io/default-inbound-policy: %[2]s
        config.linkerd.io/opaque-ports: "7070"
        config.linkerd.io/proxy-metrics-hostname-labels: "%[7]t"
    spec:
      serviceAccountName: %[1]s
      terminationGracePeriodSeconds: 1
      hostAliases: [{ip: %[5]s, hostnames: [%[6]s]}]
      containers:
      - name: app
        image: %[3]s
        command: [/testapp, serve]
        ports: [{containerPort: 8080}, {containerPort: 9090}, {containerPort: 7070}]
        readinessProbe: {%[4]s, periodSeconds: 2, timeoutSeconds: 5}
`, name, policy, harness.TestAppImage, probe, harness.NodeIP, outsideHost, name == "caller")
}

// guardedPolicy lets friend alone call guarded, on one route and once a second.
const guardedPolicy = `---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {namespace: lab, name: guarded-http}
spec: {podSelector: {matchLabels: {app: guarded}}, port: 8080, proxyProtocol: HTTP/1}
---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {namespace: lab, name: items}
spec:
  parentRefs: [{group: policy.linkerd.io, kind: Server, name: guarded-http}]
  rules: [{matches: [{path: {type: PathPrefix, value: /items}}]}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {namespace: lab, name: friend-only}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: guarded-http}
  requiredAuthenticationRefs: [{kind: ServiceAccount, name: friend}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: HTTPLocalRateLimitPolicy
metadata: {namespace: lab, name: slowly}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: guarded-http}
  overrides: [{requestsPerSecond: 1, clientRefs: [{kind: ServiceAccount, name: friend}]}]
`

// newLab applies the policy with the pods, so that it is in force before any of them has started.
func (in install) newLab(t *testing.T) lab {
	t.Helper()
	in.Namespace(t, labNamespace)
	l := lab{in, in.User(t, "viewer", harness.ViewerOf(labNamespace)), map[string]string{}}
	manifests := []string{guardedPolicy, labService("void", "absent"), labRoutes()}
	for name, policy := range labApps() {
		manifests = append(manifests, labApp(name, policy))
	}
	in.Admin.Apply(t, strings.Join(manifests, ""))
	for _, pod := range in.ReadyPods(t, labNamespace, "app", len(labApps())) {
		l.ips[pod.Labels["app"]] = pod.Status.PodIP
	}
	harness.Eventually(t, "the lab's proxies to be scraped", func() error {
		stats, err := ask[metricsapi.WorkloadStat](t, l.viewer, "stat", "-n", labNamespace)
		for _, stat := range stats {
			if stat.ScrapedPods == 0 {
				return fmt.Errorf("%s is not", stat.Object.Name)
			}
		}
		return err
	})
	return l
}

// send makes requests from an app's pod or, if that is empty, from outside the mesh.
func (l lab) send(t *testing.T, app string, requests int, url string) *load.Report {
	t.Helper()
	var err error
	report := &load.Report{}
	if app == "" {
		report, err = load.Run(t.Context(), []string{url}, requests, time.Millisecond)
	} else {
		result := l.Exec(t, labNamespace, "deploy/"+app, "app", "/testapp", "load", fmt.Sprint("--requests=", requests), "--interval=1ms", url)
		if err = json.Unmarshal([]byte(result.Stdout), report); err != nil {
			t.Fatal(result)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// sendFailing is send for requests that must all fail.
func (l lab) sendFailing(t *testing.T, app string, requests int, url string) {
	t.Helper()
	if report := l.send(t, app, requests, url); report.Failed != requests {
		t.Fatalf("%q calling %s: want only failures, got %+v", app, url, report)
	}
}

// shows waits until a command, run by someone who may only view the lab, prints each of some rows, and returns all that it printed.
// A row is a regular expression in which a space stands for the gap between columns.
func (l lab) shows(t *testing.T, command string, rows ...string) (output string) {
	t.Helper()
	harness.EventuallyWithin(t, labPatience, "linkerd "+command, func() error {
		result := l.viewer.Linkerd(t, append(strings.Fields(command), "-n", labNamespace, "-t", labWindow)...)
		output = result.Stdout + result.Stderr
		for _, row := range rows {
			if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(row, " ", " +") + `( |$)`).MatchString(output) {
				return fmt.Errorf("no row is like %s:\n%s", row, result)
			}
		}
		return result.Err()
	})
	t.Logf("$ linkerd %s\n%s", command, output)
	return output
}

// timing stands for the columns RPS, P50, P95 and P99.
const timing = `\S+ \S+ \S+ \S+`

// figures holds the commands to exact counts. Each test has servers of its own, and they run in parallel.
func (in install) figures(t *testing.T) {
	l := in.newLab(t)
	t.Cleanup(func() { in.Admin.Kubectl(t, "delete", "deployments", "-n", labNamespace, "--all", "--wait=false") })
	t.Run("counts", l.counts)
	t.Run("the manual's walk-through", func(t *testing.T) {
		_, section, _ := strings.Cut(harness.ReadFile(t, "docs/observability.md"), "### Finding a failing route")
		section, _, _ = strings.Cut(section, "\n#")
		replay(t, in.Admin, section)
	})
}

// replay runs the console blocks of a page in order. Each step is tried until it shows what the page does.
func replay(t *testing.T, user *harness.User, page string) {
	t.Helper()
	steps := console.Steps(page)
	if len(steps) == 0 {
		t.Fatal("the page has no steps")
	}
	for _, step := range steps {
		harness.Eventually(t, step.Command, func() error {
			result := user.WithEnv("DIR="+harness.Root(t)).Shell(t, `cd "$DIR"; exec 2>&1; `+step.Command)
			if !console.Shows(step.Shown, result.Stdout) {
				return fmt.Errorf("the page shows:\n%s\nbut %s", step.Shown, result)
			}
			t.Logf("$ %s\n%s", step.Command, result.Stdout)
			return nil
		})
	}
}

func (l lab) counts(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"denied": l.denied, "routed and limited": l.routedAndLimited, "plaintext": l.plaintext, "no endpoints": l.noEndpoints,
		"egress": l.egress, "Service routes": l.serviceRoutes, "a profile for a busy client": l.lateProfile, "named clients": l.namedClients,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

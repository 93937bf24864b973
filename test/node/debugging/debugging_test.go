// Package debugging_test follows docs/debugging.md, with real proxies, a real Prometheus and a real browser.
package debugging_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/browser"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/promimage"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const (
	plane, shop = "linkerd", "shop"
	// patience outlasts the default window, in which the first requests to a pod that is starting count as failures.
	patience = 3 * time.Minute
)

type walk struct {
	*harness.Cluster

	// dir is where the commands run, and manual the text of the page.
	dir, manual string
}

func TestWalkThrough(t *testing.T) {
	harness.SkipWithout(t, harness.NeedsProxy)
	c := harness.Node(t)
	c.ProxyImage(t)
	promimage.Load(t, c)
	c.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, "docker.io/library/busybox:1.37").OK()
	c.Admin.LinkerdApply(t, "install", "setup", "--viz", "--tap")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane", "--viz", "--tap",
		"--set", "prometheus.scrapeInterval=2s,grafana.enabled=false,prometheus.image="+promimage.Name)
	harness.EventuallyWithin(t, patience, "the control plane", func() error { return c.Admin.Linkerd(t, "check", "control-plane").Err() })

	w := walk{c, t.TempDir(), harness.ReadFile(t, "docs/debugging.md")}
	if err := os.Symlink(harness.Root(t)+"/examples", w.dir+"/examples"); err != nil {
		t.Fatal(err)
	}
	// The last steps admit the caller, so the browser goes before them.
	faults, cure, _ := strings.Cut(w.manual, "review that file and apply it")
	t.Run("CLI", func(t *testing.T) { w.replay(t, faults) })
	b := browser.Start(t)
	t.Run("dashboard", func(t *testing.T) { w.dashboard(t, b) })
	t.Run("few permissions", func(t *testing.T) { w.viewer(t, b) })
	t.Run("admit the caller", func(t *testing.T) { w.replay(t, cure) })
	t.Run("hung Prometheus", func(t *testing.T) { w.hung(t, b) })
}

// vague replaces the figures that depend on timing. It keeps apart 100%, 0% and the shares between them.
func vague(text string) string {
	for _, rule := range [][2]string{
		{`(^|\s)0\.00%`, "${1}NONE"}, {`\d+\.\d\d%`, "SOME"}, {`100%`, "ALL"}, {`<?\d+ms`, "TIME"}, {`(?m) <?\d+(\.\d)?( |$)`, " FIGURE "},
	} {
		text = regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return text
}

// replay tries each command until it shows what the page does, as the figures take time to gather.
func (w walk) replay(t *testing.T, section string) {
	steps := console.Steps(section)
	if len(steps) == 0 {
		t.Fatal("the section has no steps")
	}
	for _, step := range steps {
		harness.EventuallyWithin(t, patience, step.Command, func() error {
			result := w.Admin.WithEnv("DIR="+w.dir).Shell(t, `cd "$DIR"; exec 2>&1; `+step.Command)
			if !console.Shows(vague(step.Shown), vague(result.Stdout)) {
				return fmt.Errorf("the page shows:\n%s\nbut %s", step.Shown, result)
			}
			t.Logf("$ %s\n%s", step.Command, result.Stdout)
			if strings.HasPrefix(step.Command, "kubectl") {
				return result.Err()
			}
			return nil
		})
	}
}

// serve runs `linkerd dashboard` until the test ends, and returns the address that it prints.
func serve(t *testing.T, user *harness.User, args ...string) (url string) {
	t.Helper()
	process := user.Start(t, "linkerd", append([]string{"dashboard", "--port=0", "--open=false"}, args...)...)
	harness.Eventually(t, "the dashboard's address", func() error {
		if url = strings.TrimSpace(regexp.MustCompile(`http://\S+\n`).FindString(process.Output())); url == "" {
			return fmt.Errorf("it printed %q", process.Output())
		}
		return nil
	})
	return url
}

func (w walk) dashboard(t *testing.T, b *browser.Browser) {
	// said returns a text of the dashboard, which the manual must have in bold.
	said := func(text string) string {
		t.Helper()
		if !strings.Contains(w.manual, "**"+text+"**") {
			t.Errorf("the manual does not say %q", text)
		}
		return text
	}
	p := b.Open(t, serve(t, w.Admin, "-n", shop))
	p.Shows("#attention", said("Needs attention"))
	p.Shows("#install", "Control plane", "passed")
	p.Shows("#certificates", "Trust anchor", "Proxies")
	p.Shows("#workloads tr", "cache", "TCP")
	p.Shows("#edges tr", "Unmeshed → catalog", "plaintext", "rate-limited")
	p.Shows("#routes tr", "items", "HTTPRoute", "catalog")
	p.Screenshot("shop")

	p.Click("#attention a", said("Route POST /checkout of service orders"))
	p.Shows("#routes tr:has(.success.bad)", said("POST /checkout"))
	p.Shows("#routes tr", said("GET /history"), "100%")
	p.Shows("#routes tr:has(.count.bad)", said("GET /export"), "0.0%")
	p.Shows("#callers tr:has(.success.bad)", said("web"))
	p.Screenshot("shop-service")
	p.Click(".title a", said("orders"))
	p.Shows("#pods tr", "orders-", "1/1 meshed")
	p.Shows("#live", said("Live requests"))
	p.Click("#live button", said("Start"))
	p.Type("#live .filter", said("failed"))
	p.Shows("#live tbody tr", "web", "orders", said("/checkout/"), said("503"), "mutual TLS")
	p.Screenshot("shop-live")

	p.Click(".title a", "Namespace shop")
	p.Click("#attention a", said("Calls from ServiceAccount shop/reports to deployment orders"))
	p.Shows("#refusals li", said("No authorization of Server orders-http admits the caller"),
		said("AuthorizationPolicy orders-from-web admits ServiceAccount shop/web"))
	p.Click("#refusals a", said("Explain this call"))
	p.Shows("#explain", "The call is refused", "kind: AuthorizationPolicy", "name: reports")
	p.Screenshot("shop-orders")

	p.Click("#callers a", "reports")
	p.Shows("#refusals li", "ServiceAccount shop/reports")
	p.Click("#refusals a", "Explain this call")
	p.Shows("#explain", "The call is refused", "--from deployment/reports")
	p.Screenshot("shop-edge")

	p.Click(".title a", "Namespace shop")
	p.Click("#attention a", said("Calls from unmeshed callers to deployment catalog"))
	p.Shows("#refusals li", said("HTTPLocalRateLimitPolicy catalog-limit"), "429")
	p.Screenshot("shop-catalog")

	p.Visit(p.Eval("location.origin") + "/?namespace=shpo")
	p.Shows("#summary", "There is no namespace shpo", "Did you mean shop?")
}

// viewer may view the shop, and nothing else.
func (w walk) viewer(t *testing.T, b *browser.Browser) {
	p := b.Open(t, serve(t, w.User(t, "viewer", harness.ViewerOf(shop))))
	p.Shows("#summary", "You may not read the metrics here")
	p.Lacks("orders")
	p.Screenshot("viewer-forbidden")
	p.Type("input[name=namespace]", shop)
	p.Press("Enter")
	p.Shows("#attention", "Route POST /checkout")
	p.Screenshot("viewer")
	p.Click("#attention a", "Calls from ServiceAccount shop/reports")
	p.Shows("#refusals li", "Server orders-http", "admits ServiceAccount shop/web")
	p.Click("#refusals a", "Explain this call")
	p.Shows("#explain", "The call is refused")
	p.Click("#live button", "Start")
	p.Shows("#live", "You may not read live requests", "kubectl create rolebinding")
	p.Screenshot("viewer-orders")
}

func (w walk) hung(t *testing.T, b *browser.Browser) {
	p := b.Open(t, serve(t, w.Admin, "-n", shop))
	p.Shows("#workloads[data-state=ready]", "orders")
	thaw := w.FreezePod(t, &w.ReadyPods(t, plane, names.LabelComponent+"="+names.Prometheus, 1)[0])
	p.Shows(".delay", "old, from")
	p.Shows("#workloads[data-state=stale]", "old", "orders")
	p.Screenshot("frozen")
	p.Eval("find('#workloads a', 'orders').dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}))")
	p.Shows("#policy", "orders-from-web")
	p.Shows("#summary[data-state=error]", "Cannot read the metrics")
	p.Screenshot("frozen-orders")
	thaw()
	p.Shows("#summary[data-state=ready]", "Success rate")
}

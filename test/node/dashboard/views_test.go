package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	api "example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
	"example.com/linkerd/test/browser"
)

const (
	cartPage = "?workload=shop/deployment/cart"
	// settled is true once no section is loading.
	settled = `find('section') && !find('[aria-busy=true]')`
)

type suite struct{ *browser.Browser }

func TestDashboard(t *testing.T) {
	s := suite{browser.Start(t)}
	// The tests take turns, since a renderer for each at once would crowd the other suites.
	for name, test := range map[string]func(*testing.T){
		"a failing route": s.failingRoute, "a refused caller": s.refusedCaller, "figures": s.figures, "live requests": s.live,
		"markup": s.markup, "50 workloads": s.large, "sort and filter": s.sortAndFilter, "keyboard": s.keyboard, "narrow and dark": s.narrowAndDark,
		"refresh in place": s.inPlace, "namespaces": s.namespaces, "window": s.window, "hung Prometheus": s.hung, "few permissions": s.tenant,
		"no metrics": s.noMetrics, "in the cluster": s.inCluster,
	} {
		t.Run(name, test)
	}
}

// column is a script for the texts of a selector, joined by spaces.
func column(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].map(node => node.textContent).join(' ')`, selector)
}

func (s suite) failingRoute(t *testing.T) {
	p := s.Open(t, shop().serve(t))
	p.Shows("#routes tr", "POST /checkout", "orders", "50.0%")
	p.Until(settled)
	p.Screenshot("overview")
	p.Lacks("Route GET /orders", "Requests to deployment cart")
	p.Click("#attention a", "Route POST /checkout of service orders")
	p.Shows("#routes tbody tr:first-child", "POST /checkout", "50.0%")
	p.Shows("#callers tr", "front")
	p.Click(".title a", "orders")
	p.Is("location.search", "?workload=shop/deployment/orders")
	p.Shows("#routes tr", "POST /checkout", "orders.shop:80")
	p.Shows("#callees tr", "pay.example.com", "plaintext")
	p.Shows("#pods tr", "orders-5d8f7-x2k4q", "80.0%")
	p.Until(settled)
	p.Screenshot("workload")

	p.Click("#graph [data-from='shop/deployment/front'] .stroke", "")
	p.Shows("h1", "front → orders")
	p.Shows("#routes tr", "POST /checkout", "50.0%")
	p.Visit(p.Eval("location.href"))
	p.Shows("#summary", "80.0%", "10.0")
	p.Screenshot("edge")

	base := p.Eval("location.origin")
	for link, want := range map[string]string{
		"?workload=shop/deploy": "does not name a workload", "?from=unmeshed": "does not name an edge", "?workload=shop/deployment/crat": "crat has no pods",
		"?workload=shop/deployment/No!": "is not the name of an object", "?workload=office/deployment/legacy": "It has no proxy",
		"?from=unmeshed&to=shop/deployment/cart": "no such calls", "?from=shop/deployment/orders&to=external:pay.example.com": "1 connection open",
	} {
		p.Visit(base + link)
		p.Shows("main", want)
	}
}

func (s suite) refusedCaller(t *testing.T) {
	p := s.Open(t, shop().serve(t))
	p.Shows("#attention li", "Rate-limited", "ServiceAccount shop/front", "18 in 1m")
	p.Click("#attention a", "Calls from ServiceAccount office/reports to deployment cart")
	p.Shows("#refusals li", "120 requests", "No authorization of Server cart-http admits the caller",
		"AuthorizationPolicy from-front admits ServiceAccount shop/front")
	p.Shows("#refusals li", "18 requests", "HTTPLocalRateLimitPolicy cart-limit", "429")
	p.Shows("#policy tr", "8080", "cart-http", "from-front")
	p.Click("#refusals a", "Explain this call")
	p.Shows("#explain", "The call is refused", "serviceaccount/reports in office to port 8080 of cart", "kind: AuthorizationPolicy")
	p.Type("[name='call.path']", "/it's")
	p.Press("Enter")
	p.Shows("#explain", `path "/it's"`, `--from serviceaccount/reports --from-namespace office --port 8080 --path '/it'\''s'`)
	p.Screenshot("refused")

	p.Click("#callers a", "reports")
	p.Shows("#refusals", "office/reports")
	p.Lacks("cart-limit")
	p.Click("#refusals a", "Explain this call")
	p.Shows("#explain", "deployment/reports in office")
}

func (s suite) figures(t *testing.T) {
	p := s.Open(t, shop().serve(t))
	p.Is(column("#workloads th"), "Workload Pods Success Requests/s Refused p50 p95 p99 mTLS received mTLS sent")
	p.Is(column("#workloads [data-key$=cart] :is([data-key^=mtls], [data-key^=p5], [data-key^=p9])"), "8 ms 24 ms 72 ms 100% plaintext")
	p.Shows("#workloads [data-key$=cart] [data-key=refused]", "120", "18 rate-limited")
	p.Shows("#workloads [data-key$=store]", "TCP 4.2 kB/s", "2 open", "100%")
	p.Shows("#edges tr", "front → orders", "mutual TLS", "80.0%", "10.0")
	p.Shows("#summary .tile", "Refused", "138", "18 of them by a rate limit")
	p.Shows("#install .notice > strong", "Warning: deployment shop/cart has an unknown annotation")
	p.Lacks("Warning: annotations are spelt")
}

// request returns the events of one request from front to cart.
func request(stream uint64, path string, status uint32) []tapapi.Message {
	id, end := tapapi.ID{Stream: stream}, func(name string) tapapi.Endpoint {
		return tapapi.Endpoint{Metadata: map[string]string{"workload": name, "tls": "true"}}
	}
	return []tapapi.Message{
		{Event: &tapapi.Event{Source: end("front"), Destination: end("cart"), RequestInit: &tapapi.RequestInit{ID: id, Method: "GET", Path: path}}},
		{Event: &tapapi.Event{ResponseInit: &tapapi.ResponseInit{ID: id, HTTPStatus: status}}},
		{Event: &tapapi.Event{ResponseEnd: &tapapi.ResponseEnd{ID: id, SinceRequestInit: &tapapi.Duration{Nanos: 12e6}}}},
	}
}

func (s suite) live(t *testing.T) {
	m, asked, ended := shop(), make(chan tapapi.Query, 9), make(chan struct{}, 9)
	m.tap = func(ctx context.Context, q tapapi.Query, handle func(tapapi.Message) error) error {
		asked <- q
		messages := []tapapi.Message{{Notice: &tapapi.Notice{Kind: tapapi.NoticeDropped, Text: "7 events were lost."}}}
		for _, text := range []string{"Not a.", "Not b.", "Not c.", "Not d.", "Not e.", "Not c.", "Not f."} {
			messages = append(messages, tapapi.Message{Notice: &tapapi.Notice{Kind: tapapi.NoticeSkipped, Text: text}})
		}
		for i := range uint64(300) {
			messages = append(messages, request(i, fmt.Sprint("/items/", i), map[bool]uint32{true: 503, false: 200}[i == 290])...)
		}
		for _, message := range append(messages, request(300, "/<img src=x>", 404)...) {
			_ = handle(message) // The test fails if the page has not got them.
		}
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	}
	p := s.Open(t, m.serve(t)+"?from=shop/deployment/front&to=shop/deployment/cart")
	if p.Until(settled); len(asked) > 0 {
		t.Error("the page opened a tap that the user did not ask for")
	}
	p.Click("#live button", "Start")
	p.Shows("#live tbody tr:first-child", "front", "cart", "/<img src=x>", "404", "12 ms", "mutual TLS")
	p.Shows("#live", "7 events were lost. Not b. Not c. Not d. Not e. Not f.", "of 200")
	if q := <-asked; q.Target.Name != "front" || q.To.Name != "cart" {
		t.Errorf("the page tapped %+v", q)
	}
	p.Screenshot("live")
	p.Type("#live .filter", "failed")
	p.Is(column("#live td[data-key=path]"), "/items/290")
	p.Click("#live button", "Stop")
	<-ended
	p.Click("#live button", "Start")
	<-asked
	p.Click(".title a", "cart")
	<-ended

	for want, err := range map[string]error{
		"Tap is off":                     apierrors.NewNotFound(schema.GroupResource{}, ""),
		"You may not read live requests": apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")),
	} {
		m.edit(func() {
			m.tap = func(context.Context, tapapi.Query, func(tapapi.Message) error) error {
				return fmt.Errorf("%w\n  the fix", err)
			}
		})
		p.Click("#live button", "Start")
		p.Shows("#live", want, "the fix")
	}
}

func (s suite) markup(t *testing.T) {
	const markup = `<img src=x>`
	a, b := &api.Object{Namespace: markup, Kind: markup, Name: markup}, deployment("shop", "long-"+fmt.Sprintf("%0200d", 0))
	m := &mesh{
		warning: markup, namespaces: []string{markup}, workloads: []api.WorkloadStat{{Object: *a, Pods: 2, MeshedPods: 1}, {Object: *b, Pods: 1}},
		edges:        []api.EdgeStat{{From: a, To: b}, {From: b, To: a}, {From: a, To: a}, {From: b, Host: markup, Plaintext: true}, {To: a}},
		routes:       []api.RouteStat{{Object: *a, Route: markup, Kind: markup, Port: 1, Traffic: traffic(1, 0)}},
		refusals:     []api.AuthzStat{{Object: *b, Identity: markup, Outcome: api.NoRoute, Server: api.PolicyRef{Kind: "server", Name: markup}}},
		certificates: []api.CertificateStat{{Name: markup, RefreshFailing: true}},
	}
	address := m.serve(t)
	p := s.Open(t, address)
	for _, view := range []string{"", "?workload=shop/deployment/" + b.Name, "?workload=" + url.QueryEscape("a/b/"+markup)} {
		p.Visit(address + view)
		p.Until(settled)
		p.Shows("main", markup)
		p.Is("document.images.length + ' ' + /NaN|undefined|null|Infinity/.test(document.body.outerHTML)", "1 false")
		p.Is("document.documentElement.scrollWidth", "1280")
		if view == "" {
			p.Screenshot("markup")
		}
	}
}

func (s suite) large(t *testing.T) {
	p := s.Open(t, large().serve(t))
	const count = "document.querySelectorAll(%q).length"
	p.Is(fmt.Sprintf(count, "#graph .node"), "50")
	p.Until(settled)
	p.Screenshot("large")
	p.Eval(`globalThis.boxes = [...document.querySelectorAll('#graph .node rect')].map(rect => rect.getBoundingClientRect()); 0`)
	for fault, script := range map[string]string{
		"two nodes overlap": `boxes.some(a => boxes.some(b => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom))`,
		"a name overflows its node": `[...document.querySelectorAll('#graph .node')].some(node =>
			node.querySelector('text').getBoundingClientRect().right > node.querySelector('rect').getBoundingClientRect().right)`,
		"the graph does not fit the window": `find('.canvas').scrollWidth > find('.canvas').clientWidth ||
			find('.canvas').scrollHeight > find('.canvas').clientHeight`,
		"an edge runs behind a node": `[...document.querySelectorAll('#graph .edge .stroke')].some(path => Array.from({length: 19}, (_, i) =>
			path.getPointAtLength(path.getTotalLength() * (i + 1) / 20).matrixTransform(path.getScreenCTM()))
			.some(at => boxes.some(box => at.x > box.left + 2 && at.x < box.right - 2 && at.y > box.top && at.y < box.bottom)))`,
	} {
		if p.Eval(script) != "false" {
			t.Error(fault)
		}
	}
	p.Eval("find('#graph .node', 'worker-4').focus()")
	p.Is(column("#graph .node[data-lit] .title")+".split(' ').sort().join(' ')", "checkout-api-4 checkout-api-7 postgres-4 worker-4")
	p.Screenshot("large-focused")
	p.Click("#graph button", "Only trouble")
	p.Is(fmt.Sprintf(count, "#graph .edge"), "2")
	p.Click("#graph button", "Only trouble")
	p.Type("#graph .filter", "cache")
	p.Is(fmt.Sprintf(count, "#graph .node"), "9")
	p.Click("#workloads button", "Show more")
	p.Is(fmt.Sprintf(count, "#workloads tbody tr"), "50")
}

func (s suite) sortAndFilter(t *testing.T) {
	p, names := s.Open(t, shop().serve(t)), column("#workloads td a")
	const troubleFirst = "cart orders store reports front legacy"
	p.Is(names, troubleFirst)
	for _, order := range []string{"cart front legacy orders reports store", "store reports orders legacy front cart", troubleFirst} {
		p.Click("#workloads th button", "Workload")
		p.Is(names, order)
	}
	p.Click("#workloads th button", "p99")
	p.Type("#workloads .filter", "SHOP r")
	p.Is(names, "orders cart store front")
	p.Is("document.activeElement.name", "filter.workloads")
	p.Visit(p.Eval("location.href"))
	p.Is(names, "orders cart store front")
	p.Is("find('#workloads [aria-sort=descending]').textContent + ' ' + find('#workloads .filter').value", "p99 SHOP r")
}

func (s suite) keyboard(t *testing.T) {
	p := s.Open(t, shop().serve(t))
	open := func(selector, text string) {
		t.Helper()
		p.Until(settled)
		for presses := 0; p.Eval(fmt.Sprintf("document.activeElement === find(%q, %q)", selector, text)) != "true"; presses++ {
			if p.Press("Tab"); presses > 60 {
				t.Fatalf("Tab does not reach %s with the text %q", selector, text)
			}
		}
		p.Press("Enter")
	}
	open("#graph a.node", "cart")
	p.Is("document.activeElement.outerHTML", `<h1 tabindex="-1">cart</h1>`)
	open("#callers a", "reports")
	p.Shows("h1", "reports → cart")
	open("#refusals a", "Explain")
	p.Shows("#explain", "The call is refused")
	p.Is("document.activeElement.id", "explain")
	open("#explain button", "Explain")
	p.Visit(p.Eval("location.origin"))
	open("#graph .skip", "Skip the graph")
	p.Is("document.activeElement.id", "workloads")
}

// lowContrast is a script for the texts whose colour is too close to that of a card, by the ratio of WCAG 2.
const lowContrast = `{
	const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3).map(part => ((part / 255 + .055) / 1.055) ** 2.4)
		.reduce((sum, part, i) => sum + part * [.2126, .7152, .0722][i], .05);
	const card = luminance(getComputedStyle(find('.card')).backgroundColor);
	(card < .1 ? 'dark' : 'light') + [...document.querySelectorAll('main :is(a, p, small, span, strong, td, th)')].filter(node => {
		const text = luminance(getComputedStyle(node).color);
		return Math.max(text / card, card / text) < 4.5;
	}).map(node => node.textContent);
}`

func (s suite) narrowAndDark(t *testing.T) {
	address := shop().serve(t)
	p := s.Open(t, address)
	for name, view := range map[string]string{"overview": "", "workload": cartPage + "&call.from=deploy/front&call.port=8080"} {
		p.Visit(address + view)
		p.Until(settled)
		p.Is(lowContrast, "light")
		p.Dark(true)
		p.Is(lowContrast, "dark")
		p.Screenshot(name + "-dark")
		p.Dark(false)
		p.Resize(360)
		p.Is("document.documentElement.scrollWidth", "360")
		p.Screenshot(name + "-narrow")
		p.Resize(1280)
	}
}

package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/internal/viz/dashboard"
	api "example.com/linkerd/internal/viz/metricsapi"
)

// inPlace changes the figures, the order of the rows and the checks, under a user who has selected, focused, scrolled and opened things.
func (s suite) inPlace(t *testing.T) {
	m := shop()
	p := s.Open(t, m.serve(t))
	p.Resize(400)
	p.Click("#install summary", "Data plane")
	p.Eval(`find('#workloads a', 'store').focus(); find('#workloads .scroll').scrollLeft = 150; find('.canvas').scrollLeft = 40;
		getSelection().selectAllChildren(find('#install .notice .commands'))`)
	const held = `[getSelection(), document.activeElement.textContent, find('#workloads .scroll').scrollLeft, find('.canvas').scrollLeft,
		find('details[open] strong').textContent].join()`
	const want = fixCommand + ",store,150,40,Data plane"
	p.Is(held, want)

	m.edit(func() {
		m.stat("store").Traffic, m.stat("cart").Traffic, m.stat("orders").Traffic = traffic(77, 0.25), traffic(8, 1), traffic(10, 1)
		m.warning = "2 deployments have an unknown annotation"
	})
	p.Skip(time.Minute)
	p.Shows("#workloads tbody tr:first-child", "store", "25.0%", "77.0")
	p.Shows("#install", "2 deployments")
	p.Is(held, want)

	// What has been typed into a form stays too.
	p.Click("#workloads a", "cart")
	p.Type("[name='call.from']", "deploy/half-typ")
	m.edit(func() { m.stat("cart").Traffic = traffic(55, 1) })
	p.Skip(time.Minute)
	p.Shows("#summary", "55.0")
	p.Is("document.activeElement.value", "deploy/half-typ")
}

func (s suite) namespaces(t *testing.T) {
	address := shop().serve(t)
	p := s.Open(t, address+"?namespace=shpo")
	p.Shows("#summary", "There is no namespace shpo", "Did you mean shop?")
	p.Lacks("Deploy an application")
	p.Screenshot("misspelt")
	p.Click("#summary a", "shop")
	p.Is(column("#workloads td a"), "cart orders store front")
	p.Is(column("[name=namespace] option"), "All namespaces default office shop vacant")

	p.Visit(address + "?namespace=all")
	p.Shows("#workloads", "legacy", "cart")
	p.Is("find('[name=namespace]').selectedOptions[0].text", "All namespaces")
	p.Visit(address + "?namespace=vacant")
	p.Shows("#workloads", "There are no workloads to show in namespace vacant", "linkerd inject")
	p.Shows("#graph", "No meshed pod has called")
}

func (s suite) window(t *testing.T) {
	m := shop()
	m.gate = func(_ context.Context, q api.Query) error {
		if q.Window == 30*time.Minute {
			return errors.New("the answer for 30m")
		}
		return nil
	}
	address := m.serve(t)
	p := s.Open(t, address)
	const shown = "find('[name=window]').value + ', ' + find('#summary').textContent.includes('the answer for 30m')"
	p.Until(settled)
	p.Eval("globalThis.sameDocument = true; find('[name=window]').focus()")
	p.Press("ArrowDown")
	p.Press("ArrowDown")
	p.Is(shown, "30m, true")
	p.Is("sameDocument && document.activeElement.name + location.search", "window?window=30m")
	p.Eval("history.go(-2)")
	p.Is(shown, "1m, false")

	// Back from another document may restore the controls as they were left.
	p.Visit(address + "?window=30m")
	p.Is(shown, "30m, true")
	p.Eval("setTimeout(() => history.back())")
	p.Is(shown, "1m, false")
}

func (s suite) hung(t *testing.T) {
	m, release := shop(), make(chan error)
	waiting, asked := context.WithCancel(t.Context())
	defer asked()
	hang := func(ctx context.Context, _ api.Query) error {
		asked()
		select {
		case <-release:
			return errors.New("cannot query Prometheus: context deadline exceeded")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	address := m.serve(t)
	p := s.Open(t, address)
	p.Until(settled)
	m.edit(func() { m.gate = hang })
	p.Skip(11 * time.Second)
	<-waiting.Done()
	p.Skip(3 * time.Minute)
	p.Shows(".delay", "minutes old, from", "has not answered for")
	p.Shows("#workloads[data-state=stale]", "minutes old", "80.0%")
	p.Screenshot("hung")

	// What does not come from Prometheus still loads.
	p.Click("#workloads a", "cart")
	p.Shows("#policy", "from-front")
	p.Skip(6 * time.Second)
	p.Shows(".delay", "The metrics are slow to come")
	close(release)
	p.Shows("#summary[data-state=error]", "context deadline exceeded")
	m.edit(func() { m.gate = nil })
	p.Skip(11 * time.Second)
	p.Shows("#summary[data-state=ready]", "71.3%")
	p.Until(settled)

	m.edit(func() { m.gate = hang })
	p.Skip(11 * time.Second)
	p.Shows(".delay", "old, from", "context deadline exceeded")
	p.Shows("#summary[data-state=stale]", "71.3%")
	m.edit(func() { m.gate = nil })
	p.Until("(skipped += 1000, !find('.delay .notice') && !find('[data-state=stale]'))")
}

func forbidden() error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "workloadstats"}, "", errors.New(`user "tenant" cannot list them`))
}

type unreadable struct{ policies }

func (unreadable) List(context.Context, api.Object) (dashboard.Policy, error) {
	return dashboard.Policy{}, forbidden()
}

func (s suite) tenant(t *testing.T) {
	m := shop()
	only := func(namespace string) func(context.Context, api.Query) error {
		return func(_ context.Context, q api.Query) error {
			if q.Namespace != namespace {
				return forbidden()
			}
			return nil
		}
	}
	m.gate = only("shop")
	p := s.Open(t, m.serve(t, func(s *dashboard.Sources) {
		s.Namespaces, s.Policies = func(context.Context) ([]string, error) { return nil, forbidden() }, unreadable{}
	}))
	p.Shows("#summary", "You may not read the metrics here", "The namespace of your kubeconfig is default")
	p.Screenshot("forbidden")
	p.Type("input[name=namespace]", "shop")
	p.Press("Enter")
	p.Click("#edges a", "cart → legacy")
	p.Shows("#summary", "there was plaintext")
	p.Click(".title a", "cart")
	p.Shows("#refusals", "No authorization of Server cart-http admits the caller")
	p.Shows("#policy", "You may not read the policy here")

	m.edit(func() { m.gate = only("another") })
	p.Skip(11 * time.Second)
	p.Shows("#summary", "You may not read the metrics here")
	p.Lacks("71.3%", "cart-http")
}

func (s suite) noMetrics(t *testing.T) {
	m := shop()
	m.gate = func(context.Context, api.Query) error {
		return fmt.Errorf("%w\n  linkerd upgrade --viz", apierrors.NewNotFound(schema.GroupResource{Resource: "deployments"}, "linkerd-controller-api"))
	}
	p := s.Open(t, m.serve(t))
	p.Shows("#summary", "Metrics are not installed", "linkerd upgrade --viz")
	p.Shows("#install", "1 passed", "Next step")
	p.Is("document.querySelectorAll('section').length", "2")
}

func (s suite) inCluster(t *testing.T) {
	address := shop().serve(t, inCluster, func(s *dashboard.Sources) { s.ControlPlane = "mesh" })
	p := s.Open(t, address+"?namespace=shpo")
	p.Shows("#summary", "no pods in a namespace shpo", "Did you mean shop?")
	p.Shows("#install", "linkerd dashboard -l mesh")
	p.Visit(address + cartPage)
	p.Shows("#refusals", "No authorization of Server cart-http", "linkerd authz explain -n shop --to deployment/cart --from serviceaccount/reports")
	p.Shows("#policy", "linkerd authz -n shop deployment/cart -l mesh")
	p.Shows("#live", "linkerd tap -n shop deployment/cart -l mesh")
}

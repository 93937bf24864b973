package released_test

import (
	"fmt"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// The pods share an account, so the policy tells the client from the pod fresh by its address.
const policyManifest = `---
apiVersion: policy.linkerd.io/v1alpha1
kind: NetworkAuthentication
metadata: {name: client}
spec: {networks: [{cidr: %s}]}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: client}
spec:
  targetRef: {kind: Namespace, name: shop}
  requiredAuthenticationRefs:
  - {kind: ServiceAccount, name: default}
  - {group: policy.linkerd.io, kind: NetworkAuthentication, name: client}
`

const serverManifest = `---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: old-%[1]d}
spec: {podSelector: {matchLabels: {app: old}}, port: %[1]d}
`

// testPolicy guards the pod old, whose proxy has been running since before there were Servers.
func (p *releasedPods) testPolicy(t *testing.T) {
	manifest := fmt.Appendf(nil, policyManifest, p.ReadyPod(t, shop, client).Status.PodIP)
	for _, port := range []int{8080, 9090, 7070} {
		manifest = fmt.Appendf(manifest, serverManifest, port)
	}
	p.Admin.Apply(t, string(manifest), "-n", shop)
	harness.Eventually(t, "every call from fresh to be refused", func() error {
		if report := p.call(t, fresh, old); report.Failed != report.Sent || report.Errors["HTTP 403"] == 0 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
	if report := p.call(t, client, old); report.Failed > 0 {
		t.Errorf("the authorized client got %+v", report)
	}
	p.Admin.WithStdin(string(manifest)).Kubectl(t, "-n", shop, "delete", "-f", "-").OK()
	p.awaitAnswers(t, fresh, old, old)
}

const routeManifest = `
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: to-fresh}
spec:
  parentRefs: [{group: core, kind: Service, name: old, port: 80}]
  rules: [{backendRefs: [{name: fresh, port: 80}]}]
`

// testRoutes runs while the client is still calling the Service old, as it has been since before the upgrade.
func (p *releasedPods) testRoutes(t *testing.T) {
	p.Admin.Apply(t, routeManifest, "-n", shop)
	checktest.Await(t, p.Admin, "data-plane-route-clients", "warning", "Pod shop/client does not follow the routes", "data-plane", "-n", shop)
	p.Admin.Kubectl(t, "-n", shop, "wait", "httproutes.policy.linkerd.io/to-fresh", "--timeout=1m",
		`--for=jsonpath={.status.parents[0].conditions[?(@.type=="Warning")].reason}=ClientsMayNeedRestart`).OK()
	// The pod old has a released proxy too, and has made no call to this Service.
	if got := p.Exec(t, shop, old, "app", "wget", "-qO-", "http://old.shop/").OK(); got != fresh+"\n" {
		t.Errorf("a released proxy's first call went to %q, want it to follow the route", got)
	}
	p.Admin.WithStdin(routeManifest).Kubectl(t, "-n", shop, "delete", "-f", "-").OK()
}

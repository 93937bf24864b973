package released_test

import (
	"fmt"
	"testing"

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

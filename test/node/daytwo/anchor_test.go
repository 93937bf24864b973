package daytwo_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const workload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: {linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: all-authenticated}
    spec:
      containers:
      - {name: app, image: %[3]s, args: [serve, --drain, 1s], ports: [{containerPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: %[2]s}
spec: {selector: {app: %[1]s}, ports: [{port: 8080}]}
`

func TestTrustAnchorRotation(t *testing.T) {
	t.Parallel()
	harness.Node(t).ProxyImage(t)
	p := newPlane(t, "anchor", "generated")
	p.green(t)
	for _, name := range []string{"left", "right"} {
		p.admin.Apply(t, fmt.Sprintf(workload, name, p.apps, harness.TestAppImage))
	}
	// Both sides refuse plaintext, so an answer proves mTLS. Every step leaves one side ahead of the other.
	talk := func() {
		t.Helper()
		pods := map[string]string{}
		for _, name := range []string{"left", "right"} {
			pods[name] = p.ReadyPods(t, p.apps, "app="+name, 1)[0].Name
		}
		for from, to := range map[string]string{"left": "right", "right": "left"} {
			p.Exec(t, p.apps, pods[from], "app", "/testapp", "load", "--requests", "5", "http://"+to+":8080/").OK()
		}
	}
	restart := func(name string) {
		t.Helper()
		p.admin.Kubectl(t, "-n", p.apps, "delete", "pod", "-l", "app="+name).OK()
		talk()
	}
	roots := func() string {
		return p.owner.Kubectl(t, "-n", p.namespace, "get", "cm", "linkerd-identity-trust-roots", "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
	}
	talk()
	old := roots()

	p.owner.LinkerdApply(t, "upgrade", "control-plane", "--rotate-anchor")
	checktest.Await(t, p.admin, "anchor-rotation", "warning", "rollout restart", "control-plane")
	p.owner.Linkerd(t, "upgrade", "control-plane", "--switch-anchor").Fails("cannot tell", "--force")
	restart("left")
	refusal := p.admin.Linkerd(t, "upgrade", "control-plane", "--switch-anchor").Fails("rollout restart deployment/right")
	if strings.Contains(refusal.Stderr, "deployment/left") {
		t.Errorf("a restarted workload is listed: %s", refusal.Stderr)
	}
	restart("right")
	checktest.Await(t, p.admin, "anchor-rotation", "warning", "--switch-anchor", "control-plane")

	p.admin.LinkerdApply(t, "upgrade", "control-plane", "--switch-anchor")
	checktest.Await(t, p.admin, "anchor-rotation", "warning", "--retire-anchor", "control-plane")
	restart("left")
	p.admin.Linkerd(t, "upgrade", "control-plane", "--retire-anchor").Fails("old trust anchor", "rollout restart deployment/right")
	restart("right")

	p.admin.LinkerdApply(t, "upgrade", "control-plane", "--retire-anchor")
	restart("left")
	if now := roots(); strings.Count(now, "BEGIN") != 1 || now == old {
		t.Errorf("the roots are:\n%s", now)
	}
	p.green(t)
}

package scope_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

const (
	cartServer = "{apiVersion: policy.linkerd.io/v1beta3, kind: Server, metadata: {name: cart}, spec: {podSelector: {}, port: 80}}"
	cartRef    = "{group: policy.linkerd.io, kind: Server, name: cart}"
)

// oneOfEachKind returns an object of each kind whose status destination writes.
func oneOfEachKind() string {
	const route = "parentRefs: [" + cartRef + "]"
	const stream = "rules: [{backendRefs: [{name: cart, port: 80}]}]"
	manifests := []string{cartServer}
	for id, spec := range map[kinds.ID]string{
		kinds.ServerAuthorization:   "server: {name: cart}, client: {unauthenticated: true}",
		kinds.AuthorizationPolicy:   "targetRef: " + cartRef + ", requiredAuthenticationRefs: []",
		kinds.MeshTLSAuthentication: "identities: ['*']",
		kinds.NetworkAuthentication: "networks: [{cidr: 10.0.0.0/8}]",
		kinds.RateLimit:             "targetRef: " + cartRef + ", total: {requestsPerSecond: 1}",
		kinds.EgressNetwork:         "trafficPolicy: Allow",
		kinds.TLSRoute:              route + ", hostnames: [a.example], " + stream,
		kinds.TCPRoute:              route + ", " + stream,
		kinds.HTTPRoute:             route, kinds.GatewayHTTPRoute: route, kinds.GRPCRoute: route,
	} {
		version, kind := kinds.Get(id).GroupVersionKind().ToAPIVersionAndKind()
		manifests = append(manifests, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: cart}, spec: {%s}}", version, kind, spec))
	}
	return "---\n" + strings.Join(manifests, "\n---\n")
}

// withoutDocuments drops the manifests that hold any of the texts.
func withoutDocuments(manifests string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(manifests, "---\napiVersion: "), func(document string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(document, text) })
	}), "---\napiVersion: ")
}

// The install starts without what came with policy, on a cluster that has Servers. The package node/released starts from the real release.
func TestOwnerUpgradesFirst(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	m := mode{"scoped", "generated"}
	apps := c.Namespace(t, m.apps())
	setup, controlPlane := m.render(t)
	c.Admin.Apply(t, withoutDocuments(setup, "name: linkerd-policy-", "name: linkerd-gateway-routes-",
		"kind: ValidatingWebhookConfiguration"))
	// The last four of destination's seven rules are about policy.
	c.Admin.Kubectl(t, "patch", "clusterrole", names.ClusterScoped(m.plane(), names.Destination), "--type=json", "-p",
		"["+strings.Repeat(`{"op":"remove","path":"/rules/3"},`, 3)+`{"op":"remove","path":"/rules/3"}]`).OK()
	c.AwaitCRDs(t)
	for _, namespace := range []string{apps, "default"} {
		c.Admin.Apply(t, cartServer, "-n", namespace)
		c.Admin.Apply(t, "{apiVersion: policy.linkerd.io/v1alpha1, kind: EgressNetwork, metadata: {name: out}, spec: {trafficPolicy: Deny}}", "-n", namespace)
	}
	c.OwnerOf(t, m.plane())
	p, admin := newPlane(t, c, m.plane()), c.Admin.WithEnv("LINKERD_NAMESPACE="+m.plane())
	p.owner.Apply(t, withoutDocuments(controlPlane, "name: "+names.PolicyRole, "name: "+names.PolicyStateConfigMap, "kind: Lease"))

	refusal := p.owner.Linkerd(t, "upgrade", "control-plane").Fails("linkerd upgrade setup -l " + m.plane() + " | kubectl apply -f -")
	if strings.Contains(refusal.Stderr, "create rolebinding") || strings.Count(refusal.Stderr, "\n") > 8 {
		t.Errorf("the refusal has more than the one step:\n%s", refusal.Stderr)
	}
	forced := p.owner.Linkerd(t, "upgrade", "control-plane", "--skip-checks")
	if !strings.Contains(forced.Stderr, "kubectl get servers.policy.linkerd.io") {
		t.Errorf("an owner who may not list Servers is told: %s", forced.Stderr)
	}
	for line := range strings.Lines(p.owner.WithStdin(forced.OK()).Kubectl(t, "apply", "-f", "-").Fails(names.PolicyRole).Stderr) {
		if strings.HasPrefix(line, "Error") && !strings.Contains(line, names.PolicyRole) {
			t.Errorf("more than the policy Role failed: %s", line)
		}
	}
	p.identity = p.run(t, names.Identity)
	p.runDestination(t)

	// The admin's step is the one that starts enforcement here, so it warns too.
	const warning = "starts to enforce Servers, and these have had no effect so far: scoped-generated-apps/cart."
	for _, command := range []string{"upgrade --diff", "upgrade control-plane --diff", "upgrade setup"} {
		if got := admin.Linkerd(t, strings.Fields(command)...); got.Code != 0 || strings.Count(got.Stderr, warning) != 1 ||
			!strings.Contains(got.Stderr, "no such effect so far: EgressNetwork scoped-generated-apps/out.") {
			t.Errorf("%s says: %s", command, got.Stderr)
		}
	}
	admin.LinkerdApply(t, "upgrade", "setup")
	c.OwnerOf(t, m.plane())
	p.owner.LinkerdApply(t, "upgrade", "control-plane")
	admin.Kubectl(t, "-n", apps, "wait", "server/cart", "--for=condition=Accepted", "--timeout=60s").OK()
	if got := admin.Linkerd(t, "upgrade"); got.Code != 0 || strings.Contains(got.Stderr, "Servers") {
		t.Errorf("once Servers are enforced, upgrade says: %s", got.Stderr)
	}
}

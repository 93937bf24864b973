package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

// withdraw takes away destination's rules for the API groups of some kinds, and returns a function that gives them back.
func withdraw(t *testing.T, p *localplane.Plane, of ...kinds.ID) (restore func()) {
	t.Helper()
	roles := p.Admin.Client.RbacV1().ClusterRoles()
	role := must(roles.Get(t.Context(), names.ClusterScoped(home, names.Destination), metav1.GetOptions{}))(t)
	set := func(rules []rbacv1.PolicyRule, answer string) {
		role.Rules = rules
		role = must(roles.Update(t.Context(), role, metav1.UpdateOptions{}))(t)
		p.Admin.AwaitAccess(t, answer, "list", string(of[0]), "-n", "shop", "--as", localplane.DestinationUser)
	}
	all := slices.Clone(role.Rules)
	set(slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(of, func(kind kinds.ID) bool { return kinds.Get(kind).Group.Name == rule.APIGroups[0] })
	}), "no")
	return func() { set(all, "yes") }
}

func awaitGuarded(t *testing.T, p *localplane.Plane, want ...string) {
	t.Helper()
	eventually(t, "the list of guarded namespaces", func() error {
		state := must(p.Admin.Client.CoreV1().ConfigMaps(home).Get(t.Context(), names.PolicyStateConfigMap, metav1.GetOptions{}))(t)
		if got := strings.Fields(state.Data[names.GuardedKey]); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// The install is scoped. The namespace "shop" has policy, "quiet" never has any, and "hidden" is outside the scope.
func TestGrants(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	for _, namespace := range []string{"shop", "quiet", "leaving", "hidden"} {
		c.Namespace(t, namespace)
	}
	p := localplane.Install(t, c, []string{"--data-plane-namespaces", "shop,quiet,leaving"})
	addPod(t, p, "shop")
	addPod(t, p, "quiet")
	shop, quiet := space{p, t, "shop"}, space{p, t, "quiet"}

	t.Log("an owner who upgrades before the admin has no CRDs, no grants and no Lease, and the mesh works")
	withdraw(t, p, kinds.Server, kinds.GRPCRoute)
	c.Admin.Kubectl(t, "-n", home, "delete", "rolebinding/linkerd-destination-policy", "configmap/"+names.PolicyStateConfigMap).OK()
	c.Admin.AwaitAccess(t, "no", "get", "leases/linkerd-destination", "-n", home, "--as", localplane.DestinationUser)
	for _, kind := range kinds.All() {
		if kind.Group.Name == policy.Group {
			c.Admin.Kubectl(t, "delete", "crd", string(kind.ID)).OK()
		}
	}
	first := start(t, p)
	untouched, web := quiet.watch(first).reaches(open), shop.watch(first).reaches(open)
	eventually(t, "a few tries for the Lease", func() error {
		if tries := c.Audit(t, harness.Request{User: localplane.DestinationUser, Resource: "leases", Code: 403}); len(tries) < 2 {
			return fmt.Errorf("%d so far", len(tries))
		}
		return nil
	})
	if first.logged("cannot use the Lease") != 1 || first.logged("may not watch") != 0 {
		t.Errorf("want one line about the Lease, and none about kinds that do not exist:\n%s", first.Output())
	}

	t.Log("once both have upgraded, policy takes effect with no restart")
	c.Admin.LinkerdApply(t, "upgrade", "setup")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "upgrade", "control-plane")
	web.wasOnly(open)
	shop.put(kinds.Server, "web", webPort)
	shop.put(kinds.AuthorizationPolicy, "friend", forFriend)
	web.reaches(friendOnly)
	awaitGuarded(t, p, "shop")

	testOutsideScope(t, shop, first)
	testGuardedList(t, p)
	untouched.wasOnly(open)
	testWithdrawnGrant(t, shop, quiet, first)
}

func testOutsideScope(t *testing.T, shop space, r replica) {
	t.Log("a reference to a namespace outside the scope is reported, admits no one, and is not followed")
	web := shop.watch(r).reaches(friendOnly)
	space{shop.Plane, t, "hidden"}.put(kinds.MeshTLSAuthentication, "all", `identities: ["*"]`)
	shop.put(kinds.AuthorizationPolicy, "outside", "targetRef: "+webServer+
		", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, namespace: hidden, name: all}]")
	status := shop.awaitStatus(kinds.AuthorizationPolicy, "outside", "Accepted=False/UnresolvedRef").Status
	if message := status.Conditions[0].Message; !strings.Contains(message, "hidden/all is outside the control plane's scope") {
		t.Errorf("the message is %q", message)
	}
	web.wasOnly(friendOnly)
	for _, request := range shop.Audit(t, harness.Request{User: localplane.DestinationUser}) {
		if request.Resource != "" && (request.Namespace == "" || request.Namespace == "hidden") {
			t.Errorf("a request outside the scope: %+v", request)
		}
	}
}

func testGuardedList(t *testing.T, p *localplane.Plane) {
	t.Log("a namespace is listed until its last Server goes, or until it leaves the scope")
	leaving := space{p, t, "leaving"}
	leaving.put(kinds.Server, "web", webPort)
	awaitGuarded(t, p, "leaving", "shop")
	leaving.delete(kinds.Server, "web")
	awaitGuarded(t, p, "shop")
	leaving.put(kinds.Server, "web", webPort)
	awaitGuarded(t, p, "leaving", "shop")
	p.Admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces", "shop,quiet")
	awaitGuarded(t, p, "shop")
}

func testWithdrawnGrant(t *testing.T, shop, quiet space, first replica) {
	p := shop.Plane
	t.Log("a replica that loses its grant keeps the policy that it last saw")
	web, untouched := shop.watch(first).reaches(friendOnly), quiet.watch(first).reaches(open)
	restore := withdraw(t, p, kinds.Server, kinds.GRPCRoute)
	// An open watch outlives its grant, so the restart is what makes destination ask again.
	refusals := func() int {
		like := harness.Request{User: localplane.DestinationUser, Resource: "servers", Namespace: "shop", Code: 403}
		return len(p.Audit(t, like))
	}
	p.StopAPIServer(t)
	p.StartAPIServer(t)
	before := refusals()
	eventually(t, "the watch of Servers to be refused", func() error {
		if count := refusals() - before; count < 2 {
			return fmt.Errorf("%d times so far", count)
		}
		return nil
	})
	web.wasOnly(friendOnly)

	t.Log("a replica that starts without the grant closes the namespace that had a Server, and no other")
	second := start(t, p)
	web.wasOnly(friendOnly)
	untouched.wasOnly(open)
	blind, untouched := shop.watch(second).reaches(unreadable), quiet.watch(second).reaches(open)

	t.Log("as the leader it keeps that namespace in the list, and restores a list that is wiped")
	first.Signal(t, syscall.SIGTERM)
	second.awaitLog(t, "this replica holds the Lease")
	p.Admin.Kubectl(t, "-n", home, "patch", "configmap", names.PolicyStateConfigMap, "--type=merge", "-p", `{"data": null}`).OK()
	awaitGuarded(t, p, "shop")
	blind.wasOnly(unreadable)

	t.Log("the policy comes back with the grant")
	restore()
	blind.reaches(friendOnly).wasOnly(unreadable, closed, friendOnly)
	untouched.wasOnly(open)

	t.Log("routes that cannot be read close the ports that have a Server, whose status says so")
	p.ApplyGatewayCRDs(t)
	withdraw(t, p, kinds.GRPCRoute)
	second.Signal(t, syscall.SIGTERM)
	third := start(t, p)
	shop.watch(third).reaches(unreadable).wasOnly(unreadable)
	quiet.watch(third).reaches(open).wasOnly(open)
	shop.awaitStatus(kinds.Server, "web", "Accepted Warning=True/PolicyUnreadable")
}

package policy_test

import (
	"strings"
	"testing"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

// testAccounts runs before any other step has written policy. Its pod's namespace is "accounts", and "quiet" is another team's.
func testAccounts(t *testing.T, s space, _ replica) {
	const id = "data-plane-policy"
	owner := s.OwnerOf(t, s.name)
	check := func(user *harness.User, args ...string) checktest.Report {
		return checktest.Run(t, user, append([]string{"data-plane", "--wait", "0"}, args...)...)
	}
	lists := func(user string) int {
		return len(s.Audit(t, harness.Request{User: user, Verb: "list", Resource: "serviceaccounts"}))
	}

	t.Log("policy that names no account costs no request")
	s.put(kinds.Server, "web", webPort+", accessPolicy: audit")
	s.put(kinds.MeshTLSAuthentication, "foreign", `identities: ["*", web.shop.serviceaccount.identity.other.example.org]`)
	check(owner, "-n", s.name).Expect(t, id, "success")
	if count := lists(owner.Name); count != 0 {
		t.Errorf("check listed ServiceAccounts %d times", count)
	}

	t.Log("a user who may not read another namespace's accounts gets a note, and no warning")
	s.put(kinds.MeshTLSAuthentication, "others", "identityRefs: [{kind: ServiceAccount, name: default}, "+
		"{kind: ServiceAccount, name: defualt, namespace: quiet}, {kind: Namespace, name: qiuet}, {kind: Namespace, name: quiet}]")
	s.put(kinds.AuthorizationPolicy, "others", "targetRef: "+webServer+
		", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: others}]")
	check(owner, "-n", s.name).Expect(t, id, "success", "you may not read", "qiuet, quiet")
	if count := lists(owner.Name); count != 2 {
		t.Errorf("check listed ServiceAccounts %d times, for two namespaces", count)
	}

	t.Log("every field that can name an account is checked, with one request if the user may list them all")
	s.put(kinds.AuthorizationPolicy, "direct", "targetRef: "+webServer+", requiredAuthenticationRefs: [{kind: ServiceAccount, name: defalt}]")
	s.put(kinds.ServerAuthorization, "older", "server: {name: web}, client: {meshTLS: {serviceAccounts: [{name: default, namespace: acounts}], "+
		"identities: ["+localplane.Identity("nobody", s.name)+"]}}")
	s.put(kinds.MeshTLSAuthentication, "written", "identities: ['"+localplane.Identity("*", "quite")+"']")
	s.put(kinds.RateLimit, "limit", "targetRef: "+webServer+", overrides: [{requestsPerSecond: 5, clientRefs: [{kind: ServiceAccount, name: batch}]}]")
	const (
		because = " matches no caller, because "
		direct  = "direct: spec.requiredAuthenticationRefs[0]" + because + "ServiceAccount accounts/defalt does not exist (the nearest is default); correct"
		others  = "others: spec.identityRefs[1]" + because + "ServiceAccount quiet/defualt does not exist"
	)
	before := lists(s.Admin.Name)
	causes := []string{
		"AuthorizationPolicy accounts/" + direct, "MeshTLSAuthentication accounts/" + others,
		"others: spec.identityRefs[2]" + because + "namespace qiuet does not exist (the nearest is quiet)",
		"written: spec.identities[0]" + because + "namespace quite does not exist",
		"older: spec.client.meshTLS.serviceAccounts[0]" + because + "namespace acounts does not exist (the nearest is accounts)",
		"older: spec.client.meshTLS.identities[0]" + because + "ServiceAccount accounts/nobody does not exist",
		"limit: spec.overrides[0].clientRefs[0]" + because + "ServiceAccount accounts/batch does not exist",
	}
	found := check(s.Admin).Expect(t, id, "warning", append(causes, "kubectl edit authorizationpolicies.policy.linkerd.io/direct -n accounts")...)
	if count := lists(s.Admin.Name) - before; count != 1 || strings.Count(found.Error, because) != len(causes) {
		t.Errorf("check listed ServiceAccounts %d times, and found:\n%s", count, found.Error)
	}

	t.Log("authz gives the same causes, as far as the user may read")
	if listed := owner.Linkerd(t, "authz", "-n", s.name, "pod/web"); listed.Code != 0 ||
		!strings.Contains(listed.Stderr, direct) || strings.Contains(listed.Stderr, "quiet") {
		t.Errorf("as the owner: %s", listed)
	}
	s.put(kinds.Server, "web", webPort)
	s.Admin.Linkerd(t, "authz", "explain", "-n", s.name, "--from", "sa/stranger", "--to", "pod/web", "--port", "8080").
		Fails(direct, others, "ServiceAccount accounts/stranger does not exist")

	if requests := s.Audit(t, harness.Request{User: localplane.DestinationUser, Resource: "serviceaccounts"}); len(requests) > 0 {
		t.Errorf("destination read ServiceAccounts: %+v", requests)
	}
	s.Admin.AwaitAccess(t, "no", "list", "serviceaccounts", "-n", s.name, "--as", localplane.DestinationUser)
}

package scope_test

import (
	"crypto/x509"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/harness"
)

// Controller mode grants the most, so both teams have it.
func testTwoTeams(t *testing.T, c *harness.Cluster) {
	red, blue := newPlane(t, c, "red"), newPlane(t, c, "blue")
	apps := func(p *plane) string { return c.Namespace(t, p.namespace+"-apps") }
	c.Admin.LinkerdApply(t, "install", "setup", "--webhook-ca=controller", "--control-plane-namespaces",
		"red="+apps(red)+",blue="+apps(blue))
	tokens := map[*plane]string{}
	for _, p := range []*plane{red, blue} {
		p.owner.LinkerdApply(t, "install", "control-plane")
		p.identity = p.run(t, names.Identity)
		p.run(t, names.Injector)
		tokens[p] = podToken(t, c, newPod(apps(p), nil))
	}
	awaitInjectedBy(t, c, c.Namespace(t, "neither"), "")

	for own, other := range map[*plane]*plane{red: blue, blue: red} {
		awaitInjectedBy(t, c, apps(own), own.namespace)
		// An owner can act as any account in their namespace, so each must be as confined as they are.
		users := []*harness.User{own.owner}
		for _, component := range []string{names.Injector, names.Identity, names.Destination} {
			users = append(users, c.ServiceAccount(t, own.namespace, names.Workload(component)))
		}
		for _, user := range users {
			for _, namespace := range []string{other.namespace, apps(other)} {
				expectEqual(t, user.Name+"'s rights in "+namespace, rights(t, user, "neither"), rights(t, user, namespace))
			}
			if _, err := user.Client.CoreV1().Pods(apps(other)).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				t.Errorf("%s lists the other's pods: %v", user.Name, err)
			}
			if _, err := user.Client.CoreV1().Secrets(apps(own)).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				t.Errorf("%s lists Secrets outside its namespace: %v", user.Name, err)
			}
		}

		chain := must(own.certify(t, apps(own), tokens[own]))(t)
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: pki.Pool(other.roots(t)...),
			Intermediates: pki.Pool(chain[1:]...)}); err == nil {
			t.Errorf("%s trusts what %s signs", other.namespace, own.namespace)
		}
		for namespace, want := range map[string]codes.Code{apps(other): codes.Unauthenticated, apps(own): codes.PermissionDenied} {
			if _, err := other.certify(t, namespace, tokens[own]); status.Code(err) != want {
				t.Errorf("%s's token, for an identity in %s from %s: %v, want %s", own.namespace, namespace, other.namespace, err, want)
			}
		}
	}
	testWebhookCannotBeWidened(t, red, blue)
}

// rights lists all that RBAC lets a user do in a namespace.
func rights(t *testing.T, user *harness.User, namespace string) map[string]bool {
	t.Helper()
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	set := map[string]bool{}
	for _, rule := range must(user.Client.AuthorizationV1().SelfSubjectRulesReviews().Create(t.Context(), review,
		metav1.CreateOptions{}))(t).Status.ResourceRules {
		if strings.Contains(strings.Join(rule.Resources, " "), "pods") {
			t.Errorf("%s has a right to pods in %s: %v", user.Name, namespace, rule)
		}
		set[rule.String()] = true
	}
	return set
}

func testWebhookCannotBeWidened(t *testing.T, own, other *plane) {
	type configuration = admissionv1.MutatingWebhookConfiguration
	keeper, dryRun := own.ServiceAccount(t, own.namespace,
		names.Workload(names.Injector)), metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	update := func(user *harness.User, of *plane, change func(*configuration)) error {
		live := must(own.Admin.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(),
			names.MutatingWebhook(of.namespace), metav1.GetOptions{}))(t)
		change(live)
		_, err := user.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(t.Context(), live, dryRun)
		return err
	}
	refusedByPolicy := func(err error) bool { return err != nil && strings.Contains(err.Error(), "the control plane may") }

	for what, change := range map[string]func(*configuration){
		"no selector": func(c *configuration) { c.Webhooks[0].NamespaceSelector = nil },
		"another namespace": func(c *configuration) {
			c.Webhooks[0].NamespaceSelector.MatchExpressions[0].Values = []string{"blue-apps"}
		},
		"another resource": func(c *configuration) { c.Webhooks[0].Rules[0].Resources = []string{"pods", "secrets"} },
		"no conditions":    func(c *configuration) { c.Webhooks[1].MatchConditions = nil },
		"another Service":  func(c *configuration) { c.Webhooks[0].ClientConfig.Service.Namespace = other.namespace },
		"no labels":        func(c *configuration) { c.Labels = nil },
		"another entry": func(c *configuration) {
			c.Webhooks = append(c.Webhooks, c.Webhooks[0])
			c.Webhooks[0].Name = "more.linkerd.io"
		},
	} {
		if err := update(keeper, own, change); !refusedByPolicy(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	validating := keeper.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	live := must(validating.Get(t.Context(), names.ValidatingWebhook(own.namespace), metav1.GetOptions{}))(t)
	live.Webhooks[0].NamespaceSelector = nil
	if _, err := validating.Update(t.Context(), live, dryRun); !refusedByPolicy(err) {
		t.Errorf("the validating webhook with no selector: %v", err)
	}

	newBundle := func(c *configuration) { c.Webhooks[0].ClientConfig.CABundle = []byte("new") }
	if err := update(keeper, own, newBundle); err != nil {
		t.Errorf("its own caBundle: %v", err)
	}
	if err := update(keeper, other, newBundle); !apierrors.IsForbidden(err) {
		t.Errorf("the other's caBundle: %v", err)
	}
	if err := update(own.owner, own, newBundle); !apierrors.IsForbidden(err) {
		t.Errorf("the owner's change: %v", err)
	}
}

package stage_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// ofKind returns the objects of one kind as their API type.
func ofKind[T any](list objects.List, kind string) (all []*T) {
	for _, object := range list {
		if object.GetKind() == kind {
			all = append(all, must(objects.As[T](object)))
		}
	}
	return all
}

func TestTheChartsCoverEveryKind(t *testing.T) {
	t.Parallel()
	list := linkerd(t, "install").objects()
	destination := names.Workload(names.Destination)
	granted := map[string][]rbacv1.PolicyRule{}
	for _, role := range ofKind[rbacv1.ClusterRole](list, "ClusterRole") {
		if role.Annotations["linkerd.io/account"] == destination {
			granted["setup"] = append(granted["setup"], role.Rules...)
		}
		for label := range role.Labels {
			if stock, ok := strings.CutPrefix(label, "rbac.authorization.k8s.io/aggregate-to-"); ok {
				granted[stock] = append(granted[stock], role.Rules...)
			}
		}
	}
	for _, name := range []string{destination, names.PolicyRole} {
		granted["control-plane"] = append(granted["control-plane"], must(objects.As[rbacv1.Role](list.Find("Role", name))).Rules...)
	}
	var validated []admissionv1.RuleWithOperations
	for _, webhook := range ofKind[admissionv1.ValidatingWebhookConfiguration](list, "ValidatingWebhookConfiguration")[0].Webhooks {
		validated = append(validated, webhook.Rules...)
	}
	for _, kind := range kinds.All() {
		covers := func(groups, resources []string) bool {
			return slices.Contains(groups, kind.Group.Name) && slices.Contains(resources, kind.Resource())
		}
		expect := func(role string, want bool, verbs ...string) {
			for _, verb := range verbs {
				allows := func(r rbacv1.PolicyRule) bool {
					return covers(r.APIGroups, r.Resources) && slices.Contains(r.Verbs, verb)
				}
				if slices.ContainsFunc(granted[role], allows) != want {
					t.Errorf("the %s role may %s %s: %v, want %v", role, verb, kind.ID, !want, want)
				}
			}
		}
		expect("setup", true, "list", "watch")
		expect("control-plane", true, "list", "watch")
		expect("admin", kind.Group.Installed, "get", "list", "create", "update", "delete")
		expect("edit", kind.Group.Installed, "get", "list", "create", "update", "delete")
		expect("view", true, "get", "list", "watch")
		expect("view", false, "create", "update", "delete")
		if !slices.ContainsFunc(validated, func(r admissionv1.RuleWithOperations) bool { return covers(r.APIGroups, r.Resources) }) {
			t.Errorf("no rule of the validating webhook has %s", kind.ID)
		}
	}
}

func TestTheChartsRenderTheComponentsOfTheTable(t *testing.T) {
	t.Parallel()
	for _, viz := range []bool{false, true} {
		list := linkerd(t, "install", fmt.Sprint("--viz=", viz), fmt.Sprint("--tap=", viz)).objects()
		var want, got []string
		for _, component := range components.All() {
			if (component.Viz || component.Tap) && !viz {
				continue
			}
			want = append(want, fmt.Sprintf("Deployment %s of %s runs as %[1]s", component.Account(), component.Name))
			if component.Headless != "" {
				want = append(want, fmt.Sprintf("headless Service %s of %s", component.Headless, component.Name))
			}
			if component.APIGroup != nil {
				want = append(want, fmt.Sprintf("APIService of %s at %s", component.APIGroup("linkerd"), component.Account()))
			}
			expectPort(t, list, component)
		}
		for _, deployment := range ofKind[appsv1.Deployment](list, "Deployment") {
			pod := deployment.Spec.Template
			got = append(got, fmt.Sprintf("Deployment %s of %s runs as %s",
				deployment.Name, pod.Labels[names.LabelComponent], pod.Spec.ServiceAccountName))
		}
		for _, service := range ofKind[corev1.Service](list, "Service") {
			if service.Spec.ClusterIP == corev1.ClusterIPNone {
				got = append(got, fmt.Sprintf("headless Service %s of %s", service.Name, service.Spec.Selector[names.LabelComponent]))
			}
		}
		for _, object := range list {
			if object.GetKind() == "APIService" {
				group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
				service, _, _ := unstructured.NestedString(object.Object, "spec", "service", "name")
				got = append(got, fmt.Sprintf("APIService of %s at %s", group, service))
			}
		}
		slices.Sort(want)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with --viz=%v, the table (-) and the charts (+) differ:\n%s", viz, diff)
		}
	}
}

// expectPort checks that a component has its three objects, and listens where the table says.
func expectPort(t *testing.T, list objects.List, component components.Component) {
	t.Helper()
	for _, kind := range []string{"Deployment", "Service", "ServiceAccount"} {
		if list.Find(kind, component.Account()) == nil {
			t.Fatalf("the charts have no %s %s", kind, component.Account())
		}
	}
	container := must(objects.As[appsv1.Deployment](list.Find("Deployment", component.Account()))).Spec.Template.Spec.Containers[0]
	declared := slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == component.Port })
	var agrees bool
	switch {
	case component.Stock:
		number := fmt.Sprint(component.Port)
		agrees = slices.ContainsFunc(container.Args, func(arg string) bool { return strings.HasSuffix(arg, ":"+number) }) ||
			slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Value == number })
	case component.APIGroup != nil:
		// The program opens this loopback port by itself, so the chart must leave it free.
		agrees = !declared
	default:
		agrees = declared
	}
	if !agrees {
		t.Errorf("the chart and the table disagree on port %d of %s", component.Port, component.Name)
	}
}

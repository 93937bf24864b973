package install

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// The charts give each role one line of reasons for each rule, and name the account that a ClusterRole is meant for.
const (
	annotationReasons = "linkerd.io/reasons"
	annotationAccount = "linkerd.io/account"
)

// Explain writes a table of every permission in the objects: to whom, where, and why.
func Explain(w io.Writer, list objects.List, setups []*config.Setup) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHO\tWHERE\tMAY\tWHAT\tWHY")
	for _, object := range list {
		var err error
		switch object.GetKind() {
		case "Role", "ClusterRole":
			err = explainRole(table, object, list)
		case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			err = explainWebhook(table, object, setups)
		case "APIService":
			explainExtension(table, object)
		}
		if err != nil {
			return err
		}
	}
	return table.Flush()
}

func explainRole(w io.Writer, object *unstructured.Unstructured, list objects.List) error {
	role, err := objects.As[rbacv1.ClusterRole](object)
	if err != nil {
		return err
	}
	who, where, err := holders(object, list)
	if err != nil {
		return err
	}
	reasons := strings.Split(role.Annotations[annotationReasons], "\n")
	for i, rule := range role.Rules {
		var what []string
		for _, resource := range rule.Resources {
			for _, group := range rule.APIGroups {
				what = append(what, strings.TrimSuffix(resource+"."+group, "."))
			}
		}
		target := strings.Join(append(what, rule.NonResourceURLs...), ",")
		if len(rule.ResourceNames) > 0 {
			target += " named " + strings.Join(rule.ResourceNames, ",")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", who, where, strings.Join(rule.Verbs, ","), target, reasons[min(i, len(reasons)-1)])
	}
	return nil
}

// holders says whom a role is bound to, and where.
func holders(role *unstructured.Unstructured, list objects.List) (who, where string, err error) {
	var subjects, places []string
	for _, object := range list {
		if !strings.HasSuffix(object.GetKind(), "RoleBinding") {
			continue
		}
		binding, err := objects.As[rbacv1.RoleBinding](object)
		if err != nil {
			return "", "", err
		}
		if binding.RoleRef.Kind != role.GetKind() || binding.RoleRef.Name != role.GetName() || role.GetKind() == "Role" && role.GetNamespace() != binding.Namespace {
			continue
		}
		places = append(places, cmp.Or(binding.Namespace, "whole cluster"))
		for _, subject := range binding.Subjects {
			subjects = append(subjects, strings.TrimPrefix(subject.Namespace+"/"+subject.Name, "/"))
		}
	}
	if len(places) > 0 {
		slices.Sort(subjects)
		return strings.Join(slices.Compact(subjects), ","), strings.Join(places, ","), nil
	}
	var stock []string
	for label := range role.GetLabels() {
		if name, ok := strings.CutPrefix(label, "rbac.authorization.k8s.io/aggregate-to-"); ok {
			stock = append(stock, name)
		}
	}
	if slices.Sort(stock); len(stock) > 0 {
		return "holders of " + strings.Join(stock, ","), "wherever they hold it", nil
	}
	return role.GetLabels()[names.LabelNamespace] + "/" + role.GetAnnotations()[annotationAccount], "not bound", nil
}

func explainWebhook(w io.Writer, object *unstructured.Unstructured, setups []*config.Setup) error {
	// The two kinds share every field that is read here.
	configuration, err := objects.As[admissionv1.ValidatingWebhookConfiguration](object)
	if err != nil {
		return err
	}
	webhook := configuration.Webhooks[0]
	service := webhook.ClientConfig.Service
	setup := setups[slices.IndexFunc(setups, func(setup *config.Setup) bool { return setup.Namespace == service.Namespace })]
	where := strings.Join(setup.DataPlaneNamespaces, ",")
	if setup.Scope == config.ScopeCluster {
		where = "all but " + strings.Join(append([]string{setup.Namespace}, setup.ExcludedNamespaces...), ",")
	}
	may, which, why := "see,refuse", "new and changed", "a validating webhook: refuse a malformed profile"
	if object.GetKind() == "MutatingWebhookConfiguration" {
		may, which, why = "see,change,refuse", "new", "a mutating webhook: add the proxy; whoever runs it can make any change"
	}
	_, err = fmt.Fprintf(w, "%s/%s\t%s\t%s\t%s %s\t%s\n", service.Namespace, service.Name, where, may, which, strings.Join(webhook.Rules[0].Resources, ","), why)
	return err
}

func explainExtension(w io.Writer, object *unstructured.Unstructured) {
	group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
	namespace, _, _ := unstructured.NestedString(object.Object, "spec", "service", "namespace")
	service, _, _ := unstructured.NestedString(object.Object, "spec", "service", "name")
	fmt.Fprintf(w, "%s/%s\twhole cluster\tserve\tAPI group %s\tan API extension: answer for metrics; while it is down, no namespace finishes deleting\n", namespace, service, group)
}

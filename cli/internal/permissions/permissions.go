// Package permissions lists what the objects of an install grant, for --explain.
package permissions

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// The charts give each role one line of reasons for each rule, and name the account that a ClusterRole is meant for.
const (
	annotationReasons = "linkerd.io/reasons"
	annotationAccount = "linkerd.io/account"
)

// A Permission is one thing that an install lets someone do.
type Permission struct {
	Who   string `json:"who"`
	Where string `json:"where"`
	May   string `json:"may"`
	What  string `json:"what"`
	Why   string `json:"why"`
}

// Explain returns every permission in the objects.
func Explain(list objects.List, setups []*config.Setup) ([]Permission, error) {
	all := []Permission{}
	for _, object := range list {
		var found []Permission
		var err error
		switch object.GetKind() {
		case "Role", "ClusterRole":
			found, err = explainRole(object, list)
		case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			found, err = explainWebhook(object, setups)
		case "ServiceAccount":
			found = explainTap(object)
		case "APIService":
			found = explainExtension(object)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func explainRole(object *unstructured.Unstructured, list objects.List) (found []Permission, _ error) {
	role, err := objects.As[rbacv1.ClusterRole](object)
	if err != nil {
		return nil, err
	}
	who, where, err := holders(object, list)
	if err != nil {
		return nil, err
	}
	reasons := strings.Split(role.Annotations[annotationReasons], "\n")
	for i, rule := range role.Rules {
		for _, target := range targets(rule) {
			found = append(found, Permission{who, where, strings.Join(rule.Verbs, ","), target, reasons[min(i, len(reasons)-1)]})
		}
	}
	return found, nil
}

// targets returns what a rule applies to, as one row. Our custom resources each get a row, as they are too many for a table's cell.
func targets(rule rbacv1.PolicyRule) []string {
	var what []string
	for _, resource := range rule.Resources {
		for _, group := range rule.APIGroups {
			what = append(what, strings.TrimSuffix(resource+"."+group, "."))
		}
	}
	target := strings.Join(append(what, rule.NonResourceURLs...), ",")
	switch {
	case len(rule.ResourceNames) > 0:
		target += " named " + strings.Join(rule.ResourceNames, ",")
	case slices.ContainsFunc(kinds.All(), func(kind kinds.Kind) bool { return slices.Equal(rule.APIGroups, []string{kind.Group.Name}) }):
		return what
	}
	return []string{target}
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
		if binding.RoleRef.Kind != role.GetKind() || binding.RoleRef.Name != role.GetName() ||
			role.GetKind() == "Role" && role.GetNamespace() != binding.Namespace {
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
	if role.GetAnnotations()[annotationAccount] == "" {
		return "holders of " + role.GetName(), "not bound", nil
	}
	return role.GetLabels()[names.LabelNamespace] + "/" + role.GetAnnotations()[annotationAccount], "not bound", nil
}

func explainWebhook(object *unstructured.Unstructured, setups []*config.Setup) ([]Permission, error) {
	// The two kinds share every field that is read here.
	configuration, err := objects.As[admissionv1.ValidatingWebhookConfiguration](object)
	if err != nil {
		return nil, err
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
	what := which + " " + strings.Join(webhook.Rules[0].Resources, ",")
	who := service.Namespace + "/" + service.Name
	found := []Permission{{who, where, may, what, why}}
	if object.GetKind() == "MutatingWebhookConfiguration" {
		return found, nil
	}
	// The first validating entry is for profiles, and each of the others for an API group of policy.
	for _, entry := range configuration.Webhooks[1:] {
		why := "a validating webhook: refuse a malformed policy"
		if len(entry.MatchConditions) > 0 {
			why = "a validating webhook: refuse a malformed route; it sees only those that have a Server as a parent"
		}
		for _, what := range targets(rbacv1.PolicyRule{APIGroups: entry.Rules[0].APIGroups, Resources: entry.Rules[0].Resources}) {
			found = append(found, Permission{who, where, may, which + " " + what, why})
		}
	}
	return found, nil
}

func explainExtension(object *unstructured.Unstructured) []Permission {
	group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
	namespace, _, _ := unstructured.NestedString(object.Object, "spec", "service", "namespace")
	service, _, _ := unstructured.NestedString(object.Object, "spec", "service", "name")
	subject := "metrics"
	if service == names.Workload(names.Tap) {
		subject = "live requests"
	}
	why := "an API extension: answer for " + subject + "; while it is down, no namespace finishes deleting"
	return []Permission{{namespace + "/" + service, "whole cluster", "serve", "API group " + group, why}}
}

// explainTap shows a power that no RBAC rule gives: the proxies trust linkerd-tap's identity.
func explainTap(object *unstructured.Unstructured) []Permission {
	if object.GetName() != names.Workload(names.Tap) {
		return nil
	}
	return []Permission{{object.GetNamespace() + "/" + object.GetName(), "the mesh", "see", "HTTP requests of meshed pods, with their headers",
		"tap: every proxy that has not opted out accepts this identity, and so whoever can run a pod under it"}}
}

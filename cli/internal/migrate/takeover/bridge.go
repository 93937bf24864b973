package takeover

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

// bridge returns what runs our control plane beside upstream's: the objects whose names are free, and renamed copies of those whose names
// are not. It leaves out whatever would act on the cluster. That includes the Lease, without which destination writes no status,
// as upstream's policy controller goes on doing so.
func (p *plan) bridge() (list objects.List) {
	for _, object := range p.objects {
		name, component := object.GetName(), object.GetLabels()[names.LabelComponent]
		if component == names.Profiles || name == names.ChoicesConfigMap || name == names.TrustRootsConfigMap || name == names.IssuerSecret {
			continue
		}
		object = object.DeepCopy()
		switch kind := object.GetKind(); {
		case kind == "ConfigMap", kind == "Secret", kind == "Role", kind == "RoleBinding", name == names.Record(p.setup.Namespace):
		case kind == "ClusterRole":
			rename(object)
		case kind == "ClusterRoleBinding":
			rename(object)
			set(object, object.GetName(), "roleRef", "name")
		case kind == "Deployment" && slices.Contains(move.Components(), component):
			rename(object)
			p.pointAtBridge(object, component)
		case kind == "PodDisruptionBudget", kind == "Service" && (name == names.Workload(names.Identity) || name == names.Workload(names.Injector)):
			rename(object)
			relabel(object.Object, component)
		case kind == "MutatingWebhookConfiguration":
			// This entry sees only the dry run by which check proves that the API server reaches our injector.
			object = callingBridge(object)
			webhooks, _ := object.Object["webhooks"].([]any)
			object.Object["webhooks"] = slices.DeleteFunc(webhooks, func(webhook any) bool {
				fields, _ := webhook.(map[string]any)
				return !strings.HasPrefix(fmt.Sprint(fields["name"]), "probe.")
			})
		default:
			continue
		}
		labels := object.GetLabels()
		labels[move.Mark] = p.setup.Namespace
		object.SetLabels(labels)
		list = append(list, object)
	}
	return list
}

// rename also takes off the labels by which the prune and uninstall commands of either control plane would find the object.
func rename(object *unstructured.Unstructured) {
	object.SetName(move.Bridge(object.GetName()))
	labels := object.GetLabels()
	maps.DeleteFunc(labels, func(key, _ string) bool { return key == names.LabelStage || key == names.LabelNamespace })
	object.SetLabels(labels)
}

// relabel replaces a component's label in every selector and pod template. Upstream's Services, disruption budgets and
// anti-affinity rules all go by that label, and must not take the bridge's pods for upstream's.
func relabel(node any, component string) {
	switch node := node.(type) {
	case map[string]any:
		if node[names.LabelComponent] == component {
			node[names.LabelComponent] = move.Bridge(component)
		}
		for _, child := range node {
			relabel(child, component)
		}
	case []any:
		for _, child := range node {
			relabel(child, component)
		}
	}
}

func (p *plan) pointAtBridge(deployment *unstructured.Unstructured, component string) {
	relabel(deployment.Object, component)
	containers, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec", "containers")
	list, _ := containers.([]any)
	container, _ := list[0].(map[string]any)
	args, _ := container["args"].([]any)
	// The Service that lists a component's replicas may lead to upstream's.
	args = slices.DeleteFunc(args, func(arg any) bool { return strings.HasPrefix(fmt.Sprint(arg), "--peers=") })
	switch component {
	case names.Destination:
		args = append(args, fmt.Sprintf("--identity-addr=%s.%s.svc.%s.:%d",
			move.Bridge(names.Workload(names.Identity)), p.setup.Namespace, p.mesh.ClusterDomain, names.IdentityPort))
	case names.Injector:
		args = append(args, "--service-name="+move.Bridge(names.Workload(component)))
	}
	container["args"] = args
}

// callingBridge returns a webhook configuration that calls the bridge's injector.
func callingBridge(configuration *unstructured.Unstructured) *unstructured.Unstructured {
	configuration = configuration.DeepCopy()
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		fields, _ := webhook.(map[string]any)
		set(&unstructured.Unstructured{Object: fields}, move.Bridge(names.Workload(names.Injector)), "clientConfig", "service", "name")
	}
	return configuration
}

func set(object *unstructured.Unstructured, value string, path ...string) {
	_ = unstructured.SetNestedField(object.Object, value, path...) // Our own charts rendered the path.
}

func isWebhookConfiguration(object *unstructured.Unstructured) bool {
	return strings.HasSuffix(object.GetKind(), "WebhookConfiguration")
}

// directsClients reports an object that says where proxies or the API server find the control plane.
func directsClients(object *unstructured.Unstructured) bool {
	return isWebhookConfiguration(object) || object.GetKind() == "Service" && object.GetLabels()[names.LabelComponent] != names.Injector
}

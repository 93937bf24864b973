// Package inventory finds what a cluster holds of each stage, and what depends on it: meshed pods and the objects of users.
package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

const (
	rbacGroup      = "rbac.authorization.k8s.io/v1"
	admissionGroup = "admissionregistration.k8s.io/v1"
	// monitoringGroup is the Prometheus operator's.
	monitoringGroup = "monitoring.coreos.com"
)

func kindsIn(apiVersion string, kindNames ...string) []schema.GroupVersionKind {
	list := make([]schema.GroupVersionKind, len(kindNames))
	for i, kind := range kindNames {
		list[i] = schema.FromAPIVersionAndKind(apiVersion, kind)
	}
	return list
}

// clusterKinds returns every cluster-scoped kind that any release's setup stage renders, except the Namespace.
// The order is that of deletion: first what makes the API server call the control plane, and a grant before the policy that confines it.
func clusterKinds() []schema.GroupVersionKind {
	return slices.Concat(
		kindsIn("apiregistration.k8s.io/v1", "APIService"),
		kindsIn(admissionGroup, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
		kindsIn(rbacGroup, "ClusterRoleBinding", "ClusterRole"),
		kindsIn(admissionGroup, "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"),
	)
}

// namespacedKinds returns every kind that any release's control-plane stage renders, in the order of deletion.
func namespacedKinds() []schema.GroupVersionKind {
	var custom []schema.GroupVersionKind
	for _, kind := range kinds.Installed() {
		custom = append(custom, kind.GroupVersionKind())
	}
	return slices.Concat(
		kindsIn("apps/v1", "Deployment"),
		kindsIn("batch/v1", "Job"),
		kindsIn("policy/v1", "PodDisruptionBudget"),
		kindsIn("networking.k8s.io/v1", "NetworkPolicy"),
		kindsIn(monitoringGroup+"/v1", "PodMonitor"),
		custom,
		kindsIn("cert-manager.io/v1", "Certificate", "Issuer"),
		kindsIn(rbacGroup, "RoleBinding", "Role"),
		kindsIn("coordination.k8s.io/v1", "Lease"),
		kindsIn("v1", "Service", "ServiceAccount", "Secret", "ConfigMap"),
	)
}

// Live returns references to the objects of a stage that are in the cluster, in the order of deletion.
func Live(ctx context.Context, client *cluster.Client, namespace string, stage names.Stage) (objects.List, error) {
	switch stage {
	case names.StageControlPlane:
		return listLabelled(ctx, client, namespacedKinds(), namespace, namespace, stage)
	case names.StageCNI:
		return liveCNI(ctx, client, namespace)
	default:
		return liveSetup(ctx, client, namespace)
	}
}

// listLabelled returns references to the objects of those kinds that carry a stage's labels.
func listLabelled(
	ctx context.Context, client *cluster.Client, of []schema.GroupVersionKind, in, namespace string, stage names.Stage,
) (objects.List, error) {
	selector := fmt.Sprintf("%s=%s,%s=%s", names.LabelNamespace, namespace, names.LabelStage, stage)
	found := make([]objects.List, len(of))
	group, ctx := errgroup.WithContext(ctx)
	for i, kind := range of {
		group.Go(func() error {
			resource := objects.Resource(objects.Reference(kind, "", ""))
			registered, isRegistered := kinds.Find(kind.Group, kind.Kind)
			if isRegistered {
				resource = registered.GroupVersionResource()
			}
			list, err := client.Metadata.Resource(resource).Namespace(in).List(ctx, metav1.ListOptions{LabelSelector: selector})
			// Without its CRD and the role that comes with it, a custom kind is unknown or forbidden, and has no objects.
			custom := isRegistered || kind.Group == "cert-manager.io" || kind.Group == monitoringGroup
			if custom && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
				return nil
			} else if err != nil {
				return fmt.Errorf("listing %s: %w", resource.Resource, err)
			}
			for _, item := range list.Items {
				found[i] = append(found[i], objects.Reference(kind, item.Namespace, item.Name))
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

// liveCNI returns references to what the cluster holds of the CNI stage, except the Namespace. The DaemonSet comes
// first: its pods take the plugin off each node as they stop, and a plugin without its role fails every new pod.
func liveCNI(ctx context.Context, client *cluster.Client, namespace string) (objects.List, error) {
	inside, err := listLabelled(ctx, client, slices.Concat(kindsIn("apps/v1", "DaemonSet"),
		kindsIn("v1", "ServiceAccount", "ConfigMap")), namespace, namespace, names.StageCNI)
	if err != nil {
		return nil, err
	}
	outside, err := listLabelled(ctx, client, slices.Concat(kindsIn(rbacGroup, "ClusterRoleBinding", "ClusterRole"),
		kindsIn(admissionGroup, "ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy")), "", namespace, names.StageCNI)
	return append(inside, outside...), err
}

// liveSetup returns references to what the cluster holds of the setup stage outside the control plane's namespace.
// Nothing inside it is looked at, because its owner can put our labels on anything there.
func liveSetup(ctx context.Context, client *cluster.Client, namespace string) (objects.List, error) {
	list, err := listLabelled(ctx, client, clusterKinds(), "", namespace, names.StageSetup)
	if err != nil {
		return nil, err
	}
	// A binding that was made by hand, as check advises under --no-rbac, has no labels.
	wide, err := client.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{LabelSelector: "!" + names.LabelStage})
	if err != nil {
		return nil, fmt.Errorf("listing ClusterRoleBindings: %w", err)
	}
	for _, binding := range wide.Items {
		if binding.RoleRef.Name == binding.Name && list.Find("ClusterRole", binding.Name) != nil {
			list = slices.Insert(list, 0, objects.Reference(kindsIn(rbacGroup, "ClusterRoleBinding")[0], "", binding.Name))
		}
	}
	// Bindings are known by their name and role, since whoever owns a meshed namespace can change their labels.
	bindings, err := client.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing RoleBindings: %w", err)
	}
	for _, binding := range bindings.Items {
		ours := strings.HasPrefix(binding.Name, names.ClusterScoped(namespace, "")) && binding.Namespace != namespace &&
			len(binding.Subjects) > 0 && binding.Subjects[0].Namespace == namespace
		labelled := binding.Labels[names.LabelNamespace] == namespace && binding.Labels[names.LabelStage] == string(names.StageSetup)
		if ours && (labelled || binding.RoleRef.Name == binding.Name && list.Find("ClusterRole", binding.Name) != nil) {
			list = append(list, objects.Reference(kindsIn(rbacGroup, "RoleBinding")[0], binding.Namespace, binding.Name))
		}
	}
	return list, nil
}

// Surplus returns references to a stage's objects that are in the cluster, and not among the expected ones.
func Surplus(
	ctx context.Context, client *cluster.Client, namespace string, stage names.Stage, expected objects.List,
) (objects.List, error) {
	// An admin who grants the roles by hand may well give the bindings our names.
	if holder := expected.Find("ClusterRole", names.Record(namespace)); holder != nil {
		record, err := config.ParseRecord(holder.GetAnnotations()[names.AnnotationRecord])
		if err != nil {
			return nil, err
		}
		withheld, err := render.WithheldBindings(record)
		if err != nil {
			return nil, err
		}
		expected = slices.Concat(expected, withheld)
	}
	list, err := Live(ctx, client, namespace, stage)
	return list.Filter(func(object *unstructured.Unstructured) bool {
		return !expected.Has(object) && (stage == names.StageCNI || !outlivesPrune(object))
	}), err
}

// outlivesPrune reports an object that is in use though the stage does not render it: keys that something else
// now keeps, and the Job of a bare install with its account.
func outlivesPrune(object *unstructured.Unstructured) bool {
	name := object.GetName()
	switch object.GetKind() {
	case "Secret":
		return name == names.WebhookCASecret || name == names.IssuerSecret || name == names.AnchorSecret
	case "ConfigMap":
		return name == names.TrustRootsConfigMap
	}
	return object.GetNamespace() != "" && strings.HasPrefix(name, names.Workload(names.Profiles))
}

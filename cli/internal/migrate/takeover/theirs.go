package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	helmRelease   = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	rbacV1        = "rbac.authorization.k8s.io/v1"
	admissionV1   = "admissionregistration.k8s.io/v1"
)

func reference(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	return objects.Reference(schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
}

// get returns nil for an object that does not exist.
func (in *Install) get(ctx context.Context, wanted *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := in.Client.Get(ctx, wanted)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Most callers go on without the object.
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", objects.Describe(wanted), err)
	}
	return live, nil
}

// upstreamOnly returns upstream's objects that ours do not replace in place. They are known by name, because extensions and
// users' own objects may have upstream's labels too. An object that has such a name and is somebody else's is foreign.
func (in *Install) upstreamOnly(ctx context.Context) (found, foreign objects.List, err error) {
	for _, group := range []struct{ apiVersion, kind, namespace, names string }{
		{admissionV1, "MutatingWebhookConfiguration", "", "linkerd-proxy-injector-webhook-config"},
		{admissionV1, "ValidatingWebhookConfiguration", "", "linkerd-sp-validator-webhook-config linkerd-policy-validator-webhook-config"},
		{"apps/v1", "Deployment", in.Namespace, "linkerd-proxy-injector linkerd-destination linkerd-identity"},
		{"batch/v1", "CronJob", in.Namespace, "linkerd-heartbeat"},
		{"policy/v1", "PodDisruptionBudget", in.Namespace, "linkerd-proxy-injector linkerd-dst linkerd-identity"},
		{"monitoring.coreos.com/v1", "PodMonitor", in.Namespace, "linkerd-controller linkerd-proxy linkerd-service-mirror linkerd-multicluster-controller"},
		{"v1", "Service", in.Namespace, "linkerd-proxy-injector linkerd-sp-validator linkerd-policy-validator"},
		{"v1", "Secret", in.Namespace, "linkerd-proxy-injector-k8s-tls linkerd-sp-validator-k8s-tls linkerd-policy-validator-k8s-tls"},
		{"v1", "ServiceAccount", in.Namespace, "linkerd-heartbeat"},
		{"coordination.k8s.io/v1", "Lease", in.Namespace, "policy-controller-write linkerd-destination-endpoint-write"},
		{rbacV1, "RoleBinding", in.Namespace, "linkerd-heartbeat linkerd-destination-remote-discovery"},
		{rbacV1, "Role", in.Namespace, "linkerd-heartbeat remote-discovery ext-namespace-metadata-linkerd-config"},
		{rbacV1, "ClusterRoleBinding", "", "linkerd-heartbeat linkerd-destination-policy"},
		{rbacV1, "ClusterRole", "", "linkerd-heartbeat linkerd-policy"},
	} {
		for name := range strings.FieldsSeq(group.names) {
			live, err := in.get(ctx, reference(group.apiVersion, group.kind, group.namespace, name))
			if err != nil {
				return nil, nil, err
			}
			if live == nil || live.GetLabels()[names.LabelStage] != "" {
				continue
			}
			// Upstream labels every object but its Leases and one Role.
			unlabelled := group.kind == "Lease" || name == "ext-namespace-metadata-linkerd-config"
			if unlabelled || live.GetLabels()[names.LabelNamespace] == in.Namespace {
				found = append(found, live)
			} else {
				foreign = append(foreign, live)
			}
		}
	}
	return found, foreign, nil
}

// helmReleases returns the releases that hold upstream's control plane, its CRDs and its CNI plugin, each with the namespace
// of its records. Those whose records cannot be found are lost.
func (in *Install) helmReleases(ctx context.Context, plugin *cniPlugin) (releases, lost []types.NamespacedName, err error) {
	witnesses := objects.List{
		reference("v1", "ConfigMap", in.Namespace, in.config.Name),
		reference("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", string(kinds.Server)),
	}
	if plugin != nil && plugin.objects != nil {
		witnesses = append(witnesses, reference(rbacV1, "ClusterRole", "", cniName))
	}
	var named []types.NamespacedName
	for _, witness := range witnesses {
		live, err := in.get(ctx, witness)
		if err != nil {
			return nil, nil, err
		}
		if live == nil || live.GetLabels()[names.LabelStage] == string(names.StageShared) {
			continue
		}
		release := types.NamespacedName{Namespace: live.GetAnnotations()[helmNamespace], Name: live.GetAnnotations()[helmRelease]}
		if release.Name != "" && release.Namespace != "" && !slices.Contains(named, release) {
			named = append(named, release)
		}
	}
	for _, release := range named {
		switch holders, err := in.helmRecords(ctx, release.Name); {
		case err != nil:
			return nil, nil, err
		case slices.Contains(holders, release.Namespace):
			releases = append(releases, release)
		case len(holders) == 1:
			// Flux keeps the records beside its own object, which may be in another namespace.
			releases = append(releases, types.NamespacedName{Namespace: holders[0], Name: release.Name})
		default:
			lost = append(lost, release)
		}
	}
	return releases, lost, nil
}

// helmRecords returns the namespaces that have a record of a release of that name.
func (in *Install) helmRecords(ctx context.Context, release string) (namespaces []string, err error) {
	if len(validation.IsValidLabelValue(release)) > 0 {
		return nil, fmt.Errorf("the annotation %s of upstream's objects names no release; correct or remove it", helmRelease)
	}
	// Retired records count, so that a repeated step does not go on to another release of the same name.
	selector := fmt.Sprintf("owner in (helm,%s),name=%s", move.RetiredOwner, release)
	for _, resource := range []string{"secrets", "configmaps"} {
		list, err := in.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, fmt.Errorf("looking for Helm's records in %s: %w", resource, err)
		}
		for _, record := range list.Items {
			namespaces = finding.AppendNew(namespaces, record.Namespace)
		}
	}
	return namespaces, nil
}

// disown removes what applying our objects leaves of upstream's. With Helm's marks, installing upstream's chart again would overwrite them.
func (s *script) disown(ctx context.Context, ours objects.List) error {
	marks := []struct{ path, keys []string }{
		{[]string{"metadata", "labels"}, []string{"app.kubernetes.io/managed-by", "helm.sh/chart", names.LabelNamespace}},
		{[]string{"metadata", "annotations"}, []string{helmRelease, helmNamespace, "linkerd.io/created-by"}},
		{[]string{"data"}, []string{move.ValuesKey, "linkerd-crds-chart-version", pki.UpstreamCertKey, pki.UpstreamKeyKey,
			"dest_cni_net_dir", "dest_cni_bin_dir", "cni_network_config"}},
	}
	for _, object := range ours {
		live, err := s.in.get(ctx, object)
		if err != nil {
			return err
		}
		// An object of upstream's that has our name and is deleted first comes back without marks, which the patch does not mind.
		if live == nil {
			continue
		}
		patch := map[string]any{}
		for _, mark := range marks {
			has, _, _ := unstructured.NestedStringMap(live.Object, mark.path...)
			wanted, _, _ := unstructured.NestedStringMap(object.Object, mark.path...)
			for _, key := range mark.keys {
				if _, kept := wanted[key]; has[key] != "" && !kept {
					_ = unstructured.SetNestedField(patch, nil, append(slices.Clip(mark.path), key)...) // The patch holds only mappings.
				}
			}
		}
		if len(patch) > 0 {
			s.patch(object.GetKind(), object.GetNamespace(), object.GetName(), patch)
		}
	}
	return nil
}

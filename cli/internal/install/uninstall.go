package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// An UninstallRequest asks what to delete of one stage, or of both.
type UninstallRequest struct {
	Request

	Setup, ControlPlane bool
	KeepNamespace       bool
}

// Uninstall returns references to delete, in an order that leaves the cluster working if it is interrupted.
func Uninstall(ctx context.Context, r UninstallRequest) (*Plan, error) {
	plan := &Plan{}
	setup, err := r.scope(ctx, plan)
	if err != nil {
		return nil, err
	}
	if err := r.guardMeshedPods(ctx, setup, plan); err != nil {
		return nil, err
	}
	if r.ControlPlane {
		if plan.Objects, err = liveControlPlane(ctx, r.Client, r.Namespace); err != nil {
			return nil, err
		}
	}
	if r.Setup {
		if err := r.addSetup(ctx, setup, plan); err != nil {
			return nil, err
		}
	} else if setup.HasWebhook() && len(plan.Objects) > 0 {
		plan.notef("The webhooks will refuse pods that ask for a proxy until a cluster admin runs: %s | kubectl delete --ignore-not-found -f -", Command("uninstall setup", r.Namespace))
		if setup.HasAPIExtension() {
			plan.notef("Until then, %s.", absentExtension(r.Namespace))
		}
	}
	return plan, nil
}

// scope returns the record to go by. Without one, it stands in a record that deletes least and looks for pods everywhere.
func (r UninstallRequest) scope(ctx context.Context, plan *Plan) (*config.Setup, error) {
	unknown := &config.Setup{Namespace: r.Namespace, Scope: config.ScopeCluster, CAMode: config.CAGenerated, NoNamespace: true}
	if !r.Setup {
		setup, err := stored.SetupCopy(ctx, r.State, r.Namespace)
		if stored.Absent(err) {
			return unknown, nil
		}
		return setup, err
	}
	record, err := r.requireRecord(ctx, "uninstall")
	switch {
	case err == nil && record.Helm:
		plan.notef("A Helm release manages this install; 'helm uninstall' also removes its history.")
	case stored.Absent(err) && r.Force:
		return unknown, nil
	case stored.Absent(err):
		return nil, fmt.Errorf("%w\nOr, to remove whatever still carries this control plane's labels, add --force", err)
	}
	return record, err
}

func (r UninstallRequest) guardMeshedPods(ctx context.Context, setup *config.Setup, plan *Plan) error {
	if r.Force {
		return nil
	}
	// An admin looks everywhere, to find pods that a narrowed scope left behind.
	everywhere := *setup
	everywhere.Scope = config.ScopeCluster
	pods, err := meshedPods(ctx, r.Client, &everywhere)
	if apierrors.IsForbidden(err) && setup.Scope != config.ScopeCluster {
		pods, err = meshedPods(ctx, r.Client, setup)
	}
	if len(pods) > 0 {
		return fmt.Errorf("%d meshed pods would lose their control plane. Take their workloads out of the mesh ('linkerd uninject', and any namespace's %s), then restart them; or go ahead with --force:\n%s",
			len(pods), names.Inject, restartCommands(pods, cluster.UnmeshCommand))
	}
	if apierrors.IsForbidden(err) {
		plan.notef("You may not list the pods of every meshed namespace, so some meshed pods may remain there.")
		return nil
	}
	return err
}

func (r UninstallRequest) addSetup(ctx context.Context, setup *config.Setup, plan *Plan) error {
	outside, err := liveSetup(ctx, r.Client, r.Namespace)
	if err != nil {
		return err
	}
	inside, err := r.setupInside(ctx, setup, plan)
	if err != nil {
		return err
	}
	shared, err := r.unusedShared(ctx, plan)
	if err != nil {
		return err
	}
	// The webhooks go first, so that nothing waits on them, and the record last, so that the command can be run again.
	rank := func(object *unstructured.Unstructured) int {
		switch kind := object.GetKind(); {
		case kind == "APIService" || strings.HasSuffix(kind, "WebhookConfiguration"):
			return 0
		case kind == "ClusterRole" && object.GetName() == names.Record(r.Namespace):
			return 2
		}
		return 1
	}
	plan.Objects = slices.Concat(plan.Objects, outside, inside, shared)
	slices.SortStableFunc(plan.Objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) })
	return nil
}

// setupInside returns the setup stage's objects in the namespace, as the record names them, and the Namespace if it is ours and would be empty.
func (r UninstallRequest) setupInside(ctx context.Context, setup *config.Setup, plan *Plan) (objects.List, error) {
	core := kinds("v1", "ConfigMap", "Secret", "Namespace")
	namespace, err := r.State.Get(ctx, objects.Reference(core[2], "", r.Namespace))
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading Namespace %s: %w", r.Namespace, err)
	}
	list := objects.List{objects.Reference(core[0], r.Namespace, names.SetupConfigMap)}
	if !setup.HasWebhook() {
		for _, kind := range kinds(rbacGroup, "RoleBinding", "Role") {
			list = append(list, objects.Reference(kind, r.Namespace, names.SetupConfigMap))
		}
		return list, nil
	}
	if setup.CAMode == config.CAGenerated {
		list = append(list, objects.Reference(core[1], r.Namespace, names.HandOffSecret))
	}
	if r.KeepNamespace || setup.NoNamespace || r.Namespace == metav1.NamespaceDefault || namespace.GetDeletionTimestamp() != nil {
		return list, nil
	}
	others, err := r.otherContents(ctx, slices.Concat(plan.Objects, list))
	if err != nil {
		return nil, err
	}
	if len(others) > 0 {
		plan.notef("Namespace %q is kept, as it still holds %s%s.", r.Namespace, others[0], andMore(len(others)-1))
		return list, nil
	}
	return append(list, objects.Reference(core[2], "", r.Namespace)), nil
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", count)
}

// otherContents describes what the namespace holds besides the doomed objects and what Kubernetes itself puts there.
func (r UninstallRequest) otherContents(ctx context.Context, doomed objects.List) ([]string, error) {
	served, err := r.Client.Discovery().ServerPreferredNamespacedResources()
	silent, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("finding what namespace %q can hold: %w", r.Namespace, err)
	}
	var others []string
	// Kubernetes would wait for such an API, and then delete its objects. Our own stores none.
	for api := range silent {
		if api.Group != names.MetricsGroup(r.Namespace) {
			others = append(others, fmt.Sprintf("any objects of %s, which does not answer", api))
		}
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		for _, resource := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			group.Go(func() error {
				items, err := r.Client.Metadata.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(r.Namespace).List(ctx, metav1.ListOptions{})
				if err != nil {
					return fmt.Errorf("listing %s in namespace %q: %w; or leave the namespace alone with --keep-namespace", resource.Name, r.Namespace, err)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, item := range items.Items {
					if reference := objects.Reference(kind, r.Namespace, item.Name); !doomed.Has(reference) && !isIncidental(kind.Kind, item.ObjectMeta) {
						others = append(others, objects.Describe(reference))
					}
				}
				return nil
			})
		}
	}
	err = group.Wait()
	slices.Sort(others)
	return others, err
}

// isIncidental reports an object that nobody would miss: one made for another, or made in every namespace.
func isIncidental(kind string, object metav1.ObjectMeta) bool {
	switch {
	case kind == "PersistentVolumeClaim":
		return false
	case kind == "Event", kind == "Endpoints" && object.Labels[names.LabelStage] != "", metav1.GetControllerOfNoCopy(&object) != nil, object.DeletionTimestamp != nil:
		return true
	}
	return kind == "ServiceAccount" && object.Name == "default" || kind == "ConfigMap" && object.Name == "kube-root-ca.crt"
}

// unusedShared returns references to the shared objects, unless anything that stays needs them.
func (r UninstallRequest) unusedShared(ctx context.Context, plan *Plan) (objects.List, error) {
	user, err := r.sharedUser(ctx, plan.Objects)
	if err != nil {
		return nil, err
	}
	if user != "" {
		plan.notef("The CRDs are kept for %s.", user)
		return nil, nil
	}
	shared, err := Shared(ctx, r.Request)
	if err != nil {
		return nil, err
	}
	plan.Notes = append(plan.Notes, shared.Notes...)
	var list objects.List
	for _, object := range shared.Objects {
		if _, err := r.State.Get(ctx, object); err == nil {
			list = append(list, objects.Reference(object.GroupVersionKind(), "", object.GetName()))
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return list, nil
}

func (r UninstallRequest) sharedUser(ctx context.Context, doomed objects.List) (string, error) {
	planes, err := stored.Planes(ctx, r.Client)
	if err != nil {
		return "", err
	}
	for _, plane := range planes {
		if plane.Namespace != r.Namespace {
			return fmt.Sprintf("the control plane in namespace %q", plane.Namespace), nil
		}
	}
	if note, err := stored.SelfService(ctx, r.State, r.Namespace); err != nil || note != nil && r.Namespace != names.PublicNamespace {
		return "self-service control planes", err
	}
	kind := kinds("linkerd.io/v1alpha2", "ServiceProfile")[0]
	profiles, err := r.Client.Metadata.Resource(objects.Resource(objects.Reference(kind, "", ""))).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("listing ServiceProfiles: %w", err)
	}
	for _, profile := range profiles.Items {
		if reference := objects.Reference(kind, profile.Namespace, profile.Name); !doomed.Has(reference) {
			return objects.Describe(reference) + " and any others", nil
		}
	}
	return "", nil
}

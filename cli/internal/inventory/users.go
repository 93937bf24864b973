package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// UserObject describes an object that would be lost with the CRDs that we install. It returns "" if there is none besides deleted.
func UserObject(ctx context.Context, client *cluster.Client, deleted objects.List) (string, error) {
	for _, kind := range kinds.Installed() {
		items, err := listKind(ctx, client, kind, metav1.NamespaceAll)
		if err != nil {
			return "", err
		}
		for _, item := range items {
			if reference := objects.Reference(kind.GroupVersionKind(), item.Namespace, item.Name); !deleted.Has(reference) {
				return objects.Describe(reference) + " and any others", nil
			}
		}
	}
	return "", nil
}

// Servers returns the NAMESPACE/NAME of the Servers in a mesh's scope, and whether the user may list them all.
func Servers(ctx context.Context, client *cluster.Client, setup *config.Setup) (servers []string, complete bool, _ error) {
	complete = true
	for _, namespace := range setup.Watched() {
		items, err := listKind(ctx, client, kinds.Get(kinds.Server), namespace)
		if apierrors.IsForbidden(err) {
			complete = false
		} else if err != nil {
			return nil, false, err
		}
		for _, item := range items {
			if setup.Covers(item.Namespace) {
				servers = append(servers, item.Namespace+"/"+item.Name)
			}
		}
	}
	return servers, complete, nil
}

// listKind tries each version, as another tool's CRD may lack the preferred one. A kind with no CRD has no objects.
func listKind(ctx context.Context, client *cluster.Client, kind kinds.Kind, namespace string) ([]metav1.PartialObjectMetadata, error) {
	resource := kind.GroupVersionResource()
	for _, resource.Version = range kind.Versions {
		list, err := client.Metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			return list.Items, nil
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", kind.ID, err)
		}
	}
	return nil, nil
}

// Leftovers summarizes what a namespace would still hold without the deleted objects. It returns "" if that is nothing.
func Leftovers(ctx context.Context, client *cluster.Client, namespace string, deleted objects.List) (string, error) {
	others, err := namespaceContents(ctx, client, namespace, deleted)
	if err != nil || len(others) == 0 {
		return "", err
	}
	return others[0] + andMore(len(others)-1), nil
}

// namespaceContents describes what the namespace holds besides the deleted objects and what Kubernetes itself puts there.
func namespaceContents(ctx context.Context, client *cluster.Client, namespace string, deleted objects.List) ([]string, error) {
	served, err := client.Discovery().ServerPreferredNamespacedResources()
	unavailable, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("finding what namespace %q can hold: %w", namespace, err)
	}
	var others []string
	// Kubernetes would wait for an unavailable API, and then delete its objects. Our metrics API stores none.
	for api := range unavailable {
		if api.Group != names.MetricsGroup(namespace) {
			others = append(others, fmt.Sprintf("any objects of %s, which does not answer", api))
		}
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		for _, resource := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			group.Go(func() error {
				items, err := client.Metadata.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace).List(ctx,
					metav1.ListOptions{})
				if err != nil {
					return fmt.Errorf("listing %s in namespace %q: %w; or leave the namespace alone with --keep-namespace",
						resource.Name, namespace, err)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, item := range items.Items {
					if reference := objects.Reference(kind, namespace, item.Name); !deleted.Has(reference) &&
						!isIncidental(kind.Kind, item.ObjectMeta) {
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
	case kind == "Event", kind == "Endpoints" && object.Labels[names.LabelStage] != "":
		return true
	case metav1.GetControllerOfNoCopy(&object) != nil, object.DeletionTimestamp != nil:
		return true
	}
	return kind == "ServiceAccount" && object.Name == "default" || kind == "ConfigMap" && object.Name == "kube-root-ca.crt"
}

// Summarize lists the first few names, and counts the rest.
func Summarize(list []string) string {
	const listed = 5
	first := list[:min(len(list), listed)]
	return strings.Join(first, ", ") + andMore(len(list)-len(first))
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", count)
}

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
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// UserObject describes an object that would be lost with the CRDs that we install. It returns "" if there is none besides deleted.
func UserObject(ctx context.Context, client *cluster.Client, deleted objects.List) (string, error) {
	for _, kind := range kinds.Installed() {
		list, err := client.Metadata.Resource(kind.GroupVersionResource()).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("listing %s: %w", kind.Group.Noun, err)
		}
		for _, item := range list.Items {
			if reference := objects.Reference(kind.GroupVersionKind(), item.Namespace, item.Name); !deleted.Has(reference) {
				return objects.Describe(reference) + " and any others", nil
			}
		}
	}
	return "", nil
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

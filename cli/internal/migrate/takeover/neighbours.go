package takeover

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/platform"
	"example.com/linkerd/cli/internal/check/pre"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/stored"
)

// examineNeighbours looks at what else in the cluster depends on upstream, or is at odds with our install.
func (r *Report) examineNeighbours(ctx context.Context) error {
	for _, unsupported := range []struct{ group, resource, kind, effect string }{
		{"multicluster.linkerd.io", "links", "Link", "This control plane has no multicluster, so calls to that cluster would fail. Unlink it"},
		{"workload.linkerd.io", "externalworkloads", "ExternalWorkload", "It would get no certificate and no policy. Take it out of the mesh"},
	} {
		found, err := r.listAnyVersion(ctx, unsupported.group, unsupported.resource)
		if err != nil {
			return err
		}
		for _, object := range found {
			r.blockf("There is the %s %s/%s. %s, or stay on upstream.", unsupported.kind, object.Namespace, object.Name, unsupported.effect)
		}
	}
	services, err := r.cluster.Services()
	if err != nil {
		return err
	}
	for _, service := range services {
		for _, label := range []string{"mirror.linkerd.io/mirrored-service", "multicluster.linkerd.io/remote-discovery"} {
			if service.Labels[label] != "" {
				r.blockf("Service %s/%s stands for one in another cluster, and this control plane has no multicluster. Delete it, or stay on upstream.",
					service.Namespace, service.Name)
			}
		}
	}
	if err := r.examineExtensions(); err != nil {
		return err
	}
	planes, err := stored.Planes(ctx, r.in.Client)
	if err != nil {
		return err
	}
	for _, other := range planes {
		if other.Namespace == r.in.Namespace {
			continue
		}
		overlaps := other.Record == nil
		if !overlaps {
			_, overlaps = r.plan.setup.Overlap(other.Record)
		}
		if overlaps {
			r.blockf("The control plane in namespace %s may cover the same namespaces. Leave its namespaces out with --exclude-namespaces.", other.Namespace)
		}
	}
	return r.runChecks(ctx, pre.Checks(), func(f *finding.Finding) {
		if f.Status == report.Error {
			r.riskf(riskCluster, "%s.", f.Text)
		} else {
			r.notef("%s.", f.Text)
		}
	}, "pre-networks", platform.SettingsID, platform.CiliumID)
}

func (r *Report) examineExtensions() error {
	namespaces, err := r.cluster.AllNamespaces()
	for _, namespace := range namespaces {
		switch extension := namespace.Labels["linkerd.io/extension"]; extension {
		case "":
		case "multicluster":
			r.blockf("Namespace %s holds the multicluster extension, and this control plane has no multicluster. Uninstall it, or stay on upstream.",
				namespace.Name)
		case "viz":
			r.notef("The viz extension in namespace %s keeps scraping, but upstream's 'linkerd viz' stops working with the last step. "+
				"Uninstall it just before that, and afterwards run 'linkerd upgrade --viz --tap'. Pods can be tapped once they have restarted.", namespace.Name)
		default:
			r.notef("The extension %q in namespace %s is not moved. Its pods stay in the mesh, and its commands stop working with the last step.",
				extension, namespace.Name)
		}
	}
	return err
}

// listAnyVersion returns the objects of a resource that the cluster may not serve at all.
func (r *Report) listAnyVersion(ctx context.Context, group, resource string) ([]metav1.ObjectMeta, error) {
	var served metav1.APIGroup
	err := r.in.Client.Discovery().RESTClient().Get().AbsPath("/apis", group).Do(ctx).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("looking for %s: %w", group, err)
	}
	for _, version := range served.Versions {
		where := schema.GroupVersionResource{Group: group, Version: version.Version, Resource: resource}
		if found, err := r.cluster.ListMetadata(ctx, where, metav1.NamespaceAll, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			return found, err
		}
	}
	return nil, nil
}

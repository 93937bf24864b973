package bundle

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

const (
	maxObjects = 2000
	// requests is how many are in flight at once.
	requests = 8
)

// A source is one list of objects, and one file.
type source struct {
	resource schema.GroupVersionResource
	// namespace is where it is filed, and where it is listed unless names are set.
	namespace string
	// names, if set, are those of the cluster-scoped objects to get.
	names          []string
	labels, fields string
	// kind is set for a custom resource, which may be served at any of its versions, or at none.
	kind *kinds.Kind
	// optional marks another project's kind, which a cluster need not serve nor let the owner read.
	optional bool
}

func (s source) path() string {
	return path.Join("objects", cmp.Or(s.namespace, "_cluster"), s.name()+".yaml")
}

// name has the group of a custom resource if it needs it, as two groups have HTTPRoutes.
func (s source) name() string {
	if s.kind != nil {
		return s.kind.Label()
	}
	return s.resource.Resource
}

func (s source) String() string { return path.Join(s.namespace, s.name()) }

func sources(options check.Options) (all []source) {
	add := func(like source, group, version string, resources ...string) {
		for _, resource := range resources {
			like.resource = schema.GroupVersionResource{Group: group, Version: version, Resource: resource}
			if !slices.ContainsFunc(all, func(other source) bool { return other.path() == like.path() }) {
				all = append(all, like)
			}
		}
	}
	const rbac = "rbac.authorization.k8s.io"
	ours := source{labels: names.LabelNamespace + "=" + options.Namespace}
	add(ours, rbac, "v1", "clusterroles", "clusterrolebindings")
	add(ours, "admissionregistration.k8s.io", "v1",
		"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "validatingadmissionpolicies",
		"validatingadmissionpolicybindings")
	add(ours, "apiregistration.k8s.io", "v1", "apiservices")
	crds := source{}
	for _, kind := range kinds.All() {
		crds.names = append(crds.names, string(kind.ID))
	}
	add(crds, "apiextensions.k8s.io", "v1", "customresourcedefinitions")

	home := source{namespace: options.Namespace}
	add(home, "", "v1", "configmaps", "serviceaccounts")
	add(home, "batch", "v1", "jobs")
	add(home, "coordination.k8s.io", "v1", "leases")
	add(home, "policy", "v1", "poddisruptionbudgets")
	add(home, rbac, "v1", "roles", "rolebindings")
	add(source{namespace: options.Namespace, optional: true}, "monitoring.coreos.com", "v1", "podmonitors")
	add(source{namespace: options.Namespace, optional: true}, "cert-manager.io", "v1", "certificates", "certificaterequests")
	// A Helm release holds every manifest, keys and all.
	add(source{namespace: options.Namespace, fields: "type!=helm.sh/release.v1"}, "", "v1", "secrets")

	for _, namespace := range []string{options.Namespace, options.DataPlaneNamespace} {
		if namespace == "" {
			continue
		}
		in := source{namespace: namespace}
		add(source{namespace: namespace, names: []string{namespace}}, "", "v1", "namespaces")
		add(in, "", "v1", "pods", "services", "events", "resourcequotas", "limitranges")
		add(in, "apps", "v1", "deployments", "statefulsets", "daemonsets")
		add(in, "discovery.k8s.io", "v1", "endpointslices")
		add(in, "networking.k8s.io", "v1", "networkpolicies")
		for _, kind := range kinds.All() {
			add(source{namespace: namespace, kind: &kind}, kind.Group.Name, kind.Versions[0], kind.Resource())
		}
	}

	// The CNI stage may share kube-system with much else.
	cni := source{namespace: options.CNINamespace, labels: names.LabelStage + "=" + string(names.StageCNI)}
	add(cni, "", "v1", "configmaps")
	add(cni, "apps", "v1", "daemonsets")
	add(source{namespace: options.CNINamespace, labels: names.LabelCNI}, "", "v1", "pods")
	return all
}

func (c *collector) readObjects(ctx context.Context, all []source) {
	var group errgroup.Group
	group.SetLimit(requests)
	for _, s := range all {
		group.Go(func() error {
			list, err := c.listServed(ctx, s)
			if s.optional && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
				return nil // The install cannot have rendered objects of such a kind.
			}
			if err != nil {
				c.miss(s.String(), reasonOf(err))
			} else if len(list) > 0 {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.lists[s.path()] = list
			}
			return nil
		})
	}
	_ = group.Wait() // failures are gaps
}

// listServed takes a kind with no CRD to have no objects, which leaves no gap.
func (c *collector) listServed(ctx context.Context, s source) (objects.List, error) {
	if s.kind == nil {
		return c.list(ctx, s)
	}
	for _, s.resource.Version = range s.kind.Versions {
		if list, err := c.list(ctx, s); !apierrors.IsNotFound(err) {
			return list, err
		}
	}
	return nil, nil
}

func (c *collector) list(ctx context.Context, s source) (objects.List, error) {
	client := c.client.Dynamic.Resource(s.resource)
	if len(s.names) > 0 {
		var found objects.List
		var absent error
		for _, name := range s.names {
			switch object, err := client.Get(ctx, name, metav1.GetOptions{}); {
			case apierrors.IsNotFound(err):
				absent = err
			case err != nil:
				return nil, err
			default:
				found = append(found, object)
			}
		}
		// A cluster need not have every kind's CRD, so only the lack of all of them is a gap.
		if len(found) == 0 {
			return nil, absent
		}
		return found, nil
	}
	page, err := client.Namespace(s.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: s.labels, FieldSelector: s.fields, Limit: maxObjects})
	if err != nil {
		return nil, err
	}
	if page.GetContinue() != "" {
		c.miss(s.String(), fmt.Sprintf("those after the first %d", maxObjects))
	}
	list := make([]*unstructured.Unstructured, len(page.Items))
	for i := range page.Items {
		list[i] = &page.Items[i]
	}
	return list, nil
}

func reasonOf(err error) string {
	switch {
	case apierrors.IsForbidden(err):
		return "forbidden"
	case apierrors.IsNotFound(err):
		return "not found"
	}
	return err.Error()
}

package snapshot

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
)

// Resources asks discovery, which every user may read, and which shows what is really served.
func (s *Snapshot) Resources(ctx context.Context, group, version string) ([]metav1.APIResource, error) {
	return Memo(s, "discovery "+group+"/"+version, func() ([]metav1.APIResource, error) {
		list := &metav1.APIResourceList{}
		err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis", group, version).Do(ctx).Into(list)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return list.APIResources, err
	})
}

// Serves reports whether the cluster serves a kind at any version that the mesh can read.
func (s *Snapshot) Serves(ctx context.Context, kind kinds.Kind) (bool, error) {
	for _, version := range kind.Versions {
		resources, err := s.Resources(ctx, kind.Group.Name, version)
		if err != nil || slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == kind.Resource() }) {
			return err == nil, err
		}
	}
	return false, nil
}

// A PolicyIndex is the authorization policy of the namespaces in scope, as far as the user may read it.
type PolicyIndex struct {
	// Settings is nil if nothing could be read.
	Settings *policies.Settings
	// InUse holds the namespaces that have a policy object, or a route that the mesh answers for.
	InUse []string
	// Unread says what could not be read.
	Unread error

	// byScope is keyed by namespace, where an empty name stands for all.
	byScope map[string]*policies.Policy
}

// Of returns the policy of a namespace, or nil if it is not known.
func (p *PolicyIndex) Of(namespace string) *policies.Policy {
	if all := p.byScope[metav1.NamespaceAll]; all != nil {
		return all
	}
	return p.byScope[namespace]
}

// HasServers reports whether a namespace is known to have a Server.
func (p *PolicyIndex) HasServers(namespace string) bool {
	return p.Of(namespace) != nil && len(p.Of(namespace).Objects(kinds.Server, namespace)) > 0
}

func (s *Snapshot) readPolicy(ctx context.Context) *PolicyIndex {
	settings, err := s.policySettings(ctx)
	if err != nil {
		return &PolicyIndex{Unread: err}
	}
	type scoped struct {
		namespace string
		policy    *policies.Policy
	}
	read, err := InScope(s, func(namespace string) ([]scoped, error) {
		found, err := settings.Read(ctx, s.Client, namespace)
		if err != nil {
			return nil, err
		}
		if len(found.Refused) > 0 {
			return nil, finding.Unverifiedf("you may not read %s", found.Refused[0])
		}
		return []scoped{{namespace, found}}, nil
	})
	index := &PolicyIndex{Settings: settings, Unread: err, byScope: map[string]*policies.Policy{}}
	for _, part := range read {
		index.byScope[part.namespace] = part.policy
		for _, object := range part.policy.All {
			// An authentication may have been read from another namespace, for a reference to it.
			if ForMesh(object) && s.Covers(object.Namespace) && (part.namespace == "" || part.namespace == object.Namespace) {
				index.InUse = append(index.InUse, object.Namespace)
			}
		}
	}
	slices.Sort(index.InUse)
	index.InUse = slices.Compact(index.InUse)
	return index
}

// ForMesh is false for a route that belongs to an ingress controller.
func ForMesh(object *kinds.Object) bool {
	route, isRoute := object.Spec.(policy.Route)
	return !isRoute || len(authz.MeshParents(route)) > 0
}

func (s *Snapshot) policySettings(ctx context.Context) (*policies.Settings, error) {
	mesh, err := s.Mesh()
	if apierrors.IsForbidden(err) {
		return policies.ReadSettings(ctx, s, s.Namespace, nil)
	} else if err != nil {
		return nil, finding.SkipIfMissing(err)
	}
	setup, err := s.Setup()
	if err != nil {
		setup = nil
	}
	settings, err := policies.NewSettings(mesh, setup)
	if err != nil {
		return nil, finding.Skipf("%v", err) // control-plane-settings reports it.
	}
	return settings, nil
}

// GuardedNamespaces returns the namespaces in which destination last saw a Server, as far as the user may know.
func (s *Snapshot) GuardedNamespaces(ctx context.Context) []string {
	state, err := LiveAs[corev1.ConfigMap](ctx, s, CoreObject("ConfigMap", s.Namespace, names.PolicyStateConfigMap))
	if err != nil {
		return nil
	}
	return strings.Fields(state.Data[names.GuardedKey])
}

// FailingWatches returns the resources that the replica cannot watch, with the kinds of policy apart from the rest.
func (r *Replica) FailingWatches() (ofPolicy, others []string) {
	for _, sample := range r.Metrics[names.MetricWatchesFailing] {
		switch resource := string(sample.Metric["resource"]); {
		case sample.Value == 0:
		case slices.Contains(authz.Kinds(), kinds.ID(resource)):
			ofPolicy = append(ofPolicy, resource)
		default:
			others = append(others, resource)
		}
	}
	return ofPolicy, others
}

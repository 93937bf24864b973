package policies

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// A Policy is the policy objects of one namespace or of all, with the settings of their mesh.
type Policy struct {
	authz.Cluster

	Settings *Settings
	// All holds every object that was read, valid or not.
	All authz.List
	// Served holds the kinds that the cluster has a CRD for, each at the version that was read.
	Served map[kinds.ID]schema.GroupVersionResource
	// Refused lists what the user may not read. Unless it is empty, an answer from Cluster may not be destination's.
	Refused []Refusal
}

// A Refusal is a kind that the user may not list in a namespace, or one object of it that the user may not get.
// An empty namespace stands for all.
type Refusal struct {
	Kind kinds.ID
	types.NamespacedName
}

func (r Refusal) String() string {
	switch {
	case r.Name != "":
		return fmt.Sprintf("%s %s", r.Kind, r.NamespacedName)
	case r.Namespace != "":
		return fmt.Sprintf("%s in the namespace %s", r.Kind, r.Namespace)
	}
	return fmt.Sprintf("%s in all namespaces", r.Kind)
}

// Err returns an error that names what was refused, or nil if everything was read.
func (p *Policy) Err() error {
	if len(p.Refused) == 0 {
		return nil
	}
	var refused []string
	for _, refusal := range p.Refused {
		refused = append(refused, refusal.String())
	}
	return fmt.Errorf("you may not read %s, so the policy is not known; ask an admin for get and list on them", strings.Join(refused, ", "))
}

// source is an authz.Source that finds objects by kind and namespace, as one may hold a whole cluster's.
type source struct {
	groups  map[group]authz.List
	refused []Refusal
}

type group struct {
	kind      kinds.ID
	namespace string
}

func (s source) Objects(kind kinds.ID, namespace string) []*kinds.Object {
	return s.groups[group{kind, namespace}]
}

func (s source) Object(kind kinds.ID, key types.NamespacedName) *kinds.Object {
	return s.groups[group{kind, key.Namespace}].Object(kind, key)
}

func (s source) Unreadable(kind kinds.ID, namespace string) bool {
	return slices.ContainsFunc(s.refused, func(r Refusal) bool { return r.Kind == kind && cmp.Or(r.Namespace, namespace) == namespace })
}

// Of returns the policy that the objects make, with every kind served at its preferred version.
func (s *Settings) Of(objects authz.List) *Policy {
	served := map[kinds.ID]schema.GroupVersionResource{}
	for _, id := range authz.Kinds() {
		served[id] = kinds.Get(id).GroupVersionResource()
	}
	return (&Policy{Settings: s, Served: served}).With(objects...)
}

// With returns a copy of the policy that has more objects.
func (p Policy) With(objects ...*kinds.Object) *Policy {
	p.All = slices.Concat(p.All, objects)
	found := source{groups: map[group]authz.List{}, refused: p.Refused}
	for _, object := range p.All {
		key := group{object.Kind, object.Namespace}
		found.groups[key] = append(found.groups[key], object)
	}
	p.Cluster = authz.Cluster{Source: found, Mesh: p.Settings.Mesh, Setup: p.Settings.Setup, Networks: p.Settings.networks}
	return &p
}

// Read returns the policy of a namespace, or of all if namespace is empty, with the authentications that it refers to elsewhere.
// A kind with no CRD has no objects. What the user may not read is no error here, and is listed in Refused.
func (s *Settings) Read(ctx context.Context, client *cluster.Client, namespace string) (*Policy, error) {
	ids := authz.Kinds()
	listings := make([]listing, len(ids))
	var readers errgroup.Group
	for i, id := range ids {
		readers.Go(func() error { return listings[i].read(ctx, client, kinds.Get(id), namespace) })
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	p := &Policy{Settings: s, Served: map[kinds.ID]schema.GroupVersionResource{}}
	for i, listed := range listings {
		p.All = append(p.All, listed.objects...)
		if listed.served {
			p.Served[ids[i]] = listed.resource
		}
		if listed.refused {
			p.Refused = append(p.Refused, Refusal{ids[i], types.NamespacedName{Namespace: namespace}})
		}
	}
	if namespace != metav1.NamespaceAll {
		if err := p.readElsewhere(ctx, client, namespace); err != nil {
			return nil, err
		}
	}
	return p.With(), nil
}

// A listing is what a cluster gave of one kind.
type listing struct {
	resource        schema.GroupVersionResource
	served, refused bool
	objects         authz.List
}

func (l *listing) read(ctx context.Context, client *cluster.Client, kind kinds.Kind, namespace string) error {
	l.resource = kind.GroupVersionResource()
	for _, l.resource.Version = range kind.Versions {
		list, err := client.Dynamic.Resource(l.resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		switch {
		case err == nil:
			for i := range list.Items {
				l.objects = append(l.objects, Decode(kind, &list.Items[i]))
			}
			l.served = true
		case apierrors.IsForbidden(err):
			// The API server refuses before it looks for the CRD, so only discovery tells whether there is anything to read.
			l.served = mayBeServed(ctx, client, l.resource)
			l.refused = l.served
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("listing %s: %w", kind.ID, err)
		}
		if l.served {
			break
		}
	}
	return nil
}

func mayBeServed(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource) bool {
	var list metav1.APIResourceList
	if err := client.Discovery().RESTClient().Get().AbsPath("/apis", resource.Group, resource.Version).Do(ctx).Into(&list); err != nil {
		return !apierrors.IsNotFound(err)
	}
	return slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == resource.Resource })
}

// readElsewhere adds the authentications of other namespaces that the AuthorizationPolicies name, and that destination can see.
func (p *Policy) readElsewhere(ctx context.Context, client *cluster.Client, namespace string) error {
	for _, wanted := range p.authenticationsOutside(namespace) {
		resource, served := p.Served[wanted.Kind]
		if setup := p.Settings.Setup; !served || setup != nil && setup.Scope != config.ScopeCluster && !setup.Covers(wanted.Namespace) {
			continue
		}
		switch object, err := client.Dynamic.Resource(resource).Namespace(wanted.Namespace).Get(ctx, wanted.Name, metav1.GetOptions{}); {
		case err == nil:
			p.All = append(p.All, Decode(kinds.Get(wanted.Kind), object))
		case apierrors.IsForbidden(err):
			p.Refused = append(p.Refused, wanted)
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("reading %s: %w", wanted, err)
		}
	}
	return nil
}

func (p *Policy) authenticationsOutside(namespace string) (wanted []Refusal) {
	for _, object := range p.All {
		authorization, ok := kinds.Valid[*policy.AuthorizationPolicy](object)
		if !ok {
			continue
		}
		for _, ref := range authorization.Spec.RequiredAuthenticationRefs {
			next := Refusal{kinds.MeshTLSAuthentication, types.NamespacedName{Namespace: cmp.Or(ref.Namespace, namespace), Name: ref.Name}}
			if ref.Is(policy.KindNetworkAuthentication) {
				next.Kind = kinds.NetworkAuthentication
			}
			if !ref.Is(policy.KindServiceAccount) && next.Namespace != namespace && !slices.Contains(wanted, next) {
				wanted = append(wanted, next)
			}
		}
	}
	return wanted
}

// Decode reads and validates an object of a kind.
func Decode(kind kinds.Kind, object *unstructured.Unstructured) *kinds.Object {
	text, _ := object.MarshalJSON() // It holds only what JSON can.
	return kind.Decode(text)
}

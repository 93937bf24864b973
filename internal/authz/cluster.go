// Package authz turns a namespace's policy objects into the inbound policy of each port. Destination sends that to proxies,
// and the CLI judges calls by it, so that the two cannot disagree. Its functions are pure.
package authz

import (
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

// A Source gives the policy objects of a cluster, valid or not.
type Source interface {
	// Objects returns a namespace's objects of one kind, in any order. The caller does not modify the slice.
	Objects(kind kinds.ID, namespace string) []*kinds.Object
	// Object returns one object, or nil.
	Object(kind kinds.ID, key types.NamespacedName) *kinds.Object
	// Unreadable reports that a namespace may have objects of the kind that Objects does not return.
	Unreadable(kind kinds.ID, namespace string) bool
}

// A Cluster is a Source with the settings of its control plane.
type Cluster struct {
	Source

	Mesh *config.Mesh
	// Setup may be nil, for a mesh that covers every namespace.
	Setup *config.Setup
	// Networks are the mesh's clusterNetworks.
	Networks []netip.Prefix
}

// Identity returns the mesh identity of a ServiceAccount.
func (c Cluster) Identity(account, namespace string) string {
	return names.MeshIdentity(account, namespace, c.Mesh.Namespace, c.Mesh.IdentityTrustDomain)
}

// AccountOf returns the ServiceAccount of an identity in this mesh. The account is * for a namespace's wildcard.
func (c Cluster) AccountOf(identity string) (account, namespace string, ok bool) {
	name, ok := strings.CutSuffix(identity, strings.TrimPrefix(c.Identity("", ""), "."))
	dot := strings.LastIndexByte(name, '.')
	if !ok || dot < 0 {
		return "", "", false
	}
	return name[:dot], name[dot+1:], true
}

// oldestFirst returns a namespace's objects in the order in which they take precedence.
func (c Cluster) oldestFirst(namespace string, of ...kinds.ID) (objects []*kinds.Object) {
	for _, kind := range of {
		objects = append(objects, c.Objects(kind, namespace)...)
	}
	slices.SortFunc(objects, kinds.ByAge)
	return objects
}

// A List is a Source of objects that have all been read already, from a cluster or from files.
type List []*kinds.Object

// Objects implements Source.
func (l List) Objects(kind kinds.ID, namespace string) (found []*kinds.Object) {
	for _, object := range l {
		if object.Kind == kind && object.Namespace == namespace {
			found = append(found, object)
		}
	}
	return found
}

// Object implements Source.
func (l List) Object(kind kinds.ID, key types.NamespacedName) *kinds.Object {
	if i := slices.IndexFunc(l, func(object *kinds.Object) bool { return object.Kind == kind && object.NamespacedName == key }); i >= 0 {
		return l[i]
	}
	return nil
}

// Unreadable implements Source.
func (List) Unreadable(kinds.ID, string) bool { return false }

// Package kinds is the registry of the custom resources that the mesh acts on. Destination's catalog, the validating webhook,
// the charts' RBAC, check, uninstall and the bundle all follow it. "Adding a kind" in docs/architecture.md lists the steps.
package kinds

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/internal/serviceprofile"
)

// An ID is the name of a kind's CustomResourceDefinition.
type ID string

// The registered kinds.
const (
	ServiceProfile ID = "serviceprofiles.linkerd.io"
)

// A Group is an API group, with what the charts say about it.
type Group struct {
	Name string `json:"name"`
	// Installed says that the setup stage brings the group's CRDs, unless another owner's are there.
	Installed bool `json:"installed"`
	// Short goes into the names of the group's aggregated roles and its webhook entry.
	Short string `json:"short"`
	// Noun is what --explain calls the group's objects, and Why is its reason for letting destination read them.
	Noun string `json:"noun"`
	Why  string `json:"why"`
}

// A Kind is a namespaced custom resource.
type Kind struct {
	ID    ID
	Group Group
	Name  string
	// Versions are those that can be decoded, with the preferred one first.
	Versions []string

	decode func(text []byte) (Spec, []string, error)
}

// All returns every kind.
func All() []Kind {
	profiles := Group{
		Name: serviceprofile.Group, Installed: true, Short: "serviceprofiles",
		Noun: "ServiceProfiles", Why: "tell proxies a Service's routes, retries and splits",
	}
	return []Kind{
		{ServiceProfile, profiles, serviceprofile.Kind, []string{serviceprofile.Version}, decoder[serviceprofile.ServiceProfile]},
	}
}

// Installed returns the kinds whose CRDs the setup stage brings.
func Installed() []Kind {
	return slices.DeleteFunc(All(), func(kind Kind) bool { return !kind.Group.Installed })
}

// Get returns a registered kind.
func Get(id ID) Kind {
	all := All()
	return all[slices.IndexFunc(all, func(kind Kind) bool { return kind.ID == id })]
}

// Find returns the kind of that group and name, if it is registered.
func Find(group, name string) (Kind, bool) {
	for _, kind := range All() {
		if kind.Group.Name == group && kind.Name == name {
			return kind, true
		}
	}
	return Kind{}, false
}

// Resource returns the kind's plural name in the API.
func (k Kind) Resource() string { return schema.ParseGroupResource(string(k.ID)).Resource }

// Label returns the kind's name in logs and metrics.
func (k Kind) Label() string { return k.Resource() }

// GroupVersionKind returns the kind at its preferred version.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.Group.Name, Version: k.Versions[0], Kind: k.Name}
}

// GroupVersionResource returns the kind's resource at its preferred version.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersionKind().GroupVersion().WithResource(k.Resource())
}

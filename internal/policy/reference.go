// Package policy defines the resources that say who may call a pod and where a request goes, and what makes each one valid.
// Their names and fields are upstream Linkerd's, so that its users' YAML works unchanged. Packages authz and routing act on them.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The API groups.
const (
	Group        = "policy.linkerd.io"
	GatewayGroup = "gateway.networking.k8s.io"
	coreGroup    = "core"
)

// LabelReview marks the generated objects that admit clients with no proxy.
const LabelReview = "linkerd.io/review"

// The kinds that a reference can name, as KIND.GROUP.
const (
	KindServer                = "Server." + Group
	KindHTTPRoute             = "HTTPRoute." + Group
	KindMeshTLSAuthentication = "MeshTLSAuthentication." + Group
	KindNetworkAuthentication = "NetworkAuthentication." + Group
	KindEgressNetwork         = "EgressNetwork." + Group
	KindGatewayHTTPRoute      = "HTTPRoute." + GatewayGroup
	KindGRPCRoute             = "GRPCRoute." + GatewayGroup
	KindNamespace             = "Namespace." + coreGroup
	KindService               = "Service." + coreGroup
	KindServiceAccount        = "ServiceAccount." + coreGroup
)

// maxListItems bounds the identities, networks, references or overrides in one list.
const maxListItems = 1024

// A Reference names another object.
type Reference struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// Is reports whether the reference is to one of the Kind constants. Case does not matter, and no group means the core group.
func (r Reference) Is(kind string) bool {
	name, group, _ := strings.Cut(kind, ".")
	return strings.EqualFold(r.Kind, name) && strings.EqualFold(cmp.Or(r.Group, coreGroup), group)
}

// validate checks a reference that may be to any of the kinds.
func (r Reference) validate(path *field.Path, kinds ...string) field.ErrorList {
	if !slices.ContainsFunc(kinds, r.Is) {
		var allowed []string
		for _, kind := range kinds {
			name, group, _ := strings.Cut(kind, ".")
			allowed = append(allowed, fmt.Sprintf("%s (group %s)", name, group))
		}
		return field.ErrorList{field.Invalid(path.Child("kind"), r.Kind,
			fmt.Sprintf("the group %s has no such kind that can be named here; use %s", cmp.Or(r.Group, coreGroup), strings.Join(allowed, ", ")))}
	}
	return validateName(path, r.Name, r.Namespace)
}

func validateName(path *field.Path, name, namespace string) (errs field.ErrorList) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, field.Invalid(path.Child("name"), name, "must be the name of one object"))
	}
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		errs = append(errs, field.Invalid(path.Child("namespace"), namespace, "must be the name of a namespace"))
	}
	return errs
}

// validateLocal refuses a reference that reaches into another namespace.
func (r Reference) validateLocal(path *field.Path, namespace string) field.ErrorList {
	if r.Namespace != "" && r.Namespace != namespace {
		return field.ErrorList{field.Invalid(path.Child("namespace"), r.Namespace, "the target must be in the object's own namespace")}
	}
	return nil
}

// validateEach checks the items of a list, and its length.
func validateEach[T any](path *field.Path, list []T, validate func(T, *field.Path) field.ErrorList) (errs field.ErrorList) {
	if len(list) > maxListItems {
		return field.ErrorList{field.TooMany(path, len(list), maxListItems)}
	}
	for i, item := range list {
		errs = append(errs, validate(item, path.Index(i))...)
	}
	return errs
}

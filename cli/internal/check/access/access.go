// Package access spells out the permissions that roles grant.
package access

import (
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
)

// Permission is one verb on one resource.
type Permission = authorizationv1.ResourceAttributes

// BoundRole returns the role among list that a binding refers to, or nil.
func BoundRole(list objects.List, binding *unstructured.Unstructured) *unstructured.Unstructured {
	kind, _, _ := unstructured.NestedString(binding.Object, "roleRef", "kind")
	name, _, _ := unstructured.NestedString(binding.Object, "roleRef", "name")
	namespace := binding.GetNamespace()
	if kind == "ClusterRole" {
		namespace = ""
	}
	if i := slices.IndexFunc(list, snapshot.IsObject(kind, namespace, name)); i >= 0 {
		return list[i]
	}
	return nil
}

// PermissionsOf spells out what a Role or ClusterRole grants when it is bound in namespace.
func PermissionsOf(object *unstructured.Unstructured, namespace string) ([]Permission, error) {
	role, err := objects.As[rbacv1.ClusterRole](object)
	if err != nil {
		return nil, err
	}
	var permissions []Permission
	for _, rule := range role.Rules {
		objectNames := rule.ResourceNames
		if len(objectNames) == 0 {
			objectNames = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, name := range objectNames {
					for _, verb := range rule.Verbs {
						permissions = append(permissions, Permission{
							Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name,
						})
					}
				}
			}
		}
	}
	return permissions, nil
}

// Review returns the question whether a ServiceAccount has a permission.
func Review(namespace, account string, p Permission) authorizationv1.SubjectAccessReviewSpec {
	return authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &p,
		User:               "system:serviceaccount:" + namespace + ":" + account,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
	}
}

// Describe returns a permission in words.
func Describe(p Permission) string {
	text := p.Verb + " " + strings.TrimSuffix(p.Resource+"."+p.Group, ".")
	if p.Subresource != "" {
		text += "/" + p.Subresource
	}
	if p.Name != "" {
		text += " named " + p.Name
	}
	if p.Namespace == "" {
		return text + " cluster-wide"
	}
	return text + " in namespace " + p.Namespace
}

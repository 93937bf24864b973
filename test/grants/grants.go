// Package grants spells out the RBAC in an install's manifests, and compares it with an audit log.
package grants

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"example.com/linkerd/test/harness"
)

// An Object holds a manifest's name, and its fields if it is a role, a binding, a ConfigMap or a Secret.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Rules    []rbacv1.PolicyRule `json:"rules"`
	RoleRef  rbacv1.RoleRef      `json:"roleRef"`
	Subjects []rbacv1.Subject    `json:"subjects"`
	Data     map[string]string   `json:"data"`
}

// Decode reads a stream of manifests.
func Decode(t testing.TB, manifests string) []Object {
	t.Helper()
	var list []Object
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var next Object
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return list
		} else if err != nil {
			t.Fatal(err)
		}
		if next.Kind != "" {
			list = append(list, next)
		}
	}
}

// A Grant is one verb on one resource that a binding gives to one ServiceAccount. An empty Namespace or Name means any.
type Grant struct{ Account, Namespace, Verb, Group, Resource, Name string }

// In returns what the manifests of one control plane grant to its ServiceAccounts.
func In(t testing.TB, manifests string) []Grant {
	t.Helper()
	list := Decode(t, manifests)
	var grants []Grant
	for _, binding := range list {
		if !strings.HasSuffix(binding.Kind, "RoleBinding") || binding.Subjects[0].Kind != rbacv1.ServiceAccountKind {
			continue
		}
		role := slices.IndexFunc(list, func(o Object) bool { return o.Kind == binding.RoleRef.Kind && o.Name == binding.RoleRef.Name })
		if role < 0 || len(binding.Subjects) > 1 {
			t.Fatalf("%s %s binds a role that is not the install's, or several accounts", binding.Kind, binding.Name)
		}
		for _, rule := range list[role].Rules {
			if len(rule.APIGroups) > 1 {
				t.Fatalf("%s has a rule for several API groups", binding.RoleRef.Name)
			}
			group := strings.Join(rule.APIGroups, "")
			if len(rule.ResourceNames) == 0 {
				rule.ResourceNames = []string{""}
			}
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					for _, name := range rule.ResourceNames {
						grants = append(grants, Grant{binding.Subjects[0].Name, binding.Namespace, verb, group, resource, name})
					}
				}
			}
		}
	}
	return grants
}

// Standby reports a grant for a mesh in the control plane's own namespace. The owner's stage has these in every scope,
// so that the admin alone can change it, and they give nothing that the owner lacks.
func (g Grant) Standby(plane string) bool {
	return g.Namespace == plane && g.Resource != "configmaps" && g.Resource != "secrets" && g.Resource != "leases"
}

// Unused returns the grants that no request in the log needed.
func Unused(grants []Grant, plane string, log []harness.Request) []Grant {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool {
		return slices.ContainsFunc(log, func(r harness.Request) bool {
			return r.User == "system:serviceaccount:"+plane+":"+g.Account && r.Code != http.StatusForbidden && needs(r, g.Verb) &&
				g.covers(r)
		})
	})
}

// covers compares the API group too, as two groups have httproutes.
func (g Grant) covers(r harness.Request) bool {
	prefix := "/api/"
	if g.Group != "" {
		prefix = "/apis/" + g.Group + "/"
	}
	return strings.HasPrefix(r.URI, prefix) && r.Resource == g.Resource &&
		(g.Name == "" || g.Name == r.Name) && (g.Namespace == "" || g.Namespace == r.Namespace)
}

func needs(r harness.Request, verb string) bool {
	switch {
	case verb == "create" && r.Verb == "patch":
		return r.Code == http.StatusCreated // an apply that made its object
	case verb == "list" && r.Verb == "watch":
		// A server that cannot stream a watch's first state refuses this, and the client lists instead.
		return r.Code == http.StatusOK && strings.Contains(r.URI, "sendInitialEvents=true")
	}
	return r.Verb == verb
}

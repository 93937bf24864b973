package authzreport

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// noteMissingCallers names the ServiceAccounts and namespaces that do not exist, among those that some authorizations and rate limits name.
// It says nothing of those that the user may not read, which check does.
func noteMissingCallers(ctx context.Context, notes *sentences, workload *policies.Workload, refs []*Ref) {
	var objects []*kinds.Object
	add := func(kind kinds.ID, namespace, name string) {
		object := workload.Policy.Object(kind, types.NamespacedName{Namespace: cmp.Or(namespace, workload.Namespace), Name: name})
		if object != nil && !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	for _, ref := range refs {
		if ref.isObject() {
			add(ref.id, "", ref.Name)
		}
	}
	for _, object := range slices.Clone(objects) {
		if authorization, ok := kinds.Valid[*policy.AuthorizationPolicy](object); ok {
			for _, ref := range authorization.Spec.RequiredAuthenticationRefs {
				if ref.Is(policy.KindMeshTLSAuthentication) {
					add(kinds.MeshTLSAuthentication, ref.Namespace, ref.Name)
				}
			}
		}
	}
	findings, err := workload.MissingCallers(ctx, objects)
	if err != nil {
		notes.addf("The names of the callers in the policy were not checked: %v.", err)
	}
	for _, finding := range findings {
		notes.addf("%s", describeFinding(finding))
	}
}

// noteMissingAccount speaks up if --from names a ServiceAccount that does not exist. The verdict holds for it once it does.
func (x *explainer) noteMissingAccount(ctx context.Context, notes *sentences) {
	account, namespace, named := x.Policy.AccountOf(x.from.identity)
	if x.from.account != "" {
		account, namespace, named = x.from.account, x.from.namespace, true
	}
	if !named {
		return
	}
	switch missing := x.MissingAccount(ctx, namespace, account); {
	case missing == nil:
	case missing.FromFiles:
		notes.addf("The caller may not exist, because %s; correct the name, or add its file with -f.", missing)
	default:
		notes.addf("No pod can make this call, because %s.", missing)
	}
}

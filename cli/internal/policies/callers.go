package policies

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/metadata"

	"example.com/linkerd/cli/internal/lookup"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// A caller is a ServiceAccount or a namespace that one field of a policy object names.
type caller struct {
	named lookup.Object
	by    *kinds.Object
	field string
}

// MissingCallers returns a warning for each field of the objects that names a ServiceAccount or a namespace which does not exist.
// Destination may read neither kind, so these are not in the objects' status. The survey says what could not be looked up.
func (s *Settings) MissingCallers(ctx context.Context, client metadata.Interface, objects []*kinds.Object, clusterWide bool) (
	findings []authz.Finding, survey *lookup.Survey, err error,
) {
	callers := s.callersIn(objects)
	wanted := make([]lookup.Object, len(callers))
	for i, c := range callers {
		wanted[i] = c.named
	}
	if survey, err = lookup.Accounts(ctx, client, wanted, clusterWide); err != nil {
		return nil, nil, err
	}
	return warnOf(callers, func(named lookup.Object) *lookup.Missing { return survey.Missing[named] }), survey, nil
}

// MissingCallers is that of Settings, for the cluster or the files that the workload is from.
func (w *Workload) MissingCallers(ctx context.Context, objects []*kinds.Object) ([]authz.Finding, error) {
	if w.metadata == nil {
		return warnOf(w.Policy.Settings.callersIn(objects), w.accounts.Find), nil
	}
	findings, _, err := w.Policy.Settings.MissingCallers(ctx, w.metadata, objects, false)
	return findings, err
}

// MissingAccount returns nil unless the cluster or the files that the workload is from are known to lack a ServiceAccount.
func (w *Workload) MissingAccount(ctx context.Context, namespace, name string) *lookup.Missing {
	if w.metadata == nil {
		return w.accounts.Find(lookup.Account(namespace, name))
	}
	// A user names an account in place of a workload when they may not read its namespace, so a failed read is no error.
	missing, _ := lookup.Find(ctx, w.metadata, lookup.Account(namespace, name))
	return missing
}

func warnOf(callers []caller, find func(lookup.Object) *lookup.Missing) (findings []authz.Finding) {
	for _, c := range callers {
		missing := find(c.named)
		if missing == nil {
			continue
		}
		message := fmt.Sprintf("%s matches no caller, because %s; correct the name, or create the %s", c.field, missing, missing.Kind)
		if missing.FromFiles {
			message = fmt.Sprintf("%s may match no caller, because %s; correct the name, or add its file with -f", c.field, missing)
		}
		findings = append(findings, authz.Finding{Object: c.by, Reason: authz.ReasonSelectsNothing, Message: message})
	}
	return findings
}

func (s *Settings) callersIn(objects []*kinds.Object) (callers []caller) {
	for _, object := range objects {
		// An object that is not valid matches no one, and is reported for that.
		if object.Err() == nil {
			callers = append(callers, callersOf(authz.Cluster{Mesh: s.Mesh}, object)...)
		}
	}
	return callers
}

func callersOf(mesh authz.Cluster, object *kinds.Object) (callers []caller) {
	add := func(list string, index int, named lookup.Object) {
		callers = append(callers, caller{named, object, fmt.Sprintf("spec.%s[%d]", list, index)})
	}
	addRefs := func(list string, refs []policy.Reference) {
		for i, ref := range refs {
			if ref.Is(policy.KindServiceAccount) {
				add(list, i, lookup.Account(cmp.Or(ref.Namespace, object.Namespace), ref.Name))
			} else if ref.Is(policy.KindNamespace) {
				add(list, i, lookup.Namespace(ref.Name))
			}
		}
	}
	addIdentities := func(list string, identities []string) {
		for i, identity := range identities {
			switch account, namespace, inMesh := mesh.AccountOf(identity); {
			case !inMesh:
			case strings.HasPrefix(account, "*"):
				add(list, i, lookup.Namespace(namespace))
			default:
				add(list, i, lookup.Account(namespace, account))
			}
		}
	}
	switch typed := object.Spec.(type) {
	case *policy.AuthorizationPolicy:
		addRefs("requiredAuthenticationRefs", typed.Spec.RequiredAuthenticationRefs)
	case *policy.MeshTLSAuthentication:
		addRefs("identityRefs", typed.Spec.IdentityRefs)
		addIdentities("identities", typed.Spec.Identities)
	case *policy.ServerAuthorization:
		if tls := typed.Spec.Client.MeshTLS; tls != nil {
			addRefs("client.meshTLS.serviceAccounts", authz.AccountsOf(typed))
			addIdentities("client.meshTLS.identities", tls.Identities)
		}
	case *policy.HTTPLocalRateLimitPolicy:
		for i, override := range typed.Spec.Overrides {
			addRefs(fmt.Sprintf("overrides[%d].clientRefs", i), override.ClientRefs)
		}
	}
	return callers
}

package policy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// An AuthorizationPolicy admits, to one target, the clients that meet all of its authentications.
type AuthorizationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec AuthorizationPolicySpec `json:"spec"`
}

// AuthorizationPolicySpec admits everyone if its list of authentications is empty.
type AuthorizationPolicySpec struct {
	// TargetRef is a Server or a route in the policy's namespace, or that Namespace for all of its Servers.
	TargetRef                  Reference   `json:"targetRef"`
	RequiredAuthenticationRefs []Reference `json:"requiredAuthenticationRefs"`
}

// Validate returns what is wrong with the policy.
func (p *AuthorizationPolicy) Validate() field.ErrorList {
	path, target := field.NewPath("spec", "targetRef"), p.Spec.TargetRef
	errs := slices.Concat(
		target.validate(path, KindServer, KindNamespace, KindHTTPRoute, KindGatewayHTTPRoute, KindGRPCRoute),
		target.validateLocal(path, p.Namespace))
	if target.Is(KindNamespace) && p.Namespace != "" && target.Name != p.Namespace {
		errs = append(errs, field.Invalid(path.Child("name"), target.Name, "must be the policy's own namespace, "+p.Namespace))
	}
	path = field.NewPath("spec", "requiredAuthenticationRefs")
	if p.Spec.RequiredAuthenticationRefs == nil {
		// A misspelt key must not admit everyone.
		return append(errs, field.Required(path, "list the authentications, or write [] to admit every client"))
	}
	seen := map[bool]bool{}
	return append(errs, validateEach(path, p.Spec.RequiredAuthenticationRefs, func(ref Reference, path *field.Path) field.ErrorList {
		if errs := ref.validate(path, KindMeshTLSAuthentication, KindServiceAccount, KindNetworkAuthentication); errs != nil {
			return errs
		}
		isNetwork := ref.Is(KindNetworkAuthentication)
		if seen[isNetwork] {
			return field.ErrorList{field.Forbidden(path,
				"a client must meet every item, so list at most one identity and one network; put alternatives in one authentication")}
		}
		seen[isNetwork] = true
		return nil
	})...)
}

// A ServerAuthorization admits clients to Servers. It is the older form of an AuthorizationPolicy.
type ServerAuthorization struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ServerAuthorizationSpec `json:"spec"`
}

// ServerAuthorizationSpec names its Servers and its clients in place.
type ServerAuthorizationSpec struct {
	Server struct {
		Name     string    `json:"name,omitempty"`
		Selector *Selector `json:"selector,omitempty"`
	} `json:"server"`
	Client struct {
		// Networks are the cluster's if there are none.
		Networks        []Network `json:"networks,omitempty"`
		Unauthenticated bool      `json:"unauthenticated,omitempty"`
		MeshTLS         *struct {
			UnauthenticatedTLS bool     `json:"unauthenticatedTLS,omitempty"`
			Identities         []string `json:"identities,omitempty"`
			ServiceAccounts    []struct {
				Name      string `json:"name"`
				Namespace string `json:"namespace,omitempty"`
			} `json:"serviceAccounts,omitempty"`
		} `json:"meshTLS,omitempty"`
	} `json:"client"`
}

// Validate returns what is wrong with the authorization.
func (a *ServerAuthorization) Validate() (errs field.ErrorList) {
	path, server, client := field.NewPath("spec", "server"), a.Spec.Server, a.Spec.Client
	if (server.Name == "") == (server.Selector == nil) {
		errs = append(errs, field.Required(path, "set either name or selector"))
	}
	errs = append(errs, server.Selector.validate(path.Child("selector"))...)
	path = field.NewPath("spec", "client")
	errs = append(errs, validateEach(path.Child("networks"), client.Networks, Network.validate)...)
	if client.Unauthenticated == (client.MeshTLS != nil) {
		return append(errs, field.Required(path, "set either unauthenticated: true or meshTLS"))
	}
	if tls := client.MeshTLS; tls != nil {
		path = path.Child("meshTLS")
		if tls.UnauthenticatedTLS == (len(tls.Identities)+len(tls.ServiceAccounts) > 0) {
			errs = append(errs, field.Required(path, "set either unauthenticatedTLS: true, or identities or serviceAccounts"))
		}
		errs = append(errs, validateEach(path.Child("identities"), tls.Identities, validateIdentity)...)
		if len(tls.ServiceAccounts) > maxListItems {
			return append(errs, field.TooMany(path.Child("serviceAccounts"), len(tls.ServiceAccounts), maxListItems))
		}
		for i, account := range tls.ServiceAccounts {
			errs = append(errs, validateName(path.Child("serviceAccounts").Index(i), account.Name, account.Namespace)...)
		}
	}
	return errs
}

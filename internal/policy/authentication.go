package policy

import (
	"net/netip"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A MeshTLSAuthentication is a set of mesh identities.
type MeshTLSAuthentication struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec MeshTLSAuthenticationSpec `json:"spec"`
}

// MeshTLSAuthenticationSpec has one of its two lists.
type MeshTLSAuthenticationSpec struct {
	// Identities are exact names, "*", "*.SUFFIX" or SPIFFE IDs.
	Identities []string `json:"identities,omitempty"`
	// IdentityRefs are ServiceAccounts and Namespaces.
	IdentityRefs []Reference `json:"identityRefs,omitempty"`
}

// Validate returns what is wrong with the authentication.
func (a *MeshTLSAuthentication) Validate() (errs field.ErrorList) {
	path := field.NewPath("spec")
	if (len(a.Spec.Identities) == 0) == (len(a.Spec.IdentityRefs) == 0) {
		errs = append(errs, field.Required(path, "set either identities or identityRefs, with at least one item"))
	}
	errs = append(errs, validateEach(path.Child("identities"), a.Spec.Identities, validateIdentity)...)
	return append(errs, validateEach(path.Child("identityRefs"), a.Spec.IdentityRefs, func(ref Reference, path *field.Path) field.ErrorList {
		if ref.Is(KindNamespace) && ref.Namespace != "" {
			return field.ErrorList{field.Forbidden(path.Child("namespace"), "a Namespace is not in a namespace; give only its name")}
		}
		return ref.validate(path, KindServiceAccount, KindNamespace)
	})...)
}

func validateIdentity(identity string, path *field.Path) field.ErrorList {
	if uri, err := url.Parse(identity); err == nil && uri.Scheme == "spiffe" && uri.Host != "" {
		return nil
	}
	if identity == "*" || len(validation.IsDNS1123Subdomain(strings.TrimPrefix(identity, "*."))) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, identity,
		"must be a name such as web.shop.serviceaccount.identity.linkerd.cluster.local, in which the first label may be *, or a SPIFFE ID")}
}

// A NetworkAuthentication is a set of client addresses.
type NetworkAuthentication struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec NetworkAuthenticationSpec `json:"spec"`
}

// NetworkAuthenticationSpec lists at least one network.
type NetworkAuthenticationSpec struct {
	Networks []Network `json:"networks"`
}

// Validate returns what is wrong with the authentication.
func (a *NetworkAuthentication) Validate() field.ErrorList {
	path := field.NewPath("spec", "networks")
	if len(a.Spec.Networks) == 0 {
		return field.ErrorList{field.Required(path, "list at least one network")}
	}
	return validateEach(path, a.Spec.Networks, Network.validate)
}

// A Network is a range of addresses, less some ranges inside it.
type Network struct {
	CIDR   string   `json:"cidr"`
	Except []string `json:"except,omitempty"`
}

// ParseRange reads a CIDR or a single address. It returns the zero Prefix for anything else.
// That includes an IPv4 range written as IPv6, which no client's address would be in, not even as an exception.
func ParseRange(text string) netip.Prefix {
	prefix, _ := netip.ParsePrefix(text)
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		prefix = netip.PrefixFrom(ip, ip.BitLen())
	}
	if prefix.Addr().Is4In6() {
		return netip.Prefix{}
	}
	return prefix.Masked()
}

func (n Network) validate(path *field.Path) field.ErrorList {
	const malformed = "must be an IP address, or a range such as 10.0.0.0/8"
	whole := ParseRange(n.CIDR)
	if !whole.IsValid() {
		return field.ErrorList{field.Invalid(path.Child("cidr"), n.CIDR, malformed)}
	}
	return validateEach(path.Child("except"), n.Except, func(text string, path *field.Path) field.ErrorList {
		switch part := ParseRange(text); {
		case !part.IsValid():
			return field.ErrorList{field.Invalid(path, text, malformed)}
		case !whole.Contains(part.Addr()) || part.Bits() <= whole.Bits():
			return field.ErrorList{field.Invalid(path, text, "must be a smaller range inside "+n.CIDR)}
		}
		return nil
	})
}

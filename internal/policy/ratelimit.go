package policy

import (
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// An HTTPLocalRateLimitPolicy limits the requests that each pod of a Server takes.
type HTTPLocalRateLimitPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec RateLimitSpec `json:"spec"`
}

// RateLimitSpec applies Total first, and then a client's override or else Identity.
type RateLimitSpec struct {
	TargetRef Reference  `json:"targetRef"`
	Total     *Limit     `json:"total,omitempty"`
	Identity  *Limit     `json:"identity,omitempty"`
	Overrides []Override `json:"overrides,omitempty"`
}

// A Limit is a rate.
type Limit struct {
	RequestsPerSecond int64 `json:"requestsPerSecond"`
}

// An Override is one rate that some ServiceAccounts share.
type Override struct {
	Limit `json:",inline"`

	ClientRefs []Reference `json:"clientRefs"`
}

// Validate returns what is wrong with the policy.
func (p *HTTPLocalRateLimitPolicy) Validate() field.ErrorList {
	path, spec := field.NewPath("spec"), &p.Spec
	return slices.Concat(
		spec.TargetRef.validate(path.Child("targetRef"), KindServer),
		spec.TargetRef.validateLocal(path.Child("targetRef"), p.Namespace),
		spec.Total.validate(path.Child("total"), nil),
		spec.Identity.validate(path.Child("identity"), spec.Total),
		validateEach(path.Child("overrides"), spec.Overrides, func(override Override, path *field.Path) field.ErrorList {
			return append(override.validate(path, spec.Total),
				validateEach(path.Child("clientRefs"), override.ClientRefs, func(ref Reference, path *field.Path) field.ErrorList {
					return ref.validate(path, KindServiceAccount)
				})...)
		}),
	)
}

func (l *Limit) validate(path *field.Path, total *Limit) field.ErrorList {
	switch {
	case l == nil:
	case l.RequestsPerSecond < 1 || l.RequestsPerSecond > math.MaxInt32:
		return field.ErrorList{field.Invalid(path.Child("requestsPerSecond"), l.RequestsPerSecond, "must be from 1 to 2147483647")}
	case total != nil && l.RequestsPerSecond > total.RequestsPerSecond:
		return field.ErrorList{field.Invalid(path.Child("requestsPerSecond"), l.RequestsPerSecond, "must not be above the total")}
	}
	return nil
}

// Package validator refuses the ServiceProfiles that a proxy would misread.
package validator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/internal/serviceprofile"
)

// maxFaults keeps a refusal short enough to read.
const maxFaults = 20

// Admit is the validating webhook.
func Admit(_ context.Context, request *admission.Request) admission.Response {
	if request.Kind.Group != serviceprofile.Group || request.Kind.Kind != serviceprofile.Kind || len(request.Object) == 0 || string(request.Object) == "null" {
		return admission.Response{}
	}
	var profile serviceprofile.ServiceProfile
	unknown, err := kjson.UnmarshalStrict(request.Object, &profile, kjson.DisallowUnknownFields)
	var faults []string
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		faults = append(faults, fmt.Sprintf("%s: Invalid value: this field cannot hold a %s", mismatch.Field, mismatch.Value))
	} else if err != nil {
		faults = append(faults, "spec: "+err.Error())
	} else {
		faults = faultsOf(&profile, unknown)
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more", len(faults)-maxFaults))
	}
	if len(faults) > 0 {
		invalid := fmt.Errorf("ServiceProfile %q is invalid: %s", profile.Name, strings.Join(faults, "; "))
		// One that got in while the webhook was away must still be able to change its labels, owners and finalizers.
		if request.Operation == admissionv1.Update && bytes.Equal(specOf(request.OldObject), specOf(request.Object)) {
			return admission.Response{Warnings: []string{invalid.Error()}}
		}
		return admission.Response{Refusal: invalid}
	}
	if profile.Name != "" && !strings.Contains(profile.Name, ".") {
		return admission.Response{Warnings: []string{fmt.Sprintf("metadata.name: a ServiceProfile applies only under a full DNS name, such as %s.%s.svc.cluster.local", profile.Name, request.Namespace)}}
	}
	return admission.Response{}
}

// specOf returns the spec as it was sent. The API server sorts the keys, so equal specs have equal bytes.
func specOf(object []byte) []byte {
	var view struct {
		Spec json.RawMessage `json:"spec"`
	}
	if kjson.UnmarshalCaseSensitivePreserveInts(object, &view) != nil {
		return nil
	}
	return view.Spec
}

func faultsOf(profile *serviceprofile.ServiceProfile, unknown []error) (faults []string) {
	// The CRD's schema cannot see into nested conditions, where a misspelt field would widen a route.
	for _, err := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](err); ok && strings.HasPrefix(field.FieldPath(), "spec.") {
			faults = append(faults, field.FieldPath()+": unknown field")
		}
	}
	for _, err := range profile.Validate() {
		faults = append(faults, err.Error())
	}
	return faults
}

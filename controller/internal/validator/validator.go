// Package validator refuses the custom resources that a proxy would misread, and warns of a Service's annotations that have no effect.
package validator

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// maxFaults keeps a refusal short enough to read.
const maxFaults = 20

const sharedEffect = "the mesh does not apply this route, and fails the requests that it may be there to guard; " +
	"write one route for the mesh and another for the ingress"

// Admit is the validating webhook.
func Admit(_ context.Context, request *admission.Request) admission.Response {
	if request.Kind.Group == "" && request.Kind.Kind == "Service" {
		return admission.Response{Warnings: serviceWarnings(request.Object)}
	}
	kind, registered := kinds.Find(request.Kind.Group, request.Kind.Kind)
	if !registered || len(request.Object) == 0 || string(request.Object) == "null" {
		return admission.Response{}
	}
	object := kind.Decode(request.Object)
	var faults []string
	// In a nested condition, a misspelt field would widen a route.
	// A CRD that is not ours may be newer than this release, and check reports what is then unknown.
	for _, path := range object.UnknownFields {
		if kind.Group.Installed {
			faults = append(faults, path+": unknown field")
		}
	}
	faults = append(faults, object.Faults...)
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more", len(faults)-maxFaults))
	}
	if len(faults) > 0 {
		invalid := fmt.Errorf("%s %q is invalid: %s", kind.Name, object.Name, strings.Join(faults, "; "))
		if route, ok := object.Spec.(policy.Route); ok && policy.IsShared(route) {
			return admission.Response{Warnings: []string{"for the mesh, " + invalid.Error(), sharedEffect}}
		}
		// One that got in while the webhook was away must still be able to change its labels, owners and finalizers.
		if request.Operation == admissionv1.Update && bytes.Equal(specOf(request.OldObject), specOf(request.Object)) {
			return admission.Response{Warnings: []string{invalid.Error()}}
		}
		return admission.Response{Refusal: invalid}
	}
	if adviser, ok := object.Spec.(kinds.Adviser); ok {
		return admission.Response{Warnings: adviser.Warnings(request.Namespace)}
	}
	return admission.Response{}
}

// serviceWarnings never refuses, as a Service with a bad annotation is still better than none.
func serviceWarnings(object []byte) []string {
	var service metav1.PartialObjectMetadata
	if kjson.UnmarshalCaseSensitivePreserveInts(object, &service) != nil {
		return nil
	}
	_, warnings := policy.ReadTraffic(service.Annotations, policy.OnService)
	return warnings[:min(len(warnings), maxFaults)]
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

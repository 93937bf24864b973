package kube

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestDiscoveryOutlastsAnAPIServerThatStarts(t *testing.T) {
	start := time.Now()
	absent, refused := apierrors.NewNotFound(schema.GroupResource{}, ""), apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no rules yet"))
	answer := discovered{}.update(nil, absent, start).update(nil, errors.New("connection refused"), start.Add(time.Second))
	if answer.unreachable == nil {
		t.Error("an API server that is away gave no error")
	}
	if answer = answer.update(nil, refused, start.Add(time.Hour)); answer.unreachable != nil || !apierrors.IsNotFound(answer.err) {
		t.Errorf("after a first refusal the answer is %+v, want the earlier one", answer)
	}
	if answer = answer.update(nil, refused, start.Add(time.Hour+2*startingRefusals)); !apierrors.IsForbidden(answer.err) {
		t.Errorf("after lasting refusals the answer is %+v, want a refusal", answer)
	}
	if first := (discovered{}).update(nil, refused, start); !apierrors.IsForbidden(first.err) {
		t.Errorf("with no earlier answer, got %+v, want a refusal", first)
	}
}

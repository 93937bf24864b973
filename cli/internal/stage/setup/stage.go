// Package setup is the stage that a cluster admin applies: everything that needs privileges outside the namespace of the control plane.
package setup

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// Stage sets up one or more control planes.
type Stage struct {
	Choices values.Tree
	Planes  []Plane
	// SharedOnly leaves out everything but the CRDs and their roles.
	SharedOnly         bool
	RotateCA, RetireCA bool
}

// Name implements stage.Stage.
func (Stage) Name() names.Stage { return names.StageSetup }

// Render implements stage.Stage. It refuses control planes whose scopes overlap.
func (s Stage) Render(ctx context.Context, r stage.Request, out *stage.Rendering) error {
	shared, err := sharedObjects(ctx, r)
	if err != nil {
		return err
	}
	out.Shared = *shared
	if s.SharedOnly {
		return nil
	}
	if len(s.Planes) > 1 && r.CA != nil {
		return errors.New("control planes must not share a CA; give --ca-cert-file to one at a time")
	}
	for _, plane := range s.Planes {
		one := Request{Request: r, RotateCA: s.RotateCA, RetireCA: s.RetireCA}
		one.Namespace, one.Choices = plane.Namespace, values.Merge(s.Choices)
		if plane.Scope != nil {
			delete(one.Choices, "dataPlaneNamespaces")
			one.Choices = values.Merge(one.Choices, plane.Scope)
		}
		plan, record, err := Render(ctx, one)
		if err != nil {
			return err
		}
		for _, other := range out.Parts {
			if namespace, overlaps := record.Overlap(other.Record); overlaps {
				return fmt.Errorf("the control planes in %q and %q overlap in namespace %q; "+
					"give each its own, as in --control-plane-namespaces %[1]s=a+b,%[2]s=c",
					other.Namespace, record.Namespace, namespace)
			}
		}
		out.Parts = append(out.Parts, &stage.Part{Plan: plan, Namespace: record.Namespace, Stage: s.Name(), Record: record})
	}
	return nil
}

// Expected implements stage.Stage.
func (Stage) Expected(ctx context.Context, r stage.Request) (config.Stored, objects.List, error) {
	record, err := requireRecord(ctx, r, "prune")
	if err != nil {
		return config.Stored{}, nil, err
	}
	expected, err := render.ExpectedSetup(record)
	return record.Stored, expected, err
}

// sharedObjects returns the objects that all control planes share. It leaves out any that is another's, or newer.
func sharedObjects(ctx context.Context, r stage.Request) (*stage.Plan, error) {
	all, err := render.Release{Chart: render.SharedChart}.Render()
	if err != nil {
		return nil, err
	}
	plan := &stage.Plan{}
	for _, object := range all {
		live, err := r.State.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err):
			return nil, needsAdmin(r, err)
		case err != nil:
			return nil, fmt.Errorf("reading %s: %w", objects.Describe(object), err)
		case !isShared(live):
			plan.Notef("%s belongs to something else, and is left as it is.", objects.Describe(object))
			continue
		case stage.Newer(live.GetAnnotations()[names.AnnotationVersion], version.String()):
			plan.Notef("%s is from version %s, and is left as it is.", objects.Describe(object),
				live.GetAnnotations()[names.AnnotationVersion])
			continue
		}
		plan.Objects = append(plan.Objects, object)
	}
	return plan, nil
}

func isShared(object *unstructured.Unstructured) bool {
	return object.GetLabels()[names.LabelStage] == string(names.StageShared)
}

package check

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

func (s *subject) renderSetup(context.Context) (objects.List, error) {
	setup, err := s.setup()
	if err != nil {
		return nil, err
	}
	list, err := install.ExpectedSetup(setup)
	if err != nil {
		return nil, s.unrenderable(names.StageSetup, setup.Stored, err)
	}
	return list, nil
}

func (s *subject) renderPlane(context.Context) (objects.List, error) {
	setup, err := s.setup()
	if err != nil {
		return nil, err
	}
	plane, err := s.plane()
	if err != nil {
		return nil, err
	}
	list, err := install.ExpectedControlPlane(setup, plane)
	if err != nil {
		return nil, s.unrenderable(names.StageControlPlane, plane.Stored, err)
	}
	return list, nil
}

func (s *subject) unrenderable(stage names.Stage, record config.Stored, err error) error {
	if install.Newer(record.Version, version.String()) {
		return unverifiedf("this CLI does not know the choices of release %s: %v", record.Version, err)
	}
	problem := failf("the stored choices of the %s stage are not valid: %v", stage, err)
	if record.Helm {
		// Helm has its own copy of the choices, and its reset would also drop the scope and the user's keys.
		return all(problem.fixedBy(s.repair(stage)), notef("if you gave Helm that value, add --set with a correct one"))
	}
	return problem.fixedBy(s.repair(stage, "--reset-values"))
}

// readPlan returns what the stage that was named, or else the next one, would apply.
func (s *subject) readPlan(ctx context.Context) (*plan, error) {
	setup, setupErr := s.setup()
	_, planeErr := s.plane()
	_, copyErr := stored.SetupCopy(ctx, s, s.Namespace)
	if err := stored.Unread(setupErr, planeErr, copyErr); err != nil {
		return nil, err
	}
	stage := s.Stage
	if stage == "" {
		switch {
		case setupErr == nil && apierrors.IsNotFound(planeErr):
			stage = names.StageControlPlane
		case setupErr == nil || planeErr == nil || copyErr == nil:
			return nil, skipf("the install is already there")
		case s.installing() || apierrors.IsNotFound(setupErr):
			stage = names.StageSetup
		default:
			return nil, skipf("cannot tell which stage is next")
		}
	}
	planned := &plan{stage: stage}
	var err error
	switch {
	case setupErr != nil:
		planned.assumed = true
		planned.objects, err = install.Sample(s.Namespace, stage)
	case stage == names.StageSetup:
		planned.objects, err = s.expectedSetup()
	case planeErr == nil:
		planned.objects, err = s.expectedPlane()
	default:
		planned.objects, err = install.ExpectedControlPlane(setup, &config.ControlPlane{})
	}
	return planned, err
}

package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stage"
	setupstage "example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// A Plan holds the objects that someone is about to apply.
type Plan struct {
	Stage   names.Stage
	Objects objects.List
	// Assumed says that the objects are those of an install with no flags.
	Assumed bool
	// Chosen says that they are those of a command that is running, with its user's flags.
	Chosen bool
}

// A RenderedStage is the part of an install whose objects are compared with the cluster.
type RenderedStage struct {
	Name     names.Stage
	Expected objects.List
	// Release rendered the objects that are in the cluster.
	Release string
}

func (s *Snapshot) renderCNI(ctx context.Context) (objects.List, error) {
	if !slices.Contains(s.Categories, CNI) {
		setup, setupErr := s.Setup()
		if mesh, err := s.Mesh(); (err != nil || !mesh.CNIEnabled) && (setupErr != nil || !setup.CNIEnabled) {
			return nil, finding.Skipf("the install does not use the CNI stage")
		}
	}
	expected, err := render.ExpectedCNI(ctx, s, s.CNINamespace)
	if errors.Is(err, stored.ErrCorrupt) {
		return nil, finding.Failf("%v; install the stage again, with its original flags", err).
			FixedBy(remedy.CNI("install", s.CNINamespace))
	}
	if apierrors.IsNotFound(err) {
		return nil, finding.Failf("no CNI stage is installed in namespace %s; a cluster admin installs it, or pass --cni-namespace",
			s.CNINamespace).FixedBy(remedy.CNI("install", s.CNINamespace))
	}
	return expected, err
}

func (s *Snapshot) renderSetup(context.Context) (objects.List, error) {
	setup, err := s.Setup()
	if err != nil {
		return nil, err
	}
	list, err := render.ExpectedSetup(setup)
	if err != nil {
		return nil, s.unrenderable(names.StageSetup, setup.Stored, err)
	}
	return list, nil
}

func (s *Snapshot) renderPlane(context.Context) (objects.List, error) {
	setup, err := s.Setup()
	if err != nil {
		return nil, err
	}
	plane, err := s.ControlPlane()
	if err != nil {
		return nil, err
	}
	list, err := render.ExpectedControlPlane(setup, plane)
	if err != nil {
		return nil, s.unrenderable(names.StageControlPlane, plane.Stored, err)
	}
	return list, nil
}

func (s *Snapshot) unrenderable(stage names.Stage, record config.Stored, err error) error {
	if NewerRelease(record.Version, version.String()) {
		return finding.Unverifiedf("this CLI does not know the choices of release %s: %v", record.Version, err)
	}
	problem := finding.Failf("the stored choices of the %s stage are not valid: %v", stage, err)
	if record.Helm {
		// Helm has its own copy of the choices, and its reset would also drop the scope and the user's keys.
		return finding.All(problem.FixedBy(s.Repair(stage)), finding.Notef("if you gave Helm that value, add --set with a correct one"))
	}
	return problem.FixedBy(s.Repair(stage, remedy.Flag{CLI: "--reset-values"}))
}

// readPlan returns what the stage that was named, or else the next one, would apply.
func (s *Snapshot) readPlan(ctx context.Context) (*Plan, error) {
	setup, setupErr := s.Setup()
	_, planeErr := s.ControlPlane()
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
			return nil, finding.Skipf("the install is already there")
		case s.Installing() || apierrors.IsNotFound(setupErr):
			stage = names.StageSetup
		default:
			return nil, finding.Skipf("cannot tell which stage is next")
		}
	}
	planned := &Plan{Stage: stage}
	var err error
	switch {
	case setupErr != nil:
		planned.Assumed = true
		planned.Objects, err = render.Sample(s.Namespace, stage)
	case stage == names.StageSetup:
		planned.Objects, err = s.ExpectedSetup()
	case planeErr == nil:
		planned.Objects, err = s.ExpectedPlane()
	default:
		planned.Objects, err = render.ExpectedControlPlane(setup, &config.ControlPlane{})
	}
	return planned, err
}

// NewerRelease reports whether release a is later than b.
func NewerRelease(a, b string) bool { return stage.Newer(a, b) }

// SetupFlags returns the flags that would install a setup stage as it is recorded.
func SetupFlags(record *config.Setup) (flags []remedy.Flag, err error) {
	texts, err := setupstage.Flags(record)
	for _, text := range texts {
		flags = append(flags, remedy.Flag{CLI: text})
	}
	return flags, err
}

// CNISettings returns the CNI stage's values and its record.
func (s *Snapshot) CNISettings(ctx context.Context) (*values.CNI, config.Stored, error) {
	return render.CNISettings(ctx, s, s.CNINamespace)
}

// Surplus returns the live objects of a stage that it no longer renders.
func (s *Snapshot) Surplus(ctx context.Context, st RenderedStage) (objects.List, error) {
	return inventory.Surplus(ctx, s.Client, s.Namespace, st.Name, st.Expected)
}

// WithheldBindings returns the bindings that --no-rbac left out of the setup stage.
func (s *Snapshot) WithheldBindings(setup *config.Setup) (objects.List, error) {
	bindings, err := render.WithheldBindings(setup)
	if err != nil {
		return nil, s.unrenderable(names.StageSetup, setup.Stored, err)
	}
	return bindings, nil
}

// HasViz reports whether the control-plane stage was rendered with --viz.
func (s *Snapshot) HasViz() (bool, error) { return s.HasComponent(names.API) }

// HasComponent reports whether the control-plane stage was rendered with a component.
func (s *Snapshot) HasComponent(component string) (bool, error) {
	expected, err := s.ExpectedPlane()
	return err == nil && expected.Find("Deployment", names.Workload(component)) != nil, err
}

// OtherOwner says why a shared object is not this release's to change, or returns "".
func OtherOwner(live *unstructured.Unstructured) string {
	if live.GetLabels()[names.LabelStage] != string(names.StageShared) {
		return "belongs to another tool"
	}
	if theirs := live.GetAnnotations()[names.AnnotationVersion]; NewerRelease(theirs, version.String()) {
		return fmt.Sprintf("comes from the newer release %s", theirs)
	}
	return ""
}

// Records returns the records of the control planes that the plan sets up.
func (p *Plan) Records() []*config.Setup {
	var records []*config.Setup
	for _, object := range p.Objects {
		if record, err := config.ParseRecord(object.GetAnnotations()[names.AnnotationRecord]); err == nil {
			records = append(records, record)
		}
	}
	return records
}

// RenderedStage returns a stage as its record says it should be.
func (s *Snapshot) RenderedStage(name names.Stage) (RenderedStage, error) {
	st := RenderedStage{Name: name, Release: version.String()}
	var err error
	switch name {
	case names.StageCNI:
		if st.Expected, err = s.ExpectedCNI(); err == nil {
			_, record, _ := s.CNISettings(context.Background()) // read already
			st.Release = record.Version
		}
	case names.StageControlPlane:
		if st.Expected, err = s.ExpectedPlane(); err == nil {
			plane, _ := s.ControlPlane()
			st.Release = plane.Version
		}
	default:
		if st.Expected, err = s.ExpectedSetup(); err == nil {
			setup, _ := s.Setup()
			st.Release = setup.Version
		}
	}
	return st, err
}

// OtherRelease reports that this CLI cannot know the stage's objects in detail.
func (st RenderedStage) OtherRelease() error {
	if st.Release == version.String() {
		return nil
	}
	return finding.Unverifiedf("release %s rendered the stage, and this CLI is %s", st.Release, version.String())
}

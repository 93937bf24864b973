package check

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/drift"
	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// A stage is the part of an install whose objects are compared with the cluster.
type stage struct {
	name     names.Stage
	expected objects.List
	// release rendered the objects that are in the cluster.
	release string
}

func (s *subject) stage(name names.Stage) (stage, error) {
	st := stage{name: name, release: version.String()}
	var err error
	switch name {
	case names.StageCNI:
		if st.expected, err = s.expectedCNI(); err == nil {
			_, record, _ := install.CNISettings(context.Background(), s, s.CNINamespace) // read already
			st.release = record.Version
		}
	case names.StageControlPlane:
		if st.expected, err = s.expectedPlane(); err == nil {
			plane, _ := s.plane()
			st.release = plane.Version
		}
	default:
		if st.expected, err = s.expectedSetup(); err == nil {
			setup, _ := s.setup()
			st.release = setup.Version
		}
	}
	return st, err
}

// otherRelease reports that this CLI cannot know the stage's objects in detail.
func (st stage) otherRelease() error {
	if st.release == version.String() {
		return nil
	}
	return unverifiedf("release %s rendered the stage, and this CLI is %s", st.release, version.String())
}

// inStage adapts a check that is the same for every stage.
func inStage(name names.Stage, check func(*subject, context.Context, stage) error) func(*subject, context.Context) error {
	return func(s *subject, ctx context.Context) error {
		st, err := s.stage(name)
		if err != nil {
			return err
		}
		return check(s, ctx, st)
	}
}

func (s *subject) objectsExist(ctx context.Context, st stage) error {
	// A Job removes itself when it is done.
	lasting := st.expected.Filter(func(object *unstructured.Unstructured) bool { return object.GetKind() != "Job" })
	return each(lasting, func(object *unstructured.Unstructured) error {
		live, err := s.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
			return s.missing(ctx, st, object)
		case err == nil && live.GetDeletionTimestamp() != nil:
			return failf("%s is being deleted", objects.Describe(object)).
				fixedBy(kubectl("wait --for delete", object.GetKind(), object.GetNamespace(), object.GetName()), s.repair(st.name))
		}
		return err
	})
}

func (s *subject) missing(ctx context.Context, st stage, object *unstructured.Unstructured) error {
	problem := failf("%s is missing", objects.Describe(object))
	if st.otherRelease() != nil {
		problem = warnf("%s, which this release has, is missing from release %s", objects.Describe(object), st.release)
	}
	switch {
	case object.GetKind() == "ServiceProfile" && s.jobRunning(ctx):
		problem.wait = briefly
	case object.GetName() == names.HandOffSecret || object.GetName() == names.WebhookCASecret:
		if setup, _ := s.setup(); s.keyLost(ctx, setup) {
			return s.caRemedy(ctx, setup).cures(problem)
		}
	case object.GetKind() == "Namespace":
		if setup, err := s.setup(); err == nil && st.name == names.StageSetup {
			return problem.fixedBy(s.restoreNamespace(setup)...)
		}
	case object.GetKind() == "CustomResourceDefinition":
		if _, err := s.plane(); err == nil {
			// Its objects went with it.
			return problem.fixedBy(s.repair(st.name), kubectl("wait --for condition=established", "crd", "", object.GetName()), s.repair(names.StageControlPlane))
		}
	case object.GetKind() == "ServiceAccount" && st.expected.Find("Deployment", object.GetName()) != nil:
		// The running pods' tokens died with the account.
		return problem.fixedBy(s.repair(st.name), kubectl("rollout restart", "deployment", object.GetNamespace(), object.GetName()))
	}
	return problem.fixedBy(s.repair(st.name))
}

// jobRunning reports whether the Job that creates the ServiceProfiles after a one-step install is still at work.
func (s *subject) jobRunning(ctx context.Context) bool {
	jobs, err := s.client.BatchV1().Jobs(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: names.LabelStage})
	return err == nil && slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool {
		// One that has only just finished may have done so after its objects were looked for.
		return job.Status.CompletionTime == nil || s.now().Sub(job.Status.CompletionTime.Time) < settleTime
	})
}

func (s *subject) objectsUnchanged(ctx context.Context, st stage) error {
	if err := st.otherRelease(); err != nil {
		return err
	}
	return each(st.expected, func(object *unstructured.Unstructured) error {
		live, err := s.Get(ctx, object)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if object.GetLabels()[names.LabelStage] == string(names.StageShared) &&
			(otherOwner(live) != "" || live.GetAnnotations()[names.AnnotationVersion] != version.String()) {
			return nil
		}
		var paths []string
		for _, difference := range drift.Compare(comparablePart(object), live) {
			if difference.Kind != drift.Narrowed {
				paths = append(paths, difference.Path)
			}
		}
		if len(paths) == 0 {
			return nil
		}
		problem := failf
		// People tune these on purpose, and other checks say whether they still work.
		if slices.Contains([]string{"Deployment", "DaemonSet", "PodDisruptionBudget", "Namespace", "ConfigMap", "ServiceProfile"}, object.GetKind()) {
			problem = warnf
		}
		first := removeFields(live, pointers(object, live, drift.Added))
		if slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "roleRef") || path == "type" }) {
			first = []string{recreate(object, live)}
		}
		return problem("%s was changed: %s", objects.Describe(object), some(paths)).
			fixedBy(first...).fixedBy(s.repair(st.name))
	})
}

// comparablePart leaves out the records and certificates, which have checks of their own.
func comparablePart(object *unstructured.Unstructured) *unstructured.Unstructured {
	own := []string{names.SetupConfigMap, names.ChoicesConfigMap, names.TrustRootsConfigMap}
	if object.GetKind() != "Secret" && (object.GetKind() != "ConfigMap" || !slices.Contains(own, object.GetName())) {
		return object
	}
	object = object.DeepCopy()
	delete(object.Object, "data")
	return object
}

func (s *subject) noSurplus(ctx context.Context, st stage) error {
	if err := st.otherRelease(); err != nil {
		return err
	}
	if setup, _ := s.setup(); st.name == names.StageSetup && !setup.HasWebhook() {
		return skipf("a self-service install has no setup stage of its own")
	}
	surplus, err := install.Surplus(ctx, s.client, s.Namespace, st.name, st.expected)
	return all(err, each(surplus, func(object *unstructured.Unstructured) error {
		prune := remove("prune "+string(st.name), s.Namespace)
		if st.name == names.StageSetup && strings.HasSuffix(object.GetKind(), "RoleBinding") {
			return failf("%s grants what the recorded scope does not need", objects.Describe(object)).fixedBy(prune)
		}
		return warnf("%s is no longer part of the install", objects.Describe(object)).fixedBy(prune)
	}))
}

func changed(want, live *unstructured.Unstructured) bool { return len(drift.Compare(want, live)) > 0 }

// pointers returns where live has differences of one kind.
func pointers(want, live *unstructured.Unstructured, kind drift.Kind) []string {
	var found []string
	for _, difference := range drift.Compare(want, live) {
		if difference.Kind == kind {
			found = append(found, difference.Pointer)
		}
	}
	return found
}

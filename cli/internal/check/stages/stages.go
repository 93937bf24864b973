// Package stages holds the checks that are the same for every stage: its objects exist, are unchanged and are all needed.
package stages

import (
	"cmp"
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/drift"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// AgainstCLI compares a stage's release with the one that the user expects.
func AgainstCLI(s *snapshot.Snapshot, stage names.Stage, release string) error {
	expected := strings.TrimPrefix(cmp.Or(s.ExpectedVersion, version.String()), "v")
	switch {
	case release == expected:
		return nil
	case snapshot.NewerRelease(release, version.String()) || expected != version.String():
		return finding.Warnf("the %s stage is at %s, not %s; use the CLI of the release you mean to run", stage, release, expected).
			FixedBy(remedy.Linkerd("version"))
	}
	return finding.Warnf("the %s stage is at %s, and this CLI at %s", stage, release, expected).FixedBy(s.Repair(stage))
}

// Check adapts a check that is the same for every stage.
func Check(name names.Stage, check func(context.Context, *snapshot.Snapshot, snapshot.RenderedStage) error) func(context.Context,
	*snapshot.Snapshot) error {
	return func(ctx context.Context, s *snapshot.Snapshot) error {
		st, err := s.RenderedStage(name)
		if err != nil {
			return err
		}
		return check(ctx, s, st)
	}
}

// ObjectsExist checks that each of a stage's objects is in the cluster.
func ObjectsExist(ctx context.Context, s *snapshot.Snapshot, st snapshot.RenderedStage) error {
	// A Job removes itself when it is done.
	lasting := st.Expected.Filter(func(object *unstructured.Unstructured) bool { return object.GetKind() != "Job" })
	return finding.Each(lasting, func(object *unstructured.Unstructured) error {
		live, err := s.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
			return missing(ctx, s, st, object)
		case err == nil && live.GetDeletionTimestamp() != nil:
			return finding.Failf("%s is being deleted", objects.Describe(object)).
				FixedBy(remedy.On("wait --for delete", object.GetKind(), object.GetNamespace(), object.GetName()), s.Repair(st.Name))
		}
		return err
	})
}

func missing(ctx context.Context, s *snapshot.Snapshot, st snapshot.RenderedStage, object *unstructured.Unstructured) error {
	problem := finding.Failf("%s is missing", objects.Describe(object))
	if st.OtherRelease() != nil {
		problem = finding.Warnf("%s, which this release has, is missing from release %s", objects.Describe(object), st.Release)
	}
	switch {
	case isCustom(object) && jobRunning(ctx, s):
		problem.Retry = finding.RetryBriefly
	case object.GetName() == names.HandOffSecret || object.GetName() == names.WebhookCASecret:
		if setup, _ := s.Setup(); trust.KeyLost(ctx, s, setup) {
			return trust.CAFix(ctx, s, setup).ApplyTo(problem)
		}
	case object.GetKind() == "Namespace":
		if setup, err := s.Setup(); err == nil && st.Name == names.StageSetup {
			return problem.FixedBy(s.RestoreNamespace(setup)...)
		}
	case object.GetKind() == "CustomResourceDefinition":
		if _, err := s.ControlPlane(); err == nil {
			// Its objects went with it.
			return problem.FixedBy(s.Repair(st.Name), remedy.On("wait --for condition=established", "crd", "", object.GetName()),
				s.Repair(names.StageControlPlane))
		}
	case object.GetKind() == "ServiceAccount" && st.Expected.Find("Deployment", object.GetName()) != nil:
		// The running pods' tokens died with the account.
		return problem.FixedBy(s.Repair(st.Name), remedy.On("rollout restart", "deployment", object.GetNamespace(), object.GetName()))
	}
	return problem.FixedBy(s.Repair(st.Name))
}

// jobRunning reports whether the Job that creates the ServiceProfiles after a one-step install is still at work.
func jobRunning(ctx context.Context, s *snapshot.Snapshot) bool {
	jobs, err := s.Client.BatchV1().Jobs(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: names.LabelStage})
	return err == nil && slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool {
		// One that has only just finished may have done so after its objects were looked for.
		return job.Status.CompletionTime == nil || s.Now().Sub(job.Status.CompletionTime.Time) < finding.SettleTime
	})
}

// ObjectsUnchanged checks that a stage's objects are as they were rendered.
func ObjectsUnchanged(ctx context.Context, s *snapshot.Snapshot, st snapshot.RenderedStage) error {
	if err := st.OtherRelease(); err != nil {
		return err
	}
	return finding.Each(st.Expected, func(object *unstructured.Unstructured) error {
		live, err := s.Get(ctx, object)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if object.GetLabels()[names.LabelStage] == string(names.StageShared) &&
			(snapshot.OtherOwner(live) != "" || live.GetAnnotations()[names.AnnotationVersion] != version.String()) {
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
		problem := finding.Failf
		// People tune these on purpose, and other checks say whether they still work.
		if slices.Contains([]string{"Deployment", "DaemonSet", "PodDisruptionBudget", "Namespace", "ConfigMap"}, object.GetKind()) ||
			isCustom(object) {
			problem = finding.Warnf
		}
		first := remedy.RemoveFields(live, Pointers(object, live, drift.Added))
		if slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "roleRef") || path == "type" }) {
			first = []remedy.Command{remedy.Recreate(object, live)}
		}
		return problem("%s was changed: %s", objects.Describe(object), finding.FirstFew(paths)).
			FixedBy(first...).FixedBy(s.Repair(st.Name))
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

// NoSurplus checks that the cluster has no object that a stage no longer renders.
func NoSurplus(ctx context.Context, s *snapshot.Snapshot, st snapshot.RenderedStage) error {
	if err := st.OtherRelease(); err != nil {
		return err
	}
	if setup, _ := s.Setup(); st.Name == names.StageSetup && !setup.HasWebhook() {
		return finding.Skipf("a self-service install has no setup stage of its own")
	}
	surplus, err := s.Surplus(ctx, st)
	return finding.All(err, finding.Each(surplus, func(object *unstructured.Unstructured) error {
		prune := remedy.Linkerd("prune", string(st.Name), "-l", s.Namespace).Delete()
		if st.Name == names.StageSetup && strings.HasSuffix(object.GetKind(), "RoleBinding") {
			return finding.Failf("%s grants what the recorded scope does not need", objects.Describe(object)).FixedBy(prune)
		}
		if object.GetKind() == "ValidatingAdmissionPolicyBinding" && strings.HasSuffix(object.GetName(), "-proxy-required") {
			return finding.Failf("%s is no longer part of the install, and still refuses pods", objects.Describe(object)).FixedBy(prune)
		}
		return finding.Warnf("%s is no longer part of the install", objects.Describe(object)).FixedBy(prune)
	}))
}

// Changed reports whether a live object differs from the rendered one.
func Changed(want, live *unstructured.Unstructured) bool { return len(drift.Compare(want, live)) > 0 }

// Pointers returns where live has differences of one kind.
func Pointers(want, live *unstructured.Unstructured, kind drift.Kind) []string {
	var found []string
	for _, difference := range drift.Compare(want, live) {
		if difference.Kind == kind {
			found = append(found, difference.Pointer)
		}
	}
	return found
}

func isCustom(object *unstructured.Unstructured) bool {
	_, registered := kinds.Find(object.GroupVersionKind().Group, object.GetKind())
	return registered
}

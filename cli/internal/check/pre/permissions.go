package pre

import (
	"context"
	"errors"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/check/access"
	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

func prePermissions(ctx context.Context, s *snapshot.Snapshot) error {
	plan, err := s.Plan()
	if err != nil {
		return err
	}
	return finding.Each(plan.Objects, func(object *unstructured.Unstructured) error {
		isPolicyGrant := object.GetName() == names.PolicyRole
		if isPolicyGrant && object.GetKind() == "RoleBinding" {
			return nil // Its Role answers for its rules, and the other bindings for its kind.
		}
		err := applyDryRun(ctx, s, object)
		status, ok := errors.AsType[*apierrors.StatusError](err)
		switch {
		case !ok || dryrun.Undecided(err):
			return err
		case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
			return nil // allowed, and someone else was quicker
		case apierrors.IsNotFound(err):
			return missingPrerequisite(ctx, s, plan, object, status.ErrStatus.Details)
		case apierrors.IsForbidden(err) && isPolicyGrant && strings.Contains(err.Error(), "not currently held"):
			return finding.Failf("you may not grant what %s holds, as the admin role covers policy only once the setup stage "+
				"is of this release; have a cluster admin upgrade that first", objects.Describe(object)).FixedBy(s.Repair(names.StageSetup))
		case apierrors.IsForbidden(err):
			return refused(s, plan, "%s", firstLine(finding.Refusal(status)))
		case apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "immutable") || strings.Contains(err.Error(), "cannot change")):
			return immutableConflict(ctx, s, object, err)
		}
		return finding.Failf("the cluster refuses %s: %v", objects.Describe(object), err).
			FixedBy(remedy.Install(plan.Stage, s.Namespace, remedy.Flag{CLI: "--skip-checks"}).With("--dry-run=server"))
	})
}

// immutableConflict reports a live object that cannot be changed into the planned one.
func immutableConflict(ctx context.Context, s *snapshot.Snapshot, object *unstructured.Unstructured, cause error) error {
	live, err := s.Get(ctx, object)
	if err != nil {
		return err
	}
	if !cluster.IsOurs(live.GetLabels()) {
		return finding.Failf("%s belongs to something else, and cannot be changed in place: %v; have its owner move it",
			objects.Describe(object), cause).
			FixedBy(remedy.On("describe", live.GetKind(), live.GetNamespace(), live.GetName()))
	}
	return finding.Failf("%s cannot be changed in place: %v", objects.Describe(object), cause).FixedBy(remedy.Recreate(object, live))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSuffix(line, ":")
}

// refused reports a missing right, with what to hand to someone who can help.
func refused(s *snapshot.Snapshot, plan *snapshot.Plan, format string, args ...any) error {
	if plan.Stage == names.StageControlPlane {
		return finding.All(finding.Failf(format, args...),
			finding.Notef("this stage takes the admin role in namespace %s, which a cluster admin can grant", s.Namespace).
				FixedBy(remedy.Kubectl("create", "rolebinding", "linkerd-owner", "-n", s.Namespace, "--clusterrole", "admin", "--user",
					"USER")))
	}
	return finding.All(finding.Failf(format, args...), finding.Notef("this stage takes a cluster admin; hand them the command").
		FixedBy(remedy.Install(plan.Stage, s.Namespace)))
}

// applyDryRun does what kubectl apply would, without the effect.
func applyDryRun(ctx context.Context, s *snapshot.Snapshot, object *unstructured.Unstructured) error {
	if object.GetKind() == "Secret" {
		object = object.DeepCopy() // keys stay out of audit logs and other people's webhooks
		delete(object.Object, "data")
		delete(object.Object, "stringData")
	}
	dry := []string{metav1.DryRunAll}
	if _, err := s.Client.Get(ctx, object); stored.Unread(err) != nil {
		return err
	} else if err != nil {
		_, err = s.Client.For(object).Create(ctx, object, metav1.CreateOptions{DryRun: dry})
		return err
	}
	patch, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = s.Client.For(object).Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{DryRun: dry})
	return err
}

// missingPrerequisite handles a dry run that was authorized, and then stopped at something that does not exist yet.
func missingPrerequisite(
	ctx context.Context, s *snapshot.Snapshot, plan *snapshot.Plan, object *unstructured.Unstructured, missing *metav1.StatusDetails,
) error {
	namespace := object.GetNamespace()
	group := object.GroupVersionKind().Group
	switch kind, _ := kinds.Find(group, object.GetKind()); {
	case missing != nil && missing.Kind == "namespaces":
		// A control plane may be rendered from a saved setup that is not applied yet.
		if plan.Objects.Find("Namespace", namespace) == nil && plan.Stage != names.StageControlPlane {
			return finding.Failf("namespace %s does not exist", namespace).FixedBy(remedy.Kubectl("create", "namespace", namespace))
		}
	case group == rbacv1.GroupName:
	case kind.Group.Installed:
		if _, err := s.Setup(); err == nil && plan.Objects.Find("CustomResourceDefinition", string(kind.ID)) == nil {
			return finding.Failf("the cluster does not serve %s", kind.Group.Noun).FixedBy(s.Repair(names.StageSetup))
		}
	default:
		return finding.Failf("the cluster does not serve %s, the API of %s; install what provides it", object.GetAPIVersion(),
			objects.Describe(object)).
			FixedBy(remedy.Kubectl("api-resources", "--api-group", group))
	}
	return mayGrant(ctx, s, plan, object)
}

// mayGrant stands in for the API server's escalation check where a dry run stops short of it.
func mayGrant(ctx context.Context, s *snapshot.Snapshot, plan *snapshot.Plan, object *unstructured.Unstructured) error {
	role, verb := object, "escalate"
	switch object.GetKind() {
	case "Role":
	case "RoleBinding", "ClusterRoleBinding":
		if role, verb = access.BoundRole(plan.Objects, object), "bind"; role == nil {
			return nil
		}
	default:
		return nil
	}
	namespace := object.GetNamespace()
	override := access.Permission{
		Namespace: namespace, Verb: verb, Group: rbacv1.GroupName, Resource: objects.Resource(role).Resource, Name: role.GetName(),
	}
	if allowed, err := mayI(ctx, s, override); allowed || err != nil {
		return err
	}
	granted, err := access.PermissionsOf(role, namespace)
	if err != nil {
		return err
	}
	return finding.Each(granted, func(p access.Permission) error {
		if allowed, err := mayI(ctx, s, p); allowed || err != nil {
			return err
		}
		return refused(s, plan, "%s grants what you do not hold yourself: %s", objects.Describe(object), access.Describe(p))
	})
}

func mayI(ctx context.Context, s *snapshot.Snapshot, p access.Permission) (bool, error) {
	review, err := s.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &p}},
		metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

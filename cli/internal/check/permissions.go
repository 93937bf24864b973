package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

type permission = authorizationv1.ResourceAttributes

func (s *subject) prePermissions(ctx context.Context) error {
	plan, err := s.plan()
	if err != nil {
		return err
	}
	return each(plan.objects, func(object *unstructured.Unstructured) error {
		err := s.dryRun(ctx, object)
		status, ok := errors.AsType[*apierrors.StatusError](err)
		switch {
		case !ok || undecided(err):
			return err
		case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err):
			return nil // allowed, and someone else was quicker
		case apierrors.IsNotFound(err):
			return s.missingPrerequisite(ctx, plan, object, status.ErrStatus.Details)
		case apierrors.IsForbidden(err):
			return s.refused(plan, "%s", firstLine(refusal(status)))
		case apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "immutable") || strings.Contains(err.Error(), "cannot change")):
			return s.inTheWay(ctx, object, err)
		}
		return failf("the cluster refuses %s: %v", objects.Describe(object), err).fixedBy(apply("install "+string(plan.stage), s.Namespace, "--skip-checks") + " --dry-run=server")
	})
}

// inTheWay reports a live object that cannot be changed into the planned one.
func (s *subject) inTheWay(ctx context.Context, object *unstructured.Unstructured, cause error) error {
	live, err := s.Get(ctx, object)
	if err != nil {
		return err
	}
	if !cluster.IsOurs(live.GetLabels()) {
		return failf("%s belongs to something else, and cannot be changed in place: %v; have its owner move it", objects.Describe(object), cause).
			fixedBy(kubectl("describe", live.GetKind(), live.GetNamespace(), live.GetName()))
	}
	return failf("%s cannot be changed in place: %v", objects.Describe(object), cause).fixedBy(recreate(object, live))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSuffix(line, ":")
}

// refused reports a missing right, with what to hand to someone who can help.
func (s *subject) refused(plan *plan, format string, args ...any) error {
	if plan.stage == names.StageControlPlane {
		return all(failf(format, args...), notef("this stage takes the admin role in namespace %s, which a cluster admin can grant", s.Namespace).
			fixedBy(fmt.Sprintf("kubectl create rolebinding linkerd-owner -n %s --clusterrole admin --user USER", s.Namespace)))
	}
	return all(failf(format, args...), notef("this stage takes a cluster admin; hand them the command").
		fixedBy(apply("install "+string(plan.stage), s.Namespace)))
}

// dryRun does what kubectl apply would, without the effect.
func (s *subject) dryRun(ctx context.Context, object *unstructured.Unstructured) error {
	if object.GetKind() == "Secret" {
		object = object.DeepCopy() // keys stay out of audit logs and other people's webhooks
		delete(object.Object, "data")
		delete(object.Object, "stringData")
	}
	dry := []string{metav1.DryRunAll}
	if _, err := s.client.Get(ctx, object); stored.Unread(err) != nil {
		return err
	} else if err != nil {
		_, err = s.client.For(object).Create(ctx, object, metav1.CreateOptions{DryRun: dry})
		return err
	}
	patch, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = s.client.For(object).Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{DryRun: dry})
	return err
}

// missingPrerequisite handles a dry run that was authorized, and then stopped at something that does not exist yet.
func (s *subject) missingPrerequisite(ctx context.Context, plan *plan, object *unstructured.Unstructured, missing *metav1.StatusDetails) error {
	namespace := object.GetNamespace()
	switch group := object.GroupVersionKind().Group; {
	case missing != nil && missing.Kind == "namespaces":
		// A control plane may be rendered from a saved setup that is not applied yet.
		if plan.objects.Find("Namespace", namespace) == nil && plan.stage != names.StageControlPlane {
			return failf("namespace %s does not exist", namespace).fixedBy("kubectl create namespace " + namespace)
		}
	case group == rbacv1.GroupName:
	case group == "linkerd.io":
		if _, err := s.setup(); err == nil && plan.objects.Find("CustomResourceDefinition", names.ServiceProfileCRD) == nil {
			return failf("the cluster does not serve ServiceProfiles").fixedBy(s.repair(names.StageSetup))
		}
	default:
		return failf("the cluster does not serve %s, the API of %s; install what provides it", object.GetAPIVersion(), objects.Describe(object)).
			fixedBy("kubectl api-resources --api-group " + group)
	}
	return s.mayGrant(ctx, plan, object)
}

// mayGrant stands in for the API server's escalation check where a dry run stops short of it.
func (s *subject) mayGrant(ctx context.Context, plan *plan, object *unstructured.Unstructured) error {
	role, verb := object, "escalate"
	switch object.GetKind() {
	case "Role":
	case "RoleBinding", "ClusterRoleBinding":
		if role, verb = boundRole(plan.objects, object), "bind"; role == nil {
			return nil
		}
	default:
		return nil
	}
	namespace := object.GetNamespace()
	override := permission{Namespace: namespace, Verb: verb, Group: rbacv1.GroupName, Resource: objects.Resource(role).Resource, Name: role.GetName()}
	if allowed, err := s.mayI(ctx, override); allowed || err != nil {
		return err
	}
	granted, err := permissionsOf(role, namespace)
	if err != nil {
		return err
	}
	return each(granted, func(p permission) error {
		if allowed, err := s.mayI(ctx, p); allowed || err != nil {
			return err
		}
		return s.refused(plan, "%s grants what you do not hold yourself: %s", objects.Describe(object), describePermission(p))
	})
}

func (s *subject) mayI(ctx context.Context, p permission) (bool, error) {
	review, err := s.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &p}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// boundRole returns the role among list that a binding refers to, or nil.
func boundRole(list objects.List, binding *unstructured.Unstructured) *unstructured.Unstructured {
	kind, _, _ := unstructured.NestedString(binding.Object, "roleRef", "kind")
	name, _, _ := unstructured.NestedString(binding.Object, "roleRef", "name")
	namespace := binding.GetNamespace()
	if kind == "ClusterRole" {
		namespace = ""
	}
	if i := slices.IndexFunc(list, is(kind, namespace, name)); i >= 0 {
		return list[i]
	}
	return nil
}

// permissionsOf spells out what a Role or ClusterRole grants when it is bound in namespace.
func permissionsOf(object *unstructured.Unstructured, namespace string) ([]permission, error) {
	role, err := objects.As[rbacv1.ClusterRole](object)
	if err != nil {
		return nil, err
	}
	var permissions []permission
	for _, rule := range role.Rules {
		objectNames := rule.ResourceNames
		if len(objectNames) == 0 {
			objectNames = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, name := range objectNames {
					for _, verb := range rule.Verbs {
						permissions = append(permissions, permission{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name})
					}
				}
			}
		}
	}
	return permissions, nil
}

func describePermission(p permission) string {
	text := p.Verb + " " + strings.TrimSuffix(p.Resource+"."+p.Group, ".")
	if p.Subresource != "" {
		text += "/" + p.Subresource
	}
	if p.Name != "" {
		text += " named " + p.Name
	}
	if p.Namespace == "" {
		return text + " cluster-wide"
	}
	return text + " in namespace " + p.Namespace
}

func is(kind, namespace, name string) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool {
		return object.GetKind() == kind && object.GetNamespace() == namespace && object.GetName() == name
	}
}

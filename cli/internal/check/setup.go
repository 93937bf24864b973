package check

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceprofile"
)

func (s *subject) setupRecord(ctx context.Context) error {
	setup, err := s.setup()
	switch {
	case err == nil && !setup.HasWebhook():
		return notef("the admin lets any namespace's owner install, with no webhook")
	case !stored.Absent(err):
		return err
	}
	_, recordErr := stored.Record(ctx, s, s.Namespace)
	copied, copyErr := stored.SetupCopy(ctx, s, s.Namespace)
	_, planeErr := s.plane()
	if err := stored.Unread(copyErr, planeErr); err != nil {
		return err
	}
	switch {
	case apierrors.IsForbidden(recordErr) && (planeErr == nil || errors.Is(copyErr, stored.ErrCorrupt)):
		return failf("%v; a cluster admin can restore it", err).fixedBy(s.repair(names.StageSetup))
	case apierrors.IsNotFound(err) && copyErr != nil && planeErr != nil:
		return failf("no setup stage is installed for namespace %s; a cluster admin installs it", s.Namespace).fixedBy(apply("install setup", s.Namespace))
	}
	problem := failf("%v", err)
	if setupCopy := s.configMap(names.SetupConfigMap); s.underHelm(ctx, setupCopy) {
		return problem.fixedBy(s.helmUpgrade(names.StageSetup, setupCopy, nil))
	}
	var flags []string
	if copyErr == nil {
		flags, copyErr = install.SetupFlags(copied)
	}
	if copyErr != nil {
		return all(problem.fixedBy(apply("install setup", s.Namespace, scopeFlag)),
			notef("give the scope and the other flags of the original install: '' is lockdown, and '*' the whole cluster"))
	}
	if copied.Scope == config.ScopeCluster {
		flags = append(flags, dataPlaneFlag+" '*'") // an install over a damaged record assumes no scope
	}
	return all(problem.fixedBy(apply("install setup", s.Namespace, flags...)),
		notef("the flags come from a copy that the namespace's owner can edit: compare them with what you chose"))
}

// withWebhook returns the setup record, or skips a check that is about what only a setup stage has.
func (s *subject) withWebhook() (*config.Setup, error) {
	setup, err := s.setup()
	if err == nil && !setup.HasWebhook() {
		return nil, skipf("a self-service install has no webhook")
	}
	return setup, err
}

func (s *subject) setupCopy(ctx context.Context) error {
	if _, err := s.withWebhook(); err != nil {
		return err
	}
	record, err := stored.Record(ctx, s, s.Namespace)
	if err != nil {
		return err
	}
	copied, err := stored.SetupCopy(ctx, s, s.Namespace)
	switch {
	case stored.Absent(err):
		return failf("%v", err).fixedBy(s.repair(names.StageSetup))
	case err != nil:
		return err
	}
	if fields := differingFields(record, copied); len(fields) > 0 {
		return failf("ConfigMap %s/%s, which the controllers follow, differs from the admin's record in %s",
			s.Namespace, names.SetupConfigMap, strings.Join(fields, ", ")).fixedBy(s.repair(names.StageSetup))
	}
	return nil
}

// differingFields compares two records as JSON, where spacing and the order of keys do not count.
func differingFields(a, b *config.Setup) []string {
	var decoded [2]map[string]any
	for i, record := range []*config.Setup{a, b} {
		// Both were decoded from JSON.
		text, _ := json.Marshal(record)
		_ = json.Unmarshal(text, &decoded[i])
	}
	var fields []string
	for _, record := range decoded {
		for field := range record {
			if !reflect.DeepEqual(decoded[0][field], decoded[1][field]) {
				fields = appendNew(fields, field)
			}
		}
	}
	slices.Sort(fields)
	return fields
}

// withConditions is the status that CRDs and APIServices share.
type withConditions struct {
	Status struct {
		Conditions []struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"conditions"`
	} `json:"status"`
}

// unmet returns why a condition does not hold, or "".
func (w *withConditions) unmet(conditionType string) string {
	for _, condition := range w.Status.Conditions {
		if condition.Type == conditionType {
			if condition.Status == string(metav1.ConditionTrue) {
				return ""
			}
			return "is not " + strings.ToLower(conditionType) + ": " + condition.Message
		}
	}
	return "is not " + strings.ToLower(conditionType) + " yet"
}

func profileCRD() *unstructured.Unstructured {
	return objects.Reference(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}, "", names.ServiceProfileCRD)
}

// servesProfiles asks discovery, which every user may read, and which shows what is really served.
func (s *subject) servesProfiles(ctx context.Context) (bool, error) {
	list := &metav1.APIResourceList{}
	err := s.client.Discovery().RESTClient().Get().AbsPath("/apis", serviceprofile.Group, serviceprofile.Version).Do(ctx).Into(list)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == serviceprofile.Resource }), err
}

func (s *subject) setupCRDs(ctx context.Context) error {
	if served, err := s.servesProfiles(ctx); err != nil || served {
		return err
	}
	problem := failf("the cluster does not serve ServiceProfiles at %s/%s", serviceprofile.Group, serviceprofile.Version)
	if _, err := s.Get(ctx, profileCRD()); !apierrors.IsNotFound(err) {
		problem.wait = briefly
	}
	if _, err := s.setup(); err != nil {
		return problem.fixedBy(apply("install setup", s.Namespace))
	}
	problem = problem.fixedBy(s.repair(names.StageSetup))
	if _, err := s.plane(); err == nil {
		// The control plane's own ServiceProfiles went with the CRD.
		problem = problem.fixedBy(kubectl("wait --for condition=established", "crd", "", names.ServiceProfileCRD), s.repair(names.StageControlPlane))
	}
	return problem
}

// setupGrants asks the authorizer, as the admin's own RBAC may take any form.
func (s *subject) setupGrants(ctx context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	if !setup.NoRBAC {
		return skipf("the setup stage has its own bindings")
	}
	expected, err := s.expectedSetup()
	if err != nil {
		return err
	}
	bindings, err := install.WithheldBindings(setup)
	if err != nil {
		return s.unrenderable(names.StageSetup, setup.Stored, err)
	}
	return each(bindings, func(object *unstructured.Unstructured) error {
		binding, err := objects.As[rbacv1.RoleBinding](object)
		role := boundRole(expected, object)
		if err != nil || role == nil {
			return err
		}
		needed, err := permissionsOf(role, binding.Namespace)
		if err != nil {
			return err
		}
		return each(binding.Subjects, func(account rbacv1.Subject) error { return s.holds(ctx, account, binding, needed) })
	})
}

// holds reports what an account lacks of the permissions that binding would have given it.
func (s *subject) holds(ctx context.Context, account rbacv1.Subject, binding *rbacv1.RoleBinding, needed []permission) error {
	if account.Kind != rbacv1.ServiceAccountKind {
		return nil
	}
	name := binding.Name // under its usual name, check and prune notice once a narrower scope no longer needs it
	create := "kubectl create clusterrolebinding " + name
	if binding.Namespace != "" {
		create = "kubectl create rolebinding " + name + " -n " + binding.Namespace
	}
	create += " --" + strings.ToLower(binding.RoleRef.Kind) + " " + binding.RoleRef.Name + " --serviceaccount " + account.Namespace + ":" + account.Name
	return each(needed, func(p permission) error {
		if p.Resource == "namespaces" && p.Namespace != "" {
			p.Name = p.Namespace // all that a RoleBinding can grant
		}
		review, err := s.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: &p,
			User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace},
		}}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed {
			return err
		}
		return failf("ServiceAccount %s/%s may not %s", account.Namespace, account.Name, describePermission(p)).fixedBy(create).unabridged()
	})
}

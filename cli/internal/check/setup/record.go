package setup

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

	"example.com/linkerd/cli/internal/check/access"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func setupRecord(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	switch {
	case err == nil && !setup.HasWebhook():
		return finding.Notef("the admin lets any namespace's owner install, with no webhook")
	case !stored.Absent(err):
		return err
	}
	_, recordErr := stored.Record(ctx, s, s.Namespace)
	copied, copyErr := stored.SetupCopy(ctx, s, s.Namespace)
	_, planeErr := s.ControlPlane()
	if err := stored.Unread(copyErr, planeErr); err != nil {
		return err
	}
	switch {
	case apierrors.IsForbidden(recordErr) && (planeErr == nil || errors.Is(copyErr, stored.ErrCorrupt)):
		return finding.Failf("%v; a cluster admin can restore it", err).FixedBy(s.Repair(names.StageSetup))
	case apierrors.IsNotFound(err) && copyErr != nil && planeErr != nil:
		return finding.Failf("no setup stage is installed for namespace %s; a cluster admin installs it", s.Namespace).
			FixedBy(remedy.Install(names.StageSetup, s.Namespace))
	}
	problem := finding.Failf("%v", err)
	if setupCopy := snapshot.CoreObject("ConfigMap", s.Namespace, names.SetupConfigMap); s.UnderHelm(ctx, setupCopy) {
		return problem.FixedBy(s.HelmUpgrade(names.StageSetup, setupCopy, nil))
	}
	var flags []remedy.Flag
	if copyErr == nil {
		flags, copyErr = snapshot.SetupFlags(copied)
	}
	if copyErr != nil {
		return finding.All(problem.FixedBy(remedy.Install(names.StageSetup, s.Namespace,
			remedy.DataPlaneNamespaces(snapshot.AnyNamespaces))),
			finding.Notef("give the scope and the other flags of the original install: '' is lockdown, and '*' the whole cluster"))
	}
	if copied.Scope == config.ScopeCluster {
		flags = append(flags, remedy.DataPlaneNamespaces("*")) // an install over a damaged record assumes no scope
	}
	return finding.All(problem.FixedBy(remedy.Install(names.StageSetup, s.Namespace, flags...)),
		finding.Notef("the flags come from a copy that the namespace's owner can edit: compare them with what you chose"))
}

func setupCopy(ctx context.Context, s *snapshot.Snapshot) error {
	if _, err := s.WithWebhook(); err != nil {
		return err
	}
	record, err := stored.Record(ctx, s, s.Namespace)
	if err != nil {
		return err
	}
	copied, err := stored.SetupCopy(ctx, s, s.Namespace)
	switch {
	case stored.Absent(err):
		return finding.Failf("%v", err).FixedBy(s.Repair(names.StageSetup))
	case err != nil:
		return err
	}
	if fields := differingFields(record, copied); len(fields) > 0 {
		return finding.Failf("ConfigMap %s/%s, which the controllers follow, differs from the admin's record in %s",
			s.Namespace, names.SetupConfigMap, strings.Join(fields, ", ")).FixedBy(s.Repair(names.StageSetup))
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
				fields = finding.AppendNew(fields, field)
			}
		}
	}
	slices.Sort(fields)
	return fields
}

// setupGrants asks the authorizer, as the admin's own RBAC may take any form.
func setupGrants(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	if !setup.NoRBAC {
		return finding.Skipf("the setup stage has its own bindings")
	}
	expected, err := s.ExpectedSetup()
	if err != nil {
		return err
	}
	bindings, err := s.WithheldBindings(setup)
	if err != nil {
		return err
	}
	return finding.Each(bindings, func(object *unstructured.Unstructured) error {
		binding, err := objects.As[rbacv1.RoleBinding](object)
		role := access.BoundRole(expected, object)
		if err != nil || role == nil {
			return err
		}
		needed, err := access.PermissionsOf(role, binding.Namespace)
		if err != nil {
			return err
		}
		return finding.Each(binding.Subjects, func(account rbacv1.Subject) error { return holds(ctx, s, account, binding, needed) })
	})
}

// holds reports what an account lacks of the permissions that binding would have given it.
func holds(
	ctx context.Context, s *snapshot.Snapshot, account rbacv1.Subject, binding *rbacv1.RoleBinding, needed []access.Permission,
) error {
	if account.Kind != rbacv1.ServiceAccountKind {
		return nil
	}
	name := binding.Name // under its usual name, check and prune notice once a narrower scope no longer needs it
	create := remedy.Kubectl("create", "clusterrolebinding", name)
	if binding.Namespace != "" {
		create = remedy.Kubectl("create", "rolebinding", name).With("-n", binding.Namespace)
	}
	create = create.With("--"+strings.ToLower(binding.RoleRef.Kind), binding.RoleRef.Name, "--serviceaccount",
		account.Namespace+":"+account.Name)
	return finding.Each(needed, func(p access.Permission) error {
		if p.Resource == "namespaces" && p.Namespace != "" {
			p.Name = p.Namespace // all that a RoleBinding can grant
		}
		review, err := s.Client.AuthorizationV1().SubjectAccessReviews().
			Create(ctx, &authorizationv1.SubjectAccessReview{Spec: access.Review(account.Namespace, account.Name, p)}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed {
			return err
		}
		return finding.Failf("ServiceAccount %s/%s may not %s", account.Namespace, account.Name, access.Describe(p)).FixedBy(create).
			Unabridged()
	})
}

package setup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Uninstall implements stage.Stage.
func (Stage) Uninstall(ctx context.Context, r stage.Request, dependents []stage.Stage) (*stage.Plan, error) {
	plan := &stage.Plan{}
	record, err := requireRecord(ctx, r, "uninstall")
	switch {
	case stored.Absent(err) && r.Force:
		record = r.UnknownSetup()
	case stored.Absent(err):
		return nil, fmt.Errorf("%w\nOr, to remove whatever still carries this control plane's labels, add --force", err)
	case err != nil:
		return nil, err
	case record.Helm:
		plan.Notef("A Helm release manages this install; 'helm uninstall' also removes its history.")
	}
	if err := r.GuardMeshedPods(ctx, record, plan); err != nil {
		return nil, err
	}
	for _, dependent := range dependents {
		live, err := inventory.Live(ctx, r.Client, r.Namespace, dependent.Name())
		if err != nil {
			return nil, err
		}
		plan.Objects = append(plan.Objects, live...)
	}
	return plan, addOwnObjects(ctx, r, record, plan)
}

func addOwnObjects(ctx context.Context, r stage.Request, setup *config.Setup, plan *stage.Plan) error {
	outside, err := inventory.Live(ctx, r.Client, r.Namespace, names.StageSetup)
	if err != nil {
		return err
	}
	plan.Objects = append(plan.Objects, outside...)
	if err := addNamespaced(ctx, r, setup, plan); err != nil {
		return err
	}
	shared, err := unusedShared(ctx, r, plan)
	if err != nil {
		return err
	}
	// The webhooks go first, so that nothing waits on them, and the record last, so that the command can be run again.
	rank := func(object *unstructured.Unstructured) int {
		switch kind := object.GetKind(); {
		case kind == "APIService" || strings.HasSuffix(kind, "WebhookConfiguration"):
			return 0
		case kind == "ClusterRole" && object.GetName() == names.Record(r.Namespace):
			return 2
		}
		return 1
	}
	plan.Objects = append(plan.Objects, shared...)
	slices.SortStableFunc(plan.Objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) })
	return nil
}

// addNamespaced adds the stage's objects in the control plane's namespace, and the Namespace if the stage made it and it would be empty.
// It goes by the record and not by labels, which the namespace's owner can edit.
func addNamespaced(ctx context.Context, r stage.Request, record *config.Setup, plan *stage.Plan) error {
	core, rbac := corev1.SchemeGroupVersion.WithKind, rbacv1.SchemeGroupVersion.WithKind
	namespace, err := r.State.Get(ctx, objects.Reference(core("Namespace"), "", r.Namespace))
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Namespace %s: %w", r.Namespace, err)
	}
	add := func(kind schema.GroupVersionKind, name string) {
		plan.Objects = append(plan.Objects, objects.Reference(kind, r.Namespace, name))
	}
	add(core("ConfigMap"), names.SetupConfigMap)
	if !record.HasWebhook() {
		add(rbac("RoleBinding"), names.SetupConfigMap)
		add(rbac("Role"), names.SetupConfigMap)
		return nil
	}
	if record.CAMode == config.CAGenerated {
		add(core("Secret"), names.HandOffSecret)
	}
	if r.KeepNamespace || record.NoNamespace || r.Namespace == metav1.NamespaceDefault || namespace.GetDeletionTimestamp() != nil {
		return nil
	}
	return r.DeleteNamespaceIfEmpty(ctx, plan)
}

// unusedShared returns references to the shared objects, unless anything that stays needs them.
func unusedShared(ctx context.Context, r stage.Request, plan *stage.Plan) (objects.List, error) {
	user, err := sharedUser(ctx, r, plan.Objects)
	if err != nil {
		return nil, err
	}
	if user != "" {
		plan.Notef("The CRDs are kept for %s.", user)
		return nil, nil
	}
	shared, err := sharedObjects(ctx, r)
	if err != nil {
		return nil, err
	}
	plan.Notes = append(plan.Notes, shared.Notes...)
	var list objects.List
	for _, object := range shared.Objects {
		if _, err := r.State.Get(ctx, object); err == nil {
			list = append(list, objects.Reference(object.GroupVersionKind(), "", object.GetName()))
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return list, nil
}

// sharedUser describes something that still needs the CRDs, or returns "".
func sharedUser(ctx context.Context, r stage.Request, deleted objects.List) (string, error) {
	planes, err := stored.Planes(ctx, r.Client)
	if err != nil {
		return "", err
	}
	for _, plane := range planes {
		if plane.Namespace != r.Namespace {
			return fmt.Sprintf("the control plane in namespace %q", plane.Namespace), nil
		}
	}
	if note, err := stored.SelfService(ctx, r.State, r.Namespace); err != nil || note != nil && r.Namespace != names.PublicNamespace {
		return "self-service control planes", err
	}
	return inventory.UserObject(ctx, r.Client, deleted)
}

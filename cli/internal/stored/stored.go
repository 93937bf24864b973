// Package stored reads what the install stages left in a cluster or in saved manifests.
// StateOf tells what a reader's error means. API errors come back wrapped, so apierrors.IsNotFound and IsForbidden work on them too.
package stored

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Record returns the admin's record, which the namespace's owner cannot edit.
func Record(ctx context.Context, source Source, namespace string) (*config.Setup, error) {
	role, err := get[rbacv1.ClusterRole](ctx, source, rbacv1.SchemeGroupVersion.String(), "ClusterRole", "", names.Record(namespace))
	if err != nil {
		return nil, err
	}
	return parseRecord(role)
}

func parseRecord(role *rbacv1.ClusterRole) (*config.Setup, error) {
	record, err := config.ParseRecord(role.Annotations[names.AnnotationRecord])
	if err == nil && names.Record(record.Namespace) != role.Name {
		err = fmt.Errorf("it is for namespace %q", record.Namespace)
	}
	if err != nil {
		return nil, unusable(fmt.Sprintf("the annotation %s on ClusterRole %s", names.AnnotationRecord, role.Name), err)
	}
	return record, nil
}

// A Plane is a control plane that has an admin's record, whether or not this release can read it.
type Plane struct {
	Namespace string
	// Record is nil if Err is not. Its state is then Corrupt or TooNew, and the control plane's scope is unknown.
	Record *config.Setup
	Err    error
}

// Planes returns every control plane in the cluster.
func Planes(ctx context.Context, client *cluster.Client) ([]Plane, error) {
	roles, err := client.RbacV1().ClusterRoles().List(ctx,
		metav1.ListOptions{LabelSelector: names.LabelStage + "=" + string(names.StageSetup)})
	if err != nil {
		return nil, fmt.Errorf("listing ClusterRoles: %w", err)
	}
	var planes []Plane
	for i := range roles.Items {
		role := &roles.Items[i]
		record, err := parseRecord(role)
		if err == nil {
			planes = append(planes, Plane{Namespace: record.Namespace, Record: record})
		} else if namespace := role.Labels[names.LabelNamespace]; role.Name == names.Record(namespace) {
			planes = append(planes, Plane{Namespace: namespace, Err: err})
		}
	}
	return planes, nil
}

// Records returns the readable records of Planes. A guard must use Planes, as a control plane whose record is unreadable still runs.
func Records(ctx context.Context, client *cluster.Client) ([]*config.Setup, error) {
	planes, err := Planes(ctx, client)
	var records []*config.Setup
	for _, plane := range planes {
		if plane.Record != nil {
			records = append(records, plane.Record)
		}
	}
	return records, err
}

// SetupCopy returns the copy of the admin's record that is in the control plane's namespace.
func SetupCopy(ctx context.Context, source Source, namespace string) (*config.Setup, error) {
	return parsed(ctx, source, namespace, names.SetupConfigMap, config.ParseSetup)
}

// ControlPlane returns the owner's record.
func ControlPlane(ctx context.Context, source Source, namespace string) (*config.ControlPlane, error) {
	return parsed(ctx, source, namespace, names.ChoicesConfigMap, config.ParseControlPlane)
}

// CNI returns the CNI stage's record, which has the format of the owner's.
func CNI(ctx context.Context, source Source, namespace string) (*config.ControlPlane, error) {
	return parsed(ctx, source, namespace, names.CNIConfigMap, config.ParseControlPlane)
}

// Mesh returns the settings that the controllers run with, without trust anchors.
func Mesh(ctx context.Context, source Source, namespace string) (*config.Mesh, error) {
	return parsed(ctx, source, namespace, names.MeshConfigMap, config.ParseMesh)
}

// SelfService returns the setup that the admin's public note gives a namespace, or nil if owners may not install by themselves.
func SelfService(ctx context.Context, source Source, namespace string) (*config.Setup, error) {
	note, err := SetupCopy(ctx, source, names.PublicNamespace)
	// The note comes with a Role that lets everyone read it, so Forbidden means that there is none.
	if state := StateOf(err); state == Missing || state == Forbidden {
		return nil, nil
	}
	if err != nil || note.Scope != config.ScopeSelfService {
		return nil, err
	}
	note.Namespace, note.DataPlaneNamespaces = namespace, []string{namespace}
	return note, nil
}

func parsed[T any](ctx context.Context, source Source, namespace, name string, parse func(*corev1.ConfigMap) (*T, error)) (*T, error) {
	configMap, err := ConfigMap(ctx, source, namespace, name)
	if err != nil {
		return nil, err
	}
	record, err := parse(configMap)
	if err != nil {
		return nil, unusable("a stored record", err)
	}
	return record, nil
}

// ConfigMap returns a ConfigMap.
func ConfigMap(ctx context.Context, source Source, namespace, name string) (*corev1.ConfigMap, error) {
	return get[corev1.ConfigMap](ctx, source, "v1", "ConfigMap", namespace, name)
}

// Secret returns a Secret.
func Secret(ctx context.Context, source Source, namespace, name string) (*corev1.Secret, error) {
	return get[corev1.Secret](ctx, source, "v1", "Secret", namespace, name)
}

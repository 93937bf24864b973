package injectfile

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

// An Install is what one control plane does to pods.
type Install struct {
	mesh       *config.Mesh
	injector   *inject.Injector
	mutations  []*podmutation.Mutation
	namespaces namespaceReader
}

// A namespaceReader reads each namespace once.
type namespaceReader struct {
	source stored.Source
	// readings holds a function for each name.
	readings sync.Map
}

// LoadInstall reads the settings of the control plane in namespace. The extra mutations follow its own.
func LoadInstall(ctx context.Context, source stored.Source, namespace string, extra []*podmutation.Mutation) (*Install, error) {
	mesh, err := stored.Mesh(ctx, source, namespace)
	if err != nil {
		return nil, err
	}
	install := &Install{mesh: mesh, namespaces: namespaceReader{source: source}}
	roots, err := stored.ConfigMap(ctx, source, namespace, names.TrustRootsConfigMap)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if err != nil || roots.Data[names.TrustRootsKey] == "" {
		return nil, fmt.Errorf("ConfigMap %s/%s holds no trust anchors; where the cluster makes them, read them from a running control plane",
			namespace, names.TrustRootsConfigMap)
	}
	mesh.TrustAnchors = roots.Data[names.TrustRootsKey]
	if install.injector, err = inject.New(mesh.Config); err != nil {
		return nil, fmt.Errorf("the settings of the control plane in %s: %w", namespace, err)
	}
	configMap, err := stored.ConfigMap(ctx, source, namespace, names.PodMutationsConfigMap)
	if err == nil {
		install.mutations, err = podmutation.ParseConfigMap(configMap)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	install.mutations = append(install.mutations, extra...)
	return install, nil
}

// read returns a namespace's metadata, or only its name if there is an error.
func (r *namespaceReader) read(ctx context.Context, name string) (meta metav1.ObjectMeta, first bool, err error) {
	read, loaded := r.readings.LoadOrStore(name, sync.OnceValues(func() (metav1.ObjectMeta, error) {
		live, err := r.source.Get(ctx, objects.Reference(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, "", name))
		if err != nil {
			return metav1.ObjectMeta{Name: name}, err
		}
		return metav1.ObjectMeta{Name: name, Labels: live.GetLabels(), Annotations: live.GetAnnotations()}, nil
	}))
	meta, err = read.(func() (metav1.ObjectMeta, error))()
	return meta, !loaded, err
}

// namespaceFor prefers the input's own Namespace, which is about to be applied.
func (in *injection) namespaceFor(ctx context.Context, o *object, name string) (meta metav1.ObjectMeta, ok bool) {
	if meta, defined := in.namespaces[name]; defined || name == "" || in.Install == nil {
		return meta, true
	}
	meta, first, err := in.Install.namespaces.read(ctx, name)
	switch {
	case apierrors.IsForbidden(err) && first:
		o.warnings = append(o.warnings, "you may not read the Namespace "+name+", so its annotations are not applied")
	case err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		o.fail(nil, "reading the Namespace %s: %v", name, err)
		return meta, false
	}
	return meta, true
}

// writeSidecar does what the webhook would do to the pod at path.
func (in *injection) writeSidecar(ctx context.Context, o *object, path []string, namespaceName string) {
	namespace, ok := in.namespaceFor(ctx, o, namespaceName)
	if !ok || !o.quoted(path) {
		return
	}
	request := inject.Request{Pod: o.part(path).JSON(), Namespace: namespace, Manual: true, Annotations: in.Annotations}
	if len(path) > 0 {
		request.Owner = inject.Owner{Kind: o.kind, Name: o.name()}
	}
	result, err := in.Install.injector.Inject(request)
	if !o.patch(path, result.Patch, err) || !o.obey(path, result.Decision) {
		return
	}
	o.report(path, result.Problems)
	o.warnings = append(o.warnings, result.Warnings...)
	if o.kind == "ReplicationController" && o.value.Get("spec", "selector") == nil {
		o.warnings = append(o.warnings, "with no spec.selector it will select on the mesh's labels too, and cannot be uninjected once applied; give it a selector")
	}
	in.mutate(o, path, namespace)
	autoscalers := in.autoscalers[workloadKey{namespaceName, o.kind, o.name()}]
	o.warnings = append(o.warnings, blindAutoscalers(autoscalers, o.value.Get(path...).Get("spec"))...)
}

func (in *injection) mutate(o *object, path []string, namespace metav1.ObjectMeta) {
	if len(in.Install.mutations) == 0 {
		return
	}
	pod := o.part(path).JSON()
	if podmutation.Ignore(in.Install.mesh.IgnorePod).Matches(pod) {
		return
	}
	// The API server gives every namespace this label, so a manifest seldom has it.
	named := labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	mutated, err := podmutation.Apply(in.Install.mutations, pod, named)
	o.patch(path, mutated.Patch, err)
	o.warnings = append(o.warnings, mutated.Warnings...)
}

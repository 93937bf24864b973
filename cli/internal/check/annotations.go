package check

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// workloadKinds are the kinds whose pod template can be edited.
func workloadKinds() []schema.GroupVersionKind {
	apps := appsv1.SchemeGroupVersion
	return []schema.GroupVersionKind{apps.WithKind("Deployment"), apps.WithKind("StatefulSet"), apps.WithKind("DaemonSet"), batchv1.SchemeGroupVersion.WithKind("CronJob")}
}

func templateOf(object *unstructured.Unstructured) (*corev1.Pod, error) {
	fields, _, err := unstructured.NestedMap(object.Object, cluster.TemplatePath(object.GetKind())...)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, pod)
	pod.Namespace = object.GetNamespace()
	return pod, err
}

// annotate returns the commands that set an annotation on the workload's pods.
func (g podGroup) annotate(key, value string) []string {
	switch {
	case slices.ContainsFunc(workloadKinds(), func(kind schema.GroupVersionKind) bool { return kind.Kind == g.kind }):
		return []string{g.annotateTemplate(key, value)}
	case g.kind == "Pod" && value == "disabled":
		return []string{g.kubectl("annotate") + " --overwrite " + quote(key+"="+value)}
	case g.kind == "Pod":
		return []string{g.kubectl("annotate") + " --overwrite " + quote(key+"="+value), restart(*g.pods[0])}
	}
	return []string{g.kubectl("edit")}
}

func (w workload) annotateTemplate(key, value string) string {
	// A variable's value may be a token, and this output goes into logs and bug reports.
	if _, name, _ := strings.Cut(key, "/"); name == names.AdditionalEnv || strings.HasPrefix(name, names.EnvPrefix) {
		return w.kubectl("edit")
	}
	return w.kubectl("patch") + " " + cluster.AnnotationPatch(w.kind, key, value)
}

// A declared workload is the top-level metadata of one.
type declared struct {
	kind schema.GroupVersionKind
	meta metav1.ObjectMeta
}

func (d declared) reference() *unstructured.Unstructured {
	return objects.Reference(d.kind, d.meta.Namespace, d.meta.Name)
}

func (s *subject) readWorkloads(ctx context.Context) ([]declared, error) {
	kinds := workloadKinds()
	lists := make([][]declared, len(kinds))
	err := each(kinds, func(kind schema.GroupVersionKind) error {
		items, err := s.metadataInScope(ctx, objects.Resource(objects.Reference(kind, "", "")), metav1.ListOptions{})
		list := &lists[slices.Index(kinds, kind)]
		for _, item := range items {
			if s.covers(item.Namespace) {
				*list = append(*list, declared{kind, item})
			}
		}
		return err
	})
	return slices.Concat(lists...), err
}

func (s *subject) annotationsValid(ctx context.Context) error {
	var allowedEnv []string
	if mesh, err := s.mesh(); err == nil {
		allowedEnv = mesh.Proxy.AllowedEnv
	} else if stored.Unread(err) != nil {
		return err
	}
	return each([]func() error{
		func() error { return s.namespaceAndPodAnnotations(allowedEnv) },
		func() error { return s.workloadAnnotations(ctx) },
		func() error {
			services, err := s.metadataInScope(ctx, corev1.SchemeGroupVersion.WithResource("services"), metav1.ListOptions{})
			problems := []error{err}
			for _, service := range services {
				if s.covers(service.Namespace) {
					owner := workload{service.Namespace, "Service", service.Name}
					problems = append(problems, misuse(owner.String(), owner.kubectl("edit"), inject.CheckMetadata(service, inject.OnService, nil)))
				}
			}
			return all(problems...)
		},
	}, func(part func() error) error { return part() })
}

func misuse(where, fix string, problems []inject.Problem) error {
	var found []error
	for _, problem := range problems {
		if !problem.Advisory {
			found = append(found, warnf("%s: %s: %s", where, problem.Key, problem.Message).fixedBy(fix))
		}
	}
	return all(found...)
}

func (s *subject) namespaceAndPodAnnotations(allowedEnv []string) error {
	plane := s.dataPlane()
	problems := []error{plane.unread}
	for _, namespace := range s.coveredNamespaces() {
		problems = append(problems, misuse("Namespace "+namespace.Name, kubectl("edit", "namespace", "", namespace.Name), inject.CheckMetadata(namespace, inject.OnNamespace, allowedEnv)))
	}
	for _, g := range byWorkload(slices.Concat(plane.meshed, plane.plain)) {
		if found := inject.CheckMetadata(*g.newest(), inject.OnPod, allowedEnv); len(found) > 0 {
			problems = append(problems, misuse(g.String(), g.kubectl("edit"), found))
		}
	}
	return all(problems...)
}

func (s *subject) workloadAnnotations(ctx context.Context) error {
	workloads, err := s.workloads()
	suspects := slices.DeleteFunc(slices.Clone(workloads), func(d declared) bool { return len(inject.CheckMetadata(d.meta, inject.OnWorkload, nil)) == 0 })
	examined := spread(suspects, maxExamined)
	return all(err, sampled(len(examined), len(suspects), "workloads with a setting in their own metadata"), each(examined, func(d declared) error {
		live, err := s.Get(ctx, d.reference())
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		template, err := templateOf(live)
		problems := []error{err}
		owner := workload{d.meta.Namespace, d.kind.Kind, d.meta.Name}
		for _, problem := range inject.CheckMetadata(d.meta, inject.OnWorkload, nil) {
			value, annotated := d.meta.Annotations[problem.Key]
			if !annotated {
				value = d.meta.Labels[problem.Key]
			}
			// Tools such as kustomize put the same annotations in both places, which does no harm.
			if err == nil && template.Annotations[problem.Key] == "" && template.Labels[problem.Key] == "" {
				problems = append(problems, misuse(owner.String(), owner.annotateTemplate(problem.Key, value), []inject.Problem{problem}))
			}
		}
		return all(problems...)
	}))
}

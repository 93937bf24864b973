package dataplane

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/pkg/inject"
)

func templateOf(object *unstructured.Unstructured) (*corev1.Pod, error) {
	fields, _, err := unstructured.NestedMap(object.Object, remedy.TemplatePath(object.GetKind())...)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, pod)
	pod.Namespace = object.GetNamespace()
	return pod, err
}

func annotationsValid(ctx context.Context, s *snapshot.Snapshot) error {
	var allowedEnv []string
	if mesh, err := s.Mesh(); err == nil {
		allowedEnv = mesh.Proxy.AllowedEnv
	} else if stored.Unread(err) != nil {
		return err
	}
	return finding.Each([]func() error{
		func() error { return namespaceAndPodAnnotations(s, allowedEnv) },
		func() error { return workloadAnnotations(ctx, s) },
		func() error {
			services, err := s.Services()
			problems := []error{err}
			for _, service := range services {
				if s.Covers(service.Namespace) {
					owner := snapshot.Workload{Namespace: service.Namespace, Kind: "Service", Name: service.Name}
					problems = append(problems, annotationWarnings(owner.String(), owner.Kubectl("edit"),
						inject.CheckMetadata(service.ObjectMeta, inject.OnService, nil)), trafficWarnings(owner, service.Annotations, policy.OnService))
				}
			}
			return finding.All(problems...)
		},
	}, func(part func() error) error { return part() })
}

func annotationWarnings(where string, fix remedy.Command, problems []inject.Problem) error {
	var found []error
	for _, problem := range problems {
		if !problem.Advisory {
			found = append(found, finding.Warnf("%s: %s: %s", where, problem.Key, problem.Message).FixedBy(fix))
		}
	}
	return finding.All(found...)
}

// trafficWarnings is about the annotations for retries, timeouts and balancing.
func trafficWarnings(owner snapshot.Workload, annotations map[string]string, place policy.Place) error {
	_, warnings := policy.ReadTraffic(annotations, place)
	return finding.Each(warnings, func(warning string) error {
		return finding.Warnf("%s: %s", owner, warning).FixedBy(owner.Kubectl("edit"))
	})
}

func namespaceAndPodAnnotations(s *snapshot.Snapshot, allowedEnv []string) error {
	plane := s.DataPlane()
	problems := []error{plane.Unread}
	for _, namespace := range coveredNamespaces(s) {
		problems = append(problems, annotationWarnings("Namespace "+namespace.Name, remedy.On("edit", "namespace", "", namespace.Name),
			inject.CheckMetadata(namespace, inject.OnNamespace, allowedEnv)))
		_, misplaced := policy.ReadTraffic(namespace.Annotations, policy.Elsewhere)
		for _, warning := range misplaced {
			problems = append(problems, finding.Warnf("Namespace %s: %s", namespace.Name, warning).FixedBy(remedy.On("edit", "namespace", "", namespace.Name)))
		}
	}
	for _, g := range snapshot.ByWorkload(slices.Concat(plane.Meshed, plane.Plain)) {
		problems = append(problems, trafficWarnings(g.Workload, g.Newest().Annotations, policy.Elsewhere))
		if found := inject.CheckMetadata(*g.Newest(), inject.OnPod, allowedEnv); len(found) > 0 {
			problems = append(problems, annotationWarnings(g.String(), g.Kubectl("edit"), found))
		}
	}
	return finding.All(problems...)
}

func workloadAnnotations(ctx context.Context, s *snapshot.Snapshot) error {
	workloads, err := s.Workloads()
	suspects := slices.DeleteFunc(slices.Clone(workloads), func(d snapshot.WorkloadMeta) bool {
		return len(inject.CheckMetadata(d.Meta, inject.OnWorkload, nil)) == 0
	})
	misplaced := []error{err}
	for _, d := range workloads {
		owner := snapshot.Workload{Namespace: d.Meta.Namespace, Kind: d.Kind.Kind, Name: d.Meta.Name}
		misplaced = append(misplaced, trafficWarnings(owner, d.Meta.Annotations, policy.Elsewhere))
	}
	examined := spread(suspects, maxExamined)
	return finding.All(finding.All(misplaced...), sampled(len(examined), len(suspects), "workloads with a setting in their own metadata"),
		finding.Each(examined, func(d snapshot.WorkloadMeta) error {
			live, err := s.Get(ctx, d.Reference())
			if apierrors.IsNotFound(err) {
				return nil
			}
			if err != nil {
				return err
			}
			template, err := templateOf(live)
			problems := []error{err}
			owner := snapshot.Workload{Namespace: d.Meta.Namespace, Kind: d.Kind.Kind, Name: d.Meta.Name}
			for _, problem := range inject.CheckMetadata(d.Meta, inject.OnWorkload, nil) {
				value, annotated := d.Meta.Annotations[problem.Key]
				if !annotated {
					value = d.Meta.Labels[problem.Key]
				}
				// Tools such as kustomize put the same annotations in both places, which does no harm.
				if err == nil && template.Annotations[problem.Key] == "" && template.Labels[problem.Key] == "" {
					problems = append(problems, annotationWarnings(owner.String(), owner.AnnotateTemplate(problem.Key, value),
						[]inject.Problem{problem}))
				}
			}
			return finding.All(problems...)
		}))
}

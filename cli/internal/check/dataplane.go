package check

import (
	"context"
	"errors"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// maxExamined bounds the objects that one check fetches one by one to explain what their metadata shows.
const maxExamined = 50

// fromCache is the resource version that spares the API server reading every pod from etcd. Its cache is moments
// behind, and a pod is read afresh before its injection or readiness is faulted.
const fromCache = "0"

// dataPlane is the metadata of every pod in scope, which is a small part of the pods and answers most questions.
type dataPlane struct {
	namespaces map[string]metav1.ObjectMeta
	// meshed have a proxy of this control plane, and plain have none of any.
	meshed, plain []*metav1.ObjectMeta
	// unread says which namespaces could not be listed. Each check passes it on, so that none claims more than it saw.
	unread error
}

// scope returns the namespaces to list in, where a single empty name means all.
func (s *subject) scope() []string {
	if s.DataPlaneNamespace != "" {
		return []string{s.DataPlaneNamespace}
	}
	if setup, err := s.setup(); err == nil {
		return setup.Watched()
	}
	return []string{metav1.NamespaceAll}
}

func (s *subject) covers(namespace string) bool {
	setup, err := s.setup()
	return err != nil || setup.Covers(namespace)
}

// inScope gathers what list returns for each namespace of the scope.
func inScope[T any](s *subject, list func(namespace string) ([]T, error)) ([]T, error) {
	scope := s.scope()
	lists := make([][]T, len(scope))
	err := each(scope, func(namespace string) (err error) {
		lists[slices.Index(scope, namespace)], err = list(namespace)
		return err
	})
	return slices.Concat(lists...), err
}

func (s *subject) metadataInScope(ctx context.Context, resource schema.GroupVersionResource, options metav1.ListOptions) ([]metav1.ObjectMeta, error) {
	return inScope(s, func(namespace string) ([]metav1.ObjectMeta, error) {
		return s.listMetadata(ctx, resource, namespace, options)
	})
}

func (s *subject) readDataPlane(ctx context.Context) *dataPlane {
	var pods, namespaces []metav1.ObjectMeta
	var podsErr, namespacesErr error
	var group sync.WaitGroup
	group.Go(func() {
		pods, podsErr = s.metadataInScope(ctx, corev1.SchemeGroupVersion.WithResource("pods"), metav1.ListOptions{FieldSelector: unfinished, ResourceVersion: fromCache})
	})
	namespaces, namespacesErr = inScope(s, func(name string) ([]metav1.ObjectMeta, error) {
		if name == metav1.NamespaceAll {
			return s.allNamespaces()
		}
		namespace, err := s.Get(ctx, objects.Reference(corev1.SchemeGroupVersion.WithKind("Namespace"), "", name))
		if apierrors.IsNotFound(err) {
			return nil, skipf("namespace %s does not exist", name)
		}
		if err != nil {
			return nil, err
		}
		return []metav1.ObjectMeta{{Name: name, Labels: namespace.GetLabels(), Annotations: namespace.GetAnnotations()}}, nil
	})
	group.Wait()

	plane := &dataPlane{namespaces: map[string]metav1.ObjectMeta{}, unread: all(podsErr, namespacesErr)}
	for _, namespace := range namespaces {
		plane.namespaces[namespace.Name] = namespace
	}
	for i := range pods {
		switch pod, owner := &pods[i], pods[i].Labels[names.LabelNamespace]; {
		case pod.DeletionTimestamp != nil || pod.Labels[names.LabelComponent] != "":
		case owner == s.Namespace:
			plane.meshed = append(plane.meshed, pod)
		case owner == "" && (s.covers(pod.Namespace) || s.DataPlaneNamespace != ""):
			plane.plain = append(plane.plain, pod)
		}
	}
	plane.meshed = s.withoutFinishedJobs(ctx, plane.meshed)
	return plane
}

// withoutFinishedJobs drops the pods of Jobs whose work is done. Their phase is Running until their proxy has stopped too.
func (s *subject) withoutFinishedJobs(ctx context.Context, meshed []*metav1.ObjectMeta) []*metav1.ObjectMeta {
	ofJob := func(pod *metav1.ObjectMeta) bool { return pod.Labels[batchv1.JobNameLabel] != "" }
	if !slices.ContainsFunc(meshed, ofJob) {
		return meshed
	}
	options := metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "," + s.meshedSelector(), FieldSelector: unfinished}
	pods, err := inScope(s, func(namespace string) ([]corev1.Pod, error) { return s.listPods(ctx, namespace, options) })
	if err != nil {
		return meshed // they count as running, which hides nothing
	}
	working := map[types.UID]bool{}
	for i := range pods {
		working[pods[i].UID] = !cluster.Finished(&pods[i])
	}
	return slices.DeleteFunc(meshed, func(pod *metav1.ObjectMeta) bool { return ofJob(pod) && !working[pod.UID] })
}

func (s *subject) meshedSelector() string {
	return names.LabelNamespace + "=" + s.Namespace + ",!" + names.LabelComponent
}

func (s *subject) dataPlaneScope(ctx context.Context) error {
	name := s.DataPlaneNamespace
	if name != "" {
		if _, err := s.Get(ctx, objects.Reference(corev1.SchemeGroupVersion.WithKind("Namespace"), "", name)); apierrors.IsNotFound(err) {
			return failf("namespace %s does not exist", name).fixedBy("kubectl get namespaces")
		}
		if !s.covers(name) {
			return warnf("namespace %s is outside the scope of the control plane in %s, so its pods get no proxy from it; a cluster admin can add it, or -l names another control plane", name, s.Namespace).
				fixedBy(s.widenOrList(name))
		}
	}
	// The other lists of a large cluster take as long as this one, so they start now.
	var lists sync.WaitGroup
	defer lists.Wait()
	lists.Go(func() { _, _ = s.unready() })
	lists.Go(func() { _, _ = s.workloads() })
	plane := s.dataPlane()
	if found := findings(plane.unread); name == "" && len(found) > 0 && found[0].unverified {
		return all(plane.unread, notef("-n checks one namespace that you may read"))
	}
	if plane.unread != nil {
		return plane.unread
	}
	return notef("%s with a proxy, and %d without", count(len(plane.meshed), "pod"), len(plane.plain))
}

func namespaceAsks(namespace metav1.ObjectMeta) bool {
	return inject.Decide(&corev1.Pod{}, namespace).Requested
}

// errGone stands for a pod that was deleted, or finished its work, after it was listed.
var errGone = errors.New("the pod is gone")

func (s *subject) fullPod(ctx context.Context, meta *metav1.ObjectMeta) (*corev1.Pod, error) {
	pod, err := s.client.CoreV1().Pods(meta.Namespace).Get(ctx, meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (pod.DeletionTimestamp != nil || cluster.Finished(pod)) {
		return nil, errGone
	}
	return pod, err
}

// examine fetches a pod and passes it on, unless it is gone.
func (s *subject) examine(ctx context.Context, meta *metav1.ObjectMeta, judge func(*corev1.Pod) error) error {
	pod, err := s.fullPod(ctx, meta)
	if errors.Is(err, errGone) {
		return nil
	}
	if err != nil {
		return err
	}
	return judge(pod)
}

// sampled says that a check looked at only some of what there is.
func sampled(seen, total int, what string) error {
	if seen >= total {
		return nil
	}
	return notef("examined %d of %d %s; -n narrows the check to one namespace", seen, total, what)
}

func (s *subject) dataPlaneInjected(ctx context.Context) error {
	plane := s.dataPlane()
	asking := byWorkload(slices.DeleteFunc(slices.Clone(plane.plain), func(pod *metav1.ObjectMeta) bool {
		return !inject.Decide(&corev1.Pod{ObjectMeta: *pod}, plane.namespaces[pod.Namespace]).Requested
	}))
	newest := map[workload]metav1.Time{}
	if len(asking) > 0 {
		for _, pod := range plane.meshed {
			if owner := workloadOf(*pod); pod.CreationTimestamp.After(newest[owner].Time) {
				newest[owner] = pod.CreationTimestamp
			}
		}
	}
	examined := spread(asking, maxExamined)
	return all(plane.unread, sampled(len(examined), len(asking), "workloads that lack a proxy"), each(examined, func(g podGroup) error {
		return s.examine(ctx, g.pods[0], func(pod *corev1.Pod) error {
			problem := s.whyNoProxy(g, pod, plane.namespaces[pod.Namespace])
			if problem == nil {
				return nil
			}
			// A pod that has just come up with a proxy is the sign of a rollout that will replace the others.
			if meshed := newest[g.workload]; meshed.After(pod.CreationTimestamp.Time) && s.now().Sub(meshed.Time) < settleTime {
				problem.wait = untilDeadline
			}
			return problem
		})
	}))
}

func (s *subject) whyNoProxy(g podGroup, pod *corev1.Pod, namespace metav1.ObjectMeta) *finding {
	gap := g.String() + " asks for a proxy, and has " + count(len(g.pods), "pod") + " without one"
	setup, err := s.setup()
	switch decision := inject.Decide(pod, namespace); {
	case decision.Skip == inject.SkipInjected:
		return nil
	case decision.Skip == inject.SkipInvalidValue && namespace.Annotations[names.Inject]+namespace.Labels[names.Inject] != "" && pod.Annotations[names.Inject] == "":
		return failf("%s: %s", gap, decision.Reason).fixedBy(kubectl("edit", "namespace", "", namespace.Name), s.reinject(g))
	case decision.Skip == inject.SkipInvalidValue:
		return failf("%s: %s", gap, decision.Reason).fixedBy(g.annotate(names.Inject, "enabled")...)
	case decision.Refused():
		// No restart would help, and in a namespace that asks for all its pods a few such are normal.
		return warnf("%s: %s; change that, or opt it out", gap, decision.Reason).fixedBy(g.annotate(names.Inject, "disabled")...)
	case !s.covers(pod.Namespace):
		return failf("%s: its namespace is outside the control plane's scope", gap).fixedBy(s.widenOrList(pod.Namespace), s.reinject(g))
	case err == nil && !setup.HasWebhook():
		return failf("%s: a self-service install has no webhook to act on the annotation", gap).fixedBy(s.reinject(g))
	}
	return failf("%s: it started before it asked, or while no injector answered", gap).fixedBy(s.reinject(g))
}

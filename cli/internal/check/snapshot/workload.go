package snapshot

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// A Workload is what a user edits or restarts to change a pod: its controller, or the pod itself.
type Workload struct{ Namespace, Kind, Name string }

// A PodGroup is some of one workload's pods.
type PodGroup struct {
	Workload

	Pods []*metav1.ObjectMeta
}

// workloadKinds are the kinds whose pod template can be edited.
func workloadKinds() []schema.GroupVersionKind {
	apps := appsv1.SchemeGroupVersion
	return []schema.GroupVersionKind{apps.WithKind("Deployment"), apps.WithKind("StatefulSet"), apps.WithKind("DaemonSet"),
		batchv1.SchemeGroupVersion.WithKind("CronJob")}
}

// Annotate returns the commands that set an annotation on the workload's pods.
func (g PodGroup) Annotate(key, value string) []remedy.Command {
	switch {
	case slices.ContainsFunc(workloadKinds(), func(kind schema.GroupVersionKind) bool { return kind.Kind == g.Kind }):
		return []remedy.Command{g.AnnotateTemplate(key, value)}
	case g.Kind == "Pod" && value == "disabled":
		return []remedy.Command{g.Kubectl("annotate").With("--overwrite", key+"="+value)}
	case g.Kind == "Pod":
		return []remedy.Command{g.Kubectl("annotate").With("--overwrite", key+"="+value), remedy.Renew(g.Pods[0], nil)}
	}
	return []remedy.Command{g.Kubectl("edit")}
}

// AnnotateTemplate returns the command that sets an annotation on the workload's pod template.
func (w Workload) AnnotateTemplate(key, value string) remedy.Command {
	// A variable's value may be a token, and this output goes into logs and bug reports.
	if _, name, _ := strings.Cut(key, "/"); name == names.AdditionalEnv || strings.HasPrefix(name, names.EnvPrefix) {
		return w.Kubectl("edit")
	}
	return w.Kubectl("patch").With("--type", "merge", "-p", remedy.AnnotationPatch(w.Kind, key, value))
}

// A WorkloadMeta workload is the top-level metadata of one.
type WorkloadMeta struct {
	Kind schema.GroupVersionKind
	Meta metav1.ObjectMeta
}

// Reference identifies the workload to Get.
func (d WorkloadMeta) Reference() *unstructured.Unstructured {
	return objects.Reference(d.Kind, d.Meta.Namespace, d.Meta.Name)
}

func (s *Snapshot) readWorkloads(ctx context.Context) ([]WorkloadMeta, error) {
	kinds := workloadKinds()
	lists := make([][]WorkloadMeta, len(kinds))
	err := finding.Each(kinds, func(kind schema.GroupVersionKind) error {
		items, err := s.MetadataInScope(ctx, objects.Resource(objects.Reference(kind, "", "")), metav1.ListOptions{})
		list := &lists[slices.Index(kinds, kind)]
		for _, item := range items {
			if s.Covers(item.Namespace) {
				*list = append(*list, WorkloadMeta{kind, item})
			}
		}
		return err
	})
	return slices.Concat(lists...), err
}

// EditSpec returns the command that changes the spec of a workload's pods. That of a Pod or a Job cannot change in place.
func (w Workload) EditSpec() remedy.Command {
	if w.Kind == "Pod" || w.Kind == "Job" {
		return remedy.Kubectl("replace", "--force", "-n", w.Namespace).With("-f", "CORRECTED_MANIFEST")
	}
	return w.Kubectl("edit")
}

// WorkloadOf returns the workload that a pod belongs to.
func WorkloadOf(pod metav1.ObjectMeta) Workload {
	kind, name := workload.Of(&pod)
	return Workload{pod.Namespace, kind, name}
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Kubectl returns a command that acts on the workload.
func (w Workload) Kubectl(verb string) remedy.Command {
	return remedy.On(verb, w.Kind, w.Namespace, w.Name)
}

// ByWorkload groups pods, in the order of namespace, kind and name.
func ByWorkload(pods []*metav1.ObjectMeta) []PodGroup {
	index := map[Workload]int{}
	var groups []PodGroup
	for _, pod := range pods {
		owner := WorkloadOf(*pod)
		i, seen := index[owner]
		if !seen {
			i, index[owner] = len(groups), len(groups)
			groups = append(groups, PodGroup{Workload: owner})
		}
		groups[i].Pods = append(groups[i].Pods, pod)
	}
	slices.SortFunc(groups, func(a, b PodGroup) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return groups
}

// ByAge orders pods with the oldest first.
func ByAge(a, b *metav1.ObjectMeta) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

// Newest returns the pod that has the workload's template as it is now.
func (g PodGroup) Newest() *metav1.ObjectMeta { return slices.MaxFunc(g.Pods, ByAge) }

// Oldest returns the pod that was created first.
func (g PodGroup) Oldest() *metav1.ObjectMeta { return slices.MinFunc(g.Pods, ByAge) }

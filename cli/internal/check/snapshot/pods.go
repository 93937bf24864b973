package snapshot

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

// fromCache is the resource version that spares the API server reading every pod from etcd. Its cache is moments
// behind, and a pod is read afresh before its injection or readiness is faulted.
const fromCache = "0"

// AnswerTime is how long a replica that is not frozen may take over a page of metrics.
const AnswerTime = 5 * time.Second

// PodIndex is the metadata of every pod in scope, which is a small part of the pods and answers most questions.
type PodIndex struct {
	Namespaces map[string]metav1.ObjectMeta
	// Meshed have a proxy of this control plane, and plain have none of any.
	Meshed, Plain []*metav1.ObjectMeta
	// Unread says which namespaces could not be listed. Each check passes it on, so that none claims more than it saw.
	Unread error
}

func (s *Snapshot) readDataPlane(ctx context.Context) *PodIndex {
	var pods, namespaces []metav1.ObjectMeta
	var podsErr, namespacesErr error
	var group sync.WaitGroup
	group.Go(func() {
		pods, podsErr = s.MetadataInScope(ctx, corev1.SchemeGroupVersion.WithResource("pods"),
			metav1.ListOptions{FieldSelector: workload.Unfinished, ResourceVersion: fromCache})
	})
	namespaces, namespacesErr = InScope(s, func(name string) ([]metav1.ObjectMeta, error) {
		if name == metav1.NamespaceAll {
			return s.AllNamespaces()
		}
		namespace, err := s.Get(ctx, CoreObject("Namespace", "", name))
		if apierrors.IsNotFound(err) {
			return nil, finding.Skipf("namespace %s does not exist", name)
		}
		if err != nil {
			return nil, err
		}
		return []metav1.ObjectMeta{{Name: name, Labels: namespace.GetLabels(), Annotations: namespace.GetAnnotations()}}, nil
	})
	group.Wait()

	plane := &PodIndex{Namespaces: map[string]metav1.ObjectMeta{}, Unread: finding.All(podsErr, namespacesErr)}
	for _, namespace := range namespaces {
		plane.Namespaces[namespace.Name] = namespace
	}
	for i := range pods {
		switch pod, owner := &pods[i], pods[i].Labels[names.LabelNamespace]; {
		case pod.DeletionTimestamp != nil || pod.Labels[names.LabelComponent] != "":
		case owner == s.Namespace:
			plane.Meshed = append(plane.Meshed, pod)
		case owner == "" && (s.Covers(pod.Namespace) || s.DataPlaneNamespace != ""):
			plane.Plain = append(plane.Plain, pod)
		}
	}
	plane.Meshed = s.withoutFinishedJobs(ctx, plane.Meshed)
	return plane
}

// withoutFinishedJobs drops the pods of Jobs whose work is done. Their phase is Running until their proxy has stopped too.
func (s *Snapshot) withoutFinishedJobs(ctx context.Context, meshed []*metav1.ObjectMeta) []*metav1.ObjectMeta {
	ofJob := func(pod *metav1.ObjectMeta) bool { return pod.Labels[batchv1.JobNameLabel] != "" }
	if !slices.ContainsFunc(meshed, ofJob) {
		return meshed
	}
	options := metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "," + s.MeshedSelector(), FieldSelector: workload.Unfinished}
	pods, err := InScope(s, func(namespace string) ([]corev1.Pod, error) { return s.ListPods(ctx, namespace, options) })
	if err != nil {
		return meshed // they count as running, which hides nothing
	}
	working := map[types.UID]bool{}
	for i := range pods {
		working[pods[i].UID] = !cluster.Finished(&pods[i])
	}
	return slices.DeleteFunc(meshed, func(pod *metav1.ObjectMeta) bool { return ofJob(pod) && !working[pod.UID] })
}

// MeshedSelector selects the users' pods that have a proxy of this control plane.
func (s *Snapshot) MeshedSelector() string {
	return names.LabelNamespace + "=" + s.Namespace + ",!" + names.LabelComponent
}

// ErrGone stands for a pod that was deleted, or finished its work, after it was listed.
var ErrGone = errors.New("the pod is gone")

// FullPod fetches a pod afresh, or returns ErrGone.
func (s *Snapshot) FullPod(ctx context.Context, meta *metav1.ObjectMeta) (*corev1.Pod, error) {
	pod, err := s.Client.CoreV1().Pods(meta.Namespace).Get(ctx, meta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (pod.DeletionTimestamp != nil || cluster.Finished(pod)) {
		return nil, ErrGone
	}
	return pod, err
}

func (s *Snapshot) readPlanePods(ctx context.Context) ([]corev1.Pod, error) {
	options := metav1.ListOptions{FieldSelector: workload.Unfinished}
	if setup, err := s.Setup(); err == nil && setup.Covers(s.Namespace) {
		options.LabelSelector = names.LabelComponent // there may be thousands of others
	}
	return s.ListPods(ctx, s.Namespace, options)
}

// ListPods leaves out the pods that are being deleted.
func (s *Snapshot) ListPods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	list, err := s.Client.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

// A podCell is one column's value for one pod.
type podCell struct{ Pod, Value string }

// PodColumn returns a column of the table that kubectl shows, which takes a hundredth of the bytes of the pods themselves.
func (s *Snapshot) PodColumn(ctx context.Context, name, labelSelector, fieldSelector string) ([]podCell, error) {
	return InScope(s, func(namespace string) ([]podCell, error) {
		body, err := s.Client.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").
			Param("labelSelector", labelSelector).Param("fieldSelector", fieldSelector).Param("includeObject", string(metav1.IncludeNone)).
			Param("resourceVersion", fromCache).SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").Do(ctx).Raw()
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		var table metav1.Table
		if err := json.Unmarshal(body, &table); err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		column := slices.IndexFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return c.Name == name })
		var cells []podCell
		for _, row := range table.Rows {
			if column < 0 || column >= len(row.Cells) {
				return nil, finding.Unverifiedf("the API server's table of pods has no column %s", name)
			}
			cells = append(cells, podCell{fmt.Sprint(row.Cells[0]), fmt.Sprint(row.Cells[column])})
		}
		return cells, nil
	})
}

// unreadyNames returns the names of the meshed pods that have a container that is not ready.
func (s *Snapshot) unreadyNames(ctx context.Context) ([]string, error) {
	cells, err := s.PodColumn(ctx, "Ready", s.MeshedSelector(), workload.Unfinished)
	var unready []string
	for _, cell := range cells {
		if ready, total, _ := strings.Cut(cell.Value, "/"); ready != total {
			unready = append(unready, cell.Pod)
		}
	}
	return unready, err
}

// A TrustGroup is the meshed pods that were injected with the same trust anchors.
type TrustGroup struct {
	Pods  []*metav1.ObjectMeta
	Roots []*x509.Certificate
}

// readTrustGroups fetches one pod for each distinct hash of anchors.
func (s *Snapshot) readTrustGroups(ctx context.Context) ([]TrustGroup, error) {
	plane := s.DataPlane()
	byHash := map[string][]*metav1.ObjectMeta{}
	for _, pod := range plane.Meshed {
		hash := pod.Annotations[names.AnnotationTrustRoots]
		byHash[hash] = append(byHash[hash], pod)
	}
	var groups []TrustGroup
	problems := []error{plane.Unread}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		for _, meta := range byHash[hash] {
			pod, err := s.FullPod(ctx, meta)
			if errors.Is(err, ErrGone) {
				continue
			}
			problems = append(problems, err)
			if err == nil && inject.ProxyContainer(&pod.Spec) != nil {
				roots, _ := pki.ParseCerts([]byte(meshpod.Setting(pod, "IDENTITY_TRUST_ANCHORS"))) // unreadable ones trust nothing
				groups = append(groups, TrustGroup{byHash[hash], roots})
			}
			break
		}
	}
	return groups, finding.All(problems...)
}

// A Replica is a running pod of the injector, identity or destination, with what it says of itself.
type Replica struct {
	*corev1.Pod

	Metrics inspect.Samples
	Err     error
}

// Component returns the name of the replica's component.
func (r *Replica) Component() string { return r.Labels[names.LabelComponent] }

func (r *Replica) String() string {
	return fmt.Sprintf("pod %s/%s on node %s", r.Namespace, r.Name, r.Spec.NodeName)
}

// ReportsContact is false for a release that neither probes the API server nor serves the proxies' self-test.
func (r *Replica) ReportsContact() bool { return len(r.Metrics[names.MetricAPIServerLost]) > 0 }

func (s *Snapshot) readReplicas(ctx context.Context) ([]*Replica, error) {
	pods, err := s.PlanePods()
	var replicas []*Replica
	for i := range pods {
		r := &Replica{Pod: &pods[i]}
		running := slices.ContainsFunc(r.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		if running && components.IsCore(r.Component()) {
			replicas = append(replicas, r)
		}
	}
	_ = finding.Each(replicas, func(r *Replica) error {
		ctx, cancel := context.WithTimeout(ctx, AnswerTime)
		defer cancel()
		r.Metrics, r.Err = inspect.ReadSamples(ctx, s.Client, r.Pod, cluster.ControllerAdminPort(r.Pod),
			names.MetricAPIServerLost, names.MetricStandingAside, names.MetricPeerReachable, names.MetricWatchesFailing)
		return nil
	})
	return replicas, err
}

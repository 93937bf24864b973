// Package inspect looks at running proxies and controllers: their certificates, metrics and versions.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

// tunnels is how many pods are asked at once.
const tunnels = 8

// The kinds that commands tell apart.
const (
	KindPod     = "pod"
	KindService = "service"
	kindCronJob = "cronjob"
)

// A Target is an object that has pods.
type Target struct {
	Kind, Namespace, Name string
}

// A targetKind is a kind that has pods, with kubectl's short name for it and its API group.
type targetKind struct{ name, short, group string }

func targetKinds() []targetKind {
	return []targetKind{
		{KindPod, "po", ""}, {KindService, "svc", ""}, {"deployment", "deploy", "apps"}, {"statefulset", "sts", "apps"},
		{"daemonset", "ds", "apps"}, {"replicaset", "rs", "apps"}, {"job", "job", "batch"}, {kindCronJob, "cj", "batch"},
		{"replicationcontroller", "rc", ""},
	}
}

// Resource returns where the API serves a kind, given in lower case. A kind that no Target has is taken to be of the core group.
func Resource(kind string) schema.GroupVersionResource {
	resource := corev1.SchemeGroupVersion.WithResource(kind + "s")
	for _, known := range targetKinds() {
		if known.name == kind {
			resource.Group = known.group
		}
	}
	return resource
}

func (t Target) String() string { return t.Kind + " " + t.Namespace + "/" + t.Name }

// ParseTarget reads KIND/NAME as kubectl does. A bare name is a pod's.
func ParseTarget(text, namespace string) (Target, error) {
	word, name, qualified := strings.Cut(text, "/")
	if !qualified {
		word, name = KindPod, text
	}
	if name == "" || strings.Contains(name, "/") {
		return Target{}, fmt.Errorf("%q is not KIND/NAME, such as deploy/web", text)
	}
	var known []string
	for _, kind := range targetKinds() {
		if slices.Contains([]string{kind.name, kind.name + "s", kind.short}, strings.TrimSuffix(strings.ToLower(word), "."+kind.group)) {
			return Target{Kind: kind.name, Namespace: namespace, Name: name}, nil
		}
		known = append(known, kind.name)
	}
	return Target{}, fmt.Errorf("%q: the kind must be one of %s; give the namespace with -n", text, strings.Join(known, ", "))
}

// Pods returns the target's running pods, at least one. A pod named outright is returned in any phase.
func (t Target) Pods(ctx context.Context, client *cluster.Client) ([]corev1.Pod, error) {
	if t.Kind == KindPod {
		pod, err := client.CoreV1().Pods(t.Namespace).Get(ctx, t.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", t, err)
		}
		return []corev1.Pod{*pod}, nil
	}
	object, err := client.Dynamic.Resource(Resource(t.Kind)).Namespace(t.Namespace).Get(ctx, t.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", t, err)
	}
	selector, err := t.selector(object)
	if err != nil {
		return nil, fmt.Errorf("reading the selector of %s: %w", t, err)
	}
	if selector.Empty() {
		return nil, fmt.Errorf("%s selects no pods", t)
	}
	return Running(ctx, client, t.Namespace, selector.String())
}

func (t Target) selector(object *unstructured.Unstructured) (labels.Selector, error) {
	if t.Kind == kindCronJob { // it has none, but injection labels its pods
		return labels.SelectorFromSet(labels.Set{"linkerd.io/proxy-cronjob": t.Name}), nil
	}
	if Resource(t.Kind).Group == "" {
		set, _, err := unstructured.NestedStringMap(object.Object, "spec", "selector")
		return labels.SelectorFromSet(set), err
	}
	var workload struct {
		Spec struct {
			Selector metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &workload); err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(&workload.Spec.Selector)
}

// Running returns the running pods that match a label selector, at least one.
func Running(ctx context.Context, client *cluster.Client, namespace, selector string) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods(namespace).List(ctx,
		metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Running"})
	if err != nil {
		return nil, fmt.Errorf("listing pods in the namespace %s: %w", namespace, err)
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("no running pod in the namespace %s matches %s", namespace, selector)
	}
	return list.Items, nil
}

// Controllers returns the running pods of a control plane's component, or of all if component is empty.
func Controllers(ctx context.Context, client *cluster.Client, namespace, component string) ([]corev1.Pod, error) {
	selector := names.LabelComponent
	if component != "" {
		selector += "=" + component
	}
	pods, err := Running(ctx, client, namespace, selector)
	if err != nil {
		return nil, fmt.Errorf("%w; see 'linkerd check control-plane -l %s'", err, namespace)
	}
	return pods, nil
}

// An Answer is what one pod said, or why it did not.
type Answer[T any] struct {
	Pod   *corev1.Pod
	Value T
	Err   error
}

// askEach returns the answers in the order of pods. One pod's failure does not stop the others.
func askEach[T any](pods []corev1.Pod, ask func(*corev1.Pod) (T, error)) []Answer[T] {
	answers := make([]Answer[T], len(pods))
	var group errgroup.Group
	group.SetLimit(tunnels)
	for i := range pods {
		group.Go(func() error {
			answers[i].Pod = &pods[i]
			answers[i].Value, answers[i].Err = ask(&pods[i])
			return nil
		})
	}
	_ = group.Wait()
	return answers
}

// proxyRuns returns an error unless the pod has a proxy to talk to.
func proxyRuns(pod *corev1.Pod) error {
	proxy := cluster.ProxyContainer(pod)
	if proxy == nil {
		return fmt.Errorf("it has no proxy; see 'linkerd check data-plane -n %s'", pod.Namespace)
	}
	// A native sidecar runs while its pod is still Pending.
	if !slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(s corev1.ContainerStatus) bool { return s.Name == proxy.Name && s.State.Running != nil }) {
		return fmt.Errorf("its proxy is not running; see 'kubectl -n %s describe pod %s'", pod.Namespace, pod.Name)
	}
	return nil
}

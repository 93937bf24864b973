package policies

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/suggest"
	"example.com/linkerd/pkg/inject"
)

// Pods implements Source. Each workload stands for one pod, which has the workload's name and no address.
func (f *Files) Pods(_ context.Context, target inspect.Target) (pods []corev1.Pod, err error) {
	var selector labels.Set
	var others []string
	for _, service := range f.services {
		if target.Kind == inspect.KindService && service.Namespace == target.Namespace && service.Name == target.Name {
			if selector = service.Spec.Selector; len(selector) == 0 {
				return nil, fmt.Errorf("%s selects no pods", target)
			}
		}
	}
	for _, workload := range f.workloads {
		kind, path := strings.ToLower(workload.GetKind()), append(remedy.TemplatePath(workload.GetKind()), "metadata", "labels")
		podLabels, _, _ := unstructured.NestedStringMap(workload.Object, path...)
		named := kind == target.Kind && workload.GetName() == target.Name
		if selected := selector != nil && selector.AsSelector().Matches(labels.Set(podLabels)); !named && !selected ||
			workload.GetNamespace() != target.Namespace {
			others = append(others, kind+" "+workload.GetNamespace()+"/"+workload.GetName())
			continue
		}
		pod, err := f.admit(workload)
		if err != nil {
			return nil, workload.wrap(err)
		}
		pods = append(pods, *pod)
	}
	switch {
	case len(pods) > 0:
		return pods, nil
	case selector != nil:
		return nil, fmt.Errorf("the files hold no workload that %s selects; add its file with -f", target)
	}
	return nil, fmt.Errorf("the files hold no %s; add its file with -f, or name its namespace%s", target,
		suggest.Hint(target.String(), others))
}

// admit returns a workload's pod as the injector would leave it.
func (f *Files) admit(workload located) (*corev1.Pod, error) {
	path := remedy.TemplatePath(workload.GetKind())
	template, found, _ := unstructured.NestedFieldNoCopy(workload.Object, path...)
	if !found {
		return nil, fmt.Errorf("it has no %s", strings.Join(path, "."))
	}
	text, _ := json.Marshal(template) // It came from JSON.
	pod := &corev1.Pod{}
	if err := kjson.Unmarshal(text, pod); err != nil {
		return nil, err
	}
	// A pod that was saved from a cluster has been through the injector, whatever its Namespace asks for since.
	if pod.Status.Phase == "" && inject.ProxyContainer(&pod.Spec) == nil {
		meshed, err := f.inject(workload, text)
		if err != nil {
			return nil, err
		}
		pod = &corev1.Pod{}
		if err := kjson.Unmarshal(meshed, pod); err != nil {
			return nil, err
		}
	}
	pod.Namespace, pod.Name = workload.GetNamespace(), workload.GetName()
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, "default")
	if len(path) > 0 {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: workload.GetKind(), Name: workload.GetName(), Controller: new(true)}}
	}
	return pod, nil
}

func (f *Files) inject(workload located, pod []byte) ([]byte, error) {
	what := strings.ToLower(workload.GetKind()) + " " + workload.GetNamespace() + "/" + workload.GetName()
	if setup := f.policy.Setup; setup != nil && !setup.Covers(workload.GetNamespace()) {
		f.notef("The %s gets no proxy, because the control plane does not cover its namespace.", what)
		return pod, nil
	}
	settings := f.policy.Mesh.Config
	settings.TrustAnchors = "-----BEGIN CERTIFICATE-----" // The sidecar is only read, and never runs.
	injector, err := inject.New(settings)
	if err != nil {
		return nil, fmt.Errorf("the control plane's settings: %w", err)
	}
	namespace, known := f.namespaces[workload.GetNamespace()]
	if namespace.Name = workload.GetNamespace(); !known {
		f.notef("The files hold no Namespace %s, so it is taken to have no annotations that ask for a proxy or set a default policy.",
			namespace.Name)
	}
	request := inject.Request{Pod: pod, Namespace: namespace}
	if workload.GetKind() != "Pod" {
		request.Owner = inject.Owner{Kind: workload.GetKind(), Name: workload.GetName()}
	}
	result, err := injector.Inject(request)
	if err != nil {
		return nil, err
	}
	for _, problem := range result.Problems {
		if !problem.Advisory {
			return nil, errors.New(problem.String())
		}
		f.notef("The %s has a setting with no effect: %s.", what, problem)
	}
	// A guess here could have a test of the namespace's policy pass only because nothing enforces it.
	if !known && result.Skip == inject.SkipNotRequested && len(f.policy.Servers(namespace.Name)) > 0 {
		return nil, fmt.Errorf("its namespace has Servers, but the files do not say whether it is meshed; "+
			"add the Namespace %s, or give its pod the annotation %s", namespace.Name, names.Inject)
	}
	if result.Skip != inject.NotSkipped {
		f.notef("The %s gets no proxy: %s.", what, result.Reason)
		return pod, nil
	}
	return result.Patch.Apply(pod)
}

func (f *Files) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

package injector

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

// The reasons of the Events.
const (
	reasonSkipped = "InjectionSkipped"
	reasonWarning = "InjectionWarning"
)

type webhook struct {
	// namespace is the control plane's.
	namespace string
	setup     *live.Value[*config.Setup]
	sidecar   *live.Value[sidecar]
	mutations *live.Value[[]*podmutation.Mutation]

	lookUp func(ctx context.Context, namespace string) (metav1.ObjectMeta, error)
	record func(about corev1.ObjectReference, reason, message string)
	pods   *prometheus.CounterVec
}

func newPodCounter(registry prometheus.Registerer) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "linkerd_injector_pods_total", Help: "Pods reviewed, without dry runs, by whether they were injected or why not.",
	}, []string{"result"})
	registry.MustRegister(counter)
	return counter
}

func (w *webhook) admit(ctx context.Context, request *admission.Request) admission.Response {
	if !request.CreatesPod() {
		return admission.Response{}
	}
	sidecar, _ := w.sidecar.Get()
	if request.DryRun && request.Namespace == w.namespace && metadataOf(request).Labels[names.LabelProbe] == "true" {
		result, err := sidecar.injector.Inject(inject.Request{Pod: request.Object, Namespace: nameOnly(w.namespace), Probe: true})
		return admission.Response{Refusal: err, Patch: result.Patch.JSON()}
	}
	if setup, _ := w.setup.Get(); !setup.Covers(request.Namespace) {
		return w.outOfScope(request)
	}

	namespace, err := w.lookUp(ctx, request.Namespace)
	hidden := apierrors.IsForbidden(err)
	if hidden || apierrors.IsNotFound(err) {
		namespace = nameOnly(request.Namespace)
	} else if err != nil {
		// The namespace may ask for a proxy or for a strict policy, so a guess is not safe.
		return admission.Response{Failure: fmt.Errorf("reading namespace %s: %w", request.Namespace, err)}
	}
	result, err := sidecar.injector.Inject(inject.Request{Pod: request.Object, Namespace: namespace})
	if err != nil {
		// The API server's own validation comes next, and says best what is wrong with such a pod.
		return admission.Response{Warnings: []string{"linkerd: no proxy was added: " + err.Error()}}
	}
	if hidden && result.Skip == inject.NotSkipped {
		result.Warnings = append(result.Warnings, "the injector may not read this namespace, so the namespace's settings are not applied; run: linkerd check setup")
	}
	if err := w.mutate(&result, request.Object, sidecar.ignore, namespace.Labels); err != nil {
		return admission.Response{Failure: fmt.Errorf("applying the PodMutations: %w", err)}
	}
	return admission.Response{Patch: result.Patch.JSON(), Warnings: w.report(request, &result)}
}

func nameOnly(namespace string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: namespace, Labels: map[string]string{corev1.LabelMetadataName: namespace}}
}

// outOfScope answers for a pod that arrives while the webhook configuration and the record of the scope disagree,
// as they do for a moment when a scope widens. The failure policy then refuses a pod that must not start without a proxy.
func (w *webhook) outOfScope(request *admission.Request) admission.Response {
	return admission.Response{Failure: fmt.Errorf("namespace %s is outside the scope of the control plane in %s; if this lasts, run: linkerd check setup -l %[2]s",
		request.Namespace, w.namespace)}
}

// mutate extends result with the PodMutations, which see the pod with its sidecar.
func (w *webhook) mutate(result *inject.Result, pod []byte, ignore podmutation.Ignore, namespaceLabels map[string]string) error {
	mutations, _ := w.mutations.Get()
	if len(mutations) == 0 {
		return nil
	}
	pod, err := result.Patch.Apply(pod)
	if err != nil || ignore.Matches(pod) {
		return err
	}
	mutated, err := podmutation.Apply(mutations, pod, namespaceLabels)
	result.Patch, result.Warnings = append(result.Patch, mutated.Patch...), append(result.Warnings, mutated.Warnings...)
	return err
}

// report returns the warnings, and records them as an Event too: nobody sees those of a pod that a controller creates.
func (w *webhook) report(request *admission.Request, result *inject.Result) []string {
	var messages []string
	reason := reasonWarning
	if result.Refused() {
		reason, messages = reasonSkipped, []string{"no proxy was added: " + result.Reason}
	}
	for _, problem := range result.Problems {
		messages = append(messages, problem.String())
	}
	messages = append(messages, result.Warnings...)
	if !request.DryRun {
		w.pods.WithLabelValues(cmp.Or(string(result.Skip), "injected")).Inc()
		if len(messages) > 0 {
			w.record(subjectOf(request), reason, strings.Join(messages, "\n"))
		}
	}
	for i := range messages {
		messages[i] = "linkerd: " + messages[i]
	}
	return messages
}

// subjectOf returns the pod's controller if it has one: the pod itself has no UID yet, and often no name.
func subjectOf(request *admission.Request) corev1.ObjectReference {
	meta := metadataOf(request)
	if owner := metav1.GetControllerOfNoCopy(meta); owner != nil {
		return corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: request.Namespace, Name: owner.Name, UID: owner.UID}
	}
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: request.Namespace, Name: cmp.Or(meta.Name, meta.GenerateName)}
}

// metadataOf serves the rare paths; it is empty for an object that cannot be read.
func metadataOf(request *admission.Request) *metav1.ObjectMeta {
	var object metav1.PartialObjectMetadata
	if json.Unmarshal(request.Object, &object) != nil {
		return &metav1.ObjectMeta{}
	}
	return &object.ObjectMeta
}

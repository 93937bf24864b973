package podmutation

import (
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/pkg/inject"
)

// A Result is what mutations do to one pod.
type Result struct {
	// Pod is the mutated pod's JSON.
	Pod []byte
	// Patch turns the given pod into Pod.
	Patch inject.Patch
	// Warnings name the places where mutations conflict.
	Warnings []string
}

// Apply merges, in order, the mutations whose selectors match into the JSON of a pod or a pod template.
// It leaves a static pod's mirror alone: the kubelet would not run the change, and the API server refuses many.
func Apply(mutations []*Mutation, pod []byte, namespaceLabels map[string]string) (Result, error) {
	if len(mutations) == 0 {
		return Result{Pod: pod}, nil
	}
	before, err := decodeObject(pod)
	if err != nil {
		return Result{}, fmt.Errorf("the pod is %w", err)
	}
	if _, mirror := child(child(before, "metadata"), "annotations")[corev1.MirrorPodAnnotationKey]; mirror {
		return Result{Pod: pod}, nil
	}
	after, m := clone(before), &merger{}
	for i, mutation := range mutations {
		if !mutation.namespaces.Matches(labels.Set(namespaceLabels)) || !mutation.pods.Matches(labelsOf(after)) {
			continue
		}
		m.strategy, m.current = mutation.strategy, "#"+strconv.Itoa(i+1)
		if mutation.Name != "" {
			m.current += " (" + mutation.Name + ")"
		}
		m.mergeObject(after, mutation.template, "", "")
	}
	m.keepMeshWorking(child(before, "spec"), child(after, "spec"))
	d := &differ{}
	d.compare("", before, after)
	if d.err == nil && len(d.patch) > 0 {
		pod, d.err = json.Marshal(after)
	}
	return Result{Pod: pod, Patch: d.patch, Warnings: m.warnings}, d.err
}

func labelsOf(pod object) labels.Set {
	set := labels.Set{}
	for key, value := range child(child(pod, "metadata"), "labels") {
		set[key], _ = value.(string)
	}
	return set
}

// Ignore lists the pods that mutations leave alone.
type Ignore struct {
	WithHostNetwork bool `json:"withHostNetwork"`
	// WithAnnotation ignores a pod that has any of these.
	WithAnnotation map[string]string `json:"withAnnotation"`
	// WithoutAnnotation ignores a pod that lacks any of these.
	WithoutAnnotation map[string]string `json:"withoutAnnotation"`
}

// Matches reports whether the pod, given as JSON, is to be left alone. What is no pod does not match, and fails in [Apply].
func (i Ignore) Matches(pod []byte) bool {
	if !i.WithHostNetwork && len(i.WithAnnotation) == 0 && len(i.WithoutAnnotation) == 0 {
		return false
	}
	var view struct {
		Metadata struct {
			Annotations labels.Set `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			HostNetwork bool `json:"hostNetwork"`
		} `json:"spec"`
	}
	if kjson.UnmarshalCaseSensitivePreserveInts(pod, &view) != nil {
		return false
	}
	count := func(wanted map[string]string) (present int) {
		for key, value := range wanted {
			if actual, ok := view.Metadata.Annotations[key]; ok && actual == value {
				present++
			}
		}
		return present
	}
	return i.WithHostNetwork && view.Spec.HostNetwork || count(i.WithAnnotation) > 0 || count(i.WithoutAnnotation) < len(i.WithoutAnnotation)
}

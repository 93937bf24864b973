package inject

import (
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
)

// A Place is a kind of metadata that may hold annotations.
type Place int

// The places.
const (
	// OnPod is a pod or a pod template.
	OnPod Place = iota
	OnNamespace
	// OnWorkload is the top-level metadata of an object that has a pod template, where no setting has an effect.
	OnWorkload
	OnService
)

// A Problem is an annotation or a label that does not do what its author meant.
type Problem struct {
	Key   string
	Place Place
	// Message gives the cause and what is accepted.
	Message string
	// Advisory says that the setting is used all the same, or does no harm.
	Advisory bool
}

// String returns the problem on one line.
func (p Problem) String() string {
	if p.Place == OnNamespace {
		return p.Key + " on the namespace: " + p.Message
	}
	return p.Key + ": " + p.Message
}

// CheckMetadata finds the unknown, invalid and misplaced settings of one object. allowedEnv is [Proxy.AllowedEnv].
// Conflicts with another object or with the install are found only by [Injector.Inject].
func CheckMetadata(meta metav1.ObjectMeta, place Place, allowedEnv []string) []Problem {
	s := settings{config: &Config{Proxy: Proxy{AllowedEnv: allowedEnv}}, place: place}.fork()
	switch place {
	case OnPod, OnNamespace:
		for _, values := range []map[string]string{meta.Annotations, meta.Labels} {
			if value, ok := values[names.Inject]; ok {
				if err := injectValue.check(value); err != nil {
					s.report(names.Inject, err)
				}
			}
		}
		// Unset ports must not look like a clash.
		s.ports = Ports{Inbound: -1, Outbound: -2, Control: -3, Admin: -4}
		s.read(meta.Annotations, place)
		s.reconcile()
		s.checkLabels(meta.Labels, place)
	case OnWorkload, OnService:
		s.checkMisplaced(meta)
	}
	return s.problems
}

func (s *settings) checkLabels(labels map[string]string, place Place) {
	s.place = place
	keys := settingKeys(labels)
	for _, key := range keys[:min(len(keys), maxSettings)] {
		if key != labelAdmissionWebhooks || place != OnNamespace {
			s.report(key, errors.New("has no effect as a label; move it to metadata.annotations"))
		}
	}
}

func (s *settings) checkMisplaced(meta metav1.ObjectMeta) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(meta.Annotations)), maps.Keys(meta.Labels))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		value, annotated := meta.Annotations[key]
		switch {
		case key != names.Inject && !isSetting(key):
		case s.place == OnService && key == AnnotationOpaquePorts && annotated:
			if err := namedPortList.check(value); err != nil {
				s.report(key, err)
			}
		case s.place == OnService:
			s.report(key, errors.New("has no effect on a Service; move it to the pod template's annotations"))
		default:
			s.report(key, errors.New("has no effect in the workload's own metadata; "+
				"move it to spec.template.metadata.annotations (under spec.jobTemplate in a CronJob)"))
		}
	}
}

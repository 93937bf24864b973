package catalog

import (
	"cmp"
	"hash/maphash"
	"maps"
	"reflect"
	"slices"

	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/meshpod"
)

// templatesTopic changes when a namespace gains or loses a template.
type templatesTopic string

// A template stands for the meshed pods of one workload that policy cannot tell apart, such as those of a ReplicaSet.
type template struct {
	// pod is the first that had the template, and may have gone since.
	pod      *meshpod.Pod
	replicas int
}

func (t *template) fits(pod *meshpod.Pod) bool {
	return t.pod.OwnerKind == pod.OwnerKind && t.pod.OwnerName == pod.OwnerName && maps.Equal(t.pod.Labels, pod.Labels) &&
		reflect.DeepEqual(t.pod.Proxy, pod.Proxy) && reflect.DeepEqual(&t.pod.Opaque, &pod.Opaque)
}

func (s *shard) templateHash(pod *meshpod.Pod) uint64 {
	sum := maphash.String(s.seed, pod.OwnerName)
	for key, value := range pod.Labels {
		sum += maphash.Comparable(s.seed, [2]string{key, value})
	}
	return sum
}

// templateOf returns a pod's hash, and its template if it has one yet.
func (s *shard) templateOf(pod *meshpod.Pod) (uint64, *template) {
	hash := s.templateHash(pod)
	for _, t := range s.templates[pod.Namespace][hash] {
		if t.fits(pod) {
			return hash, t
		}
	}
	return hash, nil
}

// followTemplates counts a pod's new record before it discounts the old one, so that a template outlasts a change to its only pod.
func (s *shard) followTemplates() {
	s.seed = maphash.MakeSeed()
	s.pods.Observe(func(_ Key, old, current *meshpod.Pod) {
		if current.Meshed() {
			s.addReplica(current)
		}
		if old.Meshed() {
			s.removeReplica(old)
		}
	})
}

func (s *shard) addReplica(pod *meshpod.Pod) {
	hash, t := s.templateOf(pod)
	if t != nil {
		t.replicas++
		// No reader has seen the record yet. Its own equal copies would take more memory than all the rest of it.
		pod.Labels, pod.Proxy, pod.Opaque = t.pod.Labels, t.pod.Proxy, t.pod.Opaque
		return
	}
	if s.templates[pod.Namespace] == nil {
		s.templates[pod.Namespace] = map[uint64][]*template{}
	}
	templates := s.templates[pod.Namespace]
	templates[hash] = append(templates[hash], &template{pod: pod, replicas: 1})
	s.options.Hub.Changed(feed.TopicOf(templatesTopic(pod.Namespace)))
}

func (s *shard) removeReplica(pod *meshpod.Pod) {
	hash, t := s.templateOf(pod)
	if t.replicas--; t.replicas > 0 {
		return
	}
	templates := s.templates[pod.Namespace]
	if templates[hash] = slices.DeleteFunc(templates[hash], func(other *template) bool { return other == t }); len(templates[hash]) == 0 {
		delete(templates, hash)
	}
	if len(templates) == 0 {
		delete(s.templates, pod.Namespace)
	}
	s.options.Hub.Changed(feed.TopicOf(templatesTopic(pod.Namespace)))
}

// Template returns the pod that stands for a meshed pod of this view among the PodTemplates. That is the same for as long as the pod's own
// record is, so it records no dependency.
func (v View) Template(pod *meshpod.Pod) *meshpod.Pod {
	_, t := v.shard(pod.Namespace).templateOf(pod)
	return t.pod
}

// PodTemplates returns one pod for each set of a namespace's meshed pods that have the same owner, labels, ports and proxy settings.
// Only those fields are current. They are in order of owner, and an answer that reads them hears nothing of replicas that come and go.
func (v View) PodTemplates(namespace string) (pods []*meshpod.Pod) {
	s := v.shard(namespace)
	if s == nil {
		return nil
	}
	v.tracker.Depend(feed.TopicOf(templatesTopic(namespace)))
	for _, templates := range s.templates[namespace] {
		for _, t := range templates {
			pods = append(pods, t.pod)
		}
	}
	slices.SortFunc(pods, func(a, b *meshpod.Pod) int {
		return cmp.Or(cmp.Compare(a.OwnerName, b.OwnerName), cmp.Compare(a.OwnerKind, b.OwnerKind), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

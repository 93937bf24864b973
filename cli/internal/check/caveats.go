package check

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/pkg/inject"
)

// podSpecsSuit names what in a pod's spec cannot work, or works differently, beside a proxy.
func (s *subject) podSpecsSuit(ctx context.Context) error {
	plane, err := s.meshedOrSkip()
	if err != nil {
		return err
	}
	// A user who may not read the install's policy is left with the one that each pod started with.
	var policy string
	if mesh, err := s.mesh(); err == nil {
		policy = mesh.Proxy.DefaultInboundPolicy
	} else if stored.Unread(err) != nil {
		return err
	}
	// A pod that cannot work is seldom ready, so those workloads are sampled apart from the rest.
	unready, _, err := s.unreadyPods(plane)
	suspect := map[workload]bool{}
	for _, pod := range unready {
		suspect[workloadOf(*pod)] = true
	}
	groups := byWorkload(plane.meshed)
	examined := slices.Concat(
		spread(slices.DeleteFunc(slices.Clone(groups), func(g podGroup) bool { return !suspect[g.workload] }), maxExamined),
		spread(slices.DeleteFunc(slices.Clone(groups), func(g podGroup) bool { return suspect[g.workload] }), maxExamined))
	return all(plane.unread, err, sampled(len(examined), len(groups), "meshed workloads"), each(examined, func(g podGroup) error {
		return s.examine(ctx, g.newest(), func(pod *corev1.Pod) error {
			var problems []error
			for _, caveat := range inject.Caveats(pod, policy) {
				problem := warnf
				if caveat.Fatal {
					problem = failf
				}
				problems = append(problems, problem("%s: %s", g, caveat.Message).fixedBy(g.editSpec()))
			}
			return all(problems...)
		})
	}))
}

// editSpec returns the command that changes the spec of a workload's pods. That of a Pod or a Job cannot change in place.
func (w workload) editSpec() string {
	if w.kind == "Pod" || w.kind == "Job" {
		return "kubectl replace --force -n " + w.namespace + " -f CORRECTED_MANIFEST"
	}
	return w.kubectl("edit")
}

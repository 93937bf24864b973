package dataplane

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/access"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/lookup"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/pkg/inject"
)

// policyApplies reports what destination writes into the status of policy objects, which need not have been written yet.
// It adds the callers that do not exist, which destination cannot know.
func policyApplies(ctx context.Context, s *snapshot.Snapshot) error {
	index := s.Policy()
	return finding.All(index.Unread, finding.Each(index.InUse, func(namespace string) error {
		var pods []*meshpod.Pod
		if index.HasServers(namespace) {
			listed, err := s.ListPods(ctx, namespace, metav1.ListOptions{LabelSelector: s.MeshedSelector(), FieldSelector: workload.Unfinished})
			if err != nil {
				return err
			}
			for i := range listed {
				if pod := meshpod.Read(&listed[i], index.Settings.Defaults); pod.Meshed() {
					pods = append(pods, pod)
				}
			}
		}
		var problems []error
		for _, found := range index.Of(namespace).Review(namespace, pods) {
			problems = append(problems, policyProblem(found))
		}
		return finding.All(append(problems, finding.Each(index.Of(namespace).Objects(kinds.NetworkAuthentication, namespace), reviewed))...)
	}), callersExist(ctx, s))
}

func policyProblem(found authz.Finding) error {
	problem, object := finding.Warnf, found.Object
	if failsCalls(found) {
		problem = finding.Failf
	}
	// Deleting a Server or a route could open a port, so the fix is always to edit.
	return problem("%s %s: %s", kinds.Get(object.Kind).Name, object.NamespacedName, found.Message).
		FixedBy(remedy.On("edit", string(object.Kind), object.Namespace, object.Name))
}

// callersExist warns of the ServiceAccounts and namespaces that policy names and that do not exist.
// It is usual to admit a caller from another team's namespace, so one that the user may not read gets only a note.
func callersExist(ctx context.Context, s *snapshot.Snapshot) error {
	index := s.Policy()
	var objects []*kinds.Object
	for _, namespace := range index.InUse {
		for _, kind := range authz.Kinds() {
			objects = append(objects, index.Of(namespace).Objects(kind, namespace)...)
		}
	}
	if len(objects) == 0 {
		return nil
	}
	findings, survey, err := index.Settings.MissingCallers(ctx, s.Client.Metadata, objects, index.Of(metav1.NamespaceAll) != nil)
	if err != nil {
		return err
	}
	var problems []error
	for _, found := range findings {
		problems = append(problems, policyProblem(found))
	}
	if len(survey.Forbidden) > 0 {
		problems = append(problems, finding.Notef("the names of callers were not checked in the namespaces that you may not read: %s",
			finding.FirstFew(survey.Forbidden)))
	}
	if len(survey.Skipped) > 0 {
		problems = append(problems, finding.Notef("the names of callers were checked in %d namespaces, and not in %s; -n narrows the check",
			lookup.MaxNamespaces, finding.FirstFew(survey.Skipped)))
	}
	return finding.All(problems...)
}

// reviewed warns of generated networks that nobody has looked at, since they can make a Server that says deny admit everyone.
func reviewed(object *kinds.Object) error {
	if object.Labels[policy.LabelReview] == "" {
		return nil
	}
	return finding.Warnf("NetworkAuthentication %s was generated for callers with no proxy, and admits everyone in its networks; "+
		"narrow them, and remove the label %s", object.NamespacedName, policy.LabelReview).
		FixedBy(remedy.On("edit", string(object.Kind), object.Namespace, object.Name))
}

// failsCalls reports whether a finding means that calls fail which the object was written to admit.
func failsCalls(found authz.Finding) bool {
	switch {
	case found.Object.Kind == kinds.RateLimit:
		return false
	case found.Reason == authz.ReasonUnresolvedRef || found.Reason == authz.ReasonProbeRefused:
		return true
	}
	return found.Object.Err() != nil || found.Object.Kind == kinds.Server && found.Rejected && found.Reason != authz.ReasonInvalid
}

// policyReadable finds policy that destination does not enforce, or enforces by refusing everything, because it may not read it.
func policyReadable(ctx context.Context, s *snapshot.Snapshot) error {
	index := s.Policy()
	if len(index.InUse) == 0 {
		return finding.All(index.Unread, finding.Skipf("no namespace has authorization policy"))
	}
	var problems []error
	replicas, _ := s.Replicas()
	for _, replica := range replicas {
		if failing, _ := replica.FailingWatches(); len(failing) > 0 {
			problems = append(problems, finding.Failf("%s cannot watch %s, so policy does not take effect as it is written",
				replica, finding.FirstFew(failing)).FixedBy(s.RepairBoth()...).Retried(finding.RetryBriefly))
		}
	}
	examined := spread(index.InUse, maxExamined)
	return finding.All(index.Unread, finding.All(problems...), sampled(len(examined), len(index.InUse), "namespaces with policy"),
		finding.Each(examined, func(namespace string) error { return destinationMayList(ctx, s, namespace) }))
}

// destinationMayList uses the review that is local to a namespace, which that namespace's owner may ask for too.
func destinationMayList(ctx context.Context, s *snapshot.Snapshot, namespace string) error {
	current := s.Policy().Of(namespace)
	var refused []string
	for _, id := range authz.Kinds() {
		resource, served := current.Served[id]
		// A port that has a Server is closed unless every kind of route can be read.
		isRoute := slices.Contains([]string{"HTTPRoute", "GRPCRoute"}, kinds.Get(id).Name)
		matters := slices.ContainsFunc(current.Objects(id, namespace), snapshot.ForMesh) || isRoute && s.Policy().HasServers(namespace)
		if !served || !matters {
			continue
		}
		review, err := s.Client.AuthorizationV1().LocalSubjectAccessReviews(namespace).Create(ctx, &authorizationv1.LocalSubjectAccessReview{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
			Spec: access.Review(s.Namespace, names.Workload(names.Destination),
				access.Permission{Namespace: namespace, Verb: "list", Group: resource.Group, Resource: resource.Resource}),
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if !review.Status.Allowed {
			refused = append(refused, string(id))
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return finding.Failf("%s may not list %s in namespace %s, so the policy there does not take effect as it is written",
		names.Workload(names.Destination), finding.FirstFew(refused), namespace).FixedBy(s.RepairBoth()...).Retried(finding.RetryBriefly)
}

// noneUnenforced finds objects of the kinds that upstream's CRDs add to the policy group, and that this mesh does not act on.
func noneUnenforced(ctx context.Context, s *snapshot.Snapshot) error {
	var group metav1.APIGroup
	if err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis", policy.Group).Do(ctx).Into(&group); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	var problems []error
	seen := map[string]bool{}
	for _, version := range group.Versions {
		resources, err := s.Resources(ctx, policy.Group, version.Version)
		problems = append(problems, err)
		for _, resource := range resources {
			if _, known := kinds.Find(policy.Group, resource.Kind); known || seen[resource.Name] || !slices.Contains(resource.Verbs, "list") {
				continue
			}
			seen[resource.Name] = true
			where := schema.GroupVersionResource{Group: policy.Group, Version: version.Version, Resource: resource.Name}
			problems = append(problems, unenforced(ctx, s, where, resource.Kind))
		}
	}
	return finding.All(problems...)
}

func unenforced(ctx context.Context, s *snapshot.Snapshot, resource schema.GroupVersionResource, kind string) error {
	stored, unread := s.MetadataInScope(ctx, resource, metav1.ListOptions{})
	problems := []error{unread}
	for _, object := range stored {
		if s.Covers(object.Namespace) {
			problems = append(problems, finding.Warnf("%s %s/%s has no effect, because this mesh does not enforce that kind", kind, object.Namespace, object.Name).
				FixedBy(remedy.On("describe", resource.GroupResource().String(), object.Namespace, object.Name)))
		}
	}
	return finding.All(problems...)
}

// servicesReachable finds a Service that leads to a port which nobody may call, because it is denied by default and has no Server.
func servicesReachable(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	index := s.Policy()
	services, unread := s.Services()
	suspects := slices.DeleteFunc(snapshot.ByWorkload(plane.Meshed), func(g snapshot.PodGroup) bool {
		pod := g.Newest()
		if index.Of(g.Namespace) == nil || startsWith(index.Settings, pod) != "deny" && index.Settings.Assumed == "" {
			return true
		}
		return !slices.ContainsFunc(services, func(service corev1.Service) bool {
			return service.Namespace == g.Namespace && len(service.Spec.Selector) > 0 &&
				labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		})
	})
	examined := spread(suspects, maxExamined)
	return finding.All(plane.Unread, index.Unread, unread, sampled(len(examined), len(suspects), "workloads that may deny by default"),
		finding.Each(examined, func(g snapshot.PodGroup) error {
			return examine(ctx, s, g.Newest(), func(pod *corev1.Pod) error { return closedPorts(s, g, pod, services) })
		}))
}

// startsWith returns a pod's default inbound policy, as far as its metadata tells.
func startsWith(settings *policies.Settings, pod *metav1.ObjectMeta) string {
	return cmp.Or(pod.Annotations[inject.AnnotationDefaultInboundPolicy], settings.Mesh.Proxy.DefaultInboundPolicy)
}

func closedPorts(s *snapshot.Snapshot, g snapshot.PodGroup, full *corev1.Pod, services []corev1.Service) error {
	current := s.Policy().Of(full.Namespace)
	pod := meshpod.Read(full, current.Settings.Defaults)
	if !pod.Meshed() {
		return nil
	}
	var problems []error
	for i := range services {
		for _, port := range services[i].Spec.Ports {
			number, leads := policies.TargetPort(&services[i], port, pod)
			if !leads || pod.Proxy.Skipped.Contains(int32(number)) {
				continue
			}
			governor := current.Inbound(authz.Port{Pod: pod, Number: number}).GetLabels()
			if governor["kind"] == "default" && governor["name"] == "deny" {
				problems = append(problems, finding.Warnf("nobody may call port %d of %s, to which Service %s leads: its default policy is deny, "+
					"and no Server selects it", number, g, services[i].Name).FixedBy(explain(s, full, number, "--from", "CALLER")))
			}
		}
	}
	return finding.All(problems...)
}

// explain returns the command that says why a call to a pod is refused, and prints the policy that would allow it.
func explain(s *snapshot.Snapshot, pod *corev1.Pod, port uint16, call ...string) remedy.Command {
	return remedy.Linkerd("authz", "explain", "-l", s.Namespace, "-n", pod.Namespace).
		With("--to", "pod/"+pod.Name, "--port", strconv.Itoa(int(port))).With(call...)
}

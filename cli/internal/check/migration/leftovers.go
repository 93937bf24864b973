package migration

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// Our injectors sign a pod with a version number, and upstream's with a channel, such as edge-26.8.3.
var upstreamCreator = regexp.MustCompile(`^linkerd/\S+ [a-z]+-`)

// leftovers lists what the last step kept, and when each can go.
func leftovers(ctx context.Context, s *snapshot.Snapshot) error {
	if state, err := move.Read(ctx, s, s.Namespace); err != nil || state.Phase != move.Finished {
		return rule.ErrNotApplicable // Other checks report an error.
	}
	plane := s.DataPlane()
	old := slices.DeleteFunc(slices.Clone(plane.Meshed), func(pod *metav1.ObjectMeta) bool {
		return !upstreamCreator.MatchString(pod.Annotations["linkerd.io/created-by"])
	})
	// A user who sees only some of the pods must not be told that none needs the Services.
	seesAll := plane.Unread == nil && s.DataPlaneNamespace == ""
	if found := finding.All(stableProxies(s, old), services(ctx, s, old, seesAll), records(ctx, s), podSecurity(ctx, s)); found != nil {
		return found
	}
	return rule.ErrNotApplicable
}

func stableProxies(s *snapshot.Snapshot, old []*metav1.ObjectMeta) error {
	stable := slices.DeleteFunc(slices.Clone(old), func(pod *metav1.ObjectMeta) bool {
		return !strings.HasPrefix(pod.Annotations["linkerd.io/proxy-version"], "stable-2.")
	})
	return finding.Each(snapshot.ByWorkload(stable), func(g snapshot.PodGroup) error {
		return finding.Warnf("%s has the proxy of stable-2.14, which enforces no rate limit, retry annotation, TCPRoute or TLSRoute, "+
			"and no EgressNetwork on traffic other than HTTP", g).FixedBy(s.Reinject(g))
	})
}

func services(ctx context.Context, s *snapshot.Snapshot, old []*metav1.ObjectMeta, seesAll bool) error {
	var owners []string
	for _, g := range snapshot.ByWorkload(old) {
		owners = append(owners, g.String())
	}
	return finding.Each([]string{move.PolicyService, "linkerd-dst"}, func(name string) error {
		selected, err := move.Service{Name: name}.Selected(ctx, s, s.Namespace)
		switch needed := len(old) > 0 && name == move.PolicyService; {
		case needed && (apierrors.IsNotFound(err) || err == nil && selected != names.Destination):
			fix := []remedy.Command{remedy.On("delete --ignore-not-found", "Service", s.Namespace, name),
				remedy.On("expose", "deployment", s.Namespace, names.Workload(names.Destination)).
					With("--name", name, "--cluster-ip", "None", "--port", "8090", "--labels", names.LabelNamespace+"="+s.Namespace)}
			return finding.Failf("Service %s/%s does not lead to %s, so the proxies that upstream injected get no policy: %s",
				s.Namespace, name, names.Workload(names.Destination), finding.FirstFew(owners)).FixedBy(fix...)
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		case len(old) > 0:
			return finding.Notef("Service %s/%s can go once no pod that upstream injected is left; there are %d, of %s",
				s.Namespace, name, len(old), finding.FirstFew(owners))
		case !seesAll:
			return finding.Notef("Service %s/%s can go once no pod that upstream injected is left in any namespace", s.Namespace, name)
		}
		return finding.Warnf("Service %s/%s can go now, unless a manifest that you may apply later holds a proxy from upstream's 'inject --manual'",
			s.Namespace, name).FixedBy(remedy.On("delete", "Service", s.Namespace, name))
	})
}

// records finds what upstream's tools knew the install by. They are kept only because they may hold the one copy of some value.
func records(ctx context.Context, s *snapshot.Snapshot) error {
	const advice = "can go now; it may hold a copy of the issuer's key, so store it safely if you want to keep it"
	problems := []error{finding.Each([]string{"Secret", "ConfigMap"}, func(kind string) error {
		retired, err := s.ListMetadata(ctx, corev1.SchemeGroupVersion.WithResource(strings.ToLower(kind)+"s"), metav1.NamespaceAll,
			metav1.ListOptions{LabelSelector: "owner=" + move.RetiredOwner})
		return finding.All(err, finding.Each(retired, func(record metav1.ObjectMeta) error {
			return finding.Warnf("%s %s/%s, a record of upstream's Helm release, %s", kind, record.Namespace, record.Name, advice).
				FixedBy(remedy.On("delete", kind, record.Namespace, record.Name))
		}))
	})}
	const overrides = "linkerd-config-overrides"
	switch _, err := s.Get(ctx, snapshot.CoreObject("Secret", s.Namespace, overrides)); {
	case err == nil:
		problems = append(problems, finding.Warnf("Secret %s/%s, the record of upstream's CLI, %s", s.Namespace, overrides, advice).
			FixedBy(remedy.On("delete", "Secret", s.Namespace, overrides)))
	case !apierrors.IsNotFound(err):
		problems = append(problems, err)
	}
	return finding.All(problems...)
}

func podSecurity(ctx context.Context, s *snapshot.Snapshot) error {
	const level, theirs = "pod-security.kubernetes.io/enforce", "linkerd.io/is-control-plane"
	namespace, err := s.Get(ctx, snapshot.CoreObject("Namespace", "", s.Namespace))
	if err != nil || namespace.GetLabels()[theirs] == "" || namespace.GetLabels()[level] != "privileged" {
		return err
	}
	pods, err := s.PlanePods()
	if err != nil || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Labels[names.LabelComponent] == "" || pod.Spec.HostNetwork }) {
		return err // Those pods may need the level.
	}
	return finding.Warnf("the Pod Security level privileged of namespace %s can go now, as only upstream's pods needed it", s.Namespace).
		FixedBy(remedy.On("label --overwrite", "Namespace", "", s.Namespace).With(level+"=restricted", theirs+"-"))
}

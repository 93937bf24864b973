package dataplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

const proxyEnvPrefix = "LINKERD2_PROXY_"

// An injection is what the install does to a new pod.
type injection struct {
	injector  *inject.Injector
	mutations []*podmutation.Mutation
	ignore    podmutation.Ignore
}

func readInjection(ctx context.Context, s *snapshot.Snapshot) (*injection, error) {
	mesh, err := s.Mesh()
	if err != nil {
		return nil, finding.SkipIfMissing(err)
	}
	roots, err := stored.ConfigMap(ctx, s, s.Namespace, names.TrustRootsConfigMap)
	if err != nil {
		return nil, finding.SkipIfMissing(err)
	}
	config := mesh.Config
	config.TrustAnchors = roots.Data[names.TrustRootsKey]
	in := &injection{ignore: podmutation.Ignore(mesh.IgnorePod)}
	if in.injector, err = inject.New(config); err != nil {
		return nil, finding.Skipf("%v", err)
	}
	mutations, err := stored.ConfigMap(ctx, s, s.Namespace, names.PodMutationsConfigMap)
	if stored.Absent(err) {
		return in, nil
	}
	if err != nil {
		return nil, err
	}
	if in.mutations, err = podmutation.ParseConfigMap(mutations); err != nil {
		return nil, finding.Skipf("%v", err)
	}
	return in, nil
}

// again returns a meshed pod as it would be if it were injected now, or nil if it would get no proxy.
func (in *injection) again(pod *corev1.Pod, namespace metav1.ObjectMeta) (*corev1.Pod, error) {
	text, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	undo, err := inject.Remove(text)
	if err == nil {
		text, err = undo.Apply(text)
	}
	if err != nil {
		return nil, err
	}
	request := inject.Request{Pod: text, Namespace: namespace, Manual: true}
	if mode, asked := pod.Annotations[names.Inject]; asked {
		request.Annotations = map[string]string{names.Inject: mode}
	}
	result, err := in.injector.Inject(request)
	if err != nil || result.Skip != inject.NotSkipped {
		return nil, err
	}
	if text, err = result.Patch.Apply(text); err != nil {
		return nil, err
	}
	if !in.ignore.Matches(text) {
		mutated, err := podmutation.Apply(in.mutations, text, namespace.Labels)
		if err != nil {
			return nil, err
		}
		text = mutated.Pod
	}
	fresh := &corev1.Pod{}
	return fresh, json.Unmarshal(text, fresh)
}

// outdated names what injecting a pod again would change.
func (in *injection) outdated(pod *corev1.Pod, namespace metav1.ObjectMeta) ([]string, error) {
	changes, err := in.changes(pod, namespace)
	flagged := remedy.KeepFlags(pod, namespace.Annotations)
	if len(changes) == 0 || flagged == pod {
		return changes, err
	}
	// An annotation that a manual injection added may have been one of its flags, so only what differs either way counts.
	withFlags, err := in.changes(flagged, namespace)
	return slices.DeleteFunc(changes, func(change string) bool { return !slices.Contains(withFlags, change) }), err
}

func (in *injection) changes(pod *corev1.Pod, namespace metav1.ObjectMeta) ([]string, error) {
	fresh, err := in.again(pod, namespace)
	if fresh == nil || err != nil {
		return nil, err
	}
	return sidecarChanges(pod, fresh), nil
}

// proxySettings finds the proxies that started before their settings changed, in the install or on their namespace.
func proxySettings(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	st, err := s.RenderedStage(names.StageControlPlane)
	if err = cmp.Or(err, st.OtherRelease()); err != nil {
		return finding.SkipIfMissing(err)
	}
	in, err := readInjection(ctx, s)
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(snapshot.ByWorkload(plane.Meshed), func(g snapshot.PodGroup) bool {
		_, known := plane.Namespaces[g.Namespace]
		// A Job's next pod gets the new settings by itself.
		return !known || !s.Covers(g.Namespace) || g.Kind == "Job" && !remedy.InjectedManually(g.Pods[0])
	})
	slices.SortStableFunc(groups, func(a, b snapshot.PodGroup) int { return snapshot.ByAge(a.Oldest(), b.Oldest()) })
	compare := func(g snapshot.PodGroup) error {
		return examine(ctx, s, g.Oldest(), func(pod *corev1.Pod) error {
			changes, err := in.outdated(pod, plane.Namespaces[g.Namespace])
			if err != nil {
				return finding.Unverifiedf("pod %s/%s cannot be injected again: %v", pod.Namespace, pod.Name, err)
			}
			if len(changes) == 0 {
				return nil
			}
			return finding.Warnf("%s runs with old proxy settings: %s", g, finding.FirstFew(changes)).
				FixedBy(trust.IssuerFixOr(ctx, s, s.Reinject(g))...)
		})
	}
	// A change to the install shows in the oldest pods if in any, so only then is every workload worth fetching.
	examined := min(len(groups), maxExamined)
	found := finding.Each(groups[:examined], compare)
	if found == nil {
		return finding.All(plane.Unread, sampled(examined, len(groups), "meshed workloads, those with the oldest pods"))
	}
	return finding.All(plane.Unread, found, finding.Each(groups[examined:], compare))
}

// sidecarChanges names the differences between the containers that injection gave live and would give fresh.
// It never shows a value, which may be a token.
func sidecarChanges(live, fresh *corev1.Pod) (changes []string) {
	containers := func(pod *corev1.Pod) []corev1.Container {
		return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	}
	running := containers(live)
	for _, want := range containers(fresh) {
		if !cluster.IsInjected(want.Name) {
			continue
		}
		i := slices.IndexFunc(running, func(c corev1.Container) bool { return c.Name == want.Name })
		if i < 0 {
			changes = append(changes, "container "+want.Name)
			continue
		}
		has := running[i]
		changes = append(changes, envChanges(has.Env, want.Env)...)
		_, resized := live.Annotations["vpaUpdates"] // a VerticalPodAutoscaler has the last word
		for _, field := range []struct {
			name string
			same bool
		}{
			{"image", imageName(has.Image) == imageName(want.Image)},
			{"arguments", slices.Equal(has.Args, want.Args)},
			{"user", has.SecurityContext != nil &&
				equality.Semantic.DeepDerivative(want.SecurityContext.RunAsUser, has.SecurityContext.RunAsUser)},
			{"start and stop", (has.RestartPolicy == nil) == (want.RestartPolicy == nil) &&
				(has.StartupProbe == nil) == (want.StartupProbe == nil) && hasHook(has) == hasHook(want) &&
				equality.Semantic.DeepDerivative(want.Lifecycle, has.Lifecycle)},
			// A LimitRange may have added more.
			{"resources", resized || equality.Semantic.DeepDerivative(want.Resources, has.Resources)},
		} {
			if !field.same {
				changes = append(changes, fmt.Sprintf("the %s of %s", field.name, want.Name))
			}
		}
	}
	return changes
}

func hasHook(c corev1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PostStart != nil }

// imageName leaves out the registry, which a mirror's webhook rewrites, and the tag, which data-plane-version compares.
func imageName(image string) string {
	name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(image), "@", ":"), ":")
	return name
}

func envChanges(has, want []corev1.EnvVar) (changes []string) {
	named := func(list []corev1.EnvVar, name string) int {
		return slices.IndexFunc(list, func(variable corev1.EnvVar) bool { return variable.Name == name })
	}
	for _, variable := range want {
		// The API server fills in the defaults of a valueFrom.
		i := named(has, variable.Name)
		if i < 0 || has[i].Value != variable.Value || !equality.Semantic.DeepDerivative(variable.ValueFrom, has[i].ValueFrom) {
			changes = append(changes, variable.Name)
		}
	}
	for _, variable := range has {
		// Other webhooks add variables of their own to every container.
		if named(want, variable.Name) < 0 && strings.HasPrefix(variable.Name, proxyEnvPrefix) {
			changes = append(changes, variable.Name)
		}
	}
	// The anchors have a check of their own. The ports are no setting, and differ where a later webhook adds a container.
	return slices.DeleteFunc(changes, func(name string) bool {
		return name == proxyEnvPrefix+"IDENTITY_TRUST_ANCHORS" || name == proxyEnvPrefix+"INBOUND_PORTS"
	})
}

package dataplane

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

// maxTunnels bounds the proxies whose certificate is read in a whole cluster. With -n it is maxExamined.
const maxTunnels = 8

const annotationProxyVersion = "linkerd.io/proxy-version"

// meshedOrSkip returns the meshed pods, or why a check of them has nothing to do.
func meshedOrSkip(s *snapshot.Snapshot) (*snapshot.PodIndex, error) {
	plane := s.DataPlane()
	if len(plane.Meshed) == 0 {
		return nil, finding.All(plane.Unread, finding.Skipf("no pod has a proxy yet"))
	}
	return plane, nil
}

// unreadyPods splits the meshed pods. The table has no namespaces, so a ready pod may be among the unready for its name.
func unreadyPods(s *snapshot.Snapshot, plane *snapshot.PodIndex) (unready, ready []*metav1.ObjectMeta, err error) {
	list, err := s.Unready()
	set := map[string]bool{}
	for _, name := range list {
		set[name] = true
	}
	for _, pod := range plane.Meshed {
		if set[pod.Name] {
			unready = append(unready, pod)
		} else {
			ready = append(ready, pod)
		}
	}
	return unready, ready, err
}

func proxiesReady(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	unready, _, err := unreadyPods(s, plane)
	examined := spread(unready, maxExamined)
	return finding.All(plane.Unread, err, sampled(len(examined), len(unready), "pods that are not fully ready"),
		finding.Each(examined, func(meta *metav1.ObjectMeta) error {
			return examine(ctx, s, meta, func(pod *corev1.Pod) error { return proxyReady(ctx, s, pod) })
		}))
}

func proxyReady(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) error {
	if inject.ProxyContainer(&pod.Spec) == nil {
		return finding.Failf("pod %s/%s is labelled %s but has no proxy, so its peers' TLS fails; remove the label from its manifest",
			pod.Namespace, pod.Name, names.LabelNamespace).
			FixedBy(snapshot.WorkloadOf(pod.ObjectMeta).Kubectl("edit"))
	}
	// An application that is not ready is for data-plane-pod-spec to explain, if the mesh is the cause.
	if proxyStarted(pod) {
		return nil
	}
	problem := readiness.Explain(ctx, s, pod, inject.ProxyContainerName)
	if pod.Spec.NodeName == "" && strings.Contains(problem.Text, "cannot be scheduled") {
		return finding.Notef("pod %s/%s is not scheduled yet", pod.Namespace, pod.Name)
	}
	if problem.Retry == finding.RetryBriefly {
		problem.Retry = finding.NoRetry // nothing that was just applied is on its way to this pod
	}
	return problem
}

func proxyStarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(status corev1.ContainerStatus) bool {
			return status.Name == inject.ProxyContainerName && status.Ready
		})
}

func proxiesTrust(ctx context.Context, s *snapshot.Snapshot) error {
	if _, err := meshedOrSkip(s); err != nil {
		return err
	}
	roots, err := trust.Anchors(ctx, s)
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	inUse := trust.RootsInUse(ctx, s, roots)
	groups, err := s.TrustGroups()
	return finding.All(err, finding.Each(groups, func(group snapshot.TrustGroup) error {
		var what string
		problem := finding.Warnf
		switch {
		case !slices.ContainsFunc(group.Roots, func(own *x509.Certificate) bool {
			// An anchor that was renewed with its key verifies what the old one did.
			return pki.CheckDates(own, s.Now()) == nil && pki.ContainsKey(inUse, own)
		}):
			problem, what = finding.Failf, "does not trust the present issuer, so it is cut off from the mesh"
		case !trust.ContainsAll(group.Roots, roots):
			what = "started before the newest trust anchor was published"
		case !trust.ContainsAll(roots, group.Roots):
			what = "still trusts an anchor that was retired"
		default:
			return nil
		}
		var problems []error
		for _, g := range snapshot.ByWorkload(group.Pods) {
			problems = append(problems, problem("%s %s", g, what).FixedBy(trust.IssuerFixOr(ctx, s, s.Reinject(g))...))
		}
		return finding.All(problems...)
	}))
}

func proxyCertificates(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	roots, rootsErr := trust.Anchors(ctx, s)
	if rootsErr != nil {
		return finding.SkipIfMissing(rootsErr)
	}
	_, ready, err := unreadyPods(s, plane)
	if len(ready) == 0 {
		return finding.All(plane.Unread, err, finding.Skipf("no meshed pod is ready"))
	}
	limit := maxTunnels
	if s.DataPlaneNamespace != "" {
		limit = maxExamined
	}
	// The oldest pod has had the longest to miss a renewal.
	examined := slices.Clone(spread(ready, limit))
	if oldest := slices.MinFunc(ready, snapshot.ByAge); !slices.Contains(examined, oldest) {
		examined[0] = oldest
	}
	return finding.All(plane.Unread, err, sampled(len(examined), len(ready), "ready proxies"),
		finding.Each(examined, func(meta *metav1.ObjectMeta) error {
			return examine(ctx, s, meta, func(pod *corev1.Pod) error { return proxyCertificate(ctx, s, pod, roots) })
		}))
}

func proxyCertificate(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod, roots []*x509.Certificate) error {
	if inject.ProxyContainer(&pod.Spec) == nil {
		return proxyReady(ctx, s, pod)
	}
	fix := trust.IssuerFixOr(ctx, s, s.Reinject(snapshot.PodGroup{
		Workload: snapshot.WorkloadOf(pod.ObjectMeta), Pods: []*metav1.ObjectMeta{&pod.ObjectMeta},
	}))
	chain, err := s.Client.ProxyChain(ctx, pod)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	}
	if err != nil {
		return finding.Failf("%v", err).FixedBy(fix...).Retried(finding.RetryBriefly)
	}
	// A certificate for servers alone makes a proxy ready, and fails every request that it sends.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := trust.VerifyServed(chain, roots, meshpod.Identity(pod), usage, s.Now()); err != nil {
			problem := finding.Failf("the proxy of pod %s/%s: %v", pod.Namespace, pod.Name, err).FixedBy(fix...)
			if len(chain) > 1 && pki.CheckDates(chain[1], s.Now()) != nil {
				problem.Text += "; it expired with its issuer, and the proxy renews it without a restart once there is a valid one"
				problem.Retry = finding.RetryUntilDeadline
			}
			return problem
		}
	}
	if text := trust.NotRenewed(chain, s.Now()); text != "" {
		return finding.Warnf("the proxy of pod %s/%s has not renewed its certificate: %s", pod.Namespace, pod.Name, text).
			FixedBy(remedy.Logs(pod, inject.ProxyContainerName))
	}
	return nil
}

func proxyVersions(_ context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	const pinned = "config.linkerd.io/proxy-version"
	expected := func(pod *metav1.ObjectMeta) string {
		return cmp.Or(pod.Annotations[pinned], plane.Namespaces[pod.Namespace].Annotations[pinned], mesh.Proxy.Image.Version)
	}
	problems := []error{plane.Unread}
	for _, g := range snapshot.ByWorkload(slices.DeleteFunc(slices.Clone(plane.Meshed), func(pod *metav1.ObjectMeta) bool {
		return pod.Annotations[annotationProxyVersion] == expected(pod)
	})) {
		running := cmp.Or(g.Pods[0].Annotations[annotationProxyVersion], "of no known version")
		problems = append(problems, finding.Warnf("%s runs proxy %s, not %s", g, running, expected(g.Pods[0])).FixedBy(s.Reinject(g)))
	}
	return finding.All(problems...)
}

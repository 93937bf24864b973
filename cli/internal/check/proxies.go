package check

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

const (
	// maxTunnels bounds the proxies whose certificate is read in a whole cluster. With -n it is maxExamined.
	maxTunnels = 8

	annotationProxyVersion = "linkerd.io/proxy-version"
	noProxies              = "no pod has a proxy yet"
)

// meshedOrSkip returns the meshed pods, or why a check of them has nothing to do.
func (s *subject) meshedOrSkip() (*dataPlane, error) {
	plane := s.dataPlane()
	if len(plane.meshed) == 0 {
		return nil, all(plane.unread, skipf(noProxies))
	}
	return plane, nil
}

// A podCell is one column's value for one pod.
type podCell struct{ pod, value string }

// podColumn returns a column of the table that kubectl shows, which takes a hundredth of the bytes of the pods themselves.
func (s *subject) podColumn(ctx context.Context, name, labelSelector, fieldSelector string) ([]podCell, error) {
	return inScope(s, func(namespace string) ([]podCell, error) {
		body, err := s.client.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").
			Param("labelSelector", labelSelector).Param("fieldSelector", fieldSelector).Param("includeObject", string(metav1.IncludeNone)).
			Param("resourceVersion", fromCache).SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").Do(ctx).Raw()
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		var table metav1.Table
		if err := json.Unmarshal(body, &table); err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
		column := slices.IndexFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return c.Name == name })
		var cells []podCell
		for _, row := range table.Rows {
			if column < 0 || column >= len(row.Cells) {
				return nil, unverifiedf("the API server's table of pods has no column %s", name)
			}
			cells = append(cells, podCell{fmt.Sprint(row.Cells[0]), fmt.Sprint(row.Cells[column])})
		}
		return cells, nil
	})
}

// unreadyNames returns the names of the meshed pods that have a container that is not ready.
func (s *subject) unreadyNames(ctx context.Context) ([]string, error) {
	cells, err := s.podColumn(ctx, "Ready", s.meshedSelector(), unfinished)
	var unready []string
	for _, cell := range cells {
		if ready, total, _ := strings.Cut(cell.value, "/"); ready != total {
			unready = append(unready, cell.pod)
		}
	}
	return unready, err
}

// unreadyPods splits the meshed pods. The table has no namespaces, so a ready pod may be among the unready for its name.
func (s *subject) unreadyPods(plane *dataPlane) (unready, ready []*metav1.ObjectMeta, err error) {
	list, err := s.unready()
	set := map[string]bool{}
	for _, name := range list {
		set[name] = true
	}
	for _, pod := range plane.meshed {
		if set[pod.Name] {
			unready = append(unready, pod)
		} else {
			ready = append(ready, pod)
		}
	}
	return unready, ready, err
}

func (s *subject) proxiesReady(ctx context.Context) error {
	plane, err := s.meshedOrSkip()
	if err != nil {
		return err
	}
	unready, _, err := s.unreadyPods(plane)
	examined := spread(unready, maxExamined)
	return all(plane.unread, err, sampled(len(examined), len(unready), "pods that are not fully ready"), each(examined, func(meta *metav1.ObjectMeta) error {
		return s.examine(ctx, meta, func(pod *corev1.Pod) error { return s.proxyReady(ctx, pod) })
	}))
}

func (s *subject) proxyReady(ctx context.Context, pod *corev1.Pod) error {
	if inject.ProxyContainer(&pod.Spec) == nil {
		return failf("pod %s/%s is labelled %s but has no proxy, so its peers' TLS fails; remove the label from its manifest", pod.Namespace, pod.Name, names.LabelNamespace).
			fixedBy(workloadOf(pod.ObjectMeta).kubectl("edit"))
	}
	// An application that is not ready is for data-plane-pod-spec to explain, if the mesh is the cause.
	if proxyStarted(pod) {
		return nil
	}
	problem := s.whyNotReady(ctx, pod, inject.ProxyContainerName)
	if pod.Spec.NodeName == "" && strings.Contains(problem.text, "cannot be scheduled") {
		return notef("pod %s/%s is not scheduled yet", pod.Namespace, pod.Name)
	}
	if problem.wait == briefly {
		problem.wait = never // nothing that was just applied is on its way to this pod
	}
	return problem
}

func proxyStarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return status.Name == inject.ProxyContainerName && status.Ready
	})
}

// A trustGroup is the meshed pods that were injected with the same trust anchors.
type trustGroup struct {
	pods  []*metav1.ObjectMeta
	roots []*x509.Certificate
}

// readTrustGroups fetches one pod for each distinct hash of anchors.
func (s *subject) readTrustGroups(ctx context.Context) ([]trustGroup, error) {
	plane := s.dataPlane()
	byHash := map[string][]*metav1.ObjectMeta{}
	for _, pod := range plane.meshed {
		hash := pod.Annotations[names.AnnotationTrustRoots]
		byHash[hash] = append(byHash[hash], pod)
	}
	var groups []trustGroup
	problems := []error{plane.unread}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		for _, meta := range byHash[hash] {
			pod, err := s.fullPod(ctx, meta)
			if errors.Is(err, errGone) {
				continue
			}
			problems = append(problems, err)
			if err == nil && inject.ProxyContainer(&pod.Spec) != nil {
				roots, _ := pki.ParseCerts([]byte(cluster.ProxyEnv(pod, "LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS"))) // unreadable ones trust nothing
				groups = append(groups, trustGroup{byHash[hash], roots})
			}
			break
		}
	}
	return groups, all(problems...)
}

func containsAll(certs, wanted []*x509.Certificate) bool {
	return !slices.ContainsFunc(wanted, func(cert *x509.Certificate) bool { return !pki.Contains(certs, cert) })
}

// restartsToTrust returns the commands after which every proxy trusts all of roots.
func (s *subject) restartsToTrust(roots []*x509.Certificate) ([]string, error) {
	groups, err := s.trust()
	var commands []string
	for _, group := range groups {
		if !containsAll(group.roots, roots) {
			for _, g := range byWorkload(group.pods) {
				commands = append(commands, s.reinject(g))
			}
		}
	}
	return commands, err
}

func (s *subject) proxiesTrust(ctx context.Context) error {
	if _, err := s.meshedOrSkip(); err != nil {
		return err
	}
	roots, err := s.anchors(ctx)
	if err != nil {
		return lacking(err)
	}
	inUse := roots
	if issuer, err := s.authority(ctx, names.IssuerSecret); err == nil {
		if behind := s.rootsOf(issuer, roots); len(behind) > 0 {
			inUse = behind
		}
	}
	groups, err := s.trust()
	return all(err, each(groups, func(group trustGroup) error {
		var what string
		problem := warnf
		switch {
		case !slices.ContainsFunc(group.roots, func(own *x509.Certificate) bool {
			// An anchor that was renewed with its key verifies what the old one did.
			return pki.CheckDates(own, s.now()) == nil && slices.ContainsFunc(inUse, func(root *x509.Certificate) bool { return sameKey(own, root) })
		}):
			problem, what = failf, "does not trust the present issuer, so it is cut off from the mesh"
		case !containsAll(group.roots, roots):
			what = "started before the newest trust anchor was published"
		case !containsAll(roots, group.roots):
			what = "still trusts an anchor that was retired"
		default:
			return nil
		}
		var problems []error
		for _, g := range byWorkload(group.pods) {
			problems = append(problems, problem("%s %s", g, what).fixedBy(s.issuerFixOr(s.reinject(g))...))
		}
		return all(problems...)
	}))
}

func sameKey(a, b *x509.Certificate) bool {
	return slices.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo) && slices.Equal(a.RawSubject, b.RawSubject)
}

func (s *subject) proxyCertificates(ctx context.Context) error {
	plane, err := s.meshedOrSkip()
	if err != nil {
		return err
	}
	roots, rootsErr := s.anchors(ctx)
	if rootsErr != nil {
		return lacking(rootsErr)
	}
	_, ready, err := s.unreadyPods(plane)
	if len(ready) == 0 {
		return all(plane.unread, err, skipf("no meshed pod is ready"))
	}
	limit := maxTunnels
	if s.DataPlaneNamespace != "" {
		limit = maxExamined
	}
	// The oldest pod has had the longest to miss a renewal.
	examined := slices.Clone(spread(ready, limit))
	if oldest := slices.MinFunc(ready, byAge); !slices.Contains(examined, oldest) {
		examined[0] = oldest
	}
	return all(plane.unread, err, sampled(len(examined), len(ready), "ready proxies"), each(examined, func(meta *metav1.ObjectMeta) error {
		return s.examine(ctx, meta, func(pod *corev1.Pod) error { return s.proxyCertificate(ctx, pod, roots) })
	}))
}

func (s *subject) proxyCertificate(ctx context.Context, pod *corev1.Pod, roots []*x509.Certificate) error {
	if inject.ProxyContainer(&pod.Spec) == nil {
		return s.proxyReady(ctx, pod)
	}
	fix := s.issuerFixOr(s.reinject(podGroup{workloadOf(pod.ObjectMeta), []*metav1.ObjectMeta{&pod.ObjectMeta}}))
	chain, err := s.client.ProxyChain(ctx, pod)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	}
	if err != nil {
		return failf("%v", err).fixedBy(fix...).waiting(briefly)
	}
	// A certificate for servers alone makes a proxy ready, and fails every request that it sends.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := verifyServed(chain, roots, cluster.ProxyIdentity(pod), usage, s.now()); err != nil {
			problem := failf("the proxy of pod %s/%s: %v", pod.Namespace, pod.Name, err).fixedBy(fix...)
			if len(chain) > 1 && pki.CheckDates(chain[1], s.now()) != nil {
				problem.text += "; it expired with its issuer, and the proxy renews it without a restart once there is a valid one"
				problem.wait = untilDeadline
			}
			return problem
		}
	}
	if text := notRenewed(chain, s.now()); text != "" {
		return warnf("the proxy of pod %s/%s has not renewed its certificate: %s", pod.Namespace, pod.Name, text).
			fixedBy(kubectl("logs", "pod", pod.Namespace, pod.Name) + " -c " + inject.ProxyContainerName)
	}
	return nil
}

func (s *subject) proxyVersions(context.Context) error {
	plane, err := s.meshedOrSkip()
	if err != nil {
		return err
	}
	mesh, err := s.mesh()
	if err != nil {
		return lacking(err)
	}
	const pinned = "config.linkerd.io/proxy-version"
	expected := func(pod *metav1.ObjectMeta) string {
		return cmp.Or(pod.Annotations[pinned], plane.namespaces[pod.Namespace].Annotations[pinned], mesh.Proxy.Image.Version)
	}
	problems := []error{plane.unread}
	for _, g := range byWorkload(slices.DeleteFunc(slices.Clone(plane.meshed), func(pod *metav1.ObjectMeta) bool {
		return pod.Annotations[annotationProxyVersion] == expected(pod)
	})) {
		running := cmp.Or(g.pods[0].Annotations[annotationProxyVersion], "of no known version")
		problems = append(problems, warnf("%s runs proxy %s, not %s", g, running, expected(g.pods[0])).fixedBy(s.reinject(g)))
	}
	return all(problems...)
}

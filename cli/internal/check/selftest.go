package check

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/names"
)

// metricControlAnswers counts the calls of a proxy that the control plane has answered, by address.
const metricControlAnswers = "control_response_latency_ms_count"

// proxiesReachControlPlane has sampled proxies prove the paths that they depend on. A port-forward to a replica proves
// none of them, since it passes no NetworkPolicy and needs no DNS.
func (s *subject) proxiesReachControlPlane(ctx context.Context) error {
	plane, err := s.meshedOrSkip()
	if err != nil {
		return err
	}
	_, ready, err := s.unreadyPods(plane)
	if len(ready) == 0 {
		return all(plane.unread, err, skipf("no meshed pod is ready"))
	}
	// A NetworkPolicy differs by namespace, and often spares open connections, so the newest pod of each namespace says most.
	slices.SortStableFunc(ready, func(a, b *metav1.ObjectMeta) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var newest, others []*metav1.ObjectMeta
	seen := map[string]bool{}
	for _, pod := range ready {
		if seen[pod.Namespace] {
			others = append(others, pod)
		} else {
			seen[pod.Namespace], newest = true, append(newest, pod)
		}
	}
	examined := spread(newest, maxExamined)
	examined = slices.Concat(examined, spread(others, max(maxTunnels-len(examined), 0)))
	return all(plane.unread, err, sampled(len(examined), len(ready), "ready proxies"), each(examined, func(meta *metav1.ObjectMeta) error {
		return s.examine(ctx, meta, func(pod *corev1.Pod) error { return s.selfTest(ctx, pod) })
	}))
}

// selfTest connects to a proxy's outbound port. For that address destination gives a policy that leads to identity,
// so one handshake there takes an answer from the policy API, one from the destination API, and a connection to identity.
func (s *subject) selfTest(ctx context.Context, pod *corev1.Pod) error {
	first, _, _ := strings.Cut(cluster.ProxyEnv(pod, "LINKERD2_PROXY_OUTBOUND_LISTEN_ADDRS"), ",")
	outbound, err := netip.ParseAddrPort(first)
	if err != nil {
		return unverifiedf("pod %s/%s does not show its proxy's outbound port", pod.Namespace, pod.Name)
	}
	before, err := s.destinationAnswers(ctx, pod)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	} else if err != nil {
		return failf("the proxy of pod %s/%s does not show its metrics: %v", pod.Namespace, pod.Name, err).
			fixedBy(kubectl("logs", "pod", pod.Namespace, pod.Name) + " -c " + names.ProxyContainer).waiting(briefly)
	}
	identity := cluster.ProxyEnv(pod, "LINKERD2_PROXY_IDENTITY_SVC_NAME")
	_, failure := s.client.ServedChain(ctx, pod.Namespace, pod.Name, int32(outbound.Port()), identity)
	if errors.Is(failure, cluster.ErrNoTunnel) {
		return failure
	}
	// The proxy may have kept its policy from the last test, so only a new answer counts. Destination sends one every moment.
	answered := wait.PollUntilContextTimeout(ctx, retryPause, answerTime, true, func(ctx context.Context) (bool, error) {
		after, _ := s.destinationAnswers(ctx, pod)
		return after > before, nil
	}) == nil
	if answered && failure == nil {
		return nil
	}
	replicas, _ := s.replicas()
	if slices.ContainsFunc(replicas, func(r *replica) bool {
		return r.component() == names.Destination && r.err == nil && podReady(r.Pod) && !r.reportsContact()
	}) {
		return unverifiedf("linkerd-destination is of a release that does not answer this test; upgrade the control plane")
	}
	component, variable := names.Destination, "LINKERD2_PROXY_POLICY_SVC_ADDR"
	if answered {
		component, variable = names.Identity, "LINKERD2_PROXY_IDENTITY_SVC_ADDR"
	}
	host, port, _ := strings.Cut(cluster.ProxyEnv(pod, variable), ":")
	return failf("the proxy of pod %s/%s does not reach %s at %s; let meshed pods look that name up, and connect to port %s of the control plane's pods",
		pod.Namespace, pod.Name, names.Workload(component), strings.TrimSuffix(host, "."), port).
		fixedBy("kubectl get networkpolicy -n "+quote(s.Namespace), "kubectl get networkpolicy -n "+quote(pod.Namespace)).waiting(briefly)
}

// destinationAnswers returns how many answers a proxy has had from destination.
func (s *subject) destinationAnswers(ctx context.Context, pod *corev1.Pod) (answers float64, err error) {
	admin, _ := cluster.NamedPort("linkerd-admin", *cluster.ProxyContainer(pod))
	metrics, err := inspect.ReadSamples(ctx, s.client, pod, admin, metricControlAnswers)
	for _, sample := range metrics[metricControlAnswers] {
		if string(sample.Metric["server_id"]) == cluster.ProxyEnv(pod, "LINKERD2_PROXY_POLICY_SVC_NAME") {
			answers += float64(sample.Value)
		}
	}
	return answers, err
}

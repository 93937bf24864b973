package dataplane

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/prometheus"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// metricControlAnswers counts the calls of a proxy that the control plane has answered, by address.
const metricControlAnswers = "control_response_latency_ms_count"

// selfTestPoll is the time between two of destination's answers to a proxy's self-test.
const selfTestPoll = 100 * time.Millisecond

func proxiesScraped(ctx context.Context, s *snapshot.Snapshot) error {
	stats, err := prometheus.List[metricsapi.WorkloadStat](ctx, s, metricsapi.Workloads,
		metricsapi.Query{Namespace: s.DataPlaneNamespace, Kind: metricsapi.KindPod})
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	stats = slices.DeleteFunc(stats, func(stat metricsapi.WorkloadStat) bool { return stat.ScrapedPods == stat.MeshedPods })
	return finding.Each(stats[:min(len(stats), 5*finding.MaxCauses)], func(stat metricsapi.WorkloadStat) error {
		pod, err := s.Client.CoreV1().Pods(stat.Object.Namespace).Get(ctx, stat.Object.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		settled := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue &&
				s.Now().Sub(c.LastTransitionTime.Time) > prometheus.ScrapeGrace
		})
		if !settled || pod.DeletionTimestamp != nil {
			return nil
		}
		return finding.Warnf("Prometheus has no metrics from the proxy of pod %s/%s", pod.Namespace, pod.Name).
			FixedBy(remedy.Kubectl("describe", "networkpolicies", "-n", pod.Namespace))
	})
}

// proxiesReachControlPlane has sampled proxies prove the paths that they depend on. A port-forward to a replica proves
// none of them, since it passes no NetworkPolicy and needs no DNS.
func proxiesReachControlPlane(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	unready, ready, err := unreadyPods(s, plane)
	// A NetworkPolicy differs by namespace, and often spares open connections, so the newest pod of each namespace says most.
	// Pods that are not ready come first, since an application may be so because its calls hang.
	newestFirst := func(a, b *metav1.ObjectMeta) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) }
	slices.SortStableFunc(unready, newestFirst)
	slices.SortStableFunc(ready, newestFirst)
	// One that is not ready may have no proxy running, so it does not stand for its namespace.
	examined := spread(unready, maxTunnels)
	var newest, others []*metav1.ObjectMeta
	seen := map[string]bool{}
	for _, pod := range ready {
		if seen[pod.Namespace] {
			others = append(others, pod)
		} else {
			seen[pod.Namespace], newest = true, append(newest, pod)
		}
	}
	examined = slices.Concat(examined, spread(newest, maxExamined))
	examined = slices.Concat(examined, spread(others, max(maxTunnels-len(examined), 0)))
	return finding.All(plane.Unread, err, sampled(len(examined), len(plane.Meshed), "proxies"),
		finding.Each(examined, func(meta *metav1.ObjectMeta) error {
			return examine(ctx, s, meta, func(pod *corev1.Pod) error { return selfTest(ctx, s, pod) })
		}))
}

// selfTest connects to a proxy's outbound port. For that address destination gives a policy that leads to identity,
// so one handshake there takes an answer from the policy API, one from the destination API, and a connection to identity.
func selfTest(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) error {
	if !proxyStarted(pod) {
		return nil // data-plane-ready reports it.
	}
	first, _, _ := strings.Cut(meshpod.Setting(pod, "OUTBOUND_LISTEN_ADDRS"), ",")
	outbound, err := netip.ParseAddrPort(first)
	if err != nil {
		return finding.Unverifiedf("pod %s/%s does not show its proxy's outbound port", pod.Namespace, pod.Name)
	}
	before, err := destinationAnswers(ctx, s, pod)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	} else if err != nil {
		return finding.Failf("the proxy of pod %s/%s does not show its metrics: %v", pod.Namespace, pod.Name, err).
			FixedBy(remedy.Logs(pod, names.ProxyContainer)).Retried(finding.RetryBriefly)
	}
	identity := meshpod.Setting(pod, "IDENTITY_SVC_NAME")
	_, failure := s.Client.ServedChain(ctx, pod.Namespace, pod.Name, int32(outbound.Port()), identity)
	if errors.Is(failure, cluster.ErrNoTunnel) {
		return failure
	}
	// The proxy may have kept its policy from the last test, so only a new answer counts. Destination sends one every moment.
	answered := wait.PollUntilContextTimeout(ctx, selfTestPoll, snapshot.AnswerTime, true, func(ctx context.Context) (bool, error) {
		after, _ := destinationAnswers(ctx, s, pod)
		return after > before, nil
	}) == nil
	if answered && failure == nil {
		return nil
	}
	replicas, _ := s.Replicas()
	if slices.ContainsFunc(replicas, func(r *snapshot.Replica) bool {
		return r.Component() == names.Destination && r.Err == nil && readiness.Ready(r.Pod) && !r.ReportsContact()
	}) {
		return finding.Unverifiedf("linkerd-destination is of a release that does not answer this test; upgrade the control plane")
	}
	component, variable := names.Destination, "POLICY_SVC_ADDR"
	if answered {
		component, variable = names.Identity, "IDENTITY_SVC_ADDR"
	}
	host, port, _ := strings.Cut(meshpod.Setting(pod, variable), ":")
	return finding.Failf("the proxy of pod %s/%s does not reach %s at %s; let meshed pods look that name up, "+
		"and connect to port %s of the control plane's pods",
		pod.Namespace, pod.Name, names.Workload(component), strings.TrimSuffix(host, "."), port).
		FixedBy(remedy.Kubectl("get", "networkpolicy", "-n", s.Namespace), remedy.Kubectl("get", "networkpolicy", "-n", pod.Namespace)).
		Retried(finding.RetryBriefly)
}

// destinationAnswers returns how many answers a proxy has had from destination.
func destinationAnswers(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) (answers float64, err error) {
	admin, _ := meshpod.AdminPort(pod)
	metrics, err := inspect.ReadSamples(ctx, s.Client, pod, admin, metricControlAnswers)
	for _, sample := range metrics[metricControlAnswers] {
		if string(sample.Metric["server_id"]) == meshpod.Setting(pod, "POLICY_SVC_NAME") {
			answers += float64(sample.Value)
		}
	}
	return answers, err
}

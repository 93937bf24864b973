package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// replicasHealthy asks each replica about itself and its peers. A sick one can be Ready, and a Service hides which it is.
func replicasHealthy(ctx context.Context, s *snapshot.Snapshot) error {
	replicas, err := s.Replicas()
	if err == nil && len(replicas) == 0 {
		return finding.Skipf("no replica is running")
	}
	return finding.All(err, finding.Each(replicas, func(r *snapshot.Replica) error {
		peers := slices.DeleteFunc(slices.Clone(replicas), func(other *snapshot.Replica) bool {
			return other == r || other.Component() != r.Component()
		})
		if problem := replicaHealthy(s, r, peers); problem != nil {
			return problem
		}
		if failing, _ := r.FailingWatches(); len(failing) > 0 {
			return policyUnwatched(ctx, s, r, failing)
		}
		if r.Component() == names.Injector && len(peers) > 0 && readiness.Ready(r.Pod) {
			return callable(ctx, s, r)
		}
		return nil
	}))
}

func replicaHealthy(s *snapshot.Snapshot, r *snapshot.Replica, peers []*snapshot.Replica) error {
	replace := remedy.On("delete", "pod", r.Namespace, r.Name)
	policies := remedy.Kubectl("get", "networkpolicy", "-n", r.Namespace)
	// Replacing a replica that has lost the API server throws away what it knows, so that is advised only beside one that has not.
	spare := slices.ContainsFunc(peers, func(peer *snapshot.Replica) bool {
		return peer.ReportsContact() && peer.Metrics.Sum(names.MetricAPIServerLost) == 0
	})
	unreached, othersMeet := reachability(r, peers)
	switch {
	case r.Err != nil && !errors.Is(r.Err, cluster.ErrNoTunnel):
		return finding.Failf("%s does not answer on its admin port, so it may be frozen: %v", r, r.Err).FixedBy(replace).
			Retried(finding.RetryBriefly)
	case r.Metrics.Sum(names.MetricAPIServerLost) > 0 && spare:
		return finding.Failf("%s cannot reach the API server, or its watches are down, and other replicas can; "+
			"look at its node's network, or replace it", r).
			FixedBy(replace).Retried(finding.RetryBriefly)
	case r.Metrics.Sum(names.MetricAPIServerLost) > 0:
		return finding.Failf("%s cannot reach the API server, or its watches are down. It serves what it last knew, so do not restart it; "+
			"let the control plane's pods connect to the API server", r).FixedBy(policies).Retried(finding.RetryBriefly)
	case unreached && (othersMeet || r.Err != nil):
		return finding.Failf("%s is cut off: no other replica of %s reaches it, so proxies may not either; look at its node's network, "+
			"or replace it", r, r.Component()).
			FixedBy(remedy.On("describe", "node", "", r.Spec.NodeName), replace).Retried(finding.RetryBriefly)
	case unreached:
		return finding.Warnf("no other replica of %s reaches %s on port %d, "+
			"so a replica that loses the API server cannot tell that it should stand aside; "+
			"let the control plane's pods connect to one another on that port", r.Component(), r, cluster.ControllerAdminPort(r.Pod)).
			FixedBy(policies)
	}
	if _, failing := r.FailingWatches(); len(failing) > 0 {
		return finding.Failf("%s cannot watch %s in all of its scope, so its answers are missing or out of date; "+
			"its log names the namespace and the cause",
			r, strings.Join(failing, " and ")).FixedBy(remedy.On("logs", "pod", r.Namespace, r.Name), s.Repair(names.StageSetup)).
			Retried(finding.RetryBriefly)
	}
	return r.Err
}

// policyUnwatched fails only a mesh that is known to have Servers. One that uses no policy loses nothing by the lack of those grants.
func policyUnwatched(ctx context.Context, s *snapshot.Snapshot, r *snapshot.Replica, failing []string) error {
	if guarded := s.GuardedNamespaces(ctx); len(guarded) > 0 {
		return finding.Failf("%s cannot watch %s, so the policy of %s does not take effect as it is written",
			r, finding.FirstFew(failing), finding.FirstFew(guarded)).FixedBy(s.RepairBoth()...).Retried(finding.RetryBriefly)
	}
	return finding.Notef("%s cannot watch %s; upgrade the setup stage and then the control plane before you write authorization policy",
		names.Workload(names.Destination), finding.FirstFew(failing))
}

// reachability reports whether every peer that has tried to reach r failed, and whether those peers reach one another.
func reachability(r *snapshot.Replica, peers []*snapshot.Replica) (unreached, othersMeet bool) {
	tried, reached := false, false
	for _, peer := range peers {
		for _, sample := range peer.Metrics[names.MetricPeerReachable] {
			host, _, _ := net.SplitHostPort(string(sample.Metric["address"]))
			switch {
			case hasIP(r.Pod, host):
				tried, reached = true, reached || sample.Value > 0
			case !hasIP(peer.Pod, host):
				othersMeet = othersMeet || sample.Value > 0
			}
		}
	}
	return tried && !reached, othersMeet
}

func hasIP(pod *corev1.Pod, ip string) bool {
	return slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: ip})
}

// callable has the API server itself connect to one replica of the injector. A dry-run pod would go to whichever replica
// the API server already has a connection to.
func callable(ctx context.Context, s *snapshot.Snapshot, r *snapshot.Replica) error {
	port, _ := cluster.NamedPort("https", r.Spec.Containers...)
	ctx, cancel := context.WithTimeout(ctx, snapshot.AnswerTime)
	defer cancel()
	err := s.Client.CoreV1().RESTClient().Get().Namespace(r.Namespace).Resource("pods").
		Name("https:" + r.Name + ":" + strconv.Itoa(int(port))).SubResource("proxy").MaxRetries(0).Do(ctx).Error()
	// Any answer of the injector's, even a refusal of the client's certificate, shows that the path is open.
	if !errors.Is(err, context.DeadlineExceeded) && !strings.Contains(fmt.Sprint(err), "dial tcp") {
		return nil
	}
	return finding.Failf("the API server cannot connect to %s on port %d, so some pods wait or are refused; open that port, "+
		"or replace the pod", r, port).
		FixedBy(remedy.Kubectl("get", "networkpolicy", "-n", r.Namespace), remedy.On("delete", "pod", r.Namespace, r.Name)).
		Retried(finding.RetryBriefly)
}

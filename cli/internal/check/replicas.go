package check

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/names"
)

// answerTime is how long a replica that is not frozen may take over a page of metrics.
const answerTime = 5 * time.Second

// A replica is a running pod of the injector, identity or destination, with what it says of itself.
type replica struct {
	*corev1.Pod

	metrics inspect.Samples
	err     error
}

func (r *replica) component() string { return r.Labels[names.LabelComponent] }

func (r *replica) String() string {
	return fmt.Sprintf("pod %s/%s on node %s", r.Namespace, r.Name, r.Spec.NodeName)
}

// reportsContact is false for a release that neither probes the API server nor serves the proxies' self-test.
func (r *replica) reportsContact() bool { return len(r.metrics[names.MetricAPIServerLost]) > 0 }

func (s *subject) readReplicas(ctx context.Context) ([]*replica, error) {
	pods, err := s.planePods()
	var replicas []*replica
	for i := range pods {
		r := &replica{Pod: &pods[i]}
		running := slices.ContainsFunc(r.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
		if running && slices.Contains([]string{names.Injector, names.Identity, names.Destination}, r.component()) {
			replicas = append(replicas, r)
		}
	}
	_ = each(replicas, func(r *replica) error {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		r.metrics, r.err = inspect.ReadSamples(ctx, s.client, r.Pod, names.AdminPort,
			names.MetricAPIServerLost, names.MetricStandingAside, names.MetricPeerReachable, names.MetricWatchesFailing)
		return nil
	})
	return replicas, err
}

// replicasHealthy asks each replica about itself and its peers. A sick one can be Ready, and a Service hides which it is.
func (s *subject) replicasHealthy(ctx context.Context) error {
	replicas, err := s.replicas()
	if err == nil && len(replicas) == 0 {
		return skipf("no replica is running")
	}
	return all(err, each(replicas, func(r *replica) error {
		peers := slices.DeleteFunc(slices.Clone(replicas), func(other *replica) bool { return other == r || other.component() != r.component() })
		if problem := s.replicaHealthy(r, peers); problem != nil {
			return problem
		}
		if r.component() == names.Injector && len(peers) > 0 && podReady(r.Pod) {
			return s.callable(ctx, r)
		}
		return nil
	}))
}

func (s *subject) replicaHealthy(r *replica, peers []*replica) error {
	replace := kubectl("delete", "pod", r.Namespace, r.Name)
	policies := "kubectl get networkpolicy -n " + quote(r.Namespace)
	// Replacing a replica that has lost the API server throws away what it knows, so that is advised only beside one that has not.
	spare := slices.ContainsFunc(peers, func(peer *replica) bool {
		return peer.reportsContact() && peer.metrics.Sum(names.MetricAPIServerLost) == 0
	})
	unreached, othersMeet := reachability(r, peers)
	switch {
	case r.err != nil && !errors.Is(r.err, cluster.ErrNoTunnel):
		return failf("%s does not answer on its admin port, so it may be frozen: %v", r, r.err).fixedBy(replace).waiting(briefly)
	case r.metrics.Sum(names.MetricAPIServerLost) > 0 && spare:
		return failf("%s cannot reach the API server, or its watches are down, and other replicas can; look at its node's network, or replace it", r).
			fixedBy(replace).waiting(briefly)
	case r.metrics.Sum(names.MetricAPIServerLost) > 0:
		return failf("%s cannot reach the API server, or its watches are down. It serves what it last knew, so do not restart it; "+
			"let the control plane's pods connect to the API server", r).fixedBy(policies).waiting(briefly)
	case unreached && (othersMeet || r.err != nil):
		return failf("%s is cut off: no other replica of %s reaches it, so proxies may not either; look at its node's network, or replace it", r, r.component()).
			fixedBy(kubectl("describe", "node", "", r.Spec.NodeName), replace).waiting(briefly)
	case unreached:
		return warnf("no other replica of %s reaches %s on port %d, so a replica that loses the API server cannot tell that it should stand aside; "+
			"let the control plane's pods connect to one another on that port", r.component(), r, names.AdminPort).fixedBy(policies)
	}
	var failing []string
	for _, sample := range r.metrics[names.MetricWatchesFailing] {
		if sample.Value > 0 {
			failing = append(failing, string(sample.Metric["resource"]))
		}
	}
	if len(failing) > 0 {
		return failf("%s cannot watch %s in all of its scope, so its answers are missing or out of date; its log names the namespace and the cause",
			r, strings.Join(failing, " and ")).fixedBy(kubectl("logs", "pod", r.Namespace, r.Name), s.repair(names.StageSetup)).waiting(briefly)
	}
	return r.err
}

// reachability reports whether every peer that has tried to reach r failed, and whether those peers reach one another.
func reachability(r *replica, peers []*replica) (unreached, othersMeet bool) {
	tried, reached := false, false
	for _, peer := range peers {
		for _, sample := range peer.metrics[names.MetricPeerReachable] {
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
func (s *subject) callable(ctx context.Context, r *replica) error {
	port, _ := cluster.NamedPort("https", r.Spec.Containers...)
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	err := s.client.CoreV1().RESTClient().Get().Namespace(r.Namespace).Resource("pods").
		Name("https:" + r.Name + ":" + strconv.Itoa(int(port))).SubResource("proxy").MaxRetries(0).Do(ctx).Error()
	// Any answer of the injector's, even a refusal of the client's certificate, shows that the path is open.
	if !errors.Is(err, context.DeadlineExceeded) && !strings.Contains(fmt.Sprint(err), "dial tcp") {
		return nil
	}
	return failf("the API server cannot connect to %s on port %d, so some pods wait or are refused; open that port, or replace the pod", r, port).
		fixedBy("kubectl get networkpolicy -n "+quote(r.Namespace), kubectl("delete", "pod", r.Namespace, r.Name)).waiting(briefly)
}

package check

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// scrapeGrace is long enough for Prometheus to find a new pod and to scrape it, at the longest interval.
const scrapeGrace = 90 * time.Second

// hasViz reports whether the control-plane stage was rendered with --viz.
func (s *subject) hasViz() (bool, error) {
	expected, err := s.expectedPlane()
	return err == nil && expected.Find("Deployment", names.Workload(names.API)) != nil, err
}

func listMetrics[T any](ctx context.Context, s *subject, resource metricsapi.Resource, q metricsapi.Query) ([]T, error) {
	if has, err := s.hasViz(); err != nil {
		return nil, err
	} else if !has {
		return nil, skipf("the install has no --viz")
	}
	client, err := viz.NewClient(s.client, s.Namespace)
	if err != nil {
		return nil, err
	}
	q.Window = metricsapi.DefaultWindow
	items, err := viz.List[T](ctx, client, resource, q)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, failf("%v", err).fixedBy(s.metricsFix()).waiting(briefly)
	}
	return items, err
}

func (s *subject) metricsFix() string {
	if mesh, err := s.mesh(); err == nil && mesh.Prometheus.URL != "" {
		return linkerd("viz scrape-config", s.Namespace)
	}
	return s.repair(names.StageControlPlane)
}

// metricsAnswer asks for what only a Prometheus that scrapes the controllers can know.
func (s *subject) metricsAnswer(ctx context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	var q metricsapi.Query
	if setup.HasAPIExtension() {
		q.Namespace = s.Namespace // the one that its owner may ask about
	}
	certificates, err := listMetrics[metricsapi.CertificateStat](ctx, s, metricsapi.Certificates, q)
	if err != nil || slices.ContainsFunc(certificates, func(c metricsapi.CertificateStat) bool { return c.Name != metricsapi.ProxyCertificates }) {
		return err
	}
	wait := briefly
	if pods, _ := s.planePods(); slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return s.now().Sub(pod.CreationTimestamp.Time) < scrapeGrace }) {
		wait = untilDeadline
	}
	return failf("Prometheus answers, but has no metrics from the controllers").fixedBy(s.metricsFix()).waiting(wait)
}

func (s *subject) proxiesScraped(ctx context.Context) error {
	stats, err := listMetrics[metricsapi.WorkloadStat](ctx, s, metricsapi.Workloads, metricsapi.Query{Namespace: s.DataPlaneNamespace, Kind: metricsapi.KindPod})
	if err != nil {
		return lacking(err)
	}
	stats = slices.DeleteFunc(stats, func(stat metricsapi.WorkloadStat) bool { return stat.ScrapedPods == stat.MeshedPods })
	return each(stats[:min(len(stats), 5*maxCauses)], func(stat metricsapi.WorkloadStat) error {
		pod, err := s.client.CoreV1().Pods(stat.Object.Namespace).Get(ctx, stat.Object.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		settled := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && s.now().Sub(c.LastTransitionTime.Time) > scrapeGrace
		})
		if !settled || pod.DeletionTimestamp != nil {
			return nil
		}
		return warnf("Prometheus has no metrics from the proxy of pod %s/%s", pod.Namespace, pod.Name).fixedBy("kubectl describe networkpolicies -n " + pod.Namespace)
	})
}

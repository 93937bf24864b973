package controlplane

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/prometheus"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// metricsAnswer asks for what only a Prometheus that scrapes the controllers can know.
func metricsAnswer(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	// Helm's stages cannot see each other, and the admin can narrow the scope later.
	if mesh, err := s.Mesh(); err == nil {
		if err := mesh.Prometheus.CheckClients(setup); err != nil {
			drop := remedy.Flag{CLI: "--unset prometheus.clients", Helm: "--set-json 'prometheus.clients=[]'"}
			return finding.Failf("%v", err).FixedBy(remedy.Upgrade(names.StageControlPlane, s.Namespace, drop))
		}
	}
	var q metricsapi.Query
	if setup.HasAPIExtension() {
		q.Namespace = s.Namespace // the one that its owner may ask about
	}
	certificates, err := prometheus.List[metricsapi.CertificateStat](ctx, s, metricsapi.Certificates, q)
	if err != nil || slices.ContainsFunc(certificates, func(c metricsapi.CertificateStat) bool {
		return c.Name != metricsapi.ProxyCertificates
	}) {
		return err
	}
	wait := finding.RetryBriefly
	if pods, _ := s.PlanePods(); slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return s.Now().Sub(pod.CreationTimestamp.Time) < prometheus.ScrapeGrace
	}) {
		wait = finding.RetryUntilDeadline
	}
	return finding.Failf("Prometheus answers, but has no metrics from the controllers").FixedBy(prometheus.Fix(s)).Retried(wait)
}

// withConditions is the status that CRDs and APIServices share.
type withConditions struct {
	Status struct {
		Conditions []struct {
			Type    string `json:"type"`
			Status  string `json:"status"`
			Message string `json:"message"`
		} `json:"conditions"`
	} `json:"status"`
}

// unmet returns why a condition does not hold, or "".
func (w *withConditions) unmet(conditionType string) string {
	for _, condition := range w.Status.Conditions {
		if condition.Type == conditionType {
			if condition.Status == string(metav1.ConditionTrue) {
				return ""
			}
			return "is not " + strings.ToLower(conditionType) + ": " + condition.Message
		}
	}
	return "is not " + strings.ToLower(conditionType) + " yet"
}

// apiExtension finds an APIService with nothing behind it, which slows discovery and stops namespaces from being deleted.
func apiExtension(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedSetup()
	if err != nil {
		return err
	}
	extensions := snapshot.OfKind(expected, "APIService")
	if len(extensions) == 0 {
		return finding.Skipf("the install registers no API extension")
	}
	return finding.Each(extensions, func(object *unstructured.Unstructured) error {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		version, _, _ := unstructured.NestedString(object.Object, "spec", "version")
		// Every user may read discovery, and the API server passes this request on to the extension.
		err := s.Client.Discovery().RESTClient().Get().AbsPath("/apis", group, version).MaxRetries(0).Do(ctx).Error()
		if err == nil || apierrors.IsForbidden(err) {
			return err
		}
		cause := "does not answer: " + err.Error()
		if live, err := snapshot.LiveAs[withConditions](ctx, s, object); err == nil && live.unmet("Available") != "" {
			cause = live.unmet("Available")
		}
		fix, component, flag := s.RepairBoth(), names.API, remedy.Flag{CLI: "--viz"}
		if group == names.TapGroup(s.Namespace) {
			component, flag = names.Tap, remedy.Flag{CLI: "--tap"}
		}
		if _, err := s.ControlPlane(); apierrors.IsNotFound(err) {
			fix = []remedy.Command{remedy.Install(names.StageControlPlane, s.Namespace, flag)}
		} else if has, err := s.HasComponent(component); err == nil && !has {
			fix = []remedy.Command{remedy.Upgrade(names.StageControlPlane, s.Namespace, flag)}
		}
		return finding.Failf("%s %s; while it is registered but absent, "+
			"discovery fails for every client and no namespace finishes deleting", objects.Describe(object), cause).
			FixedBy(fix...).Retried(finding.RetryBriefly)
	})
}

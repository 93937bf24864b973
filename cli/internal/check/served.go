package check

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// replicasServing returns the control plane's ready pods that have a port of that name.
func (s *subject) replicasServing(port string) ([]corev1.Pod, error) {
	pods, err := s.planePods()
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		_, serves := cluster.NamedPort(port, pod.Spec.Containers...)
		return !serves || pod.Labels[names.LabelComponent] == "" || !podReady(&pod)
	})
	if len(pods) == 0 {
		return nil, skipf("no replica is ready")
	}
	return pods, nil
}

// serves judges the certificate that a replica presents for name, as each of its clients would.
func (s *subject) serves(ctx context.Context, pod *corev1.Pod, portName, name string, trusted [][]*x509.Certificate) error {
	port, _ := cluster.NamedPort(portName, pod.Spec.Containers...)
	restart := restart(pod.ObjectMeta)
	chain, err := s.client.ServedChain(ctx, pod.Namespace, pod.Name, port, name)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	}
	if err != nil {
		return failf("%v", err).fixedBy(restart).waiting(briefly)
	}
	for _, roots := range trusted {
		if err := verifyServed(chain, roots, name, x509.ExtKeyUsageServerAuth, s.now()); err != nil {
			return failf("pod %s/%s: %v", pod.Namespace, pod.Name, err).fixedBy(s.repair(names.StageControlPlane), restart).waiting(briefly)
		}
	}
	if text := notRenewed(chain, s.now()); text != "" {
		return warnf("pod %s/%s has not renewed its certificate: %s", pod.Namespace, pod.Name, text).fixedBy(restart)
	}
	return nil
}

func (s *subject) webhookCertificates(ctx context.Context) error {
	bundles, err := s.bundles(ctx)
	var trusted [][]*x509.Certificate
	if apierrors.IsForbidden(err) {
		var ca *pki.Authority
		if ca, err = s.authority(ctx, names.WebhookCASecret); err == nil {
			trusted = append(trusted, []*x509.Certificate{ca.Cert})
		}
	}
	if err != nil {
		return err
	}
	for _, b := range bundles {
		roots, _ := pki.ParseCerts([]byte(b.pem)) // a broken bundle trusts nothing
		trusted = append(trusted, roots)
	}
	pods, err := s.replicasServing("https")
	return all(err, each(pods, func(pod corev1.Pod) error {
		return s.serves(ctx, &pod, "https", names.ServiceHosts(names.Workload(pod.Labels[names.LabelComponent]), s.Namespace, "")[0], trusted)
	}))
}

func (s *subject) meshCertificates(ctx context.Context) error {
	mesh, err := s.mesh()
	if err != nil {
		return err
	}
	roots, err := s.anchors(ctx)
	if err != nil {
		return err
	}
	pods, err := s.replicasServing("grpc")
	return all(err, each(pods, func(pod corev1.Pod) error {
		name := names.MeshIdentity(names.Workload(pod.Labels[names.LabelComponent]), s.Namespace, s.Namespace, mesh.IdentityTrustDomain)
		return s.serves(ctx, &pod, "grpc", name, [][]*x509.Certificate{roots})
	}))
}

// lacking turns a failure to read what another check is about into a skip.
func lacking(err error) error {
	if f, ok := errors.AsType[*finding](err); ok && f.status == report.Error || stored.Absent(err) {
		return skipf("%v", err)
	}
	return err
}

package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

func anchorRotation(ctx context.Context, s *snapshot.Snapshot) error {
	if hasSelfSignedAnchor(s) {
		return selfSignedAnchorRotation(ctx, s)
	}
	if mesh, err := s.Mesh(); err == nil && mesh.Identity.Issuer != config.IssuerProvided {
		return finding.Skipf("the issuer is renewed for you")
	}
	roots, err := trust.Anchors(ctx, s)
	if err != nil || len(roots) == 1 {
		return err
	}
	secret, err := stored.Secret(ctx, s, s.Namespace, names.IssuerSecret)
	if err != nil {
		return err
	}
	issuer, err := trust.Authority(ctx, s, names.IssuerSecret)
	if err != nil {
		return err
	}
	inUse := trust.RootsOf(s, issuer, roots)
	// Roots of another name are there on purpose, for example to trust a second cluster.
	sameName := slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool {
		return len(inUse) == 0 || pki.Contains(inUse, root) || root.Subject.CommonName != inUse[0].Subject.CommonName
	})
	// The user's own next issuer is not parked in the Secret, so only the age of its root shows which way the rotation goes.
	ownIsComing := !trust.AnchorIsGenerated(s) && slices.ContainsFunc(sameName, func(root *x509.Certificate) bool {
		return root.NotBefore.After(inUse[0].NotBefore)
	})
	switch {
	case ownIsComing || len(secret.Data[names.NextCertKey]) > 0:
		const published = "a new trust anchor is published, and the old issuer still signs"
		restarts, err := trust.RestartsToTrust(s, roots)
		if len(restarts) > 0 {
			return finding.Warnf("%s; restart the workloads that do not trust it yet", published).FixedBy(restarts...)
		}
		return finding.All(err, finding.Warnf("%s; switch to the new one", published).
			FixedBy(trust.AnchorStep(s, remedy.SwitchAnchor(), remedy.OwnIssuer())))
	case len(sameName) == 0:
		return finding.Notef("%d anchors are trusted", len(roots))
	}
	return finding.Warnf("the new issuer signs, and the old trust anchor is still trusted; " +
		"retire it once every proxy has restarted or renewed its certificate").
		FixedBy(s.Repair(names.StageControlPlane, remedy.RetireAnchor()))
}

// replicasServing returns the control plane's ready pods that have a port of that name.
func replicasServing(s *snapshot.Snapshot, port string) ([]corev1.Pod, error) {
	pods, err := s.PlanePods()
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		_, serves := cluster.NamedPort(port, pod.Spec.Containers...)
		return !serves || pod.Labels[names.LabelComponent] == "" || !readiness.Ready(&pod)
	})
	if len(pods) == 0 {
		return nil, finding.Skipf("no replica is ready")
	}
	return pods, nil
}

// serves judges the certificate that a replica presents for name, as each of its clients would.
func serves(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod, portName, name string, trusted [][]*x509.Certificate) error {
	port, _ := cluster.NamedPort(portName, pod.Spec.Containers...)
	restart := remedy.Renew(&pod.ObjectMeta, nil)
	chain, err := s.Client.ServedChain(ctx, pod.Namespace, pod.Name, port, name)
	if errors.Is(err, cluster.ErrNoTunnel) {
		return err
	}
	if err != nil {
		return finding.Failf("%v", err).FixedBy(restart).Retried(finding.RetryBriefly)
	}
	for _, roots := range trusted {
		if err := trust.VerifyServed(chain, roots, name, x509.ExtKeyUsageServerAuth, s.Now()); err != nil {
			return finding.Failf("pod %s/%s: %v", pod.Namespace, pod.Name, err).FixedBy(s.Repair(names.StageControlPlane), restart).
				Retried(finding.RetryBriefly)
		}
	}
	if text := trust.NotRenewed(chain, s.Now()); text != "" {
		return finding.Warnf("pod %s/%s has not renewed its certificate: %s", pod.Namespace, pod.Name, text).FixedBy(restart)
	}
	return nil
}

func webhookCertificates(ctx context.Context, s *snapshot.Snapshot) error {
	bundles, err := trust.Bundles(ctx, s)
	var trusted [][]*x509.Certificate
	if apierrors.IsForbidden(err) {
		var ca *pki.Authority
		if ca, err = trust.Authority(ctx, s, names.WebhookCASecret); err == nil {
			trusted = append(trusted, []*x509.Certificate{ca.Cert})
		}
	}
	if err != nil {
		return err
	}
	for _, b := range bundles {
		roots, _ := pki.ParseCerts([]byte(b.Pem)) // a broken bundle trusts nothing
		trusted = append(trusted, roots)
	}
	pods, err := replicasServing(s, "https")
	return finding.All(err, finding.Each(pods, func(pod corev1.Pod) error {
		return serves(ctx, s, &pod, "https", names.ServiceHosts(names.Workload(pod.Labels[names.LabelComponent]), s.Namespace, "")[0],
			trusted)
	}))
}

func meshCertificates(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return err
	}
	roots, err := trust.Anchors(ctx, s)
	if err != nil {
		return err
	}
	pods, err := replicasServing(s, "grpc")
	return finding.All(err, finding.Each(pods, func(pod corev1.Pod) error {
		name := names.MeshIdentity(names.Workload(pod.Labels[names.LabelComponent]), s.Namespace, s.Namespace, mesh.IdentityTrustDomain)
		return serves(ctx, s, &pod, "grpc", name, [][]*x509.Certificate{roots})
	}))
}

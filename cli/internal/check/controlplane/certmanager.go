package controlplane

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// issuance is what the checks read of a Certificate or a CertificateRequest.
type issuance struct {
	metav1.ObjectMeta `json:"metadata"`

	Status struct {
		Conditions  []metav1.Condition `json:"conditions"`
		RenewalTime *metav1.Time       `json:"renewalTime"`
	} `json:"status"`
}

// renewalGrace is how long cert-manager gets for a renewal that is due.
const renewalGrace = 10 * time.Minute

func certificatesIssued(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedPlane()
	if err != nil {
		return err
	}
	certificates := snapshot.OfKind(expected, "Certificate")
	if len(certificates) == 0 {
		return finding.Skipf("the install has no Certificate")
	}
	return finding.Each(certificates, func(certificate *unstructured.Unstructured) error {
		live, err := snapshot.LiveAs[issuance](ctx, s, certificate)
		if err != nil {
			return err
		}
		what, describe := objects.Describe(certificate), remedy.On("describe", "certificate", s.Namespace, live.Name)
		ready := meta.FindStatusCondition(live.Status.Conditions, "Ready")
		switch {
		case ready == nil || ready.ObservedGeneration < live.Generation:
			return finding.Failf("cert-manager has not acted on %s; see that its controller runs", what).
				FixedBy(describe).Retried(finding.RetryBriefly)
		case ready.Status != metav1.ConditionTrue:
			return finding.Failf("%s is not ready: %s", what, cmp.Or(requestProblem(ctx, s, certificate), ready.Message)).
				FixedBy(describe).Retried(finding.RetryBriefly)
		case live.Status.RenewalTime != nil && s.Now().Sub(live.Status.RenewalTime.Time) > renewalGrace:
			return finding.Warnf("%s was due for renewal on %s: %s", what, live.Status.RenewalTime.UTC().Format(time.RFC3339),
				cmp.Or(requestProblem(ctx, s, certificate), "see that cert-manager's controller runs")).FixedBy(describe)
		}
		return nil
	})
}

// requestProblem returns why a Certificate's request is not signed, or "". The Certificate itself does not say that its issuer is missing.
func requestProblem(ctx context.Context, s *snapshot.Snapshot, certificate *unstructured.Unstructured) string {
	kind := certificate.GroupVersionKind().GroupVersion().WithKind("CertificateRequest")
	list, err := s.Client.For(objects.Reference(kind, s.Namespace, "")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	for i := range list.Items {
		request, err := objects.As[issuance](&list.Items[i])
		if err != nil || request.Annotations["cert-manager.io/certificate-name"] != certificate.GetName() {
			continue
		}
		if ready := meta.FindStatusCondition(request.Status.Conditions, "Ready"); ready != nil && ready.Status != metav1.ConditionTrue {
			return ready.Message
		}
	}
	return ""
}

// cannotSignForMesh fails if the user's issuer has put the webhook CA below a trust anchor, and has ignored its name constraints.
func cannotSignForMesh(ctx context.Context, s *snapshot.Snapshot, setup *config.Setup, ca *pki.Authority) error {
	if setup.CAMode != config.CACertManager {
		return nil
	}
	// Other checks report settings or roots that cannot be read.
	mesh, _ := s.Mesh()
	roots, _ := trust.Anchors(ctx, s)
	if mesh == nil || len(roots) == 0 {
		return nil
	}
	if path, _ := ca.MeshPath(names.IdentityService(s.Namespace, mesh.IdentityTrustDomain), roots, s.Now()); path == nil {
		return nil
	}
	return finding.Failf("the CA in Secret %s/%s chains to a trust anchor of the mesh and has no name constraints, "+
		"so the injector could sign as any workload; take it from an issuer with another root", s.Namespace, names.WebhookCASecret).
		FixedBy(s.Repair(names.StageControlPlane, remedy.Set("certManager.webhookIssuerRef.name=OTHER_ISSUER")))
}

// hasSelfSignedAnchor reports whether cert-manager makes the trust anchor.
func hasSelfSignedAnchor(s *snapshot.Snapshot) bool {
	expected, err := s.ExpectedPlane()
	return err == nil && expected.Find("Certificate", names.AnchorSecret) != nil
}

func identityAnchors(ctx context.Context, s *snapshot.Snapshot) error {
	err := trust.CheckAnchors(ctx, s)
	if finding.Failed(err) || !hasSelfSignedAnchor(s) {
		return err
	}
	return finding.All(err, nextAnchorIsPublished(ctx, s))
}

// nextAnchorIsPublished finds an anchor whose Secret was lost and made again with another key. Nothing else shows that until the
// issuer is renewed, up to eight months later.
func nextAnchorIsPublished(ctx context.Context, s *snapshot.Snapshot) error {
	anchor, err := trust.Authority(ctx, s, names.AnchorSecret)
	if err != nil {
		describe := remedy.On("describe", "certificate", s.Namespace, names.AnchorSecret)
		return finding.DefaultFix{Fix: []remedy.Command{describe}, Retry: finding.RetryBriefly}.ApplyTo(err)
	}
	roots, err := trust.Anchors(ctx, s)
	if err != nil || pki.ContainsKey(roots, anchor.Cert) {
		return err
	}
	return finding.Failf("Secret %s/%s has a new key, which is not among the trust anchors, so the issuer's next renewal would cut off "+
		"every running proxy; restore that Secret from a backup, or publish its certificate beside the present root",
		s.Namespace, names.AnchorSecret).FixedBy(changeRoots(s, remedy.OwnAnchors(true))).Retried(finding.RetryBriefly)
}

// changeRoots returns the command that sets the roots. Where another tool writes them, it shows whose they are.
func changeRoots(s *snapshot.Snapshot, flag remedy.Flag) remedy.Command {
	if mesh, err := s.Mesh(); err == nil && mesh.Identity.ExternalCA {
		return remedy.On("describe", "configmap", s.Namespace, names.TrustRootsConfigMap)
	}
	return s.Repair(names.StageControlPlane, flag)
}

// selfSignedAnchorRotation names the next step once a new anchor of cert-manager's is published.
func selfSignedAnchorRotation(ctx context.Context, s *snapshot.Snapshot) error {
	roots, rootsErr := trust.Anchors(ctx, s)
	anchor, anchorErr := trust.Authority(ctx, s, names.AnchorSecret)
	issuer, issuerErr := trust.Authority(ctx, s, names.IssuerSecret)
	if err := cmp.Or(rootsErr, anchorErr, issuerErr); err != nil {
		return err
	}
	isCurrent := func(root *x509.Certificate) bool { return pki.ContainsKey([]*x509.Certificate{anchor.Cert}, root) }
	current := slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool { return !isCurrent(root) })
	if len(trust.RootsOf(s, issuer, current)) > 0 {
		isOld := func(root *x509.Certificate) bool {
			return root.Subject.CommonName == names.AnchorSecret && !isCurrent(root)
		}
		if !slices.ContainsFunc(roots, isOld) {
			return nil
		}
		return finding.Warnf("the new issuer signs, and the old trust anchor is still trusted; " +
			"retire it once every proxy has restarted or renewed its certificate").FixedBy(changeRoots(s, remedy.ExternalRoot()))
	}
	const published = "a new trust anchor is published, and the old issuer still signs"
	switch restarts, err := trust.RestartsToTrust(s, current); {
	case len(restarts) > 0:
		return finding.Warnf("%s; restart the workloads that do not trust it yet, before cert-manager renews the issuer", published).
			FixedBy(restarts...)
	case err != nil:
		// Nothing guards the next step, so it is not offered on a guess.
		return finding.Warnf("%s; someone who may list the meshed pods must run check for the next step: %v", published, err).
			FixedBy(remedy.Linkerd("check", "control-plane", "-l", s.Namespace))
	}
	return finding.Warnf("%s; delete that issuer's Secret, and cert-manager makes one below the new anchor", published).
		FixedBy(remedy.On("delete", "secret", s.Namespace, names.IssuerSecret))
}

package check

import (
	"context"
	"crypto/x509"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// nextIssuerKey holds, in the issuer's Secret, the issuer that a rotation of the trust anchor is about to switch to.
const nextIssuerKey = "next.crt"

// anchors reads the mesh's roots. If they are missing or broken, the error is a failure without a fix.
func (s *subject) anchors(ctx context.Context) ([]*x509.Certificate, error) {
	configMap, err := stored.ConfigMap(ctx, s, s.Namespace, names.TrustRootsConfigMap)
	if apierrors.IsNotFound(err) {
		return nil, failf("ConfigMap %s/%s is missing", s.Namespace, names.TrustRootsConfigMap)
	}
	if err != nil {
		return nil, err
	}
	roots, err := pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
	if err != nil {
		return nil, failf("ConfigMap %s/%s: %v", s.Namespace, names.TrustRootsConfigMap, err)
	}
	return roots, nil
}

// issuerRemedy returns how a broken issuer or anchor is put right, which depends on who makes them.
func (s *subject) issuerRemedy() remedy {
	repair := s.repair(names.StageControlPlane)
	mesh, err := s.mesh()
	switch {
	case err != nil || mesh.Identity.Issuer == config.IssuerProvided && !mesh.Identity.ExternalCA:
		return remedy{[]string{repair}, never}
	case mesh.Identity.Issuer == config.IssuerController:
		return remedy{[]string{repair, kubectl("rollout restart", "deployment", s.Namespace, names.Workload(names.Identity))}, briefly}
	}
	return remedy{[]string{repair, kubectl("describe", "secret", s.Namespace, names.IssuerSecret)}, briefly}
}

func (s *subject) identityAnchors(ctx context.Context) error {
	roots, err := s.anchors(ctx)
	if err != nil {
		return s.issuerRemedy().cures(err)
	}
	where := "ConfigMap " + s.Namespace + "/" + names.TrustRootsConfigMap
	// The root that matters is the one behind the issuer; another may be on its way in or out.
	if issuer, err := s.authority(ctx, names.IssuerSecret); err == nil {
		if inUse := s.rootsOf(issuer, roots); len(inUse) > 0 {
			roots = inUse
		}
	}
	root := slices.MaxFunc(roots, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	for _, err := range []error{pki.CheckCA(root), pki.CheckDates(root, s.now())} {
		if err != nil {
			return s.issuerRemedy().cures(failf("%s: %v", where, err))
		}
	}
	return s.lifetime(where, root, s.repair(names.StageControlPlane, "--rotate-anchor"))
}

// rootsOf returns those of roots that issuer chains to.
func (s *subject) rootsOf(issuer *pki.Authority, roots []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool { return issuer.Verify([]*x509.Certificate{root}, s.now()) != nil })
}

func (s *subject) identityIssuer(ctx context.Context) error {
	remedy := s.issuerRemedy()
	issuer, err := s.authority(ctx, names.IssuerSecret)
	if err != nil {
		return remedy.cures(err)
	}
	roots, err := s.anchors(ctx)
	if err != nil {
		return err
	}
	where := "Secret " + s.Namespace + "/" + names.IssuerSecret
	if _, err := issuer.MeshPath(roots, s.now()); err != nil {
		return remedy.cures(failf("the issuer in %s does not match the trust anchors: %v", where, err))
	}
	renew := []string{kubectl("describe", "secret", s.Namespace, names.IssuerSecret)}
	if mesh, err := s.mesh(); err == nil && mesh.Identity.Issuer == config.IssuerProvided {
		renew = []string{s.repair(names.StageControlPlane, "--identity-issuer-certificate-file FILE --identity-issuer-key-file FILE")}
		// One that the CLI made lasts as long as its root, whose key nobody kept.
		if slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return root.NotAfter.Equal(issuer.Cert.NotAfter) }) {
			renew = []string{s.repair(names.StageControlPlane, "--rotate-anchor")}
		}
	}
	return s.lifetime(where, issuer.Cert, renew...)
}

func (s *subject) anchorRotation(ctx context.Context) error {
	if mesh, err := s.mesh(); err == nil && mesh.Identity.Issuer != config.IssuerProvided {
		return skipf("the issuer is renewed for you")
	}
	roots, err := s.anchors(ctx)
	if err != nil || len(roots) == 1 {
		return err
	}
	secret, err := stored.Secret(ctx, s, s.Namespace, names.IssuerSecret)
	if err != nil {
		return err
	}
	if len(secret.Data[nextIssuerKey]) > 0 {
		const published = "a new trust anchor is published, and the old issuer still signs"
		restarts, err := s.restartsToTrust(roots)
		if len(restarts) > 0 {
			return warnf("%s; restart the workloads that do not trust it yet", published).fixedBy(restarts...)
		}
		return all(err, warnf("%s; switch to the new one", published).fixedBy(s.repair(names.StageControlPlane, "--switch-anchor")))
	}
	issuer, err := s.authority(ctx, names.IssuerSecret)
	if err != nil {
		return err
	}
	inUse := s.rootsOf(issuer, roots)
	// Roots of another name are there on purpose, for example to trust a second cluster.
	if len(inUse) == 0 || !slices.ContainsFunc(roots, func(root *x509.Certificate) bool {
		return !pki.Contains(inUse, root) && root.Subject.CommonName == inUse[0].Subject.CommonName
	}) {
		return notef("%d anchors are trusted", len(roots))
	}
	return warnf("the new issuer signs, and the old trust anchor is still trusted; retire it once every proxy has restarted or renewed its certificate").
		fixedBy(s.repair(names.StageControlPlane, "--retire-anchor"))
}

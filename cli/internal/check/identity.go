package check

import (
	"context"
	"crypto/x509"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	ownAnchorsFlag = "--identity-trust-anchors-file OLD_AND_NEW_ROOTS"
	ownRootFlag    = "--identity-trust-anchors-file NEW_ROOT"
	ownIssuerFlags = "--identity-issuer-certificate-file NEW_ISSUER_CERT --identity-issuer-key-file NEW_ISSUER_KEY"
)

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

// bringsIssuer reports whether only the user can sign the mesh's next issuer.
func (s *subject) bringsIssuer() bool {
	mesh, err := s.mesh()
	return err == nil && mesh.Identity.Issuer == config.IssuerProvided && !s.anchorIsGenerated()
}

// issuerFixOr returns the fix of a broken issuer or anchor, and otherwise fix. A pod that restarts without an issuer never starts.
func (s *subject) issuerFixOr(fix ...string) []string {
	for _, f := range findings(s.issuerProblem()) {
		if f.status == report.Error && len(f.fix) > 0 {
			return slices.Clone(f.fix)
		}
	}
	return fix
}

func (s *subject) readIssuerProblem(ctx context.Context) error {
	// An issuer that falls short only of --min-cert-lifetime still signs.
	lenient := *s
	lenient.MinCertLifetime = 0
	return all(lenient.identityAnchors(ctx), lenient.identityIssuer(ctx))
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
		if err == nil {
			continue
		}
		if mesh, _ := s.mesh(); s.bringsIssuer() && !mesh.Identity.ExternalCA {
			return failf("%s: %v; bring a new root, and an issuer below it", where, err).
				fixedBy(s.repair(names.StageControlPlane, ownRootFlag, ownIssuerFlags))
		}
		return s.issuerRemedy().cures(failf("%s: %v", where, err))
	}
	return s.lifetime(where, root, s.anchorStep("--rotate-anchor", ownAnchorsFlag))
}

// anchorStep returns the command for a step of a rotation, whose flags depend on whether the anchor is the user's own.
func (s *subject) anchorStep(generated, own string) string {
	if s.anchorIsGenerated() {
		return s.repair(names.StageControlPlane, generated)
	}
	return s.repair(names.StageControlPlane, own)
}

func (s *subject) anchorIsGenerated() bool {
	mesh, meshErr := s.mesh()
	plane, planeErr := s.plane()
	if meshErr != nil || planeErr != nil {
		return true
	}
	choices, _ := values.ToTree(plane.Choices) // unreadable choices have a check of their own
	source, _ := values.Get(choices, "identity.issuerSource")
	return mesh.Identity.Issuer == config.IssuerController || mesh.Identity.Issuer == config.IssuerProvided && source == values.IssuerGenerated
}

// rootsOf returns those of roots that issuer chains to.
func (s *subject) rootsOf(issuer *pki.Authority, roots []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool { return issuer.Verify([]*x509.Certificate{root}, s.now()) != nil })
}

func (s *subject) identityIssuer(ctx context.Context) error {
	remedy := s.issuerRemedy()
	issuer, err := s.authority(ctx, names.IssuerSecret)
	if s.bringsIssuer() && !s.helmRestoresIssuer(ctx) {
		remedy.fix = []string{s.repair(names.StageControlPlane, ownIssuerFlags)}
	}
	if err != nil {
		return remedy.cures(err)
	}
	roots, err := s.anchors(ctx)
	if err != nil {
		return err
	}
	where := "Secret " + s.Namespace + "/" + names.IssuerSecret
	mesh, err := s.mesh()
	if err != nil {
		return lacking(err)
	}
	if _, err := issuer.MeshPath(names.IdentityService(s.Namespace, mesh.IdentityTrustDomain), roots, s.now()); err != nil {
		return remedy.cures(failf("the issuer in %s does not match the trust anchors: %v", where, err))
	}
	if mesh.Identity.Issuer == config.IssuerExternal {
		return s.lifetime(where, issuer.Cert, kubectl("describe", "secret", s.Namespace, names.IssuerSecret))
	}
	// A generated issuer is replaced with its root, whose key nobody kept.
	return s.lifetime(where, issuer.Cert, s.anchorStep("--rotate-anchor", ownIssuerFlags))
}

// helmRestoresIssuer reports a lost Secret, of which Helm has a copy in the release's values.
func (s *subject) helmRestoresIssuer(ctx context.Context) bool {
	plane, planeErr := s.plane()
	_, err := stored.Secret(ctx, s, s.Namespace, names.IssuerSecret)
	return planeErr == nil && plane.Helm && apierrors.IsNotFound(err)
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
	issuer, err := s.authority(ctx, names.IssuerSecret)
	if err != nil {
		return err
	}
	inUse := s.rootsOf(issuer, roots)
	// Roots of another name are there on purpose, for example to trust a second cluster.
	namesakes := slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool {
		return len(inUse) == 0 || pki.Contains(inUse, root) || root.Subject.CommonName != inUse[0].Subject.CommonName
	})
	// The user's own next issuer is not parked in the Secret, so only the age of its root shows which way the rotation goes.
	ownIsComing := !s.anchorIsGenerated() && slices.ContainsFunc(namesakes, func(root *x509.Certificate) bool { return root.NotBefore.After(inUse[0].NotBefore) })
	switch {
	case ownIsComing || len(secret.Data[names.NextCertKey]) > 0:
		const published = "a new trust anchor is published, and the old issuer still signs"
		restarts, err := s.restartsToTrust(roots)
		if len(restarts) > 0 {
			return warnf("%s; restart the workloads that do not trust it yet", published).fixedBy(restarts...)
		}
		return all(err, warnf("%s; switch to the new one", published).fixedBy(s.anchorStep("--switch-anchor", ownIssuerFlags)))
	case len(namesakes) == 0:
		return notef("%d anchors are trusted", len(roots))
	}
	return warnf("the new issuer signs, and the old trust anchor is still trusted; retire it once every proxy has restarted or renewed its certificate").
		fixedBy(s.repair(names.StageControlPlane, "--retire-anchor"))
}

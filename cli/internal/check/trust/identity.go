package trust

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// Anchors reads the mesh's roots. If they are missing or broken, the error is a failure without a fix.
func Anchors(ctx context.Context, s *snapshot.Snapshot) ([]*x509.Certificate, error) {
	configMap, err := stored.ConfigMap(ctx, s, s.Namespace, names.TrustRootsConfigMap)
	if apierrors.IsNotFound(err) {
		return nil, finding.Failf("ConfigMap %s/%s is missing", s.Namespace, names.TrustRootsConfigMap)
	}
	if err != nil {
		return nil, err
	}
	roots, err := pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
	if err != nil {
		return nil, finding.Failf("ConfigMap %s/%s: %v", s.Namespace, names.TrustRootsConfigMap, err)
	}
	return roots, nil
}

// issuerFix returns how a broken issuer or anchor is put right, which depends on who makes them.
func issuerFix(s *snapshot.Snapshot) finding.DefaultFix {
	repair := s.Repair(names.StageControlPlane)
	mesh, err := s.Mesh()
	switch {
	case err != nil || mesh.Identity.Issuer == config.IssuerProvided && !mesh.Identity.ExternalCA:
		return finding.DefaultFix{Fix: []remedy.Command{repair}, Retry: finding.NoRetry}
	case mesh.Identity.Issuer == config.IssuerController:
		return finding.DefaultFix{Fix: []remedy.Command{repair,
			remedy.On("rollout restart", "deployment", s.Namespace, names.Workload(names.Identity))}, Retry: finding.RetryBriefly}
	}
	return finding.DefaultFix{
		Fix: []remedy.Command{repair, remedy.On("describe", "secret", s.Namespace, names.IssuerSecret)}, Retry: finding.RetryBriefly,
	}
}

// userProvidesIssuer reports whether only the user can sign the mesh's next issuer.
func userProvidesIssuer(s *snapshot.Snapshot) bool {
	mesh, err := s.Mesh()
	return err == nil && mesh.Identity.Issuer == config.IssuerProvided && !AnchorIsGenerated(s)
}

// IssuerFixOr returns the fix of a broken issuer or anchor, and otherwise fix. A pod that restarts without an issuer never starts.
func IssuerFixOr(ctx context.Context, s *snapshot.Snapshot, fix ...remedy.Command) []remedy.Command {
	for _, f := range finding.Flatten(IssuerProblem(ctx, s)) {
		if f.Status == report.Error && len(f.Fix) > 0 {
			return slices.Clone(f.Fix)
		}
	}
	return fix
}

// IssuerProblem returns what keeps the issuer from signing. One that falls short only of --min-cert-lifetime still signs.
func IssuerProblem(ctx context.Context, s *snapshot.Snapshot) error {
	_, err := snapshot.Memo(s, "issuer problem", func() (any, error) {
		lenient := new(*s)
		lenient.MinCertLifetime = 0
		return nil, finding.All(CheckAnchors(ctx, lenient), CheckIssuer(ctx, lenient))
	})
	return err
}

func issuerIsExternal(s *snapshot.Snapshot) bool {
	mesh, err := s.Mesh()
	return err == nil && mesh.Identity.Issuer == config.IssuerExternal
}

// RootsInUse returns the roots behind the issuer, or all of them if it has none. Another may be on its way in or out.
func RootsInUse(ctx context.Context, s *snapshot.Snapshot, roots []*x509.Certificate) []*x509.Certificate {
	if issuer, err := Authority(ctx, s, names.IssuerSecret); err == nil {
		if behind := RootsOf(s, issuer, roots); len(behind) > 0 {
			return behind
		}
	}
	return roots
}

// CheckAnchors checks that the trust anchor behind the issuer is a valid CA.
func CheckAnchors(ctx context.Context, s *snapshot.Snapshot) error {
	roots, err := Anchors(ctx, s)
	if err != nil {
		return issuerFix(s).ApplyTo(err)
	}
	where := "ConfigMap " + s.Namespace + "/" + names.TrustRootsConfigMap
	root := slices.MaxFunc(RootsInUse(ctx, s, roots), byExpiry)
	if err := cmp.Or(pki.CheckCA(root), pki.CheckDates(root, s.Now())); err != nil {
		if mesh, _ := s.Mesh(); userProvidesIssuer(s) && !mesh.Identity.ExternalCA {
			return finding.Failf("%s: %v; bring a new root, and an issuer below it", where, err).
				FixedBy(s.Repair(names.StageControlPlane, remedy.OwnRoot(), remedy.OwnIssuer()))
		}
		return issuerFix(s).ApplyTo(finding.Failf("%s: %v", where, err))
	}
	return CheckLifetime(s, where, root, AnchorStep(s, remedy.RotateAnchor(), remedy.OwnAnchors(issuerIsExternal(s))))
}

// AnchorStep returns the command for a step of a rotation, whose flags depend on whether the anchor is the user's own.
func AnchorStep(s *snapshot.Snapshot, generated, own remedy.Flag) remedy.Command {
	if AnchorIsGenerated(s) {
		return s.Repair(names.StageControlPlane, generated)
	}
	return s.Repair(names.StageControlPlane, own)
}

// AnchorIsGenerated reports whether the CLI or the controller made the trust anchor, and not the user.
func AnchorIsGenerated(s *snapshot.Snapshot) bool {
	mesh, meshErr := s.Mesh()
	plane, planeErr := s.ControlPlane()
	if meshErr != nil || planeErr != nil {
		return true
	}
	choices, _ := values.ToTree(plane.Choices) // unreadable choices have a check of their own
	source, _ := values.Get(choices, "identity.issuerSource")
	return mesh.Identity.Issuer == config.IssuerController ||
		mesh.Identity.Issuer == config.IssuerProvided && source == values.IssuerGenerated
}

// RootsOf returns those of roots that issuer chains to.
func RootsOf(s *snapshot.Snapshot, issuer *pki.Authority, roots []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool {
		return issuer.Verify([]*x509.Certificate{root}, s.Now()) != nil
	})
}

// CheckIssuer checks that the issuer is valid and chains to a trust anchor.
func CheckIssuer(ctx context.Context, s *snapshot.Snapshot) error {
	repair := issuerFix(s)
	issuer, err := Authority(ctx, s, names.IssuerSecret)
	if userProvidesIssuer(s) && !helmRestoresIssuer(ctx, s) {
		repair.Fix = []remedy.Command{s.Repair(names.StageControlPlane, remedy.OwnIssuer())}
	}
	if err != nil {
		return repair.ApplyTo(err)
	}
	roots, err := Anchors(ctx, s)
	if err != nil {
		return err
	}
	where := "Secret " + s.Namespace + "/" + names.IssuerSecret
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	if _, err := issuer.MeshPath(names.IdentityService(s.Namespace, mesh.IdentityTrustDomain), roots, s.Now()); err != nil {
		return repair.ApplyTo(finding.Failf("the issuer in %s does not match the trust anchors: %v", where, err))
	}
	if mesh.Identity.Issuer == config.IssuerExternal {
		return CheckLifetime(s, where, issuer.Cert, remedy.On("describe", "secret", s.Namespace, names.IssuerSecret))
	}
	// A generated issuer is replaced with its root, whose key nobody kept.
	return CheckLifetime(s, where, issuer.Cert, AnchorStep(s, remedy.RotateAnchor(), remedy.OwnIssuer()))
}

// helmRestoresIssuer reports a lost Secret, of which Helm has a copy in the release's values.
func helmRestoresIssuer(ctx context.Context, s *snapshot.Snapshot) bool {
	plane, planeErr := s.ControlPlane()
	_, err := stored.Secret(ctx, s, s.Namespace, names.IssuerSecret)
	return planeErr == nil && plane.Helm && apierrors.IsNotFound(err)
}

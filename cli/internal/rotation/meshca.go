// Package rotation keeps, repairs and rotates the two CAs: the mesh's trust anchor with its issuer, and the webhook CA.
package rotation

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// MeshOptions are what the user says about the mesh's CAs.
type MeshOptions struct {
	// TrustAnchors and Issuer are set if the user supplies them.
	TrustAnchors []*x509.Certificate
	Issuer       *pki.Authority
	AnchorStep   AnchorStep
}

// Mesh works out the trust anchors and the issuer of a control-plane stage.
type Mesh struct {
	stage.Request
	MeshOptions
}

// An AnchorStep is one step of a trust anchor rotation.
type AnchorStep int

// The steps, in their order.
const (
	NoAnchorStep AnchorStep = iota
	// RotateAnchor publishes a new root beside the old, and stores its issuer for later.
	RotateAnchor
	// SwitchAnchor makes the stored issuer the one that signs.
	SwitchAnchor
	// RetireAnchor drops the roots that the issuer does not chain to.
	RetireAnchor
)

const ownRotation = "rotate it by giving --identity-trust-anchors-file both roots, replacing the issuer, then giving it the new root alone"

// trust is the mesh's roots with the issuer in use, and the next issuer during a rotation.
type trust struct {
	roots        []*x509.Certificate
	issuer, next *pki.Authority
}

// readTrust returns what is stored and can be read. The Secret has a copy of the roots, so either object repairs the other.
func (r Mesh) readTrust(ctx context.Context, externalCA bool) (trust, error) {
	var state trust
	configMap, err := stored.ConfigMap(ctx, r.State, r.Namespace, names.TrustRootsConfigMap)
	if err == nil {
		state.roots, _ = pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
	} else if !apierrors.IsNotFound(err) {
		return state, err
	}
	secret, err := stored.Secret(ctx, r.State, r.Namespace, names.IssuerSecret)
	if apierrors.IsNotFound(err) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	state.issuer, _ = pki.ParseAuthority(pki.SecretPair(secret.Data))
	state.next, _ = pki.ParseAuthority(secret.Data[names.NextCertKey], secret.Data[names.NextKeyKey])
	copied, err := pki.ParseCerts(secret.Data[names.CABundleKey])
	if err == nil && !externalCA && (len(state.roots) == 0 || state.issuer != nil && state.issuer.Verify(copied, r.Now) == nil) {
		state.roots = copied
	}
	return state, nil
}

// Material returns the mesh's CA material, and records in choices where it came from.
func (r Mesh) Material(
	ctx context.Context, setup *config.Setup, running *config.Mesh, settings *values.ControlPlane, choices values.Tree, plan *stage.Plan,
) (values.ControlPlanePKI, error) {
	var none values.ControlPlanePKI
	identity := settings.Identity
	// Roots that come as a value get the same checks as those that come as a file.
	if _, given := values.Get(r.Choices, "identity.trustAnchorsPEM"); given && identity.TrustAnchorsPEM != "" && r.TrustAnchors == nil {
		var err error
		if r.TrustAnchors, err = pki.ParseCerts([]byte(identity.TrustAnchorsPEM)); err != nil {
			return none, fmt.Errorf("identity.trustAnchorsPEM: %w", err)
		}
	}
	inManifests := identity.IssuerSource != "" || r.Issuer != nil || setup.CAMode == config.CAGenerated ||
		r.AnchorStep == RotateAnchor && setup.CAMode == config.CAController || changesIssuerManager(running, setup) && !r.Force
	if settings.CertManager.IdentityIssuerRef.Name != "" {
		return none, r.certManagerMeshCA(ctx, setup, identity, choices)
	}
	if identity.ExternalCA && !identity.ExternalIssuer && !inManifests && running == nil {
		plan.Warnf("the cluster makes this mesh's trust anchor, and with --identity-external-ca no proxy starts until you copy that "+
			"from the Secret %s into the ConfigMap of trust roots. To use roots of your own, give an issuer of your own too.", names.IssuerSecret)
	}
	if identity.ExternalIssuer || !inManifests {
		return none, r.keylessMeshCA(ctx, setup, identity, choices)
	}
	before, err := r.readTrust(ctx, identity.ExternalCA)
	if err != nil {
		return none, err
	}
	madeInCluster := running != nil && running.Identity.Issuer != config.IssuerProvided
	switch {
	case madeInCluster && before.issuer == nil && r.Client == nil && !r.Force:
		return none, errors.New("the mesh's issuer is in the cluster and not in these manifests, " +
			"so this would replace it and cut off every running proxy; use the cluster, or --force")
	case running != nil && before.issuer == nil && r.Issuer == nil && r.Client == nil && !r.Force:
		// Saved manifests often have their Secrets taken out, which says nothing of the cluster.
		return none, fmt.Errorf("these manifests hold no usable Secret %s, "+
			"so this would replace the mesh's issuer and cut off every running proxy; add that Secret, use the cluster, or --force",
			names.IssuerSecret)
	case r.AnchorStep == RotateAnchor && (identity.IssuerSource == values.IssuerOwn || identity.ExternalCA):
		return none, errors.New("the trust anchor is your own, and --rotate-anchor would replace it with a generated one; " + ownRotation)
	}
	switch {
	case r.Issuer != nil:
		values.Set(choices, "identity.issuerSource", values.IssuerOwn)
	case identity.IssuerSource == "" && setup.CAMode != config.CAGenerated:
		plan.Notef("From now on the CLI holds the mesh's issuer, so this output has a private key in it.")
		fallthrough
	case identity.IssuerSource == "":
		// This choice is stored, so that the keys stay in the manifests even if the setup stage moves to another CA mode.
		values.Set(choices, "identity.issuerSource", values.IssuerGenerated)
	}
	values.Unset(choices, "identity.trustAnchorsPEM") // here the roots are kept with the issuer, and a second copy would go stale
	meshName := names.IdentityService(r.Namespace, cmp.Or(settings.IdentityTrustDomain, settings.ClusterDomain))
	after, replacedBroken, err := r.reconcileTrust(before, identity, meshName, plan)
	if err == nil {
		after, err = r.stepTrust(after, plan)
	}
	if err == nil && !replacedBroken {
		err = r.guardProxies(ctx, setup, before, after)
	}
	if err != nil {
		return none, err
	}
	material := values.ControlPlanePKI{Issuer: keyPair(after.issuer), NextIssuer: keyPair(after.next)}
	if !identity.ExternalCA {
		material.TrustAnchors = string(pki.EncodeCerts(after.roots...))
	}
	return material, nil
}

// changesIssuerManager reports whether a running mesh's issuer is managed by something other than the setup's CA mode would use.
// The new manager would replace the issuer and its anchor together, which cuts off every running proxy.
func changesIssuerManager(running *config.Mesh, setup *config.Setup) bool {
	manager := config.IssuerController
	if setup.CAMode == config.CACertManager && setup.HasWebhook() {
		manager = config.IssuerExternal
	}
	return running != nil && (running.Identity.Issuer != manager || running.Identity.ExternalIssuer)
}

// keylessMeshCA handles the modes in which the cluster makes the issuer. Only the roots can be the user's.
func (r Mesh) keylessMeshCA(ctx context.Context, setup *config.Setup, identity values.Identity, choices values.Tree) error {
	external := identity.ExternalIssuer || setup.CAMode == config.CACertManager && setup.HasWebhook()
	switch {
	case r.Issuer != nil:
		return errors.New("--identity-issuer-certificate-file and --identity-external-issuer exclude each other; drop one")
	case r.AnchorStep != NoAnchorStep && external:
		return errors.New("the trust anchor is made outside the CLI; " + ownRotation)
	case r.AnchorStep != NoAnchorStep:
		return fmt.Errorf("no trust anchor rotation is under way; begin one with:\n  %s",
			r.ApplyCommand("upgrade control-plane --rotate-anchor"))
	case r.TrustAnchors == nil:
		return nil
	case !external:
		return errors.New("--identity-trust-anchors-file needs an issuer below it; " +
			"add --identity-issuer-certificate-file and --identity-issuer-key-file, or --identity-external-issuer")
	}
	before, err := r.readTrust(ctx, true)
	if err != nil {
		return err
	}
	if before.issuer != nil && !r.Force {
		if err := before.issuer.Verify(r.TrustAnchors, r.Now); err != nil {
			return fmt.Errorf("the issuer in Secret %s/%s does not chain to --identity-trust-anchors-file (%w); "+
				"keep its root in the file",
				r.Namespace, names.IssuerSecret, err)
		}
	}
	values.Set(choices, "identity.trustAnchorsPEM", string(pki.EncodeCerts(r.TrustAnchors...)))
	return r.guardProxies(ctx, setup, before, trust{roots: r.TrustAnchors, issuer: before.issuer})
}

// reconcileTrust takes the roots and the issuer that the user supplies, and generates or repairs the rest.
// It reports whether it replaced an unusable issuer. Refusing that change would protect no proxy.
func (r Mesh) reconcileTrust(
	state trust, identity values.Identity, meshName string, plan *stage.Plan,
) (reconciled trust, replacedBroken bool, err error) {
	usable := func(issuer *pki.Authority) bool { return issuer != nil && issuer.Verify(state.roots, r.Now) == nil }
	broken := !usable(state.issuer)
	if r.TrustAnchors != nil {
		state.roots = r.TrustAnchors
	}
	if !usable(state.next) {
		state.next = nil
	}
	switch {
	case r.Issuer != nil:
		state.issuer = r.Issuer
		return state, broken, r.checkOwnIssuer(state, identity, meshName)
	case usable(state.issuer):
		return state, false, nil
	case r.TrustAnchors != nil:
		return state, false, errors.New("no issuer chains to --identity-trust-anchors-file; " +
			"keep the present root in that file, or add --identity-issuer-certificate-file and --identity-issuer-key-file")
	case state.next != nil:
		state.issuer, state.next = state.next, nil
		return state, true, nil
	case identity.IssuerSource == values.IssuerOwn || identity.ExternalCA:
		return state, false, fmt.Errorf("the Secret %s/%s holds no valid issuer, and only you can sign one; "+
			"pass --identity-issuer-certificate-file and --identity-issuer-key-file", r.Namespace, names.IssuerSecret)
	}
	if len(state.roots) > 0 {
		plan.Notef("The mesh's issuer is lost or expired, so this makes a new trust anchor. " +
			"Running proxies cannot renew under it: restart every meshed workload once it is applied.")
	}
	state.roots = slices.DeleteFunc(slices.Clone(state.roots), func(root *x509.Certificate) bool { return r.Now.After(root.NotAfter) })
	state.roots, state.issuer, err = r.addAnchor(state.roots)
	return state, true, err
}

// checkOwnIssuer refuses an issuer that linkerd-identity would reject, since applying it would overwrite the working one.
func (r Mesh) checkOwnIssuer(state trust, identity values.Identity, meshName string) error {
	roots := state.roots
	if len(roots) == 0 {
		if !identity.ExternalCA {
			return errors.New("--identity-issuer-certificate-file needs its root; add --identity-trust-anchors-file")
		}
		roots = []*x509.Certificate{state.issuer.Cert} // the roots come later, so only the issuer itself can be judged
	}
	_, err := state.issuer.MeshPath(meshName, roots, r.Now)
	if _, unknownRoot := errors.AsType[x509.UnknownAuthorityError](err); unknownRoot {
		return fmt.Errorf("--identity-issuer-certificate-file does not chain to the trust anchors: %w; "+
			"give its root with --identity-trust-anchors-file", err)
	} else if err != nil {
		return fmt.Errorf("--identity-issuer-certificate-file cannot serve the mesh: %w\n"+
			"It must be able to sign for both servers and clients, with names such as %s", err, meshName)
	}
	return nil
}

// addAnchor makes a root and its issuer. The root's key is dropped, so that nothing can ever sign a second issuer.
func (r Mesh) addAnchor(roots []*x509.Certificate) ([]*x509.Certificate, *pki.Authority, error) {
	root, err := pki.NewRoot("linkerd trust anchor", r.Now, pki.TenYears)
	if err != nil {
		return nil, nil, err
	}
	issuer, err := root.NewIssuer("linkerd identity issuer", r.Now)
	return append([]*x509.Certificate{root.Cert}, roots...), issuer, err
}

// stepTrust takes one step of a rotation. Each one changes nothing when it is repeated.
func (r Mesh) stepTrust(state trust, plan *stage.Plan) (trust, error) {
	var err error
	switch r.AnchorStep {
	case NoAnchorStep:
	case RotateAnchor:
		if state.next == nil && len(state.roots) > 1 {
			plan.Notef("The mesh already has several trust anchors. Finish that rotation first:\n  %s",
				r.ApplyCommand("upgrade control-plane --retire-anchor"))
			break
		}
		if state.next == nil {
			state.roots, state.next, err = r.addAnchor(state.roots)
		}
		plan.Notef("This publishes a new trust anchor beside the old one. Restart every meshed workload, then run:\n  %s",
			r.ApplyCommand("upgrade control-plane --switch-anchor"))
	case SwitchAnchor:
		if state.next == nil {
			plan.Notef("No issuer is waiting to be switched to; --rotate-anchor makes one.")
			break
		}
		state.issuer, state.next = state.next, nil
		plan.Notef("This switches to the new issuer. "+
			"Restart every meshed workload, or wait for their certificates to renew, then run:\n  %s",
			r.ApplyCommand("upgrade control-plane --retire-anchor"))
	case RetireAnchor:
		if state.next != nil {
			return state, fmt.Errorf("the old trust anchor still signs for the mesh. First run:\n  %s",
				r.ApplyCommand("upgrade control-plane --switch-anchor"))
		}
		state.roots = slices.DeleteFunc(slices.Clone(state.roots), func(root *x509.Certificate) bool {
			return state.issuer.Verify([]*x509.Certificate{root}, r.Now) != nil
		})
	}
	return state, err
}

// keyPair returns an authority as chart values, which are empty for nil.
func keyPair(authority *pki.Authority) values.KeyPair {
	if authority == nil {
		return values.KeyPair{}
	}
	return values.KeyPair{Crt: string(authority.CertPEM()), Key: string(authority.KeyPEM())}
}

package install

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// An AnchorStep is one step of a trust anchor rotation.
type AnchorStep int

// The steps, in their order.
const (
	NoAnchorStep AnchorStep = iota
	// RotateAnchor publishes a new root beside the old, and parks its issuer.
	RotateAnchor
	// SwitchAnchor makes the parked issuer the one that signs.
	SwitchAnchor
	// RetireAnchor drops the roots that the issuer does not chain to.
	RetireAnchor
)

// trust is the mesh's roots with the issuer in use, and the one parked for a rotation.
type trust struct {
	roots        []*x509.Certificate
	issuer, next *pki.Authority
}

// readTrust returns what is stored and can be read. The Secret has a copy of the roots, so either object repairs the other.
func (r ControlPlaneRequest) readTrust(ctx context.Context, externalCA bool) (trust, error) {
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
	state.issuer, _ = pki.ParseAuthority(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	state.next, _ = pki.ParseAuthority(secret.Data["next.crt"], secret.Data["next.key"])
	copied, err := pki.ParseCerts(secret.Data[names.CABundleKey])
	if err == nil && !externalCA && (len(state.roots) == 0 || state.issuer != nil && state.issuer.Verify(copied, r.Now) == nil) {
		state.roots = copied
	}
	return state, nil
}

// meshCA returns the mesh's CA material, and records in choices where it came from.
func (r ControlPlaneRequest) meshCA(ctx context.Context, setup *config.Setup, identity values.Identity, choices values.Tree, plan *Plan) (values.ControlPlanePKI, error) {
	var none values.ControlPlanePKI
	inManifests := identity.IssuerSource != "" || r.Issuer != nil || setup.CAMode == config.CAGenerated ||
		r.AnchorStep == RotateAnchor && setup.CAMode == config.CAController
	if identity.ExternalIssuer || !inManifests {
		return none, r.keylessMeshCA(ctx, setup, identity, choices)
	}
	before, err := r.readTrust(ctx, identity.ExternalCA)
	if err != nil {
		return none, err
	}
	switch {
	case r.Issuer != nil:
		values.Set(choices, "identity.issuerSource", values.IssuerOwn)
	case identity.IssuerSource == "" && setup.CAMode != config.CAGenerated:
		plan.notef("From now on the CLI holds the mesh's issuer, so this output has a private key in it.")
		fallthrough
	case identity.IssuerSource == "":
		// Stored, so that the keys stay in the manifests even if the setup stage moves to another CA mode.
		values.Set(choices, "identity.issuerSource", values.IssuerGenerated)
	}
	after, rescued, err := r.settleTrust(before, identity, plan)
	if err == nil {
		after, err = r.stepTrust(after, plan)
	}
	if err == nil && !rescued {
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

// keylessMeshCA serves the modes in which the cluster makes the issuer. Only the roots can be the user's.
func (r ControlPlaneRequest) keylessMeshCA(ctx context.Context, setup *config.Setup, identity values.Identity, choices values.Tree) error {
	external := identity.ExternalIssuer || setup.CAMode == config.CACertManager
	switch {
	case r.Issuer != nil:
		return errors.New("--identity-issuer-certificate-file and --identity-external-issuer exclude each other; drop one")
	case r.AnchorStep != NoAnchorStep && external:
		return errors.New("the issuer is made outside the CLI, so rotate its anchor by giving --identity-trust-anchors-file both roots, replacing the issuer, then giving it the new root alone")
	case r.AnchorStep != NoAnchorStep:
		return fmt.Errorf("no trust anchor rotation is under way; begin one with:\n  %s", r.apply("upgrade control-plane --rotate-anchor"))
	case r.TrustAnchors == nil:
		return nil
	case !external:
		return errors.New("--identity-trust-anchors-file needs an issuer below it; add --identity-issuer-certificate-file and --identity-issuer-key-file, or --identity-external-issuer")
	}
	before, err := r.readTrust(ctx, true)
	if err != nil {
		return err
	}
	if before.issuer != nil && !r.Force {
		if err := before.issuer.Verify(r.TrustAnchors, r.Now); err != nil {
			return fmt.Errorf("the issuer in Secret %s/%s does not chain to --identity-trust-anchors-file (%w); keep its root in the file", r.Namespace, names.IssuerSecret, err)
		}
	}
	values.Set(choices, "identity.trustAnchorsPEM", string(pki.EncodeCerts(r.TrustAnchors...)))
	return r.guardProxies(ctx, setup, before, trust{roots: r.TrustAnchors, issuer: before.issuer})
}

// settleTrust takes in what the user brings, and makes or repairs the rest.
// It reports a rescue: a new issuer where the old one was beyond use, which nothing is gained by refusing.
func (r ControlPlaneRequest) settleTrust(state trust, identity values.Identity, plan *Plan) (settled trust, rescued bool, err error) {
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
		return state, broken, r.checkOwnIssuer(state, identity)
	case usable(state.issuer):
		return state, false, nil
	case r.TrustAnchors != nil:
		return state, false, errors.New("no issuer chains to --identity-trust-anchors-file; keep the present root in that file, or add --identity-issuer-certificate-file and --identity-issuer-key-file")
	case state.next != nil:
		state.issuer, state.next = state.next, nil
		return state, true, nil
	case identity.IssuerSource == values.IssuerOwn || identity.ExternalCA:
		return state, false, fmt.Errorf("the Secret %s/%s holds no valid issuer, and only you can sign one; pass --identity-issuer-certificate-file and --identity-issuer-key-file", r.Namespace, names.IssuerSecret)
	}
	if len(state.roots) > 0 {
		plan.notef("The mesh's issuer is lost or expired, so this makes a new trust anchor. Running proxies cannot renew under it: restart every meshed workload once it is applied.")
	}
	state.roots = slices.DeleteFunc(slices.Clone(state.roots), func(root *x509.Certificate) bool { return r.Now.After(root.NotAfter) })
	state.roots, state.issuer, err = r.addAnchor(state.roots)
	return state, true, err
}

func (r ControlPlaneRequest) checkOwnIssuer(state trust, identity values.Identity) error {
	if len(state.roots) == 0 {
		if identity.ExternalCA {
			return nil
		}
		return errors.New("--identity-issuer-certificate-file needs its root; add --identity-trust-anchors-file")
	}
	if _, err := state.issuer.MeshPath(state.roots, r.Now); err != nil {
		return fmt.Errorf("--identity-issuer-certificate-file does not chain to the trust anchors (--identity-trust-anchors-file) in a way that proxies accept: %w", err)
	}
	return nil
}

// addAnchor makes a root and its issuer. The root's key is dropped, so that nothing can ever sign a second issuer.
func (r ControlPlaneRequest) addAnchor(roots []*x509.Certificate) ([]*x509.Certificate, *pki.Authority, error) {
	root, err := pki.NewRoot("linkerd trust anchor", r.Now, pki.TenYears)
	if err != nil {
		return nil, nil, err
	}
	issuer, err := root.NewIssuer("linkerd identity issuer", r.Now)
	return append([]*x509.Certificate{root.Cert}, roots...), issuer, err
}

// stepTrust takes one step of a rotation. Each one changes nothing when it is repeated.
func (r ControlPlaneRequest) stepTrust(state trust, plan *Plan) (trust, error) {
	var err error
	switch r.AnchorStep {
	case NoAnchorStep:
	case RotateAnchor:
		if state.next == nil && len(state.roots) > 1 {
			plan.notef("The mesh already has several trust anchors. Finish that rotation first:\n  %s", r.apply("upgrade control-plane --retire-anchor"))
			break
		}
		if state.next == nil {
			state.roots, state.next, err = r.addAnchor(state.roots)
		}
		plan.notef("This publishes a new trust anchor beside the old one. Restart every meshed workload, then run:\n  %s", r.apply("upgrade control-plane --switch-anchor"))
	case SwitchAnchor:
		if state.next == nil {
			plan.notef("No issuer is waiting to be switched to; --rotate-anchor makes one.")
			break
		}
		state.issuer, state.next = state.next, nil
		plan.notef("This switches to the new issuer. Restart every meshed workload, or wait for their certificates to renew, then run:\n  %s", r.apply("upgrade control-plane --retire-anchor"))
	case RetireAnchor:
		if state.next != nil {
			return state, fmt.Errorf("the old trust anchor still signs for the mesh. First run:\n  %s", r.apply("upgrade control-plane --switch-anchor"))
		}
		state.roots = slices.DeleteFunc(slices.Clone(state.roots), func(root *x509.Certificate) bool {
			return state.issuer.Verify([]*x509.Certificate{root}, r.Now) != nil
		})
	}
	return state, err
}

package rotation

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/pkg/inject"
)

// certManagerMeshCA handles an issuer that the user's own cert-manager issuer signs.
func (r Mesh) certManagerMeshCA(ctx context.Context, setup *config.Setup, identity values.Identity, choices values.Tree) error {
	if r.Issuer != nil {
		return errors.New("--identity-issuer-certificate-file and certManager.identityIssuerRef exclude each other; " +
			"drop one (--unset certManager.identityIssuerRef, if it is stored)")
	}
	values.Unset(choices, "identity.issuerSource")
	identity.ExternalIssuer = true
	return r.keylessMeshCA(ctx, setup, identity, choices)
}

// GuardCertManager refuses a plan after which cert-manager would write an issuer that the proxies do not trust.
// On a first install, running is nil.
func (r Mesh) GuardCertManager(ctx context.Context, setup *config.Setup, running, planned *config.Mesh, plan *stage.Plan) error {
	live, err := r.liveCertificate(ctx, setup, running)
	if err != nil {
		return err
	}
	wanted := plan.Objects.Find("Certificate", names.IssuerSecret)
	switch {
	case wanted == nil && live == nil:
		return nil
	case wanted == nil:
		return r.guardTakeOver(planned, plan)
	case r.Force:
		return nil
	}
	moves := running != nil && (running.Identity.Issuer != config.IssuerExternal || running.Identity.ExternalIssuer)
	if live != nil {
		moves = issuerRef(live) != issuerRef(wanted)
	}
	selfSigned := plan.Objects.Find("Certificate", names.AnchorSecret) != nil
	switch {
	case selfSigned && moves:
		return errors.New("without certManager.identityIssuerRef, cert-manager signs the mesh's issuer with a root of its own, " +
			"which cuts off every running proxy; keep that value, or go ahead with --force and restart them all")
	case selfSigned:
		return r.guardSelfSignedRoots(ctx, running, plan)
	case moves:
		return r.guardMove(ctx, setup, planned, issuerRef(wanted), plan)
	}
	return nil
}

// liveCertificate returns the Certificate of the mesh's issuer that an earlier run rendered, or nil.
func (r Mesh) liveCertificate(ctx context.Context, setup *config.Setup, running *config.Mesh) (*unstructured.Unstructured, error) {
	if running == nil || running.Identity.Issuer != config.IssuerExternal && setup.CAMode != config.CACertManager {
		return nil, nil
	}
	kind := schema.GroupVersionKind{Group: values.CertManagerGroup, Version: "v1", Kind: "Certificate"}
	live, err := r.State.Get(ctx, objects.Reference(kind, r.Namespace, names.IssuerSecret))
	switch {
	// Where cert-manager is not installed, no role of an owner's covers its kinds.
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading Certificate %s/%s: %w", r.Namespace, names.IssuerSecret, err)
	case live.GetLabels()[names.LabelStage] != string(names.StageControlPlane):
		return nil, nil
	}
	return live, nil
}

func issuerRef(certificate *unstructured.Unstructured) values.IssuerRef {
	ref, _, _ := unstructured.NestedStringMap(certificate.Object, "spec", "issuerRef")
	return values.IssuerRef{Name: ref["name"], Kind: ref["kind"], Group: ref["group"]}.WithDefaults()
}

// guardTakeOver keeps cert-manager from overwriting an issuer that is no longer its own, which it does within seconds.
func (r Mesh) guardTakeOver(planned *config.Mesh, plan *stage.Plan) error {
	// Without --cascade=orphan, a cert-manager that sets owner references would lose the Secret too.
	text := fmt.Sprintf("cert-manager overwrites the Secret %s for as long as its Certificate exists. First run:\n"+
		"  kubectl -n %s delete certificate %[1]s --cascade=orphan", names.IssuerSecret, r.Namespace)
	if planned.Identity.Issuer == config.IssuerProvided && r.Client != nil && !r.Force && !r.Diff {
		return errors.New(text)
	}
	plan.Warnf("%s", text)
	return nil
}

// guardSelfSignedRoots refuses roots of the user's that leave out the anchor which cert-manager makes.
func (r Mesh) guardSelfSignedRoots(ctx context.Context, running *config.Mesh, plan *stage.Plan) error {
	roots := r.rootsIn(ctx, stored.Manifests(plan.Objects))
	// On a first install that anchor does not exist yet, whatever the user's roots are called.
	firstInstall := running == nil && r.Client != nil
	if firstInstall {
		if _, err := stored.Secret(ctx, r.State, r.Namespace, names.AnchorSecret); err == nil {
			firstInstall = false
		}
	}
	hasAnchor := slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return root.Subject.CommonName == names.AnchorSecret })
	if len(roots) == 0 || hasAnchor && !firstInstall {
		return nil
	}
	return fmt.Errorf("the trust anchors lack %s, the root that cert-manager makes, so no proxy would get a certificate; "+
		"name an issuer below your own root with --set certManager.identityIssuerRef.name=NAME, or pass --identity-external-issuer",
		names.AnchorSecret)
}

// rootsIn returns the trust anchors in source, or none if they cannot be read.
func (r Mesh) rootsIn(ctx context.Context, source stored.Source) []*x509.Certificate {
	configMap, err := stored.ConfigMap(ctx, source, r.Namespace, names.TrustRootsConfigMap)
	if err != nil {
		return nil
	}
	roots, _ := pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey]))
	return roots
}

// guardMove lets a running mesh move to another cert-manager issuer. Nothing shows that issuer's root beforehand. So the user must
// have listed the roots, and every proxy must trust them all: linkerd-identity then uses no issuer that would cut a proxy off.
func (r Mesh) guardMove(ctx context.Context, setup *config.Setup, planned *config.Mesh, to values.IssuerRef, plan *stage.Plan) error {
	roots := r.rootsIn(ctx, stored.Manifests(plan.Objects))
	if planned.Identity.ExternalCA {
		roots = r.rootsIn(ctx, r.State)
	}
	if len(roots) == 0 {
		return fmt.Errorf("running proxies may not trust the root behind %s. Put that root and the present one in a file, and first run:\n"+
			"  %s\nRestart every meshed workload, and run this again with that same flag. Or go ahead with --force",
			to, r.ApplyCommand("upgrade control-plane --identity-trust-anchors-file FILE"))
	}
	if r.Client == nil {
		return fmt.Errorf("without the cluster there is no telling whether %s would cut off a running proxy; use the cluster, or --force", to)
	}
	pods, err := r.meshedPods(ctx, setup)
	if err != nil {
		return err
	}
	problems := make([]error, len(pods))
	for i := range pods {
		trusted, _ := pki.ParseCerts([]byte(meshpod.Setting(&pods[i], "IDENTITY_TRUST_ANCHORS"))) // unreadable anchors trust nothing
		lacks := func(root *x509.Certificate) bool { return !pki.ContainsKey(trusted, root) }
		if inject.ProxyContainer(&pods[i].Spec) != nil && slices.ContainsFunc(roots, lacks) {
			problems[i] = errors.New("does not trust every one of the trust anchors")
		}
	}
	if err := r.refuseCutOff(pods, problems); err != nil {
		return err
	}
	plan.Notef("cert-manager now has %s sign the mesh's issuer. It must chain to one of the trust anchors, so run '%s' once this is applied.",
		to, stage.Command("check", r.Namespace))
	return nil
}

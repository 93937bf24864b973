package check

import (
	"context"
	"crypto/x509"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// A bundle is the PEM that the API server trusts when it calls the control plane.
type bundle struct {
	where string
	pem   string
}

// bundles returns the distinct bundles of the live callers. A user who may not read those gets the recorded one, if there is one.
func (s *subject) bundles(ctx context.Context) ([]bundle, error) {
	callers, err := s.callers()
	if err != nil {
		return nil, err
	}
	setup, _ := s.setup()
	var bundles []bundle
	for _, object := range callers {
		live, err := s.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsForbidden(err) && setup.CAMode == config.CAGenerated:
			return []bundle{{"the recorded CA bundle", setup.CABundle}}, nil
		case err != nil:
			return nil, err
		}
		caller, err := objects.As[caller](live)
		if err != nil {
			return nil, err
		}
		for _, target := range caller.targets() {
			if !slices.ContainsFunc(bundles, func(b bundle) bool { return b.pem == string(target.CABundle) }) {
				bundles = append(bundles, bundle{"the caBundle of " + objects.Describe(object), string(target.CABundle)})
			}
		}
	}
	if len(bundles) == 0 {
		return nil, skipf("the webhook configurations are missing")
	}
	return bundles, nil
}

// caRemedy returns how a broken webhook CA is put right in the install's mode.
func (s *subject) caRemedy(ctx context.Context, setup *config.Setup) remedy {
	switch setup.CAMode {
	case config.CAController:
		return remedy{append(s.repairBoth(), kubectl("rollout restart", "deployment", s.Namespace, names.Workload(names.Injector))), briefly}
	case config.CACertManager:
		return remedy{append(s.repairBoth(), kubectl("describe", "certificate", s.Namespace, names.WebhookCASecret)), briefly}
	default:
		fix := s.repairBoth()
		if s.keyLost(ctx, setup) {
			fix = []string{s.repair(names.StageSetup, "--rotate-ca"), s.switchCA()}
		}
		if _, err := s.plane(); err != nil {
			fix = fix[:1]
		}
		return remedy{fix, never}
	}
}

// keyLost reports whether neither Secret has the key of a recorded CA that is still valid, so that only a new CA helps.
func (s *subject) keyLost(ctx context.Context, setup *config.Setup) bool {
	recorded, err := pki.ParseCerts([]byte(setup.CABundle))
	if err != nil || s.now().After(recorded[0].NotAfter) {
		return false
	}
	return !slices.ContainsFunc([]string{names.HandOffSecret, names.WebhookCASecret}, func(name string) bool {
		secret, err := stored.Secret(ctx, s, s.Namespace, name)
		if err != nil {
			return !apierrors.IsNotFound(err)
		}
		_, err = pki.ParseAuthority(pki.EncodeCerts(recorded[0]), secret.Data[corev1.TLSPrivateKeyKey])
		return err == nil
	})
}

// caRenewal returns how to replace a webhook CA that is running out.
func (s *subject) caRenewal(setup *config.Setup) []string {
	if setup.CAMode != config.CAGenerated {
		return []string{s.repair(names.StageControlPlane, "--set webhook.caLifetime=DURATION")}
	}
	rotate := []string{s.repair(names.StageSetup, "--rotate-ca")}
	if _, err := s.plane(); err != nil {
		return rotate
	}
	return append(rotate, s.switchCA())
}

func (s *subject) setupCABundle(ctx context.Context) error {
	bundles, err := s.bundles(ctx)
	if err != nil {
		return err
	}
	setup, _ := s.setup()
	if _, err := s.plane(); apierrors.IsNotFound(err) && setup.CAMode != config.CAGenerated {
		return skipf("in %s mode the CA comes with the control plane", setup.CAMode)
	}
	recorded, _ := pki.ParseCerts([]byte(setup.CABundle))
	return s.caRemedy(ctx, setup).cures(each(bundles, func(b bundle) error {
		if b.pem == "" && setup.CAMode == config.CACertManager {
			return failf("%s is empty; cert-manager's cainjector fills it in once Certificate %s is ready, so see that both run", b.where, names.WebhookCASecret)
		}
		certs, err := pki.ParseCerts([]byte(b.pem))
		if err != nil {
			return failf("%s: %v", b.where, err)
		}
		if setup.CAMode == config.CAGenerated && !slices.EqualFunc(certs, recorded, (*x509.Certificate).Equal) {
			return failf("%s is not the CA that the admin recorded", b.where)
		}
		current := slices.MaxFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if setup.CAMode == config.CAGenerated {
			current = certs[0]
		}
		for _, err := range []error{pki.CheckCA(current), pki.CheckDates(current, s.now())} {
			if err != nil {
				return failf("%s: %v", b.where, err)
			}
		}
		return s.lifetime(b.where, current, s.caRenewal(setup)...)
	}))
}

func (s *subject) setupHandOff(ctx context.Context) error {
	setup, err := s.withWebhook()
	if err != nil {
		return err
	}
	if setup.CAMode != config.CAGenerated {
		return skipf("in %s mode no key is handed off", setup.CAMode)
	}
	handOff, err := s.authority(ctx, names.HandOffSecret)
	if recorded, _ := pki.ParseCerts([]byte(setup.CABundle)); err == nil && (len(recorded) == 0 || !recorded[0].Equal(handOff.Cert)) {
		err = failf("Secret %s/%s does not hold the CA that the admin recorded", s.Namespace, names.HandOffSecret)
	}
	return s.caRemedy(ctx, setup).cures(err)
}

func (s *subject) webhookCA(ctx context.Context) error {
	setup, err := s.withWebhook()
	if err != nil {
		return err
	}
	remedy := s.caRemedy(ctx, setup)
	if setup.CAMode == config.CAGenerated && s.setupHandOff(ctx) == nil && !failed(s.setupCABundle(ctx)) {
		remedy.fix = []string{s.repair(names.StageControlPlane)} // no admin is needed
	}
	ca, err := s.authority(ctx, names.WebhookCASecret)
	if err != nil {
		return remedy.cures(err)
	}
	lifetime := s.lifetime("Secret "+s.Namespace+"/"+names.WebhookCASecret, ca.Cert, s.caRenewal(setup)...)
	if recorded, _ := pki.ParseCerts([]byte(setup.CABundle)); len(recorded) > 1 && !recorded[0].Equal(ca.Cert) {
		lifetime = s.lifetime("Secret "+s.Namespace+"/"+names.WebhookCASecret, ca.Cert, s.repair(names.StageControlPlane))
	}
	bundles, err := s.bundles(ctx)
	if apierrors.IsForbidden(err) {
		return all(lifetime, notef("you may not read the CA bundle; webhook-injects shows whether the API server trusts this CA"))
	}
	return all(lifetime, err, remedy.cures(each(bundles, func(b bundle) error {
		roots, err := pki.ParseCerts([]byte(b.pem))
		if err == nil {
			err = ca.Verify(roots, s.now())
		}
		if err != nil {
			return failf("the CA in Secret %s/%s does not match %s: %v", s.Namespace, names.WebhookCASecret, b.where, err)
		}
		return nil
	})))
}

func failed(err error) bool {
	return slices.ContainsFunc(findings(err), func(f *finding) bool { return f.status == report.Error })
}

func (s *subject) caRotation(ctx context.Context) error {
	setup, err := s.withWebhook()
	if err != nil {
		return err
	}
	if setup.CAMode != config.CAGenerated {
		return skipf("in %s mode the CA is rotated for you", setup.CAMode)
	}
	recorded, _ := pki.ParseCerts([]byte(setup.CABundle))
	if len(recorded) < 2 {
		return nil
	}
	inUse, err := s.authority(ctx, names.WebhookCASecret)
	if err != nil {
		return err
	}
	if !inUse.Cert.Equal(recorded[0]) {
		return warnf("a new webhook CA is published, and the control plane still uses the old one; its owner switches it").fixedBy(s.switchCA())
	}
	return warnf("the control plane uses the new webhook CA, and the old one is still trusted; a cluster admin retires it").fixedBy(s.repair(names.StageSetup, "--retire-ca"))
}

package trust

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// A Bundle is the PEM that the API server trusts when it calls the control plane.
type Bundle struct {
	Where string
	Pem   string
}

// Bundles returns the distinct bundles of the live callers. A user who may not read those gets the recorded one, if there is one.
func Bundles(ctx context.Context, s *snapshot.Snapshot) ([]Bundle, error) {
	callers, err := Callers(s)
	if err != nil {
		return nil, err
	}
	setup, _ := s.Setup()
	var bundles []Bundle
	for _, object := range callers {
		live, err := s.Get(ctx, object)
		switch {
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsForbidden(err) && setup.CAMode == config.CAGenerated:
			return []Bundle{{"the recorded CA bundle", setup.CABundle}}, nil
		case err != nil:
			return nil, err
		}
		caller, err := objects.As[Caller](live)
		if err != nil {
			return nil, err
		}
		for _, target := range caller.targets() {
			if !slices.ContainsFunc(bundles, func(b Bundle) bool { return b.Pem == string(target.CABundle) }) {
				bundles = append(bundles, Bundle{"the caBundle of " + objects.Describe(object), string(target.CABundle)})
			}
		}
	}
	if len(bundles) == 0 {
		return nil, finding.Skipf("the webhook configurations are missing")
	}
	return bundles, nil
}

// CAFix returns how a broken webhook CA is put right in the install's mode.
func CAFix(ctx context.Context, s *snapshot.Snapshot, setup *config.Setup) finding.DefaultFix {
	switch setup.CAMode {
	case config.CAController:
		return finding.DefaultFix{Fix: append(s.RepairBoth(),
			remedy.On("rollout restart", "deployment", s.Namespace, names.Workload(names.Injector))), Retry: finding.RetryBriefly}
	case config.CACertManager:
		return finding.DefaultFix{Fix: append(s.RepairBoth(), remedy.On("describe", "certificate", s.Namespace, names.WebhookCASecret)),
			Retry: finding.RetryBriefly}
	default:
		fix := s.RepairBoth()
		if KeyLost(ctx, s, setup) {
			fix = []remedy.Command{s.Repair(names.StageSetup, remedy.RotateCA()), s.Repair(names.StageControlPlane, remedy.SwitchCA())}
		}
		if _, err := s.ControlPlane(); err != nil {
			fix = fix[:1]
		}
		return finding.DefaultFix{Fix: fix, Retry: finding.NoRetry}
	}
}

// KeyLost reports whether neither Secret has the key of a recorded CA that is still valid, so that only a new CA helps.
func KeyLost(ctx context.Context, s *snapshot.Snapshot, setup *config.Setup) bool {
	recorded, err := pki.ParseCerts([]byte(setup.CABundle))
	if err != nil || s.Now().After(recorded[0].NotAfter) {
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

// CARenewal returns how to replace a webhook CA that is running out.
func CARenewal(s *snapshot.Snapshot, setup *config.Setup) []remedy.Command {
	if setup.CAMode != config.CAGenerated {
		return []remedy.Command{s.Repair(names.StageControlPlane, remedy.Set("webhook.caLifetime=DURATION"))}
	}
	rotate := []remedy.Command{s.Repair(names.StageSetup, remedy.RotateCA())}
	if _, err := s.ControlPlane(); err != nil {
		return rotate
	}
	return append(rotate, s.Repair(names.StageControlPlane, remedy.SwitchCA()))
}

// CheckCABundle checks that the API server trusts a valid webhook CA.
func CheckCABundle(ctx context.Context, s *snapshot.Snapshot) error {
	bundles, err := Bundles(ctx, s)
	if err != nil {
		return err
	}
	setup, _ := s.Setup()
	if _, err := s.ControlPlane(); apierrors.IsNotFound(err) && setup.CAMode != config.CAGenerated {
		return finding.Skipf("in %s mode the CA comes with the control plane", setup.CAMode)
	}
	recorded, _ := pki.ParseCerts([]byte(setup.CABundle))
	return CAFix(ctx, s, setup).ApplyTo(finding.Each(bundles, func(b Bundle) error {
		if b.Pem == "" && setup.CAMode == config.CACertManager {
			return finding.Failf("%s is empty; cert-manager's cainjector fills it in once Certificate %s is ready, so see that both run",
				b.Where, names.WebhookCASecret)
		}
		certs, err := pki.ParseCerts([]byte(b.Pem))
		if err != nil {
			return finding.Failf("%s: %v", b.Where, err)
		}
		if setup.CAMode == config.CAGenerated && !slices.EqualFunc(certs, recorded, (*x509.Certificate).Equal) {
			return finding.Failf("%s is not the CA that the admin recorded", b.Where)
		}
		current := slices.MaxFunc(certs, byExpiry)
		if setup.CAMode == config.CAGenerated {
			current = certs[0]
		}
		if err := cmp.Or(pki.CheckCA(current), pki.CheckDates(current, s.Now())); err != nil {
			return finding.Failf("%s: %v", b.Where, err)
		}
		return CheckLifetime(s, b.Where, current, CARenewal(s, setup)...)
	}))
}

// CheckHandOff checks that the handed-off key belongs to the recorded CA.
func CheckHandOff(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.WithWebhook()
	if err != nil {
		return err
	}
	if setup.CAMode != config.CAGenerated {
		return finding.Skipf("in %s mode no key is handed off", setup.CAMode)
	}
	handOff, err := Authority(ctx, s, names.HandOffSecret)
	if recorded, _ := pki.ParseCerts([]byte(setup.CABundle)); err == nil && (len(recorded) == 0 || !recorded[0].Equal(handOff.Cert)) {
		err = finding.Failf("Secret %s/%s does not hold the CA that the admin recorded", s.Namespace, names.HandOffSecret)
	}
	return CAFix(ctx, s, setup).ApplyTo(err)
}

// A Caller is what makes the API server call a Service: a webhook configuration of either kind, or an APIService.
type Caller struct {
	Webhooks []admissionv1.MutatingWebhook `json:"webhooks"`
	Spec     struct {
		Service  *admissionv1.ServiceReference `json:"service"`
		CABundle []byte                        `json:"caBundle"`
	} `json:"spec"`
}

func (c *Caller) targets() []admissionv1.WebhookClientConfig {
	var targets []admissionv1.WebhookClientConfig
	for _, webhook := range c.Webhooks {
		targets = append(targets, webhook.ClientConfig)
	}
	if c.Spec.Service != nil {
		targets = append(targets, admissionv1.WebhookClientConfig{Service: c.Spec.Service, CABundle: c.Spec.CABundle})
	}
	return targets
}

// Callers returns the setup stage's callers, as rendered.
func Callers(s *snapshot.Snapshot) (objects.List, error) {
	if _, err := s.WithWebhook(); err != nil {
		return nil, err
	}
	expected, err := s.ExpectedSetup()
	return expected.Filter(func(object *unstructured.Unstructured) bool {
		return strings.HasSuffix(object.GetKind(), "WebhookConfiguration") || object.GetKind() == "APIService"
	}), err
}

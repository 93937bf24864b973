package rotation

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// Webhook works out the webhook CA of an install whose CA the CLI generates.
type Webhook struct {
	stage.Request

	RotateCA, RetireCA bool
}

// A keyring holds the authorities found in places that the namespace's owner can write.
// Only their keys are used, and only for a certificate that is also in an object which only an admin can edit.
type keyring []*pki.Authority

// readKeyring gathers the usable webhook CAs: the user's own, then the one that the setup stage hands over, then the one in use.
func readKeyring(ctx context.Context, r stage.Request, sources ...stored.Source) (keyring, error) {
	var ring keyring
	if r.CA != nil {
		ring = append(ring, r.CA)
	}
	for _, source := range sources {
		for _, name := range []string{names.HandOffSecret, names.WebhookCASecret} {
			secret, err := stored.Secret(ctx, source, r.Namespace, name)
			if apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			if authority, err := pki.ParseAuthority(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
				ring = append(ring, authority)
			}
		}
	}
	return ring, nil
}

// find returns cert with its key and with no chain, or nil.
func (k keyring) find(cert *x509.Certificate) *pki.Authority {
	for _, authority := range k {
		if found, err := pki.ParseAuthority(pki.EncodeCerts(cert), authority.KeyPEM()); err == nil {
			return found
		}
	}
	return nil
}

// A webhookState holds the webhook CAs of an install whose CA the CLI generates.
type webhookState struct {
	// bundle is the current CA, then those not yet retired.
	bundle []*x509.Certificate
	// current has the key of bundle[0], unless that is lost. Its chain is its cross-signed copy.
	current *pki.Authority
}

func readRotation(record *config.Setup, ring keyring) (webhookState, error) {
	bundle, err := pki.ParseCerts([]byte(record.CABundle))
	if err != nil {
		return webhookState{}, fmt.Errorf("the CA bundle in the record of the setup stage: %w", err)
	}
	state := webhookState{bundle: bundle, current: ring.find(bundle[0])}
	if state.current != nil && record.CACross != "" {
		if state.current.Chain, err = pki.ParseCerts([]byte(record.CACross)); err != nil {
			return webhookState{}, fmt.Errorf("the cross-signed CA in the record of the setup stage: %w", err)
		}
	}
	return state, nil
}

// Material returns the CA material of the setup stage, after any step of a rotation.
func (r Webhook) Material(ctx context.Context, previous *config.Setup, plan *stage.Plan) (values.SetupPKI, error) {
	ring, err := readKeyring(ctx, r.Request, r.State)
	if err != nil {
		return values.SetupPKI{}, err
	}
	var state webhookState
	if previous == nil {
		state, err = r.firstCA(ctx, ring, plan)
	} else if state, err = readRotation(previous, ring); err == nil {
		state, err = r.step(ctx, state, ring, plan)
	}
	if err != nil {
		return values.SetupPKI{}, err
	}
	return values.SetupPKI{
		CABundle: string(pki.EncodeCerts(state.bundle...)),
		CACross:  string(pki.EncodeCerts(state.current.Chain...)),
		HandOff:  keyPair(state.current),
	}, nil
}

// firstCA returns the CA for an install with no record. It keeps the CA of a webhook configuration that still exists.
func (r Webhook) firstCA(ctx context.Context, ring keyring, plan *stage.Plan) (webhookState, error) {
	reference := objects.Reference(admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"), "",
		names.MutatingWebhook(r.Namespace))
	object, err := r.State.Get(ctx, reference)
	if apierrors.IsNotFound(err) {
		return r.publish(webhookState{}, ring, plan)
	} else if err != nil {
		return webhookState{}, fmt.Errorf("reading %s: %w", objects.Describe(reference), err)
	}
	live, err := objects.As[admissionv1.MutatingWebhookConfiguration](object)
	if err != nil {
		return webhookState{}, err
	}
	var state webhookState
	for _, webhook := range live.Webhooks {
		if bundle, err := pki.ParseCerts(webhook.ClientConfig.CABundle); err == nil {
			state = webhookState{bundle: bundle, current: ring.find(bundle[0])}
			break
		}
	}
	if state.current == nil || r.suppliesOtherCA(state) || pki.CheckDates(state.current.Cert, r.Now) != nil {
		return r.publish(state, ring, plan)
	}
	return state, nil
}

func (r Webhook) suppliesOtherCA(state webhookState) bool {
	return r.CA != nil && !r.CA.Cert.Equal(state.bundle[0])
}

func (r Webhook) step(ctx context.Context, state webhookState, ring keyring, plan *stage.Plan) (webhookState, error) {
	underWay := len(state.bundle) > 1
	switch {
	case r.Now.After(state.bundle[0].NotAfter):
		plan.Notef("The webhook CA expired on %s, so this replaces it.", state.bundle[0].NotAfter.Format("2006-01-02"))
		return r.publish(state, ring, plan)
	case r.RotateCA && (state.current == nil || r.suppliesOtherCA(state) || !underWay && r.CA == nil):
		return r.publish(state, ring, plan)
	case r.suppliesOtherCA(state):
		return state, errors.New("--ca-cert-file is not the CA that the webhooks trust; " +
			"to move to it without an outage, run 'upgrade setup --rotate-ca' with the same files")
	case state.current == nil:
		return state, fmt.Errorf("neither Secret %s nor %s in namespace %q holds the key of the webhook CA on record. "+
			"Bring it with --ca-cert-file and --ca-key-file, or replace the CA:\n  %s\n  %s",
			names.HandOffSecret, names.WebhookCASecret, r.Namespace,
			r.ApplyCommand("upgrade setup --rotate-ca"), r.ApplyCommand("upgrade control-plane"))
	case r.RetireCA && underWay:
		return r.retire(ctx, state)
	case r.RetireCA:
		plan.Notef("There is no old webhook CA to retire.")
	case underWay:
		plan.Notef("A webhook CA rotation is under way. To finish it:\n  %s\n  %s", r.ApplyCommand("upgrade control-plane"),
			r.ApplyCommand("upgrade setup --retire-ca"))
	}
	return state, nil
}

// publish puts a new CA before those that are still valid, cross-signed by one of them if it can be.
func (r Webhook) publish(state webhookState, ring keyring, plan *stage.Plan) (webhookState, error) {
	next := ring.supplied(r.CA)
	if next == nil {
		var err error
		if next, err = pki.NewRoot("linkerd webhook CA", r.Now, pki.TenYears); err != nil {
			return state, err
		}
	}
	old := slices.DeleteFunc(slices.Clone(state.bundle), func(cert *x509.Certificate) bool {
		return r.Now.After(cert.NotAfter) || cert.Equal(next.Cert)
	})
	for _, cert := range old {
		if signer := ring.find(cert); signer != nil && len(next.Chain) == 0 {
			if signed, err := signer.CrossSign(next, r.Now); err == nil {
				next = signed
			}
		}
	}
	switch {
	case len(next.Chain) > 0:
		plan.Notef("This publishes a new webhook CA beside the old one. Next:\n  %s\n  %s", r.ApplyCommand("upgrade control-plane"),
			r.ApplyCommand("upgrade setup --retire-ca"))
	case len(state.bundle) > 0:
		plan.Notef("The old webhook CA cannot sign the new one, so apply this first, and only then run:\n  %s",
			r.ApplyCommand("upgrade control-plane"))
	}
	return webhookState{bundle: append([]*x509.Certificate{next.Cert}, old...), current: next}, nil
}

// supplied returns the user's CA without its chain. The webhooks trust that CA alone, and no other that its root has signed.
func (k keyring) supplied(ca *pki.Authority) *pki.Authority {
	if ca == nil {
		return nil
	}
	return k.find(ca.Cert)
}

// retire drops the old CAs, once nothing serves them or would after a restart.
func (r Webhook) retire(ctx context.Context, state webhookState) (webhookState, error) {
	refuse := func(cause string) (webhookState, error) {
		return state, fmt.Errorf("the old webhook CA cannot be retired yet: %s. The owner of namespace %q must first run:\n  %s", cause,
			r.Namespace, r.ApplyCommand("upgrade control-plane"))
	}
	if r.Client == nil {
		return state, errors.New("--retire-ca needs the cluster, to see which CA each replica serves; drop --from-manifests")
	}
	secret, err := stored.Secret(ctx, r.State, r.Namespace, names.WebhookCASecret)
	if err == nil {
		if certs, err := pki.ParseCerts(secret.Data[corev1.TLSCertKey]); err != nil || !certs[0].Equal(state.current.Cert) {
			return refuse("Secret " + names.WebhookCASecret + " does not hold the new one")
		}
	} else if !apierrors.IsNotFound(err) {
		return state, err
	}
	pods, err := r.Client.CoreV1().Pods(r.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: names.LabelComponent, FieldSelector: "status.phase=Running"})
	if err != nil {
		return state, fmt.Errorf("listing the control plane's pods: %w", err)
	}
	for _, pod := range pods.Items {
		port, serves := cluster.NamedPort("https", pod.Spec.Containers...)
		if !serves {
			continue
		}
		host := names.Workload(pod.Labels[names.LabelComponent]) + "." + r.Namespace + ".svc"
		chain, err := r.Client.ServedChain(ctx, r.Namespace, pod.Name, port, host)
		if err != nil {
			return state, fmt.Errorf("cannot tell which CA pod %s/%s serves, so the old one stays: %w; "+
				"try again once the pod is ready or gone", r.Namespace, pod.Name, err)
		}
		if chain[0].CheckSignatureFrom(state.current.Cert) != nil {
			return refuse("pod " + pod.Name + " still serves it")
		}
	}
	state.current.Chain = nil
	return webhookState{bundle: state.bundle[:1], current: state.current}, nil
}

// ServingCA returns the CA that the webhooks trust, for the control-plane stage. It never makes one.
// The setup stage is in saved if that is not nil, and withSetup says that both stages will be applied at once.
func (r Webhook) ServingCA(
	ctx context.Context, setup *config.Setup, saved stored.Source, withSetup bool, plan *stage.Plan,
) (values.KeyPair, error) {
	ring, err := readKeyring(ctx, r.Request, cmp.Or(saved, r.State), r.State)
	if err != nil {
		return values.KeyPair{}, err
	}
	state, err := readRotation(setup, ring)
	if err != nil {
		return values.KeyPair{}, fmt.Errorf("%w; a cluster admin can restore it:\n  %s", err, r.ApplyCommand("upgrade setup"))
	}
	if r.CA != nil && !pki.Contains(state.bundle, r.CA.Cert) {
		return values.KeyPair{},
			errors.New("--ca-cert-file is not a CA that the setup stage trusts; give it to 'install setup', and leave it out here")
	}
	if len(state.bundle) > 1 && state.current != nil && !withSetup {
		plan.Notef("This switches the replicas to the new webhook CA. Next, a cluster admin runs:\n  %s",
			r.ApplyCommand("upgrade setup --retire-ca"))
	}
	usable := state.current
	for _, cert := range state.bundle[1:] {
		usable = cmp.Or(usable, ring.find(cert))
	}
	if usable == nil || r.Now.After(usable.Cert.NotAfter) {
		return values.KeyPair{}, fmt.Errorf("the Secret %s/%s holds no valid key for the CA that the webhooks trust. "+
			"A cluster admin must first replace that CA:\n  %s",
			r.Namespace, names.HandOffSecret, r.ApplyCommand("upgrade setup --rotate-ca"))
	}
	return keyPair(usable), nil
}

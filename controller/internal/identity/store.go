package identity

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/refill"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// restoreWindow is how long a replica that never had the issuer leaves a lost one for another to restore.
// A new anchor means restarting every meshed pod.
const restoreWindow = refill.Delay + 5*time.Second

var errAwaitingRestore = errors.New("the issuer is lost; waiting for another replica to restore it before making a new trust anchor")

// write makes at most one change; the watch that reports it brings the next step.
func (k *keeper) write(ctx context.Context, settings config.Identity, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	secret := &corev1.Secret{}
	if last, ok := k.secret.Get(); ok {
		secret = last.DeepCopy()
	}
	if k.secret.Err() != nil {
		secret.Data = nil
	}
	if settings.Issuer == config.IssuerController {
		if k.needsRepair(secret, now) {
			return k.repairSecret(ctx, secret, now)
		}
		k.lostSince = time.Time{}
	}
	if settings.PublishTrustAnchors {
		return k.publish(ctx, secret, now)
	}
	return nil
}

// needsRepair reports a Secret that does not hold an issuer with its anchor. A stranger's issuer counts as none while this
// replica has a good one, unless its anchor was published first: no running proxy would trust it.
func (k *keeper) needsRepair(secret *corev1.Secret, now time.Time) bool {
	stored, err := k.readIssuer(secret, salvage(secret.Data[names.CABundleKey]), now)
	if err != nil {
		return true
	}
	current := k.usable(now)
	return current != nil && !stored.same(current)
}

func (k *keeper) usable(now time.Time) *issuer {
	if current, ok := k.issuer.Get(); ok && pki.CheckDates(current.firstToExpire(), now) == nil {
		return current
	}
	return nil
}

func (k *keeper) repairSecret(ctx context.Context, secret *corev1.Secret, now time.Time) error {
	next, action := k.usable(now), "restored the issuer from memory"
	if next == nil {
		if k.lostSince.IsZero() {
			k.lostSince = now
		}
		roots, _ := k.roots.Get()
		if len(unexpired(roots, now)) > 0 && now.Sub(k.lostSince) < restoreWindow {
			return errAwaitingRestore
		}
		var err error
		if next, err = newIssuer(now); err != nil {
			return err
		}
		action = "made a trust anchor and an issuer; restart any pods that were meshed before now"
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = next.CertPEM(), next.KeyPEM()
	secret.Data[names.CABundleKey] = pki.EncodeCerts(next.anchor())
	if err := k.secretWriter.Write(ctx, secret, k.secret.Err() == nil); err != nil {
		return fmt.Errorf("writing the Secret: %w", err)
	}
	k.app.Log.Info(action, "secret", names.IssuerSecret)
	return nil
}

// newIssuer keeps no key for the anchor, so nothing in the cluster can make a second issuer.
func newIssuer(now time.Time) (*issuer, error) {
	anchor, err := pki.NewRoot("linkerd trust anchor", now, pki.TenYears)
	if err != nil {
		return nil, err
	}
	authority, err := anchor.NewIssuer("linkerd identity issuer", now)
	if err != nil {
		return nil, err
	}
	return &issuer{Authority: authority, path: []*x509.Certificate{authority.Cert, anchor.Cert}}, nil
}

// publish adds the Secret's anchors to the ConfigMap, and mends a damaged one. It drops only roots that have expired.
func (k *keeper) publish(ctx context.Context, secret *corev1.Secret, now time.Time) error {
	configMap := &corev1.ConfigMap{}
	if last, ok := k.configMap.Get(); ok {
		configMap = last.DeepCopy()
	}
	published, _ := k.roots.Get()
	damaged := k.roots.Err() != nil
	var offered []*x509.Certificate
	if damaged {
		offered = salvage([]byte(configMap.Data[names.TrustRootsKey]))
	}
	anchors := salvage(secret.Data[names.CABundleKey])
	if _, err := k.readIssuer(secret, anchors, now); err == nil {
		offered = append(offered, anchors...)
	}
	roots := unexpired(published, now)
	kept := len(roots)
	for _, cert := range unexpired(offered, now) {
		if !pki.Contains(roots, cert) && pki.CheckCA(cert) == nil {
			roots = append(roots, cert)
		}
	}
	if len(roots) == 0 || len(roots) == kept && !damaged {
		return nil
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[names.TrustRootsKey] = string(pki.EncodeCerts(roots...))
	if err := k.rootsWriter.Write(ctx, configMap, k.configMap.Err() == nil); err != nil {
		return fmt.Errorf("writing the ConfigMap: %w", err)
	}
	k.app.Log.Info("published trust anchors; a proxy trusts only those it started with", "configmap", names.TrustRootsConfigMap, "anchors", len(roots))
	return nil
}

// salvage returns the certificates that can still be read in text.
func salvage(text []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

func unexpired(certs []*x509.Certificate, now time.Time) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(certs), func(cert *x509.Certificate) bool { return now.After(cert.NotAfter) })
}

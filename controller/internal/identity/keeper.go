package identity

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/expiry"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshtls"
	"example.com/linkerd/controller/internal/refill"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	pollInterval  = 10 * time.Second
	retryInterval = time.Second
	writeTimeout  = 10 * time.Second
)

// A keeper follows the issuer and the trust anchors, writes them where the mode says so, and mints the service's own certificate.
type keeper struct {
	app          *app.App
	mesh         *live.Value[*config.Mesh]
	secret       *live.Value[*corev1.Secret]
	configMap    *live.Value[*corev1.ConfigMap]
	secretWriter refill.Writer[*corev1.Secret]
	rootsWriter  refill.Writer[*corev1.ConfigMap]

	issuer  live.Value[*issuer]
	roots   live.Value[[]*x509.Certificate]
	serving meshtls.Certificate
	// writes holds the error of the last attempt to write, so that it is logged once.
	writes live.Value[struct{}]

	servingFrom *issuer
	renewAt     time.Time
	lostSince   time.Time
}

func newKeeper(ctx context.Context, a *app.App, mesh *live.Value[*config.Mesh]) *keeper {
	k := &keeper{
		app: a, mesh: mesh,
		secret:       app.Secret(ctx, a, names.IssuerSecret, whole[*corev1.Secret]),
		configMap:    app.ConfigMap(ctx, a, names.TrustRootsConfigMap, whole[*corev1.ConfigMap]),
		secretWriter: refill.Writer[*corev1.Secret]{App: a, Mesh: mesh, Client: a.Client.Secrets(a.Namespace), Name: names.IssuerSecret},
		rootsWriter:  refill.Writer[*corev1.ConfigMap]{App: a, Mesh: mesh, Client: a.Client.ConfigMaps(a.Namespace), Name: names.TrustRootsConfigMap},
	}
	// An intermediate that expires before the issuer ends it all the same.
	expiry.Export(a.Metrics, expiry.Issuer, func() (*x509.Certificate, error) {
		if current, ok := k.issuer.Get(); ok {
			return pki.FirstToExpire(current.path[:max(1, len(current.path)-1)]), k.issuer.Err()
		}
		return nil, k.issuer.Err()
	})
	expiry.Export(a.Metrics, expiry.TrustAnchor, func() (*x509.Certificate, error) {
		if current, ok := k.issuer.Get(); ok {
			return current.anchor(), k.roots.Err()
		}
		return nil, k.roots.Err()
	})
	return k
}

func whole[T any](object T) (T, error) { return object, nil }

func (k *keeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		changes := []<-chan struct{}{k.mesh.Changed(), k.secret.Changed(), k.configMap.Changed()}
		live.Sleep(ctx, k.app.Clock, k.step(ctx), changes...)
	}
}

// step acts on the present state, and returns how long the next step can wait if nothing changes.
func (k *keeper) step(ctx context.Context) time.Duration {
	if !k.secret.Seen() || !k.configMap.Seen() {
		return pollInterval
	}
	mesh, _ := k.mesh.Get()
	now := k.app.Clock.Now().Round(0)
	k.readRoots()
	if err := k.adopt(now); err != nil && k.issuer.FailAnew(err) {
		k.app.Log.Warn("cannot use the stored issuer; keeping the last good one, if any", "error", err)
	}
	if err := k.mintServing(mesh, now); err != nil {
		k.serving.Fail(err)
	}
	if err := k.write(ctx, mesh.Identity, now); err != nil {
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !lostRace && k.writes.FailAnew(err) {
			k.app.Log.Warn("cannot store the issuer or its trust anchor; retrying", "error", err)
		}
		return retryInterval
	}
	k.writes.Set(struct{}{})
	return min(pollInterval, mesh.Identity.IssuanceLifetime.Duration/10)
}

func (k *keeper) readRoots() {
	configMap, _ := k.configMap.Get()
	err := k.configMap.Err()
	if err == nil {
		var roots []*x509.Certificate
		if roots, err = pki.ParseCerts([]byte(configMap.Data[names.TrustRootsKey])); err == nil {
			k.roots.Set(roots)
			return
		}
		err = fmt.Errorf("the ConfigMap %s: %s: %w", names.TrustRootsConfigMap, names.TrustRootsKey, err)
	}
	if k.roots.FailAnew(err) {
		k.app.Log.Warn("cannot use the stored trust anchors; keeping the last good ones, if any", "error", err)
	}
}

// adopt takes the stored issuer into use if it chains to the trust anchors.
func (k *keeper) adopt(now time.Time) error {
	if err := k.secret.Err(); err != nil {
		return err
	}
	secret, _ := k.secret.Get()
	roots, ok := k.roots.Get()
	if !ok {
		return fmt.Errorf("waiting for trust anchors: %w", k.roots.Err())
	}
	stored, err := k.readIssuer(secret, roots, now)
	if err != nil {
		return fmt.Errorf("the Secret %s: %w", names.IssuerSecret, err)
	}
	if current, _ := k.issuer.Get(); !stored.same(current) {
		k.app.Log.Info("using an issuer", "issuer", stored.Cert.Subject.String(), "expires", stored.firstToExpire().NotAfter)
	}
	k.issuer.Set(stored)
	return nil
}

func (k *keeper) ownIdentity() string {
	mesh, _ := k.mesh.Get()
	return names.IdentityService(k.app.Namespace, mesh.IdentityTrustDomain)
}

func (k *keeper) mintServing(mesh *config.Mesh, now time.Time) error {
	current, ok := k.issuer.Get()
	if !ok {
		return k.issuer.Err()
	}
	name := k.ownIdentity()
	if pair, ok := k.serving.Get(); ok && current.same(k.servingFrom) && now.Before(k.renewAt) && pair.Leaf.DNSNames[0] == name {
		return nil
	}
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	leaf, err := current.issue(name, key.Public(), mesh.Identity, now)
	if err != nil {
		return err
	}
	pair := pki.KeyPair(key, leaf, current.Certs()...)
	k.serving.Set(&pair)
	k.servingFrom, k.renewAt = current, now.Add(leaf.NotAfter.Sub(now)/2)
	return nil
}

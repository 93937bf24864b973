// Package cakeeper makes, renews and repairs the webhook CA where the controllers own it.
//
// A rotation publishes the new CA beside the old, switches the replicas to it, and retires the old one. The Secret
// linkerd-webhook-ca holds all of the state, so a crash between any two writes loses nothing.
package cakeeper

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/refill"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	retryInterval = time.Second
	// resyncInterval covers a watch that has failed, and a machine that was suspended.
	resyncInterval = time.Minute
	stepTimeout    = 15 * time.Second
)

// Start keeps the CA until ctx ends, and returns the one that this replica may serve: always one that the API server trusts.
// secretChanged is the Changed method of a watch on the Secret.
func Start(ctx context.Context, a *app.App, mesh *live.Value[*config.Mesh], setup *config.Setup,
	secretChanged func() <-chan struct{}) (*live.Value[*pki.Authority], error) {
	client, err := dynamic.NewForConfigAndClient(a.Client.Config, a.Client.HTTP)
	if err != nil {
		return nil, err
	}
	secrets := a.Client.Secrets(a.Namespace)
	k := &keeper{log: a.Log, clock: a.Clock, store: &secretStore{
		get:    secrets.Get,
		writer: refill.Writer[*corev1.Secret]{App: a, Mesh: mesh, Client: secrets, Name: names.WebhookCASecret},
	}}
	var holders live.Value[struct{}]
	for _, r := range registrations(setup) {
		h := clusterHolder{registration: r, client: client.Resource(r.resource)}
		k.holders = append(k.holders, h)
		go h.watch(ctx, func() { holders.Set(struct{}{}) })
	}
	a.Go(func() error {
		// Something else that insists on another caBundle must not draw the replicas into a tight loop.
		pace := rate.NewLimiter(5, 30)
		for pace.Wait(ctx) == nil {
			changes := []<-chan struct{}{mesh.Changed(), secretChanged(), holders.Changed()}
			settings, _ := mesh.Get()
			live.Sleep(ctx, a.Clock, k.attempt(ctx, settings.Webhook), changes...)
		}
		return nil
	})
	return &k.serving, nil
}

// attempt takes a step, records its outcome in k.serving, and returns how long the next can wait.
func (k *keeper) attempt(ctx context.Context, settings config.Webhook) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	wake, err := k.step(ctx, settings)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err): // another replica was first
		return 0
	case err != nil:
		k.serving.FailAnew(err)
		return retryInterval
	}
	if served, ok := k.serving.Get(); ok && k.serving.Err() != nil {
		k.serving.Set(served)
	}
	if wake.IsZero() {
		return resyncInterval
	}
	return min(resyncInterval, wake.Sub(k.clock.Now()))
}

package servingcert

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/cakeeper"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

// A source says where a replica's CA comes from: the Secret itself, or a keeper that vouches for it.
type source struct {
	app   *app.App
	mesh  *live.Value[*config.Mesh]
	setup *live.Value[*config.Setup]
	// mayKeep is set in the one component that is granted the webhook configurations.
	mayKeep bool

	secret *live.Value[*pki.Authority]
	kept   *live.Value[*pki.Authority]
	// keptFor is the record that the keeper was started with.
	keptFor    *config.Setup
	stopKeeper context.CancelFunc
}

func watchSecret(ctx context.Context, a *app.App) *live.Value[*pki.Authority] {
	return app.Secret(ctx, a, names.WebhookCASecret, func(secret *corev1.Secret) (*pki.Authority, error) {
		if len(secret.Data) == 0 {
			return nil, fmt.Errorf("the Secret %s has not been filled in yet", secret.Name)
		}
		return pki.ParseAuthority(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	})
}

// current starts or stops the keeper as the setup's CA mode demands.
func (s *source) current(ctx context.Context) (*live.Value[*pki.Authority], error) {
	if s.mayKeep && !s.setup.Seen() {
		return &live.Value[*pki.Authority]{}, nil
	}
	setup, ok := s.setup.Get()
	keep := s.mayKeep && ok && setup.CAMode == config.CAController && setup.HasWebhook()
	if s.kept != nil && (!keep || !cakeeper.SameHolders(setup, s.keptFor)) {
		s.stopKeeper()
		s.kept = nil
	}
	if !keep {
		return s.secret, nil
	}
	var err error
	if s.kept == nil {
		ctx, s.stopKeeper = context.WithCancel(ctx)
		s.keptFor = setup
		s.kept, err = cakeeper.Start(ctx, s.app, s.mesh, setup, s.secret.Changed)
	}
	return s.kept, err
}

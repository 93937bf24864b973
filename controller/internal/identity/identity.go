// Package identity is linkerd-identity: it gives each proxy a certificate for its pod's ServiceAccount.
package identity

import (
	"context"

	pb "github.com/linkerd/linkerd2-proxy-api/go/identity"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/failover"
	"example.com/linkerd/controller/internal/meshtls"
	"example.com/linkerd/controller/internal/satoken"
	"example.com/linkerd/internal/names"
)

// audience marks a token as meant for this service, so that an API token, which its holder shows to others, is of no use here.
const audience = "identity.l5d.io"

// Command returns the identity subcommand.
func Command() *cobra.Command {
	return app.Component{Name: names.Identity, Short: "Issue the proxies' certificates", Port: names.IdentityPort, Start: start}.Command()
}

func start(ctx context.Context, a *app.App) error {
	mesh, setup := a.WatchMesh(ctx), a.WatchSetup(ctx)
	keeper := newKeeper(ctx, a, mesh)
	if _, err := mesh.Wait(ctx); err != nil {
		return err
	}
	if _, err := setup.Wait(ctx); err != nil {
		return err
	}
	a.Go(func() error {
		keeper.run(ctx)
		return nil
	})
	failover.Start(ctx, a)
	s := newService(a, mesh, setup, &keeper.issuer, satoken.New(a.Client, a.Log, a.Clock, audience))
	return meshtls.Serve(ctx, a, &keeper.serving, func(server grpc.ServiceRegistrar) { pb.RegisterIdentityServer(server, s) })
}

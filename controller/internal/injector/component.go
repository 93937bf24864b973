// Package injector is the proxy-injector component: the webhooks that the API server calls.
package injector

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/failover"
	"example.com/linkerd/controller/internal/servingcert"
	"example.com/linkerd/controller/internal/validator"
	"example.com/linkerd/internal/names"
)

const (
	// The live heap is a few megabytes, so a little more room saves many collections.
	gcPercent = 150
)

// Command returns the proxy-injector subcommand.
func Command() *cobra.Command {
	var service string
	cmd := app.Component{
		Name: names.Injector, Short: "Add the proxy to pods, and validate policy, routes and ServiceProfiles", Port: names.InjectorPort,
		GCPercent: gcPercent, Start: func(ctx context.Context, a *app.App) error { return start(ctx, a, service) },
	}.Command()
	cmd.Flags().StringVar(&service, "service-name", names.Workload(names.Injector), "the Service that the serving certificate is for")
	return cmd
}

func start(ctx context.Context, a *app.App, service string) error {
	mesh, setup := a.WatchMesh(ctx), a.WatchSetup(ctx)
	tlsConfig, err := servingcert.Start(ctx, a, service, mesh, setup)
	if err != nil {
		return err
	}
	namespaces, events := newNamespaces(a), newEvents(a)
	a.Go(func() error { namespaces.follow(ctx, setup); return nil })
	a.Go(func() error { events.send(ctx); return nil })

	hook := &webhook{
		namespace: a.Namespace, setup: setup, sidecar: watchSidecar(ctx, a, mesh),
		lookUp: namespaces.get, record: events.record, pods: newPodCounter(a.Metrics),
	}
	if hook.mutations, err = watchMutations(ctx, a); err != nil {
		return err
	}
	if _, err := setup.Wait(ctx); err != nil {
		return err
	}
	if _, err := hook.sidecar.Wait(ctx); err != nil {
		return err
	}
	failover.Start(ctx, a)
	metrics, mux := admission.NewMetrics(a.Metrics), http.NewServeMux()
	mux.Handle(names.PathInject, admission.NewHandler("inject", a.Log, metrics, hook.admit))
	mux.Handle(names.PathValidate, admission.NewHandler("validate", a.Log, metrics, validator.Admit))
	return a.Serve(ctx, a.Addr, admission.NewServer(mux, tlsConfig))
}

// Package destination tells proxies where their traffic goes and who may call them.
// It serves the Destination, OutboundPolicies and InboundServerPolicies APIs on one port.
package destination

import (
	"cmp"
	"context"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/failover"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshtls"
	"example.com/linkerd/controller/internal/status"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const (
	syncPoll = 20 * time.Millisecond
	// A change to a busy Service has every connection hold a write buffer at once, and most messages are a few hundred bytes.
	writeBuffer = 2 << 10
)

// Command returns the subcommand that runs linkerd-destination.
func Command() *cobra.Command {
	var flags meshtls.Flags
	var policyAddr string
	cmd := app.Component{
		Name: names.Destination, Short: "Serve discovery and policy to proxies", Port: names.DestinationPort, GCPercent: listingGCPercent,
		Start: func(ctx context.Context, a *app.App) error {
			a.SecondAddr = policyAddr
			return start(ctx, a, flags)
		},
	}.Command()
	flags.Register(cmd.Flags())
	cmd.Flags().StringVar(&policyAddr, "policy-addr", "", "a second address of the API, at which the proxies that upstream Linkerd injected seek policy")
	return cmd
}

func start(ctx context.Context, a *app.App, flags meshtls.Flags) error {
	setup := a.WatchSetup(ctx)
	cert, err := meshtls.Obtain(ctx, a, names.Destination, flags, a.WatchMesh(ctx))
	if err != nil {
		return err
	}
	settings := app.ConfigMap(ctx, a, names.MeshConfigMap, func(configMap *corev1.ConfigMap) (*catalog.Settings, error) {
		mesh, err := config.ParseMesh(configMap)
		if err != nil {
			return nil, err
		}
		return catalog.ParseSettings(mesh)
	})
	first, err := settings.Wait(ctx)
	if err != nil {
		return err
	}
	served := kube.NewServed(a.Client)
	api, err := catalog.ClusterAPI(a.Client, served)
	if err != nil {
		return err
	}
	s := newServer(ctx, catalog.Options{API: api, DNS: net.DefaultResolver, Settings: first, Log: a.Log, Clock: a.Clock, Metrics: a.Metrics})
	s.contact = failover.Start(ctx, a, s.catalog.Current)
	go s.catalog.Run(ctx, setup, settings)
	guarded := status.FollowGuarded(ctx, a, s.catalog)
	synced := func() error { return cmp.Or(s.catalog.Synced(), guarded.Synced()) }

	// Only the first sync holds the port shut. After it, an old answer is better than none.
	var serving atomic.Bool
	a.ReadyWhen(func() error {
		if serving.Load() {
			return nil
		}
		return synced()
	})
	for synced() != nil {
		if live.Sleep(ctx, a.Clock, syncPoll); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	serving.Store(true)
	if err := status.Start(ctx, a, s.catalog, served, guarded); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		limitGarbage(ctx)
	}
	return meshtls.Serve(ctx, a, cert, s.register, grpc.WriteBufferSize(writeBuffer), grpc.ForceServerCodecV2(newCodec()))
}

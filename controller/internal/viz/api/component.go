// Package api is the controller-api component. It serves the metrics API to three kinds of caller: the API
// server, for any user that RBAC allows; linkerd-web; and whoever may port-forward to its pod.
package api

import (
	"context"
	"fmt"
	"net/http"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/controller/internal/apiext"
	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/controller/internal/viz/stats"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/loopback"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

type options struct{ extensionAddr, localAddr string }

// Command returns the controller-api subcommand.
func Command() *cobra.Command {
	var o options
	component := app.Component{Name: names.API, Short: "Serve the metrics API", Port: names.APIMeshPort}
	cmd := meshhttp.Command(component, names.API, o.start)
	cmd.Flags().StringVar(&o.extensionAddr, "extension-addr", "", "address at which to serve the API server (default: none)")
	cmd.Flags().StringVar(&o.localAddr, "local-addr", loopback.Addr(names.APILocalPort), "loopback address at which to serve port-forwards")
	return cmd
}

// start makes readiness depend on neither Prometheus nor linkerd-identity, as an absent extension hurts the whole cluster.
func (o *options) start(ctx context.Context, p *meshhttp.Peer) error {
	setup := p.WatchSetup(ctx)
	if _, err := setup.Wait(ctx); err != nil {
		return err
	}
	s := newServer(p.Namespace, p.Settings().Prometheus.ScrapeInterval.Duration, func() *config.Setup {
		current, _ := setup.Get()
		return current
	})
	var err error
	if s.reader, err = newReader(p, s.setup); err != nil {
		return err
	}
	if err := p.ServeLocal(ctx, o.localAddr, s.handler(anyone)); err != nil {
		return err
	}
	if err := p.ServeTo(ctx, s.handler(anyone), names.Web); err != nil || o.extensionAddr == "" {
		return err
	}

	extension := apiext.Extension{Component: names.API, Addr: o.extensionAddr, Registered: (*config.Setup).HasAPIExtension}
	return extension.Serve(ctx, p, setup, func(callers *apiext.Gatekeeper) http.Handler { return s.handler(byRBAC(callers, s.version)) })
}

func newReader(p *meshhttp.Peer, setup func() *config.Setup) (*stats.Reader, error) {
	address, transport, err := p.Prometheus()
	if err != nil {
		return nil, err
	}
	// A redirect would take the credentials to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	prometheus, err := promapi.NewClient(promapi.Config{Address: address, Client: &http.Client{Transport: transport, CheckRedirect: stay}})
	if err != nil {
		return nil, fmt.Errorf("prometheus.url: %w", err)
	}
	objects, err := metadata.NewForConfigAndClient(p.Client.Config, p.Client.HTTP)
	if err != nil {
		return nil, err
	}
	pods := objects.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	return &stats.Reader{
		ControlPlane: p.Namespace, ClusterDomain: p.Settings().ClusterDomain, Prometheus: promv1.NewAPI(prometheus), Clock: p.Clock,
		Pods: func(ctx context.Context, namespace, account string) ([]metav1.PartialObjectMetadata, error) {
			return listPods(ctx, pods, setup(), namespace, account)
		},
	}, nil
}

// listPods asks the API server's cache each time: questions are rare, and a watch would cost memory all day.
func listPods(ctx context.Context, pods metadata.Getter, setup *config.Setup, namespace, account string) ([]metav1.PartialObjectMetadata, error) {
	namespaces, selector := setup.Watched(), workload.Unfinished
	if account != "" {
		selector += "," + fields.OneTermEqualSelector("spec.serviceAccountName", account).String()
	}
	if namespace != "" {
		// A refused caller may be anywhere.
		if !setup.Covers(namespace) {
			return nil, nil
		}
		namespaces = []string{namespace}
	}
	var inScope []metav1.PartialObjectMetadata
	for _, name := range namespaces {
		list, err := pods.Namespace(name).List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: selector})
		if err != nil {
			// Not wrapped: the caller must not take this account's refusal for their own.
			return nil, fmt.Errorf("cannot list pods: %s", err.Error())
		}
		for _, pod := range list.Items {
			if setup.Covers(pod.Namespace) {
				inScope = append(inScope, pod)
			}
		}
	}
	return inScope, nil
}

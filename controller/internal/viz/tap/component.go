// Package tap is the tap component. It asks proxies for the requests that they carry, and streams those to users:
// through the API server where the scope allows an extension, and otherwise to whoever may port-forward to its pod.
package tap

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/apiext"
	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/loopback"
	"example.com/linkerd/internal/names"
)

type options struct {
	extension bool
	localAddr string
}

// Command returns the tap subcommand.
func Command() *cobra.Command {
	var o options
	component := app.Component{Name: names.Tap, Short: "Stream the requests that proxies carry", Port: names.InjectorPort}
	cmd := meshhttp.Command(component, names.Tap, o.start)
	cmd.Flags().BoolVar(&o.extension, "extension", false, "serve the API server at --addr")
	cmd.Flags().StringVar(&o.localAddr, "local-addr", loopback.Addr(names.TapLocalPort), "loopback address at which to serve port-forwards")
	return cmd
}

// start makes readiness depend on neither the pods nor linkerd-identity, as an absent extension hurts the whole cluster.
func (o *options) start(ctx context.Context, p *meshhttp.Peer) error {
	setup := p.WatchSetup(ctx)
	if _, err := setup.Wait(ctx); err != nil {
		return err
	}
	pods := watchPods(ctx, p, setup)
	s := newServer(p.App, environment{
		extension: o.extension,
		setup: func() *config.Setup {
			current, _ := setup.Get()
			return current
		},
		settings: p.Settings,
		ready:    func() error { return errors.Join(p.Certified(), pods.store.Synced()) },
		namespace: func(ctx context.Context, name string) (*corev1.Namespace, error) {
			return getNamespace(ctx, p.Client, name)
		},
		pods: pods,
		dial: p.DialProxy,
	})
	if err := p.ServeLocal(ctx, o.localAddr, s.localHandler()); err != nil || !o.extension {
		return err
	}
	extension := apiext.Extension{Component: names.Tap, Addr: p.Addr, Registered: (*config.Setup).HasTapExtension}
	return extension.Serve(ctx, p, setup, func(callers *apiext.Gatekeeper) http.Handler { return s.extensionHandler(callers) })
}

func getNamespace(ctx context.Context, client *kube.Client, name string) (*corev1.Namespace, error) {
	namespace, err := kube.Resource[corev1.Namespace, corev1.NamespaceList](client, client.Core, "namespaces", "").Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, apierrors.NewBadRequest(fmt.Sprintf("there is no namespace %q; check -n", name))
	case err != nil:
		// Not wrapped: the caller must not take this account's refusal for their own.
		return nil, fmt.Errorf("cannot find out whether namespace %q has opted out of tap: %s", name, err.Error())
	}
	return namespace, nil
}

package injector

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

// A sidecar is the install's settings, ready for use.
type sidecar struct {
	injector *inject.Injector
	ignore   podmutation.Ignore
}

// watchSidecar follows the install's settings and trust anchors, and keeps the last pair that makes a working proxy.
func watchSidecar(ctx context.Context, a *app.App, mesh *live.Value[*config.Mesh]) *live.Value[sidecar] {
	anchors, value := a.WatchTrustAnchors(ctx), &live.Value[sidecar]{}
	exportStaleness(a, "settings", func() error { return errors.Join(mesh.Err(), anchors.Err(), value.Err()) })
	a.Go(func() error {
		for {
			meshChanged, anchorsChanged := mesh.Changed(), anchors.Changed()
			settings, haveSettings := mesh.Get()
			if roots, haveRoots := anchors.Get(); haveSettings && haveRoots {
				complete := settings.Config
				complete.TrustAnchors = roots
				if injector, err := inject.New(complete); err != nil {
					a.Log.Warn("cannot use the proxy settings; keeping the last good ones, if any", "configmap", names.MeshConfigMap, "error", err)
					value.Fail(err)
				} else {
					value.Set(sidecar{injector, podmutation.Ignore(settings.IgnorePod)})
				}
			}
			select {
			case <-meshChanged:
			case <-anchorsChanged:
			case <-ctx.Done():
				return nil
			}
		}
	})
	return value
}

// watchMutations follows the PodMutations, and keeps the last good set. A replica that starts after a bad edit has
// no such set, and takes the keys that are still good rather than hold up every pod.
func watchMutations(ctx context.Context, a *app.App) (*live.Value[[]*podmutation.Mutation], error) {
	value := &live.Value[[]*podmutation.Mutation]{}
	source := app.ConfigMap(ctx, a, names.PodMutationsConfigMap, func(configMap *corev1.ConfigMap) (struct{}, error) {
		mutations, err := podmutation.ParseConfigMap(configMap)
		if _, started := value.Get(); err == nil || !started {
			value.Set(mutations)
			a.Log.Info("loaded the PodMutations", "count", len(mutations))
		}
		return struct{}{}, err
	})
	exportStaleness(a, "pod-mutations", source.Err)
	// No pod is admitted before the first reading, which may be that there is no such ConfigMap.
	for {
		changed := source.Changed()
		if source.Seen() {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func exportStaleness(a *app.App, source string, fault func() error) {
	a.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "linkerd_injector_reload_failing", Help: "1 while a source cannot be used and its last good content is in force.",
		ConstLabels: prometheus.Labels{"source": source},
	}, func() float64 {
		if fault() != nil {
			return 1
		}
		return 0
	}))
}

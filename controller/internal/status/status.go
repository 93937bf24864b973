// Package status writes to the cluster what destination knows about policy: the status of each object, and the list of
// the namespaces that have a Server. Only the replica that holds a Lease writes, and no replica needs the Lease to serve.
package status

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/internal/names"
)

// requestTimeout bounds one write.
const requestTimeout = 10 * time.Second

// Start has the replica stand for election until ctx ends, and write while it leads. The catalog must have synced.
func Start(ctx context.Context, a *app.App, objects *catalog.Catalog, served *kube.Served, guarded *Guarded) error {
	untyped, err := dynamic.NewForConfigAndClient(a.Client.Config, a.Client.HTTP)
	if err != nil {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("naming this replica in the Lease: %w", err)
	}
	failures := &failureLog{log: a.Log}
	e := &elector{
		leases: kube.Resource[coordinationv1.Lease, coordinationv1.LeaseList](a.Client, a.Client.Coordination, "leases", a.Namespace),
		// A container that restarts has the same identity, and need not wait for its own Lease to expire.
		name: names.Workload(names.Destination), identity: host + "_" + a.Addr,
		clock: a.Clock, log: a.Log, failures: failures,
	}
	w := &writer{
		catalog: objects, patch: patcher(untyped, served), controller: names.StatusController(a.Namespace),
		clock: a.Clock, failures: failures,
	}
	a.Go(func() error {
		e.run(ctx, func(term context.Context) {
			var tasks sync.WaitGroup
			tasks.Go(func() { w.run(term) })
			tasks.Go(func() { guarded.keep(term, failures) })
			tasks.Wait()
		})
		return nil
	})
	return nil
}

// A failureLog reports each way in which a request for a resource fails once, however often the request is retried.
type failureLog struct {
	log  *slog.Logger
	said sync.Map
}

func (f *failureLog) warn(message, resource string, err error, attributes ...any) {
	if _, said := f.said.LoadOrStore([3]string{message, resource, string(apierrors.ReasonForError(err))}, nil); !said {
		f.log.Warn(message, append([]any{"resource", resource, "error", err}, attributes...)...)
	}
}

package failover

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
)

type replica struct {
	*apptest.Process
	*Monitor
	cutOff atomic.Bool
}

func TestReplicaStandsAsideOnlyForAHealthyOne(t *testing.T) {
	var addrs atomic.Pointer[[]string]
	addrs.Store(&[]string{})
	replicas := []*replica{{}, {}}
	for _, r := range replicas {
		r.Process = apptest.Start(t, clock.RealClock{}, func(ctx context.Context, a *app.App) error {
			peers := newPeers(a)
			peers.find = func(context.Context) ([]string, error) { return *addrs.Load(), nil }
			r.Monitor = start(ctx, a, func(context.Context) error {
				if r.cutOff.Load() {
					return errors.New("no route")
				}
				return nil
			}, peers)
			return nil
		})
	}
	sick, other := replicas[0], replicas[1]
	addrs.Store(&[]string{sick.Addr(), other.Addr(), "127.0.0.1:1"})
	apptest.Eventually(t, "the peers to be asked", func() bool {
		_, metrics := sick.Admin("/metrics")
		return strings.Contains(metrics, `linkerd_peer_reachable{address="127.0.0.1:1"} 0`) &&
			len(regexp.MustCompile(`linkerd_peer_reachable.* 1\n`).FindAllString(metrics, -1)) == 2
	})

	sick.cutOff.Store(true)
	if sick.Confirm(t.Context()) == nil {
		t.Error("a replica that has just been cut off confirmed its contact")
	}
	apptest.Eventually(t, "the sick replica to stand aside", func() bool { return !sick.Ready() })
	if sick.Alone() || !other.Ready() || other.Confirm(t.Context()) != nil {
		t.Error("one replica's fault reached the other")
	}

	other.cutOff.Store(true)
	apptest.Eventually(t, "both to serve on", func() bool { return sick.Ready() && sick.Alone() && other.Ready() && other.Alone() })

	sick.cutOff.Store(false)
	if sick.Confirm(t.Context()) == nil {
		t.Error("a replica confirmed its contact before its watches could catch up")
	}
	apptest.Eventually(t, "them to change places", func() bool { return sick.Ready() && !sick.Alone() && !other.Ready() })
}

package destination

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/config"
)

func TestReusedPodAddressIsWaitedForAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(meshedPod("neighbour", "10.0.0.2"))
		dead := r.watch("10.0.0.1")
		time.Sleep(watchLag)
		r.told(dead, "[plaintext]")

		r.put(meshedPod("heir"))
		early := r.watch("10.0.0.1")
		time.Sleep(statusLag / 2)
		r.put(meshedPod("heir", "10.0.0.1"))
		time.Sleep(settlePoll)
		r.told(early, "[mTLS]")
	})
}

func TestPodThatNeverStartsDelaysNoOneForLong(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(meshedPod("stuck"))
		time.Sleep(catalog.StartingTime)
		database := r.watch("10.9.9.9")
		time.Sleep(watchLag)
		r.told(database, "[plaintext]")
	})
}

func TestUnknownAddressIsNotPlaintextWithoutTheAPIServer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(meshedPod("a", "10.0.0.1"))
		r.watch("10.9.9.9")
		r.watch("10.0.0.9")
		time.Sleep(2 * watchLag)
		refused := func(ip string) {
			t.Helper()
			p := r.watch(ip)
			time.Sleep(watchLag)
			if r.told(p, ""); status.Code(p.err) != codes.Unavailable {
				t.Errorf("%s: got %v, want an error that the proxy retries", ip, p.err)
			}
		}

		r.locked(func() { r.apiErr = errors.New("no route") })
		r.told(r.watch("10.0.0.1"), "[mTLS]")
		r.told(r.watch("192.0.2.1"), "[plaintext]")
		r.told(r.watch("10.9.9.9"), "[plaintext]")
		refused("10.0.0.2")
		refused("10.0.0.9")

		r.locked(func() { r.alone = true })
		r.told(r.watch("10.0.0.9"), "[plaintext]")
		refused("10.0.0.2")
	})
}

func TestCatalogIsNotCurrentWhileAWatchIsDown(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, c := range []struct {
			fault   *apierrors.StatusError
			current bool
		}{
			{apierrors.NewInternalError(errors.New("etcd")), false},
			// A namespace that was deleted is refused for good, which must not count against the others.
			{apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no")), true},
		} {
			r.events[catalog.Pods] <- watch.Event{Type: watch.Error, Object: &c.fault.ErrStatus}
			time.Sleep(time.Millisecond)
			if err := r.catalog.Current(); (err == nil) != c.current {
				t.Errorf("after %v: got %v", c.fault, err)
			}
			time.Sleep(time.Minute)
			if err := r.catalog.Current(); err != nil {
				t.Errorf("once it watches again: %v", err)
			}
		}
	})
}

func TestNewSettingsReachOpenStreams(t *testing.T) {
	withRig(t, func(r *rig) {
		r.locked(func() {
			r.listed[catalog.Pods] = []runtime.RawExtension{{Object: meshedPod("a", "10.0.0.1")}}
			r.listed[catalog.Services] = []runtime.RawExtension{{Object: webService()}}
		})
		r.put(meshedPod("a", "10.0.0.1"), webService())
		inbound, profile := r.watchPort(8080), r.getProfile("10.96.0.2:80")
		r.configure(func(mesh *config.Mesh) { mesh.Proxy.DefaultInboundPolicy = "deny" })
		if got := inbound.last().GetLabels()["name"]; got != "deny" {
			t.Errorf("the policy is %q", got)
		}
		r.configure(func(mesh *config.Mesh) { mesh.Proxy.OpaquePorts = "80" })
		if got := profile.received(); len(got) != 2 || !got[1].GetOpaqueProtocol() {
			t.Errorf("want one change, to opaque; got %v", got)
		}
	})
}

func TestHeartbeatsGoOnlyToProxiesThatAsk(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService(), webSlice("web", "10.0.0.1"))
		quiet := r.get("web.shop")
		asking := connect(r, func(out destinationpb.Destination_GetServer) error {
			request := &destinationpb.GetDestination{Path: "web.shop.svc.cluster.local", ContextToken: `{"heartbeat":true}`}
			return destinationAPI{server: r.server}.Get(request, out)
		})
		time.Sleep(2 * heartbeatInterval)
		if len(quiet.received()) != 1 || len(asking.received()) != 3 || asking.last().GetUpdate() != nil {
			t.Errorf("got %v without asking, and %v with", quiet.received(), asking.received())
		}
	})
}

func TestGreedyClientsLeaveRoomForOthers(t *testing.T) {
	q := &quota{limit: maxStreams, modest: modestStreams, held: map[netip.Addr]int{}}
	client := netip.MustParseAddr("10.0.0.1")
	for range 100 {
		for q.take(client) == nil {
		}
		client = client.Next()
	}
	if err := q.take(client); err != nil {
		t.Errorf("a hundred clients used up the replica: %v", err)
	}
}

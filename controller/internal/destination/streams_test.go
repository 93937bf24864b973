package destination

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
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

func TestDeltasAddUpToWhatANewStreamGets(t *testing.T) {
	withRig(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		ip := func() string { return fmt.Sprint("10.0.0.", 1+random.IntN(8)) }
		following, seen := r.get("web.shop"), map[string]bool{}
		for range 500 {
			pod := meshedPod(fmt.Sprint("pod-", random.IntN(4)), ip())
			if random.IntN(2) == 0 {
				pod.Labels = nil
			}
			objects := []runtime.Object{pod, webService(), webSlice(fmt.Sprint("web-", random.IntN(3)), ip(), ip(), ip())}
			r.emit([]watch.EventType{watch.Modified, watch.Modified, watch.Deleted}[random.IntN(3)], objects[random.IntN(3)])

			// Another name for the same thing, so that nothing is shared with the first stream.
			alias := &corev1.Service{ObjectMeta: inShop("alias"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName,
				ExternalName: "web.shop.svc.cluster.local"}}
			r.put(alias)
			fresh := r.get("alias.shop")
			r.expect(following, state(fresh))
			seen[state(fresh)] = true
			fresh.cancel()
		}
		if len(seen) < 50 {
			r.t.Errorf("the run visited only %d states", len(seen))
		}
	})
}

func TestStuckWatcherDelaysNoOneAndHasNoBacklog(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService(), webSlice("web", "10.0.0.1"))
		stuck, other := r.get("web.shop"), r.get("web.shop")
		release := make(chan struct{})
		stuck.mu.Lock()
		stuck.stuck = release
		stuck.mu.Unlock()
		for i := 2; i <= 200; i++ {
			ip := fmt.Sprint("10.0.0.", i)
			r.put(webSlice("web", ip))
			r.expect(other, ip)
		}
		close(release)
		r.expect(stuck, "10.0.0.200")
		// The first state, the change that it was stuck on, and one more, each an add and a remove.
		if got := len(stuck.received()); got != 5 {
			r.t.Errorf("it was sent %d messages, want 5", got)
		}
	})
}

func TestChangeThatMeansNothingSendsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		pod := meshedPod("a", "10.0.0.1")
		r.put(webService(), pod.DeepCopy(), webSlice("web", "10.0.0.1", "10.0.0.2"))
		p := r.get("web.shop")
		pod.Status.Message = "busy"
		r.put(pod, webSlice("web", "10.0.0.2", "10.0.0.1"), webSlice("twin", "10.0.0.1"))
		if got := p.received(); len(got) != 1 {
			r.t.Errorf("got %v, want one message", got)
		}
	})
}

func TestLargeServiceComesInSeveralMessages(t *testing.T) {
	withRig(t, func(r *rig) {
		var ips []string
		for i := range 2500 {
			ips = append(ips, fmt.Sprintf("10.0.%d.%d", i/250, i%250))
		}
		r.put(webService(), webSlice("web", ips...))
		var sizes []int
		for _, update := range r.get("web.shop").received() {
			sizes = append(sizes, len(update.GetAdd().GetAddrs()))
		}
		if fmt.Sprint(sizes) != "[1000 1000 500]" {
			r.t.Errorf("the messages have %v endpoints", sizes)
		}
	})
}

func TestIPv6IsUsedWhereItIsPrimaryAndRedirected(t *testing.T) {
	for redirected, want := range map[bool]string{false: "10.0.0.1", true: "fd00::1"} {
		withRig(t, func(r *rig) {
			service := webService()
			service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}
			r.put(service, webSlice("v4", "10.0.0.1"), webSlice("v6", "fd00::1"))
			r.expect(r.get("web.shop"), want)
		}, func(mesh *config.Mesh) { mesh.ProxyInit.IPv6 = redirected })
	}
}

func TestExpiredWatchIsListedAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService(), webSlice("gone", "10.0.0.1"), webSlice("kept", "10.0.0.2"))
		p := r.get("web.shop")
		r.locked(func() {
			r.listed[catalog.Slices] = []runtime.RawExtension{{Object: webSlice("kept", "10.0.0.2")}, {Object: webSlice("new", "10.0.0.3")}}
		})
		r.events[catalog.Slices] <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
		r.expect(p, "10.0.0.1 10.0.0.2")
		time.Sleep(time.Second)
		r.expect(p, "10.0.0.2 10.0.0.3")
	})
}

func TestNamesOutsideTheCatalogComeFromDNS(t *testing.T) {
	withRig(t, func(r *rig) {
		answer := func(host string, err error, ips ...string) {
			r.locked(func() {
				r.dns[host], r.dnsErr = nil, err
				for _, ip := range ips {
					r.dns[host] = append(r.dns[host], netip.MustParseAddr(ip))
				}
			})
		}
		external := func(name, host string) *corev1.Service {
			return &corev1.Service{ObjectMeta: inShop(name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: host}}
		}
		answer("web.elsewhere.svc.cluster.local.", nil, "10.96.5.5")
		answer("db.example.", nil, "192.0.2.1", "127.0.0.1", "fe80::1")
		r.put(external("db", "db.example"), external("loop", "loop.shop.svc.cluster.local"))
		outOfScope, db, loop := r.get("web.elsewhere"), r.get("db.shop"), r.get("loop.shop")
		r.expect(outOfScope, "10.96.5.5")
		r.expect(db, "192.0.2.1")
		if len(db.received()) != 1 || loop.last().GetNoEndpoints() == nil {
			r.t.Errorf("want one message for a name and no endpoints for a loop, got %v and %v", db.received(), loop.received())
		}

		answer("db.example.", errors.New("timeout"))
		time.Sleep(catalog.DNSRefresh)
		r.expect(db, "192.0.2.1")

		// A name that leads back into the mesh is still called over mTLS.
		r.put(webService(), meshedPod("a", "10.0.0.1"), meshedPod("b", "10.0.0.2"), webSlice("web", "10.0.0.1"))
		answer("db.example.", nil, "10.96.0.2", "10.0.0.2")
		time.Sleep(catalog.DNSRefresh)
		r.expect(db, "10.0.0.1* 10.0.0.2*")

		answer("db.example.", nil)
		time.Sleep(catalog.DNSRefresh)
		r.expect(db, "")

		db.cancel()
		outOfScope.cancel()
		time.Sleep(2 * catalog.DNSRefresh)
		r.locked(func() { r.asked = 0 })
		time.Sleep(2 * catalog.DNSRefresh)
		r.locked(func() {
			if r.asked > 0 {
				r.t.Errorf("%d look-ups with no one watching", r.asked)
			}
		})
	})
}

func TestStreamLimit(t *testing.T) {
	withRig(t, func(r *rig) {
		r.quota.limit = 1
		first := r.get("web.shop")
		if second := r.get("web.shop"); status.Code(second.err) != codes.ResourceExhausted {
			r.t.Errorf("one stream too many: got %v", second.err)
		}
		first.cancel()
		if first.received(); r.get("web.shop").last() == nil {
			r.t.Error("a stream that ended kept its place")
		}
	})
}

func TestPanicInAnUpdateReachesOnlyThatStreamsHandler(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService(), webSlice("web", "10.0.0.1"))
		other := r.get("web.shop")
		var faulty *stream
		broken := connect(r, func(out destinationpb.Destination_GetServer) (err error) {
			defer func() { err = fmt.Errorf("recovered %v", recover()) }()
			return r.serve(out, func(s *stream) (subscription, error) {
				faulty = s
				return subscription{update: func() error { return nil }}, nil
			})
		})
		faulty.update = func() error { panic("fault") }
		faulty.Stale()
		r.put(webSlice("web", "10.0.0.2"))
		if broken.received(); !strings.HasPrefix(fmt.Sprint(broken.err), "recovered fault") {
			r.t.Errorf("the handler ended with %v", broken.err)
		}
		r.expect(other, "10.0.0.2")
	})
}

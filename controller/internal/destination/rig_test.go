package destination

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/pkg/inject"
)

// A rig is a server that sees the namespace "shop", in a synctest bubble: time passes only when a test sleeps.
// These tests are about order and time. What needs a real API server is in test/api/destination.
type rig struct {
	*server
	t      *testing.T
	events map[string]chan watch.Event
	latest live.Value[*catalog.Settings]

	mu     sync.Mutex
	listed map[string][]runtime.RawExtension
	dns    map[string][]netip.Addr
	dnsErr error
	asked  int
	apiErr error
	alone  bool
}

func withRig(t *testing.T, test func(*rig), edits ...func(*config.Mesh)) {
	t.Helper()
	withRigIn(t, &config.Setup{Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"shop"}}, test, edits...)
}

func withRigIn(t *testing.T, scope *config.Setup, test func(*rig), edits ...func(*config.Mesh)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		mesh, err := config.DefaultMesh("linkerd")
		if err != nil {
			t.Fatal(err)
		}
		for _, edit := range edits {
			edit(mesh)
		}
		r := &rig{t: t, events: map[string]chan watch.Event{}, listed: map[string][]runtime.RawExtension{}, dns: map[string][]netip.Addr{}}
		for _, resource := range catalog.Resources() {
			r.events[resource] = make(chan watch.Event)
		}
		settings := must(catalog.ParseSettings(mesh))(t)
		r.latest.Set(settings)
		r.server = newServer(t.Context(), catalog.Options{
			API: r.api, DNS: r, Settings: settings, Log: slog.New(slog.DiscardHandler), Clock: clock.RealClock{}, Metrics: prometheus.NewRegistry(),
		})
		r.contact = r
		setup := &live.Value[*config.Setup]{}
		setup.Set(scope)
		go r.catalog.Run(t.Context(), setup, &r.latest)
		synctest.Wait()
		test(r)
	})
}

func (r *rig) api(resource, _ string) cache.ListerWatcherWithContext {
	return &cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: r.listed[resource]}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
			out := make(chan watch.Event)
			watcher := watch.NewProxyWatcher(out)
			go func() {
				defer close(out)
				for {
					select {
					case event := <-r.events[resource]:
						out <- event
					case <-watcher.StopChan():
						return
					}
				}
			}()
			return watcher, nil
		},
	}
}

func (r *rig) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked++
	switch {
	case r.dnsErr != nil:
		return nil, r.dnsErr
	case r.dns[host] == nil:
		return nil, &net.DNSError{IsNotFound: true}
	}
	return r.dns[host], nil
}

func (r *rig) Confirm(context.Context) (err error) {
	r.locked(func() { err = r.apiErr })
	return err
}

func (r *rig) Alone() (alone bool) {
	r.locked(func() { alone = r.alone })
	return alone
}

func (r *rig) configure(edit func(*config.Mesh)) {
	mesh := *r.settings().Mesh
	edit(&mesh)
	r.latest.Set(must(catalog.ParseSettings(&mesh))(r.t))
	synctest.Wait()
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// emit delivers an event, and returns when everything has reacted to it.
func (r *rig) emit(kind watch.EventType, object runtime.Object) {
	resource := resourceOf(object)
	r.events[resource] <- watch.Event{Type: kind, Object: object}
	synctest.Wait()
}

func resourceOf(object runtime.Object) string {
	switch object.(type) {
	case *corev1.Pod:
		return catalog.Pods
	case *corev1.Service:
		return catalog.Services
	case *discoveryv1.EndpointSlice:
		return catalog.Slices
	case *metav1.PartialObjectMetadata:
		return catalog.Nodes
	}
	gvk := object.GetObjectKind().GroupVersionKind()
	kind, _ := kinds.Find(gvk.Group, gvk.Kind)
	return kind.Label()
}

func (r *rig) put(objects ...runtime.Object) {
	for _, object := range objects {
		r.emit(watch.Modified, object)
	}
}

func inShop(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: "2"}
}

func meshedPod(name string, ips ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: inShop(name), Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: inject.ProxyContainerName}}}}
	pod.Labels = map[string]string{names.LabelNamespace: "linkerd"}
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip})
	}
	return pod
}

func webService() *corev1.Service {
	return &corev1.Service{ObjectMeta: inShop("web"), Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.2"}, Ports: []corev1.ServicePort{{Port: 80}}}}
}

func webSlice(name string, ips ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: inShop(name), AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{{Port: new(int32(80))}}}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
	for _, ip := range ips {
		if strings.Contains(ip, ":") {
			slice.AddressType = discoveryv1.AddressTypeIPv6
		}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{ip}})
	}
	return slice
}

// A proxy is the far end of a stream.
type proxy[M any] struct {
	grpc.ServerStream
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	messages []*M
	// stuck, if set, blocks every send until it closes.
	stuck chan struct{}
	err   error
}

func connect[M any](r *rig, call func(grpc.ServerStreamingServer[M]) error) *proxy[M] {
	p := &proxy[M]{}
	p.ctx, p.cancel = context.WithCancel(r.t.Context())
	go func() {
		err := call(&grpc.GenericServerStream[struct{}, M]{ServerStream: p})
		p.mu.Lock()
		defer p.mu.Unlock()
		p.err = err
	}()
	synctest.Wait()
	return p
}

func (p *proxy[M]) Context() context.Context { return p.ctx }

func (p *proxy[M]) SendMsg(sent any) error {
	wire, err := newCodec().Marshal(sent)
	if err != nil {
		return err
	}
	message := new(M)
	p.mu.Lock()
	p.messages = append(p.messages, message)
	err = proto.Unmarshal(wire.Materialize(), any(message).(proto.Message))
	stuck := p.stuck
	p.mu.Unlock()
	if stuck != nil {
		<-stuck
	}
	return err
}

func (p *proxy[M]) received() []*M {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.messages)
}

func (p *proxy[M]) last() *M {
	if messages := p.received(); len(messages) > 0 {
		return messages[len(messages)-1]
	}
	return nil
}

func (r *rig) get(host string) *proxy[destinationpb.Update] {
	return connect(r, func(out destinationpb.Destination_GetServer) error {
		return destinationAPI{server: r.server}.Get(&destinationpb.GetDestination{Path: host + ".svc.cluster.local:80"}, out)
	})
}

// state replays a stream, and marks the endpoints that have an identity with a star.
func state(p *proxy[destinationpb.Update]) string {
	known := map[netip.AddrPort]string{}
	for _, update := range p.received() {
		if update.GetNoEndpoints() != nil {
			clear(known)
		}
		for _, added := range update.GetAdd().GetAddrs() {
			addr, _ := proxyapi.ParseTCPAddress(added.GetAddr())
			known[addr] = fmt.Sprint(addr.Addr(), map[bool]string{true: "*"}[added.GetTlsIdentity() != nil])
		}
		for _, removed := range update.GetRemove().GetAddrs() {
			addr, _ := proxyapi.ParseTCPAddress(removed)
			delete(known, addr)
		}
	}
	return strings.Join(slices.Sorted(maps.Values(known)), " ")
}

func (r *rig) expect(p *proxy[destinationpb.Update], want string) {
	r.t.Helper()
	if got := state(p); got != want {
		r.t.Errorf("the proxy has %q, want %q", got, want)
	}
}

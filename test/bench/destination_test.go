package bench_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

// changes is even, which leaves the Service as it was for the peer.
const changes = 40

func BenchmarkDestination(b *testing.B) {
	c := harness.Start(b)
	install(b, c)
	start(b, c, names.Injector)
	m := admitModel(b, c)
	c.Store(b, copies(bigPods, m.podCopy)...)
	c.Store(b, copies(bigServices, m.replicaSet)...)
	c.Store(b, copies(bigServices, service)...)
	c.Store(b, copies(bigServices, m.slice)...)

	flags := identityFlags(b, c)
	began := time.Now()
	ours, roots := start(b, c, names.Destination, flags...), trustAnchors(b, c)
	figure{what: "start to ready, 10,000 pods and 1,000 Services", unit: "s", value: time.Since(began).Seconds()}.show()
	figure{what: "  its CPU time", unit: "s", value: cpuTime(ours.PID()).Seconds()}.show()
	figure{what: "  peak before any proxy connects", unit: "MiB", value: peakMiB(ours.PID())}.show()

	o := discovery{Process: ours.Process, admin: ours.AdminAddr, policy: true, dial: func() (*grpc.ClientConn, error) {
		return meshdial.Dial(ours.Addr, meshIdentity(names.Workload(names.Destination), home), roots)
	}}.measure(b, c, m)
	var p served
	if hasPeerController(b) {
		p = startPeerDestination(b, c).measure(b, c, m)
	}
	figure{what: "peak with 5,000 streams on 1,000 connections", unit: "MiB", value: o.peak, target: 150, peer: p.peak}.show()
	figure{what: "  goroutine stacks", unit: "MiB", value: o.stacks, peer: p.stacks}.show()
	figure{what: "  heap", unit: "MiB", value: o.heap, peer: p.heap}.show()
	figure{what: "first of 1,000 watchers to the 990th", unit: "ms", value: ms(o.spread), target: 50, peer: ms(p.spread)}.show()
	figure{what: "CPU for each such change", unit: "ms", value: ms(o.changeCPU), peer: ms(p.changeCPU)}.show()
	figure{what: "CPU for a connection and its five streams", unit: "ms", value: ms(o.connectCPU), peer: ms(p.connectCPU)}.show()
}

// identityFlags starts identity, and returns the flags with which destination gets its certificate there.
func identityFlags(b *testing.B, c *harness.Cluster) []string {
	name := names.Workload(names.Destination)
	template := must(c.Admin.Client.AppsV1().Deployments(home).Get(b.Context(), name, metav1.GetOptions{})).Spec.Template
	template.Name = name
	pod := must(c.Admin.Client.CoreV1().Pods(home).Create(b.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{}))
	return []string{"--identity-addr", start(b, c, names.Identity).Addr, "--token-file", writeFile(b, identityToken(b, c, pod))}
}

// A discovery is a running destination server.
type discovery struct {
	*harness.Process

	admin string
	dial  func() (*grpc.ClientConn, error)
	// policy says that it serves the policy APIs too.
	policy bool
}

type served struct {
	peak, stacks, heap            float64
	spread, changeCPU, connectCPU time.Duration
}

// measure connects the proxies, changes the Service that they all watch, and ends the server.
func (d discovery) measure(b *testing.B, c *harness.Cluster, m model) (result served) {
	b.Helper()
	defer d.Kill()
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	heard, cpu := make(chan time.Time, proxies), cpuTime(d.PID())
	var group errgroup.Group
	group.SetLimit(inFlight)
	for i := range proxies {
		group.Go(func() error { return d.watch(ctx, m.podCopy(i), i, heard) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	result.connectCPU, cpu = (cpuTime(d.PID())-cpu)/proxies, cpuTime(d.PID())

	spreads := make([]time.Duration, changes)
	for change := range spreads {
		slice := m.slice(0)
		slice.Endpoints = slice.Endpoints[1-change%2:]
		began := time.Now()
		must(c.Admin.Client.DiscoveryV1().EndpointSlices(apps).Update(ctx, slice, metav1.UpdateOptions{}))
		delays := make([]time.Duration, proxies)
		for i := range delays {
			select {
			case at := <-heard:
				delays[i] = at.Sub(began)
			case <-ctx.Done():
				b.Fatalf("only %d watchers heard of change %d", i, change)
			}
		}
		first := slices.Min(delays)
		if first < 0 {
			b.Fatal("a watcher got more than one message for a change")
		}
		spreads[change] = percentile(delays, 99) - first
	}
	result.peak, result.spread, result.changeCPU = peakMiB(d.PID()), median(spreads), (cpuTime(d.PID())-cpu)/changes
	metrics := must(harness.Get(ctx, "http://"+d.admin+"/metrics"))
	result.stacks, result.heap = metric(metrics, "go_memstats_stack_inuse_bytes")/(1<<20), metric(metrics, "go_memstats_heap_inuse_bytes")/(1<<20)
	return result
}

// watch opens the five streams of proxy i, on a connection that lasts as long as ctx.
func (d discovery) watch(ctx context.Context, pod *corev1.Pod, i int, heard chan<- time.Time) error {
	conn := must(d.dial())
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client := destinationpb.NewDestinationClient(conn)
	ask := func(host string) *destinationpb.GetDestination {
		return &destinationpb.GetDestination{Path: host + ":80", ContextToken: fmt.Sprintf(`{"ns":%q,"nodeName":%q,"pod":%q}`, apps, pod.Spec.NodeName, pod.Name)}
	}
	endpoints := func(i int) (grpc.ServerStreamingClient[destinationpb.Update], error) {
		stream := must(client.Get(ctx, ask(serviceName(i)+"."+apps+".svc.cluster.local")))
		update, err := stream.Recv()
		if addrs := update.GetAdd().GetAddrs(); err == nil && (len(addrs) != podsPerService || addrs[0].GetTlsIdentity() == nil) {
			err = fmt.Errorf("%s lacks its meshed pods: %v", serviceName(i), update)
		}
		return stream, err
	}
	call := func(i int) error {
		_, err := endpoints(i)
		return errors.Join(err, answered(client.GetProfile(ctx, ask(service(i).Spec.ClusterIP))))
	}

	err := call(i)
	if d.policy {
		ip := &netpb.IPAddress{Ip: &netpb.IPAddress_Ipv4{Ipv4: binary.BigEndian.Uint32(netip.MustParseAddr(service(i).Spec.ClusterIP).AsSlice())}}
		outbound := &outboundpb.TrafficSpec{Target: &outboundpb.TrafficSpec_Addr{Addr: &netpb.TcpAddress{Ip: ip, Port: 80}}}
		inbound := &inboundpb.PortSpec{Workload: fmt.Sprintf(`{"ns":%q,"pod":%q}`, apps, pod.Name), Port: 8080}
		err = errors.Join(err,
			answered(outboundpb.NewOutboundPoliciesClient(conn).Watch(ctx, outbound)),
			answered(inboundpb.NewInboundServerPoliciesClient(conn).WatchPort(ctx, inbound)))
	} else {
		err = errors.Join(err, call((i+1)%bigServices))
	}
	shared, sharedErr := endpoints(0)
	go func() {
		for _, err := shared.Recv(); err == nil; _, err = shared.Recv() {
			heard <- time.Now()
		}
	}()
	return errors.Join(err, sharedErr)
}

func answered[M any](stream grpc.ServerStreamingClient[M], err error) error {
	if err == nil {
		_, err = stream.Recv()
	}
	return err
}

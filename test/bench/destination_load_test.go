package bench_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"example.com/linkerd/test/harness"
)

const (
	hugeServices = 10 * bigServices
	// manyProxies have 20,000 streams.
	manyProxies = 4 * proxies
)

// A footprint is what one replica needs, in one size of cluster.
type footprint struct {
	firstReady, ready, readyCPU time.Duration
	// These are in MiB.
	peakAtStart, idle, loaded float64
	// These are what each stream adds, in KiB: in all, to the goroutines' stacks, and to the size at which the heap is next collected.
	stream, streamStack, streamHeap float64
}

// footprint starts two replicas in turn. The first may also wait for the API server's own memory to grow, after the objects were stored.
func (e *estate) footprint(b *testing.B, size int) footprint {
	b.Helper()
	first := e.startDestination(b)
	firstPeak := peakMiB(first.PID())
	first.Kill()
	r := e.startDestination(b)
	defer r.Kill()
	result := footprint{
		firstReady: first.ready, ready: r.ready, readyCPU: cpuTime(r.PID()), peakAtStart: max(firstPeak, peakMiB(r.PID())), idle: residentMiB(r.PID()),
	}
	before := r.metrics(b)
	defer e.connectFleet(b, r.dial, size, e.services).stop()
	result.loaded = residentMiB(r.PID())
	after, streams := r.metrics(b), float64(size*streamsPerProxy)
	added := func(name string) float64 { return (metric(after, name) - metric(before, name)) / 1024 / streams }
	result.stream = (result.loaded - result.idle) * 1024 / streams
	result.streamStack, result.streamHeap = added("go_memstats_stack_inuse_bytes"), added("go_memstats_next_gc_bytes")
	return result
}

// show judges a footprint by its limits, which may be zero.
func (f footprint) show(what string, limits footprint) {
	figure{what: what + ": start to ready", unit: "s", value: f.ready.Seconds(), target: limits.ready.Seconds()}.show()
	figure{what: "  its CPU time", unit: "s", value: f.readyCPU.Seconds()}.show()
	figure{what: "  the start before it", unit: "s", value: f.firstReady.Seconds()}.show()
	figure{what: "  peak before any proxy connects", unit: "MiB", value: f.peakAtStart, target: limits.peakAtStart}.show()
	figure{what: "  memory when idle", unit: "MiB", value: f.idle}.show()
	figure{what: "  memory with the streams", unit: "MiB", value: f.loaded}.show()
	figure{what: "  memory for each stream", unit: "KiB", value: f.stream, target: limits.stream}.show()
	figure{what: "    in stacks", unit: "KiB", value: f.streamStack}.show()
	figure{what: "    in the heap, with its room for garbage", unit: "KiB", value: f.streamHeap}.show()
}

func BenchmarkDestinationScale(b *testing.B) {
	e := newEstate(b, byTeam)
	e.growTo(b, bigServices)
	e.addPolicies(b, bigServices)
	small := e.footprint(b, proxies)
	small.show("10,000 pods, 5,000 streams", footprint{})

	e.growTo(b, hugeServices)
	limits := footprint{ready: small.ready * hugeServices / bigServices, peakAtStart: 200, stream: small.stream}
	e.footprint(b, manyProxies).show("100,000 pods, 20,000 streams", limits)
}

// BenchmarkDestinationFailover kills a replica, and a single other gets all its streams at once. As with --ha, the proxies are
// already connected to both. Then it kills that one too, and they all have to connect to a third, as when an only replica is replaced.
func BenchmarkDestinationFailover(b *testing.B) {
	e := newEstate(b, byTeam)
	e.growTo(b, bigServices)
	e.addPolicies(b, bigServices)
	first, second, third := e.startDestination(b), e.startDestination(b), e.startDestination(b)

	var mu sync.Mutex
	standby := standbys{}
	connect := func() *grpc.ClientConn {
		active, idle, unopened := first.connect(), second.connect(), third.connect()
		context.AfterFunc(b.Context(), func() { _, _ = idle.Close(), unopened.Close() })
		idle.Connect()
		for state := idle.GetState(); state != connectivity.Ready && state != connectivity.TransientFailure; state = idle.GetState() {
			idle.WaitForStateChange(b.Context(), state)
		}
		mu.Lock()
		defer mu.Unlock()
		standby[active], standby[idle] = idle, unopened
		return active
	}
	f := e.connectFleet(b, func() (_, _ *grpc.ClientConn) { return connect(), connect() }, manyProxies, bigServices)
	defer f.stop()
	steady := residentMiB(first.PID())
	figure{what: "steady memory of a replica with 20,000 streams", unit: "MiB", value: steady}.show()
	figure{what: "  another's, with only their 8,000 connections", unit: "MiB", value: residentMiB(second.PID())}.show()

	f.standby.Store(&standby)
	f.failOver(b, "the streams move to that replica", first, second, steady)
	f.failOver(b, "they move to one with no connections", second, third, steady)
}

// failOver kills a replica, and returns when every stream has its first answer from the next.
func (f *fleet) failOver(b *testing.B, what string, from, to replica, steadyMiB float64) {
	b.Helper()
	began, cpu, timeout := time.Now(), cpuTime(to.PID()), time.After(patience)
	from.Kill()
	for i := range f.size * streamsPerProxy {
		select {
		case <-f.moved:
		case <-timeout:
			b.Fatalf("only %d streams have moved", i)
		}
	}
	figure{what: what, unit: "s", value: time.Since(began).Seconds()}.show()
	figure{what: "  its CPU time", unit: "s", value: (cpuTime(to.PID()) - cpu).Seconds()}.show()
	figure{what: "  streams refused", value: float64(f.refused.Load())}.show()
	figure{what: "  its peak as it took them", unit: "MiB", value: peakMiB(to.PID()), target: 1.5 * steadyMiB}.show()
	if f.refused.Load() > 0 {
		b.Fatal("no stream may be refused")
	}
}

const (
	// The proxies of BenchmarkDestinationChurn are the pods of its calmServices. All its other Services are in one namespace.
	calmServices   = proxies / podsPerService
	churnPerSecond = 200
	churnPods      = 10 * churnPerSecond
	// churnNoise is how much two measurements of the same work may differ.
	churnNoise = 1.2
)

func BenchmarkDestinationChurn(b *testing.B) {
	e := newEstate(b, func(service int) string { return byTeam(min(service, calmServices)) })
	e.growTo(b, calmServices+bigServices)
	r := e.startDestination(b)
	alone := e.churn(b, r)
	figure{what: "CPU for a pod change, no proxies and no policies", unit: "ms", value: ms(alone)}.show()

	e.addPolicies(b, e.services)
	awaitIdle(b, r.Process)
	figure{what: "  with 3,000 policies in its namespace", unit: "ms", value: ms(e.churn(b, r)), target: churnNoise * ms(alone)}.show()

	f := e.connectFleet(b, r.dial, proxies, calmServices)
	defer f.stop()
	awaitIdle(b, r.Process)
	figure{what: "  and 1,000 proxies that watch other namespaces", unit: "ms", value: ms(e.churn(b, r)), target: churnNoise * ms(alone)}.show()
	figure{what: "  messages to those proxies", value: float64(f.updates.Load())}.show()
	if f.updates.Load() > 0 {
		b.Error("the proxies may get no message")
	}
}

// churn replaces the pods of one Service after another, and their EndpointSlices. It returns the replica's CPU time for each pod.
func (e *estate) churn(b *testing.B, r replica) time.Duration {
	b.Helper()
	e.edits++
	tick := time.NewTicker(time.Second * podsPerService / churnPerSecond)
	defer tick.Stop()
	began, cpu := time.Now(), cpuTime(r.PID())
	var last question
	for i := range churnPods / podsPerService {
		<-tick.C
		pods := e.podsOf(calmServices + i)
		var objects []harness.Object
		for j, pod := range pods {
			pod.UID, pod.Status.PodIP = uuid.NewUUID(), podIP(e.edits*e.services*podsPerService+i*podsPerService+j)
			pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
			objects = append(objects, pod)
		}
		e.Store(b, append(objects, sliceOf(serviceName(calmServices+i), pods))...)
		last = profileOf(pods[0])
	}
	if rate := churnPods / time.Since(began).Seconds(); rate < 0.9*churnPerSecond {
		fmt.Printf("the machine made only %.0f changes a second\n", rate)
	}
	// A replica that had missed the changes would have spent nothing on them.
	conn := r.connect()
	defer conn.Close()
	must((&fleet{ctx: b.Context()}).ask(conn, last))
	time.Sleep(changePause)
	return (cpuTime(r.PID()) - cpu) / churnPods
}

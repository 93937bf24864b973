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
	ready, readyCPU time.Duration
	// These are in MiB.
	peakAtStart, idle, loaded float64
	streamKiB                 float64
}

func (e *estate) footprint(b *testing.B, size int) footprint {
	b.Helper()
	r := e.startDestination(b)
	defer r.Kill()
	result := footprint{ready: r.ready, readyCPU: cpuTime(r.PID()), peakAtStart: peakMiB(r.PID()), idle: residentMiB(r.PID())}
	defer e.connectFleet(b, r.dial, size, e.services).stop()
	result.loaded = residentMiB(r.PID())
	result.streamKiB = (result.loaded - result.idle) * 1024 / float64(size*streamsPerProxy)
	return result
}

func BenchmarkDestinationScale(b *testing.B) {
	e := newEstate(b, byTeam)
	e.growTo(b, bigServices)
	e.addPolicies(b, bigServices)
	small := e.footprint(b, proxies)
	figure{what: "10,000 pods: start to ready", unit: "s", value: small.ready.Seconds()}.show()
	figure{what: "  its CPU time", unit: "s", value: small.readyCPU.Seconds()}.show()
	figure{what: "  memory when idle", unit: "MiB", value: small.idle}.show()
	figure{what: "  memory for each of 5,000 streams", unit: "KiB", value: small.streamKiB}.show()

	e.growTo(b, hugeServices)
	large := e.footprint(b, manyProxies)
	figure{what: "100,000 pods: start to ready", unit: "s", value: large.ready.Seconds(), target: small.ready.Seconds() * hugeServices / bigServices}.show()
	figure{what: "  its CPU time", unit: "s", value: large.readyCPU.Seconds()}.show()
	figure{what: "  peak before any proxy connects", unit: "MiB", value: large.peakAtStart, target: 200}.show()
	figure{what: "  memory when idle", unit: "MiB", value: large.idle}.show()
	figure{what: "  memory with 20,000 streams", unit: "MiB", value: large.loaded}.show()
	figure{what: "  memory for each of those", unit: "KiB", value: large.streamKiB, target: small.streamKiB}.show()
}

// BenchmarkDestinationFailover kills a replica, and a single other gets all its streams at once. As with --ha, the proxies are
// already connected to both.
func BenchmarkDestinationFailover(b *testing.B) {
	e := newEstate(b, byTeam)
	e.growTo(b, bigServices)
	e.addPolicies(b, bigServices)
	first, second := e.startDestination(b), e.startDestination(b)

	var mu sync.Mutex
	standby := standbys{}
	connect := func() *grpc.ClientConn {
		active, idle := first.connect(), second.connect()
		context.AfterFunc(b.Context(), func() { _ = idle.Close() })
		idle.Connect()
		for state := idle.GetState(); state != connectivity.Ready && state != connectivity.TransientFailure; state = idle.GetState() {
			idle.WaitForStateChange(b.Context(), state)
		}
		mu.Lock()
		defer mu.Unlock()
		standby[active] = idle
		return active
	}
	f := e.connectFleet(b, func() (_, _ *grpc.ClientConn) { return connect(), connect() }, manyProxies, bigServices)
	defer f.stop()
	steady, connected := residentMiB(first.PID()), residentMiB(second.PID())

	f.standby.Store(&standby)
	began, cpu, timeout := time.Now(), cpuTime(second.PID()), time.After(patience)
	first.Kill()
	for i := range manyProxies * streamsPerProxy {
		select {
		case <-f.moved:
		case <-timeout:
			b.Fatalf("only %d streams have moved", i)
		}
	}
	figure{what: "20,000 streams move to another replica", unit: "s", value: time.Since(began).Seconds()}.show()
	figure{what: "  its CPU time", unit: "s", value: (cpuTime(second.PID()) - cpu).Seconds()}.show()
	figure{what: "  streams refused", value: float64(f.refused.Load())}.show()
	figure{what: "  steady memory of the replica that had them", unit: "MiB", value: steady}.show()
	figure{what: "  the other's, with only their 8,000 connections", unit: "MiB", value: connected}.show()
	figure{what: "  its peak as it took them", unit: "MiB", value: peakMiB(second.PID()), target: 1.5 * steady}.show()
	if f.refused.Load() > 0 {
		b.Error("no stream may be refused")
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

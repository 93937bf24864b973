package bench_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshdial"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

const (
	// changes is even, which leaves the Service as it was for the peer.
	changes = 20
	// changePause lets a server finish all that follows from one change, such as writing status, so that none shares in the next one's work.
	changePause = 600 * time.Millisecond
)

func BenchmarkDestination(b *testing.B) {
	withPeer := hasPeerDiscovery(b)
	e := newEstate(b, byTeam)
	e.growTo(b, bigServices)
	e.addPolicies(b, bigServices)

	ours := e.startDestination(b)
	figure{what: "start to ready, 10,000 pods and 3,000 policies", unit: "s", value: ours.ready.Seconds()}.show()
	figure{what: "  peak before any proxy connects", unit: "MiB", value: peakMiB(ours.PID())}.show()
	o := e.measure(b, side{servers: []*harness.Process{ours.Process}, dial: ours.dial})
	metrics := ours.metrics(b)
	ours.Kill()
	single := e.startDestination(b)
	lean := e.measure(b, side{servers: []*harness.Process{single.Process}, dial: single.dialOnce})
	single.Kill()
	var p served
	if withPeer {
		p = e.measure(b, startPeerDiscovery(b, e))
	}

	figure{what: "peak with 5,000 streams on 1,000 connections", unit: "MiB", value: lean.peak, target: 150}.show()
	figure{what: "peak with 5,000 streams on 2,000 connections", unit: "MiB", value: o.peak, target: p.peak / 6, peer: p.peak}.show()
	figure{what: "  the same, against the limit", unit: "MiB", value: o.peak, target: 150}.show()
	figure{what: "  goroutine stacks, as the proxies leave", unit: "MiB", value: metric(metrics, "go_memstats_stack_inuse_bytes") / (1 << 20)}.show()
	figure{what: "  heap", unit: "MiB", value: metric(metrics, "go_memstats_heap_inuse_bytes") / (1 << 20)}.show()
	showCost("CPU for a proxy's connections and five streams", o.connect, p.connect, 1)
	for i, what := range []string{"an endpoint change", "a policy change", "a route change"} {
		mine, theirs := o.changes[i], p.changes[i]
		figure{what: what + ", write to 99% of 1,000 proxies", unit: "ms", value: ms(mine.time), target: ms(theirs.time) / 2, peer: ms(theirs.time)}.show()
		showCost("  its CPU time", mine.cost, theirs.cost, 0.5)
	}
}

func showCost(what string, ours, peer usage, share float64) {
	figure{what: what, unit: "ms", value: ms(ours.total()), target: ms(peer.total()) * share, peer: ms(peer.total())}.show()
	if peer.relay > 0 {
		figure{what: "  the peer's, less its TLS relay", unit: "ms", value: ms(peer.servers)}.show()
	}
}

// A replica is a running destination of this project's.
type replica struct {
	*harness.Controller

	ready   time.Duration
	connect func() *grpc.ClientConn
}

// startDestination returns when a new replica is ready and has nothing left to do.
func (e *estate) startDestination(b *testing.B) replica {
	b.Helper()
	roots, name := trustAnchors(b, e.Cluster), meshIdentity(names.Workload(names.Destination), home)
	began := time.Now()
	r := replica{Controller: start(b, e.Cluster, names.Destination, e.flags...)}
	r.ready = time.Since(began)
	r.connect = func() *grpc.ClientConn { return must(meshdial.Dial(r.Addr, name, roots)) }
	awaitIdle(b, r.Process)
	return r
}

func (r replica) metrics(b *testing.B) string {
	return must(harness.Get(b.Context(), "http://"+r.AdminAddr+"/metrics"))
}

func (r replica) dial() (discovery, policy *grpc.ClientConn) {
	return r.connect(), r.connect()
}

// dialOnce has all of a proxy's streams share one connection.
func (r replica) dialOnce() (discovery, policy *grpc.ClientConn) {
	conn := r.connect()
	return conn, conn
}

// awaitIdle waits for a second in which the processes use next to no CPU.
func awaitIdle(b *testing.B, processes ...*harness.Process) {
	b.Helper()
	const nearlyNone = 30 * time.Millisecond
	s := side{servers: processes}
	harness.EventuallyWithin(b, patience, "the servers to be idle", func() error {
		before := s.spent()
		time.Sleep(time.Second)
		if used := s.spent().each(before, 1).total(); used > nearlyNone {
			return fmt.Errorf("they used %s of CPU in a second", used)
		}
		return nil
	})
}

// A side is the programs that answer proxies, for this project or for its peer.
type side struct {
	servers []*harness.Process
	// relay is nil if the servers end TLS themselves.
	relay *harness.Process
	dial  dialer
}

// A usage is CPU time.
type usage struct{ servers, relay time.Duration }

func (c usage) total() time.Duration { return c.servers + c.relay }

// each divides what has been spent since an earlier reading.
func (c usage) each(before usage, count time.Duration) usage {
	return usage{(c.servers - before.servers) / count, (c.relay - before.relay) / count}
}

func (s side) spent() (c usage) {
	for _, server := range s.servers {
		c.servers += cpuTime(server.PID())
	}
	if s.relay != nil {
		c.relay = cpuTime(s.relay.PID())
	}
	return c
}

type served struct {
	peak    float64
	connect usage
	// changes are to an endpoint, a policy and a route.
	changes [3]changed
}

type changed struct {
	time time.Duration
	cost usage
}

// measure connects the proxies, and makes the changes that concern them all.
func (e *estate) measure(b *testing.B, s side) (result served) {
	b.Helper()
	before := s.spent()
	f := e.connectFleet(b, s.dial, proxies, bigServices)
	defer f.stop()
	time.Sleep(changePause)
	result.connect = s.spent().each(before, proxies)

	repeat := func(change func() time.Duration) changed {
		before, times := s.spent(), make([]time.Duration, changes)
		for i := range times {
			e.edits++
			times[i] = change()
			time.Sleep(changePause)
		}
		return changed{median(times), s.spent().each(before, changes)}
	}
	result.changes[0] = repeat(func() time.Duration {
		slice := e.slice(0)
		slice.Endpoints = slice.Endpoints[e.edits%2:]
		return f.timeChange(b, getEndpoints, "", func() {
			must(e.Admin.Client.DiscoveryV1().EndpointSlices(slice.Namespace).Update(b.Context(), slice, metav1.UpdateOptions{}))
		})
	})
	result.changes[1] = repeat(func() time.Duration {
		return f.timeChange(b, watchInbound, editMark(e.edits), func() { e.edit(b, kinds.MeshTLSAuthentication, apps, callers, callersSpec(e.edits)) })
	})
	result.changes[2] = repeat(func() time.Duration {
		return f.timeChange(b, watchOutbound, editMark(e.edits), func() { e.edit(b, kinds.HTTPRoute, e.namespaceOf(0), serviceName(0), e.routeSpec(0, e.edits)) })
	})
	for _, server := range s.servers {
		result.peak += peakMiB(server.PID())
	}
	return result
}

// residentMiB is what a running process has resident now.
func residentMiB(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmRSS:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

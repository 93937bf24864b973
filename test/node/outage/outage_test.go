// Package outage_test breaks one thing at a time in a highly available install on three nodes, and measures what applications see.
package outage_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodesMain(m, 3, harness.NeedsProxy)) }

const (
	// recoveryLimit is above the 50 seconds that Kubernetes takes to notice a lost node.
	recoveryLimit = 90 * time.Second
	// A probe has recovered when this many attempts in a row succeed.
	recoveredStreak = 5
	// Traffic that goes on for this many attempts has outlasted the proxies' keep-alives and the replicas' readiness probes.
	lastingStreak = int(20 * time.Second / interval)
)

// A fault is a row of the table.
type fault struct {
	// name selects the row: -run TestOutages/destination_frozen.
	name        string
	description string
	start       func(*testing.T, mesh) outage
	// everyReplica marks a fault that leaves no healthy replica. Known routes must go on working during it,
	// and whatever is new must work once it ends.
	everyReplica bool
}

// An outage is a fault that is in place.
type outage struct {
	undo func()
	// `linkerd check` must fail and name one of the culprits. If there is none, nothing is broken and it must pass.
	culprits []string
	// frozen must not be restarted before service recovers, as that would end the fault.
	frozen *corev1.Pod
	// lostNode has pods that cannot finish terminating.
	lostNode string
	// stillAnswers is set if no replica is healthy, yet proxies can reach them.
	stillAnswers bool
}

func faults() []fault {
	const (
		frozen   = " replica is frozen"
		fromAPI  = " replica is cut off from the API server"
		fromPods = " replica is cut off from the pods"
	)
	return []fault{
		{name: "destination_frozen", description: "One destination" + frozen, start: freeze(names.Destination)},
		{name: "destination_cut_from_API", description: "One destination" + fromAPI, start: cutFromAPI(names.Destination)},
		{name: "destination_cut_from_pods", description: "One destination" + fromPods, start: cutFromPods(names.Destination)},
		{name: "identity_frozen", description: "One identity" + frozen, start: freeze(names.Identity)},
		{name: "identity_cut_from_API", description: "One identity" + fromAPI, start: cutFromAPI(names.Identity)},
		{name: "identity_cut_from_pods", description: "One identity" + fromPods, start: cutFromPods(names.Identity)},
		{name: "injector_frozen", description: "One injector" + frozen, start: freeze(names.Injector)},
		{name: "injector_cut_from_API", description: "One injector" + fromAPI, start: cutFromAPI(names.Injector)},
		{name: "injector_unreachable", description: "The API server cannot call one injector replica", start: blockWebhook},
		{name: "port_8086_blocked", description: "Pods cannot reach port 8086", start: blockDestination, everyReplica: true},
		{name: "API_lost_by_all", description: "Every destination replica loses the API server", start: cutAllFromAPI, everyReplica: true},
		{name: "node_lost", description: "A whole node is lost", start: loseNode},
		// This row is last because it leaves the replicas on two nodes.
		{name: "nodes_drained", description: "Each node is drained in turn", start: drainNodes},
	}
}

func freeze(component string) func(*testing.T, mesh) outage {
	return func(t *testing.T, m mesh) outage {
		victim := m.busiest(t, component)
		return outage{undo: m.FreezePod(t, victim), culprits: []string{victim.Name}, frozen: victim}
	}
}

func cutFromAPI(component string) func(*testing.T, mesh) outage {
	return func(t *testing.T, m mesh) outage {
		victim := m.busiest(t, component)
		return outage{undo: m.CutFromAPIServer(t, victim), culprits: []string{victim.Name}}
	}
}

func cutFromPods(component string) func(*testing.T, mesh) outage {
	return func(t *testing.T, m mesh) outage {
		victim := m.busiest(t, component)
		return outage{undo: m.CutFromPods(t, victim), culprits: []string{victim.Name}}
	}
}

func blockWebhook(t *testing.T, m mesh) outage {
	victim := m.busiest(t, names.Injector)
	return outage{undo: m.BlockAPIServerCalls(t, victim, webhookPort), culprits: []string{victim.Name, strconv.Itoa(webhookPort)}}
}

func blockDestination(t *testing.T, m mesh) outage {
	return outage{undo: m.BlockPort(t, names.DestinationPort), culprits: []string{strconv.Itoa(names.DestinationPort)}}
}

func cutAllFromAPI(t *testing.T, m mesh) (o outage) {
	var undos []func()
	for _, pod := range m.replicas(t, names.Destination) {
		undos = append(undos, m.CutFromAPIServer(t, &pod))
		o.culprits = append(o.culprits, pod.Name)
	}
	o.undo, o.stillAnswers = inTurn(undos...), true
	return o
}

func loseNode(t *testing.T, m mesh) outage {
	victim := m.busiest(t, names.Destination)
	node := victim.Spec.NodeName
	// Until Kubernetes notices the loss it would go on placing pods there, which would never start, with or without a mesh.
	m.Admin.Kubectl(t, "cordon", node).OK()
	// The clients on the node are lost with it, so their requests say nothing about the mesh.
	m.monitor.forget(node)
	undo := inTurn(m.PartitionNode(t, node), m.FreezeNode(t, node), func() { m.Admin.Kubectl(t, "uncordon", node).OK() })
	return outage{undo: undo, culprits: []string{victim.Name, node}, lostNode: node}
}

func drainNodes(t *testing.T, m mesh) outage {
	uncordon := func() {}
	for _, node := range m.Nodes() {
		uncordon()
		m.Admin.Kubectl(t, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=2m").OK()
		uncordon = func() { m.Admin.Kubectl(t, "uncordon", node).OK() }
	}
	return outage{undo: uncordon}
}

func inTurn(steps ...func()) func() {
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func TestOutages(t *testing.T) {
	m := install(t)
	table := []string{"| Fault | Effect | Time to recover |", "|---|---|---|"}
	for i, f := range faults() {
		t.Run(f.name, func(t *testing.T) {
			row := f.run(t, m, i+1)
			t.Log(row)
			table = append(table, row)
		})
	}
	t.Log("\n" + strings.Join(table, "\n"))
}

// run returns the fault's line of the table. Its steps are subtests, so that one that fails does not hide what the others measure.
func (f fault) run(t *testing.T, m mesh, round int) string {
	m.monitor = startMonitor(t)
	m.startSteadyTraffic(t, round)

	began := time.Now()
	o := f.start(t, m)
	newPods := m.addWorkloads(t, round)
	var recovered bool
	if f.everyReplica {
		t.Run("traffic goes on", func(t *testing.T) { m.testKnownRoutes(t, began) })
		if o.stillAnswers {
			t.Run("last known is served", func(t *testing.T) { m.testLastKnown(t, round) })
		}
	} else {
		m.rollServer(t, round)
		recovered = t.Run("recovers", func(t *testing.T) {
			m.awaitRollout(t, round, o.lostNode)
			m.awaitRecovery(t, newPods)
			m.requireNoRestart(t, o.frozen)
		})
	}
	t.Run("check during", func(t *testing.T) { m.awaitCheck(t, o.culprits) })

	ended := time.Now()
	o.undo()
	if f.everyReplica {
		recovered = t.Run("recovers", func(t *testing.T) { m.awaitRecovery(t, newPods) })
	}
	t.Run("check after", func(t *testing.T) {
		m.awaitControlPlane(t)
		m.awaitCheck(t, nil)
	})

	m.monitor.stop()
	requests, admissions := m.monitor.tally(request), m.monitor.tally(admission)
	t.Logf("the fault lasted %.1f s; failures: %v %v", ended.Sub(began).Seconds(), requests.errors, admissions.errors)
	if requests.unmeshed > 0 {
		t.Errorf("%d requests between meshed pods went in plaintext:%s", requests.unmeshed, requests.describeUnmeshed(began))
	}
	if admissions.unmeshed > 0 {
		t.Errorf("%d pods were admitted without a proxy:%s", admissions.unmeshed, admissions.describeUnmeshed(began))
	}

	var recovery string
	switch {
	case !recovered:
		recovery = "It did not recover"
	case f.everyReplica:
		recovery = seconds(m.monitor.lastFailure(time.Now()).Sub(ended)) + " after the fault ends"
	default:
		recovery = seconds(m.monitor.lastFailure(ended).Sub(began))
	}
	return fmt.Sprintf("| %s | %s | %s |", f.description, effect(requests, admissions, newPods.readyAt().Sub(began)), recovery)
}

func effect(requests, admissions tally, podStart time.Duration) string {
	text := fmt.Sprintf("%d of %d requests failed and %d went in plaintext.", requests.failed, requests.total, requests.unmeshed)
	if admissions.failed+admissions.unmeshed > 0 {
		text += fmt.Sprintf(" %d of %d pod creations were refused or slow, and %d got no proxy.",
			admissions.failed, admissions.total, admissions.unmeshed)
	}
	if podStart < 0 {
		return text + " New pods did not start."
	}
	return text + " New pods were ready after " + seconds(podStart) + "."
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.0f s", max(d, 0).Seconds()) }

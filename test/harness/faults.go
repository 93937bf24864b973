package harness

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// FreezePod stops a pod's processes with SIGSTOP. The kernel still accepts connections for them, and a failed liveness probe
// still replaces the container. As with every fault, the returned function undoes it, and so does the end of the test.
func (c *Cluster) FreezePod(t testing.TB, pod *corev1.Pod) (undo func()) {
	t.Helper()
	return freeze(t, "pod "+pod.Name, func(proc string) bool { return inCgroup(proc, "/pod"+string(pod.UID)+"/") })
}

// FreezeNode stops the processes of a node: its containerd, kubelet, kube-proxy and pods. It needs [NodesMain].
// With [Cluster.PartitionNode], the node is as good as switched off.
func (c *Cluster) FreezeNode(t testing.TB, name string) (undo func()) {
	t.Helper()
	n := c.worker(t, name)
	network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", n.containerd.PID()))
	must(t, err)
	return freeze(t, name, func(proc string) bool {
		own, err := os.Readlink(proc + "/ns/net")
		return err == nil && own == network || inCgroup(proc, "/"+n.cgroup+"/")
	})
}

// PartitionNode silently drops all traffic between a node, with its pods, and the rest of the cluster. It needs [NodesMain].
func (c *Cluster) PartitionNode(t testing.TB, name string) (undo func()) {
	t.Helper()
	link := "link set " + c.worker(t, name).name
	must(t, feed(exec.Command("ip", "-batch", "-"), link+" nomaster"))
	return undoOnce(t, func() error { return feed(exec.Command("ip", "-batch", "-"), link+" master node0") })
}

// CutFromAPIServer silently drops the packets of a pod's connections to the API server, open ones too.
// The API server can still call the pod. It needs [NodesMain].
func (c *Cluster) CutFromAPIServer(t testing.TB, pod *corev1.Pod) (undo func()) {
	t.Helper()
	server, err := url.Parse(c.url)
	must(t, err)
	return c.drop(t, pod.Status.PodIP, Primary().NodeIP, server.Port())
}

// BlockAPIServerCalls silently drops what the API server sends to a port of a pod, as a firewall in front of the nodes would.
// The tests share the API server's address, so they lose that port too. It needs [NodesMain].
func (c *Cluster) BlockAPIServerCalls(t testing.TB, pod *corev1.Pod, port int) (undo func()) {
	t.Helper()
	return c.drop(t, Primary().NodeIP, pod.Status.PodIP, strconv.Itoa(port))
}

// CutFromPods silently drops all traffic between a pod and the other pods.
// Its kubelet, the API server, cluster DNS and the tests are not affected. It needs [NodesMain].
func (c *Cluster) CutFromPods(t testing.TB, pod *corev1.Pod) (undo func()) {
	t.Helper()
	return c.drop(t, Primary().PodCIDR, pod.Status.PodIP, "")
}

// BlockPort silently drops all traffic from any pod to a TCP port of any other, as a NetworkPolicy that leaves the port out would.
// It needs [NodesMain].
func (c *Cluster) BlockPort(t testing.TB, port int) (undo func()) {
	t.Helper()
	return c.drop(t, Primary().PodCIDR, Primary().PodCIDR, strconv.Itoa(port))
}

// drop discards packets in both directions between clients and a TCP port of servers, or all their packets if the port is empty.
// On a dual-stack cluster it leaves the second family alone.
// The FORWARD chain sees a Service's traffic with the pod's address, and does not see the kubelet's probes.
// The mangle table comes before kube-proxy's rule that accepts established connections.
func (c *Cluster) drop(t testing.TB, clients, servers, port string) (undo func()) {
	t.Helper()
	c.needWorkers(t)
	request, reply := "-s "+clients+" -d "+servers, "-s "+servers+" -d "+clients
	if port != "" {
		request, reply = request+" -p tcp --dport "+port, reply+" -p tcp --sport "+port
	}
	change := func(action string) error {
		var errs []error
		for _, n := range c.nodes {
			errs = append(errs, feed(n.command(Primary().Iptables+"-restore", "--wait", "--noflush"),
				"*mangle", action+" FORWARD "+request+" -j DROP", action+" FORWARD "+reply+" -j DROP", "COMMIT"))
		}
		return errors.Join(errs...)
	}
	must(t, change("-A"))
	return undoOnce(t, func() error { return change("-D") })
}

func (c *Cluster) needWorkers(t testing.TB) {
	t.Helper()
	if len(c.nodes) < 2 {
		t.Fatal("this fault needs several nodes; call harness.NodesMain from TestMain")
	}
}

func (c *Cluster) worker(t testing.TB, name string) *node {
	t.Helper()
	c.needWorkers(t)
	i := slices.Index(c.Nodes(), name)
	if i < 0 {
		t.Fatalf("there is no node %q; choose one of %v", name, c.Nodes())
	}
	return c.nodes[i]
}

// freeze stops each process whose directory in /proc matches. It does not use the cgroup freezer,
// whose first version keeps even SIGKILL from ending a process, so that killed tests would leave their namespaces behind.
func freeze(t testing.TB, what string, matches func(proc string) bool) (undo func()) {
	t.Helper()
	if !Sealed() {
		t.Fatal("freezing needs the node tier")
	}
	stopped := map[int]bool{}
	undo = undoOnce(t, func() error {
		var errs []error
		for pid := range stopped {
			errs = append(errs, signalIfAlive(pid, syscall.SIGCONT))
		}
		return errors.Join(errs...)
	})
	// A process may fork before its signal arrives, so the search repeats until it finds no more.
	for before := -1; before != len(stopped); {
		before = len(stopped)
		procs, err := filepath.Glob("/proc/[0-9]*")
		must(t, err)
		for _, proc := range procs {
			if pid, err := strconv.Atoi(filepath.Base(proc)); err == nil && matches(proc) {
				must(t, signalIfAlive(pid, syscall.SIGSTOP))
				stopped[pid] = true
			}
		}
	}
	if len(stopped) == 0 {
		t.Fatalf("%s has no process to freeze", what)
	}
	return undo
}

func signalIfAlive(pid int, signal syscall.Signal) error {
	if err := syscall.Kill(pid, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

func inCgroup(proc, part string) bool {
	cgroups, err := os.ReadFile(proc + "/cgroup")
	return err == nil && strings.Contains(string(cgroups), part)
}

func undoOnce(t testing.TB, undo func() error) func() {
	once := sync.OnceFunc(func() {
		if err := undo(); err != nil {
			t.Errorf("undoing a fault: %v", err)
		}
	})
	t.Cleanup(once)
	return once
}

package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// NodeName is the name of the one node of [NodeMain].
	NodeName = "node"
	// NodeIP is its IPv4 address, where the API server and cluster DNS also answer. Under [NodesMain] they still do, but no kubelet does.
	NodeIP = "10.200.0.1"
	// PodCIDR holds every pod's IPv4 address. [Families] has the addresses of a cluster with IPv6.
	PodCIDR = "10.244.0.0/16"
	// CNIConfDir is private to the cluster, and tests see it at this path too.
	CNIConfDir = "/etc/cni/net.d"
	// CNIBinDir is likewise.
	CNIBinDir = "/opt/cni/bin"

	nodeStateDir = "/run/cluster"
)

// These carry state from NodeMain to the copies of the test binary that it starts.
const (
	stageEnv       = "LINKERD_TEST_NODE_STAGE"
	programsEnv    = "LINKERD_TEST_NODE_PROGRAMS"
	cgroupEnv      = "LINKERD_TEST_NODE_CGROUP"
	workersEnv     = "LINKERD_TEST_NODE_WORKERS"
	lateEnv        = "LINKERD_TEST_NODE_LATE"
	unavailableEnv = "LINKERD_TEST_NODE_UNAVAILABLE"

	stageInit   = "init"
	stageSealed = "sealed"
)

var packageNode = sync.OnceValues(startNode)

// NodeMain runs a package's tests again inside new network, mount and PID namespaces, which have
// no route out. There the tests can dial pod and Service addresses and resolve cluster names.
// It first pulls the stock images that the package needs, if they are not at hand.
//
//	func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }
func NodeMain(m interface{ Run() int }, needs ...StockImage) int {
	return NodesMain(m, 1, needs...)
}

// NodesMain is [NodeMain] with up to nine nodes. If there are several, each has its own network namespace, containerd,
// kubelet and kube-proxy, and the control plane and the tests run outside all of them.
func NodesMain(m interface{ Run() int }, nodes int, needs ...StockImage) int {
	return LayoutMain(m, Layout{Nodes: nodes}, needs...)
}

// LayoutMain is [NodeMain] for any [Layout].
func LayoutMain(m interface{ Run() int }, layout Layout, needs ...StockImage) int {
	code, err := runStage(m, layout, needs)
	if err != nil {
		fmt.Fprintln(os.Stderr, "node tier:", err)
		return 1
	}
	return code
}

// Sealed reports whether this process runs in the namespaces of [NodeMain], where /run is its own.
func Sealed() bool { return os.Getenv(stageEnv) == stageSealed }

func runStage(m interface{ Run() int }, layout Layout, needs []StockImage) (int, error) {
	if err := layout.validate(); err != nil {
		return 0, err
	}
	switch os.Getenv(stageEnv) {
	case stageInit:
		return runInit()
	case stageSealed:
		return m.Run(), nil
	}

	found, err := findNodePrograms()
	if err != nil {
		if err := os.Setenv(unavailableEnv, err.Error()); err != nil {
			return 0, err
		}
		return m.Run(), nil
	}
	// Building and pulling may need the network, so they come first.
	built, err := buildAll("", CLIPackage, ControllerPackage, testAppPackage)
	if err != nil {
		return 0, err
	}
	env := []string{
		builtEnv + "=" + built, programsEnv + "=" + string(found),
		workersEnv + "=" + strconv.Itoa(layout.Nodes), lateEnv + "=" + strconv.Itoa(layout.Late), familiesEnv + "=" + layout.families(),
	}
	for _, image := range needs {
		env = append(env, image.fetch())
	}
	return runSealed(env)
}

func findNodePrograms() (programs, error) {
	if err := canSeal(); err != nil {
		return "", err
	}
	for _, name := range []string{"containerd", "ctr", "runc", "iptables", "ip", "conntrack", "busybox", "unshare", "nsenter"} {
		if _, err := exec.LookPath(name); err != nil {
			return "", fmt.Errorf("%w; bin/test installs it", err)
		}
	}
	if _, err := findCNIPlugins(); err != nil {
		return "", err
	}
	return findPrograms("etcd", "kube-apiserver", "kubectl", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "coredns")
}

func findCNIPlugins() (string, error) {
	for _, dir := range []string{"/usr/lib/cni", "/usr/libexec/cni"} {
		if programs(dir).check("bridge") == nil {
			return dir, nil
		}
	}
	return "", errors.New("no CNI plugins in /usr/lib/cni or /usr/libexec/cni; bin/test installs them")
}

// Node returns the cluster that the package's tests share, starting it on first use. It has
// [ControllerImage], [BusyboxImage] and [TestAppImage]. The package must use [NodeMain] or [NodesMain].
func Node(t testing.TB) *Cluster {
	t.Helper()
	if why := os.Getenv(unavailableEnv); why != "" {
		unavailable(t, "the node tier", errors.New(why))
	}
	c, err := packageNode()
	must(t, err)
	c.dumpOnFailure(t)
	return c
}

// startNode needs no matching stop: the kernel ends the namespaces' processes with their first.
func startNode() (*Cluster, error) {
	if why := os.Getenv(unavailableEnv); why != "" {
		return nil, errors.New(why)
	}
	if os.Getenv(stageEnv) != stageSealed {
		return nil, errors.New("this package's TestMain must call harness.NodeMain")
	}
	c := &Cluster{dir: nodeStateDir, programs: programs(os.Getenv(programsEnv)), stockLoads: map[StockImage]func() error{}}
	if err := c.configureNode(); err != nil {
		return nil, err
	}
	for _, n := range plannedNodes() {
		if err := c.startContainerd(n); err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, n)
	}
	loaded := make(chan error, 1)
	go func() { loaded <- c.loadBaseImages() }()

	if err := c.startControlPlane(Primary().NodeIP, []string{
		"--kubelet-preferred-address-types=InternalIP",
		"--kubelet-client-certificate=apiserver.crt", "--kubelet-client-key=apiserver.key",
		// The not-ready taint would outlast the node's start by seconds.
		"--disable-admission-plugins=TaintNodesByCondition",
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(<-loaded, c.startControllerManager()); err != nil {
		return nil, err
	}
	if err := c.connectWorkers(); err != nil {
		return nil, err
	}
	if err := c.startNodeDaemons(); err != nil {
		return nil, err
	}
	return c, c.awaitControllers()
}

// A daemon is a program that a cluster with nodes needs besides its API server.
type daemon struct {
	// node is nil for a daemon that runs beside the API server.
	node  *node
	name  string
	args  []string
	ready func(context.Context) error
}

func (c *Cluster) kubeProxyFlags(n *node) []string {
	return []string{
		"--kubeconfig=" + c.own.Kubeconfig, "--hostname-override=" + n.name,
		"--cluster-cidr=" + joinFamilies(func(f Family) string { return f.PodCIDR }),
		"--conntrack-max-per-core=0", "--oom-score-adj=0", "--iptables-min-sync-period=100ms",
	}
}

// daemonsOf returns the programs whose start makes a node join the cluster.
func (c *Cluster) daemonsOf(n *node) []daemon {
	daemons := []daemon{{n, "kubelet", []string{
		"--kubeconfig=" + c.own.Kubeconfig, "--config=" + n.name + "-kubelet.yaml", "--node-ip=" + joinFamilies(n.ip), "--housekeeping-interval=1m",
	}, func(ctx context.Context) error { return c.nodeReady(ctx, n.name) }}}
	if n.isWorker() {
		daemons = append(daemons, daemon{n, "kube-proxy", c.kubeProxyFlags(n), n.routesServices})
	}
	return daemons
}

// Join starts the kubelet and kube-proxy of a node that the [Layout] made late, and waits until the node is ready.
func (c *Cluster) Join(t testing.TB, name string) {
	t.Helper()
	n := c.worker(t, name)
	if !n.late {
		t.Fatalf("%s was in the cluster from the start; set Late in the Layout", name)
	}
	must(t, c.startAll(c.daemonsOf(n)))
}

func (c *Cluster) nodeDaemons() []daemon {
	kubeconfig := "--kubeconfig=" + c.own.Kubeconfig
	var daemons []daemon
	for _, n := range c.nodes {
		if !n.late {
			daemons = append(daemons, c.daemonsOf(n)...)
		}
	}
	return append(daemons,
		daemon{nil, "kube-scheduler", []string{kubeconfig, "--leader-elect=false", "--secure-port=0"},
			func(context.Context) error { return nil }},
		// The API server and the tests dial Services too. Their kube-proxy needs some Node to exist, so it takes the first one's name.
		daemon{nil, "kube-proxy", c.kubeProxyFlags(c.nodes[0]), dials(net.JoinHostPort(Primary().apiServiceIP, "443"))},
		daemon{nil, "coredns", []string{"-conf", "Corefile"}, resolves("kubernetes.default.svc.cluster.local.")},
	)
}

func (c *Cluster) startNodeDaemons() error {
	if err := c.writeFiles(map[string]string{"Corefile": fmt.Sprintf(corefile, Primary().NodeIP, c.own.Kubeconfig)}); err != nil {
		return err
	}
	return c.startAll(c.nodeDaemons())
}

func (c *Cluster) startAll(daemons []daemon) error {
	var started []*Process
	for _, d := range daemons {
		p, err := c.startOn(d.node, d.name, d.args...)
		if err != nil {
			return err
		}
		started = append(started, p)
	}
	for i, d := range daemons {
		if err := started[i].awaitReady(d.ready); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) nodeReady(ctx context.Context, name string) error {
	node, err := c.own.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("node conditions: %v", node.Status.Conditions)
}

func dials(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: 300 * time.Millisecond}).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

func resolves(name string) func(context.Context) error {
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(Primary().NodeIP, "53"))
	}}
	return func(ctx context.Context) error {
		_, err := resolver.LookupHost(ctx, name)
		return err
	}
}

func (c *Cluster) configureNode() error {
	plugins, err := findCNIPlugins()
	if err != nil {
		return err
	}
	for _, dir := range []string{c.dir, CNIConfDir, CNIBinDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for _, plugin := range []string{"bridge", "host-local", "loopback", "portmap"} {
		if err := os.Symlink(filepath.Join(plugins, plugin), filepath.Join(CNIBinDir, plugin)); err != nil {
			return err
		}
	}
	return c.writeFiles(map[string]string{"containerd.toml": containerdConfig})
}

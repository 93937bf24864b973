package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// NodeName is the name of the one node.
	NodeName = "node"
	// NodeIP is its address, where cluster DNS also answers.
	NodeIP = "10.200.0.1"
	// PodCIDR holds every pod's address.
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
	code, err := runStage(m, needs)
	if err != nil {
		fmt.Fprintln(os.Stderr, "node tier:", err)
		return 1
	}
	return code
}

// Sealed reports whether this process runs in the namespaces of [NodeMain], where /run is its own.
func Sealed() bool { return os.Getenv(stageEnv) == stageSealed }

func runStage(m interface{ Run() int }, needs []StockImage) (int, error) {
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
	env := []string{builtEnv + "=" + built, programsEnv + "=" + string(found)}
	for _, image := range needs {
		env = append(env, image.fetch())
	}
	return runSealed(env)
}

func findNodePrograms() (programs, error) {
	if err := canSeal(); err != nil {
		return "", err
	}
	for _, name := range []string{"containerd", "ctr", "runc", "iptables", "ip", "conntrack", "busybox"} {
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
// [ControllerImage], [BusyboxImage] and [TestAppImage]. The package must use [NodeMain].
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
	containerd, err := c.startDaemon("containerd", "--config=containerd.toml")
	if err != nil {
		return nil, err
	}
	loaded := make(chan error, 1)
	go func() { loaded <- loadBaseImages(containerd) }()

	if err := c.startControlPlane(NodeIP, []string{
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
	if err := c.startNodeDaemons(); err != nil {
		return nil, err
	}
	return c, c.awaitControllers()
}

func (c *Cluster) startNodeDaemons() error {
	kubeconfig := "--kubeconfig=" + c.own.Kubeconfig
	if err := c.writeFiles(map[string]string{"Corefile": fmt.Sprintf(corefile, c.own.Kubeconfig)}); err != nil {
		return err
	}
	daemons := []struct {
		name  string
		args  []string
		ready func(context.Context) error
	}{
		{"kubelet", []string{
			kubeconfig, "--config=kubelet.yaml", "--node-ip=" + NodeIP, "--housekeeping-interval=1m",
		}, c.nodeReady},
		{"kube-scheduler", []string{kubeconfig, "--leader-elect=false", "--secure-port=0"}, func(context.Context) error { return nil }},
		{"kube-proxy", []string{
			kubeconfig, "--cluster-cidr=" + PodCIDR, "--conntrack-max-per-core=0", "--oom-score-adj=0", "--iptables-min-sync-period=100ms",
		}, dials(apiServiceIP + ":443")},
		{"coredns", []string{"-conf", "Corefile"}, resolves("kubernetes.default.svc.cluster.local.")},
	}
	var started []*Process
	for _, daemon := range daemons {
		p, err := c.startDaemon(daemon.name, daemon.args...)
		if err != nil {
			return err
		}
		started = append(started, p)
	}
	for i, daemon := range daemons {
		if err := started[i].awaitReady(daemon.ready); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) nodeReady(ctx context.Context) error {
	node, err := c.own.Client.CoreV1().Nodes().Get(ctx, NodeName, metav1.GetOptions{})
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
		return new(net.Dialer).DialContext(ctx, network, NodeIP+":53")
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
	return errors.Join(
		os.WriteFile(filepath.Join(CNIConfDir, "10-pods.conflist"), []byte(podNetwork), 0o644),
		c.writeFiles(map[string]string{
			"containerd.toml": containerdConfig,
			"kubelet.yaml":    fmt.Sprintf(kubeletConfig, os.Getenv(cgroupEnv)),
		}))
}

package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	maxNodes = 9

	// workerScript runs in a worker's new namespaces. It hides the paths that Kubernetes has one of on each machine,
	// makes a link to the tests' network namespace, and becomes containerd.
	workerScript = `name=$1 sysctls=$2 containerd_dir=$3 network=$4 tests=$5
for dir in /run/containerd-root /run/containerd-opt /run/netns /var/log /var/lib/cni /var/lib/kubelet ` + CNIConfDir + `; do
  mkdir -p $dir
  mount -t tmpfs tmpfs $dir
done
mkdir -p /run/containerd "$containerd_dir"
mount --bind "$containerd_dir" /run/containerd
mount --make-rshared /
echo "$network" >` + podNetworkPath + `
echo "$name" >/proc/sys/kernel/hostname
for setting in $sysctls; do echo "${setting#*=}" >"${setting%=*}"; done
ip link set lo up
ip link add eth0 type veth peer name "$name" netns "$tests"
ip link set eth0 up
exec containerd --config=containerd.toml
`
	podNetworkPath = CNIConfDir + "/10-pods.conflist"
)

// A node is where one kubelet runs. The only node of a cluster shares the tests' namespaces.
// Each of several nodes is a worker, which has network, mount and UTS namespaces of its own.
type node struct {
	name, cgroup string
	// number counts the workers from 1.
	number int
	late   bool
	// containerd is the first process of a worker's namespaces.
	containerd *Process
}

// plannedNodes returns the nodes that the package's TestMain asked for.
func plannedNodes() []*node {
	cgroup := os.Getenv(cgroupEnv)
	count, err := strconv.Atoi(os.Getenv(workersEnv))
	if err != nil || count == 1 {
		return []*node{{name: NodeName, cgroup: cgroup}}
	}
	late, _ := strconv.Atoi(os.Getenv(lateEnv))
	var nodes []*node
	for i := 1; i <= count; i++ {
		name := fmt.Sprintf("%s-%d", NodeName, i)
		nodes = append(nodes, &node{name: name, cgroup: cgroup + "/" + name, number: i, late: i > count-late})
	}
	return nodes
}

// Nodes returns the names of the nodes that have a kubelet, or will have one after [Cluster.Join].
func (c *Cluster) Nodes() []string {
	var names []string
	for _, n := range c.nodes {
		names = append(names, n.name)
	}
	return names
}

func (n *node) isWorker() bool { return n.name != NodeName }

func (n *node) ip(f Family) string {
	if n.isWorker() {
		return fmt.Sprintf(f.workerIP, n.number)
	}
	return f.NodeIP
}

func (n *node) podCIDR(f Family) string {
	if n.isWorker() {
		return fmt.Sprintf(f.workerPods, n.number)
	}
	return f.PodCIDR
}

// containerdDir is where the tests see the node's /run/containerd.
func (n *node) containerdDir() string {
	if n.isWorker() {
		return filepath.Join(nodeStateDir, n.name)
	}
	return "/run/containerd"
}

// command prepares a program to run in a worker's namespaces.
func (n *node) command(program string, args ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(n.containerd.PID()), "--net", "--mount", "--uts", "--wd", "--", program}
	return exec.Command("nsenter", append(enter, args...)...)
}

// startOn runs a daemon on a node, or beside the API server if the node is nil.
func (c *Cluster) startOn(n *node, name string, args ...string) (*Process, error) {
	if n == nil || !n.isWorker() {
		return c.startDaemon(name, args...)
	}
	return c.startDaemonCommand(n.name+"-"+name, n.command(c.programs.path(name), args...))
}

func (c *Cluster) startContainerd(n *node) error {
	err := c.writeFiles(map[string]string{n.name + "-kubelet.yaml": fmt.Sprintf(kubeletConfig, n.cgroup, Primary().NodeIP)})
	if err != nil {
		return err
	}
	network := fmt.Sprintf(podNetwork, joinFamilies(func(f Family) string { return `[{"subnet": "` + n.podCIDR(f) + `"}]` }))
	if !n.isWorker() {
		if err := os.WriteFile(podNetworkPath, []byte(network), 0o644); err != nil {
			return err
		}
		n.containerd, err = c.startDaemon("containerd", "--config=containerd.toml")
		return err
	}
	if err := createChildCgroup(n.cgroup); err != nil {
		return err
	}
	var sysctls []string
	for _, f := range Families() {
		for _, setting := range f.sysctls() {
			sysctls = append(sysctls, setting[0]+"="+setting[1])
		}
	}
	n.containerd, err = c.startDaemonCommand(n.name+"-containerd", exec.Command("unshare", "--net", "--mount", "--uts",
		"sh", "-ec", workerScript, "sh", n.name, strings.Join(sysctls, " "), n.containerdDir(), network, strconv.Itoa(os.Getpid())))
	return err
}

// connectWorkers plugs each worker into the tests' bridge, and routes its pods' addresses to it from everywhere else.
func (c *Cluster) connectWorkers() error {
	if !c.nodes[0].isWorker() {
		return nil
	}
	var errs []error
	for _, n := range c.nodes {
		errs = append(errs, feed(exec.Command("ip", "-batch", "-"), "link set "+n.name+" master node0 up"))
	}
	for _, f := range Families() {
		// The bridge stands for a switch, so the tests' kube-proxy must not see what passes between workers.
		errs = append(errs, os.WriteFile(f.bridgeFilter, []byte("0"), 0))
		for _, n := range c.nodes {
			errs = append(errs, feed(exec.Command("ip", f.ip()...), n.route(f)))
			// As in the tests' namespace, the default route is there for Service addresses and leads nowhere.
			steps := []string{"addr add " + n.ip(f) + f.linkBits + " dev eth0", "route add default dev eth0"}
			for _, other := range c.nodes {
				if other != n {
					steps = append(steps, other.route(f))
				}
			}
			errs = append(errs, feed(n.command("ip", f.ip()...), steps...))
		}
	}
	return errors.Join(errs...)
}

func (n *node) route(f Family) string { return "route add " + n.podCIDR(f) + " via " + n.ip(f) }

// routesServices passes once a worker's kube-proxy has written its rules.
func (n *node) routesServices(context.Context) error {
	rules, err := output(n.command(Primary().Iptables+"-save", "-t", "nat"))
	if err == nil && !strings.Contains(rules, Primary().apiServiceIP) {
		return errors.New("there is no rule for the API server's Service")
	}
	return err
}

// feed runs a command with the lines as its input.
func feed(cmd *exec.Cmd, lines ...string) error {
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	_, err := output(cmd)
	return err
}

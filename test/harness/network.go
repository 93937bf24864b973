package harness

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

const (
	familiesEnv = "LINKERD_TEST_IP_FAMILIES"
	iptablesEnv = "LINKERD_TEST_IPTABLES"
)

// A Family holds a cluster's addresses of one IP version.
type Family struct {
	// Name is as Kubernetes spells it: IPv4 or IPv6.
	Name string
	// NodeIP is the address of the tests, and in the primary family also of the API server and cluster DNS.
	NodeIP               string
	PodCIDR, ServiceCIDR string
	// Iptables is the program that filters this family's packets.
	Iptables string

	apiServiceIP string
	// linkBits is the length of the network that the nodes share.
	linkBits string
	// workerIP and workerPods are formats that take a worker's number.
	workerIP, workerPods     string
	forwarding, bridgeFilter string
}

func ipv4() Family {
	return Family{
		Name: "IPv4", NodeIP: NodeIP, PodCIDR: PodCIDR, ServiceCIDR: "10.96.0.0/16", Iptables: "iptables",
		apiServiceIP: "10.96.0.1", linkBits: "/24", workerIP: "10.200.0.1%d", workerPods: "10.244.%d.0/24",
		forwarding: "/proc/sys/net/ipv4/ip_forward", bridgeFilter: "/proc/sys/net/bridge/bridge-nf-call-iptables",
	}
}

// ipv6 has ranges that are outside the default clusterNetworks, as those of a cloud's IPv6 cluster are.
func ipv6() Family {
	return Family{
		Name: "IPv6", NodeIP: "2001:db8:200::1", PodCIDR: "2001:db8:244::/56", ServiceCIDR: "2001:db8:96::/112", Iptables: "ip6tables",
		apiServiceIP: "2001:db8:96::1", linkBits: "/64", workerIP: "2001:db8:200::1%d", workerPods: "2001:db8:244:%d::/64",
		forwarding: "/proc/sys/net/ipv6/conf/all/forwarding", bridgeFilter: "/proc/sys/net/bridge/bridge-nf-call-ip6tables",
	}
}

func parseFamilies(text string) ([]Family, error) {
	switch strings.ToLower(text) {
	case "", "ipv4":
		return []Family{ipv4()}, nil
	case "ipv6":
		return []Family{ipv6()}, nil
	case "ipv4,ipv6":
		return []Family{ipv4(), ipv6()}, nil
	case "ipv6,ipv4":
		return []Family{ipv6(), ipv4()}, nil
	}
	return nil, fmt.Errorf(`%s is %q; use "ipv4", "ipv6", "ipv4,ipv6" or "ipv6,ipv4"`, familiesEnv, text)
}

// Families returns the IP families of the node tier's cluster, with the primary one first. The API-server tier has only IPv4.
func Families() []Family {
	// NodeMain has refused any value that cannot be read.
	if families, err := parseFamilies(os.Getenv(familiesEnv)); err == nil && os.Getenv(stageEnv) != "" {
		return families
	}
	return []Family{ipv4()}
}

// Primary returns the family of a pod's first address, and of a Service that chooses none.
func Primary() Family { return Families()[0] }

// HasIPv6 reports whether pods have IPv6 addresses.
func HasIPv6() bool { return len(Families()) > 1 || Primary().Name == "IPv6" }

// RedirectionFlags returns the flags that fit the control-plane or CNI stage to the cluster's families, and to LINKERD_TEST_IPTABLES.
func RedirectionFlags() (flags []string) {
	if HasIPv6() {
		flags = append(flags, "--set=proxyInit.ipv6=true")
	}
	if mode := os.Getenv(iptablesEnv); mode != "" {
		flags = append(flags, "--set=proxyInit.iptablesMode="+mode)
	}
	return flags
}

// NetworkFlags returns [RedirectionFlags], and a clusterNetworks that holds the pods and the Services but not the nodes.
func NetworkFlags() []string {
	ranges := joinFamilies(func(f Family) string { return f.PodCIDR + "," + f.ServiceCIDR })
	return append(RedirectionFlags(), "--set=clusterNetworks={"+ranges+"}")
}

// joinFamilies returns a value for each family, separated by commas, as Kubernetes's flags take them.
func joinFamilies(value func(Family) string) string {
	var values []string
	for _, f := range Families() {
		values = append(values, value(f))
	}
	return strings.Join(values, ",")
}

// ip returns the start of an `ip` command about this family.
func (f Family) ip() []string {
	return []string{"-" + strings.TrimPrefix(f.Name, "IPv"), "-batch", "-"}
}

// sysctls returns the settings of a network namespace that routes pods' traffic, as path and value.
func (f Family) sysctls() [][2]string {
	settings := [][2]string{{f.forwarding, "1"}, {f.bridgeFilter, "1"}}
	if f.Name == "IPv6" {
		// Detecting duplicates would keep each new link's addresses unusable for a second or two.
		settings = append(settings, [2]string{"/proc/sys/net/ipv6/conf/default/accept_dad", "0"})
	}
	return settings
}

// A Layout describes the cluster of a package in the node tier.
type Layout struct {
	// Nodes is 1 to 9. If there are several, each has its own network namespace, containerd, kubelet and kube-proxy,
	// and the control plane and the tests run outside all of them.
	Nodes int
	// Late is how many of those, from the last, stay out of the cluster until [Cluster.Join].
	Late int
	// Families is ipv4, ipv6, or both with a comma, the primary one first. LINKERD_TEST_IP_FAMILIES overrides it.
	// Empty means IPv4 whatever that variable says, for tests that know no other family.
	Families string
}

func (l Layout) families() string {
	if l.Families == "" {
		return "ipv4"
	}
	return cmp.Or(os.Getenv(familiesEnv), l.Families)
}

func (l Layout) validate() error {
	if l.Nodes < 1 || l.Nodes > maxNodes {
		return fmt.Errorf("TestMain asks for %d nodes; ask for 1 to %d", l.Nodes, maxNodes)
	}
	if l.Late < 0 || l.Late >= l.Nodes {
		return fmt.Errorf("TestMain asks for %d late nodes of %d; leave at least one that is not late", l.Late, l.Nodes)
	}
	_, err := parseFamilies(l.families())
	return err
}

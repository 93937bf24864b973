package platform

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

func TestEachPlatformsFlagsAreValidAndMeetItsNeeds(t *testing.T) {
	agents := func(names ...string) (list []metav1.ObjectMeta) {
		for _, name := range names {
			list = append(list, metav1.ObjectMeta{Name: name})
		}
		return list
	}
	cilium := func(key, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{Data: map[string]string{key: value}}
	}
	const eks, gke = "v1.33.1-eks-1a2b3c4", "v1.33.1-gke.100"
	const networks = "clusterNetworks=10.0.0.0/8"
	for name, test := range map[string]struct {
		facts facts
		cni   bool
		want  string
	}{
		"nothing known":            {},
		"standard GKE":             {facts: facts{version: gke, groups: []string{"auto.gke.io"}, nodes: []corev1.Node{{}}}},
		"EKS":                      {facts: facts{version: eks, daemonSets: agents("aws-node")}},
		"EKS, Calico for policy":   {facts: facts{version: eks, daemonSets: agents("aws-node", "calico-node")}},
		"EKS, Cilium in the VPC":   {facts: facts{version: eks, cilium: cilium("ipam", "eni")}},
		"EKS, Cilium chained":      {facts: facts{version: eks, cilium: cilium("cni-chaining-mode", "aws-cni")}},
		"Calico outside EKS":       {facts: facts{daemonSets: agents("calico-node")}},
		"EKS, Calico overlay":      {facts: facts{version: eks, daemonSets: agents("calico-node")}, want: "webhookHostNetwork=true"},
		"EKS, Cilium overlay":      {facts: facts{version: eks, cilium: cilium("ipam", "cluster-pool")}, want: "webhookHostNetwork=true"},
		"a declared Service range": {facts: facts{serviceRanges: parsePrefixes([]string{"10.96.0.0/12", "240.0.0.0/20"})}, want: networks + `\,240.0.0.0/20`},
		"a range half inside":      {facts: facts{serviceRanges: parsePrefixes([]string{"10.0.0.0/7"})}, want: networks + `\,10.0.0.0/7`},
		"Autopilot": {
			facts: facts{version: gke, nodes: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "gk3-a"}}}},
			want:  "proxy.resources.cpu.request=50m,proxy.resources.memory.request=64Mi",
		},
		"OpenShift": {
			facts: facts{groups: []string{"security.openshift.io"}},
			want:  "controller.uid=-1,controller.gid=-1 proxyInit.runAsRoot=true,proxyInit.privileged=true",
		},
		"OpenShift with the CNI stage": {
			facts: facts{groups: []string{"security.openshift.io"}}, cni: true,
			want: "controller.uid=-1,controller.gid=-1 proxyInit.runAsUser=-1,proxyInit.runAsGroup=-1",
		},
		"IPv6, by samples": {
			facts: facts{
				serviceAddresses: []netip.Addr{netip.MustParseAddr("fd12::1")},
				podAddresses:     parseAddresses("2600:1f14:0:a01::5", "2600:1f14:0:a02::6"),
			},
			want: "proxyInit.ipv6=true " + networks + `\,2600:1f14:0:a00::/56\,fd12::/108`,
		},
	} {
		flags := func(given ...string) (sets []string) {
			setup := &config.Setup{Namespace: "linkerd", Scope: config.ScopeCluster, CAMode: config.CAGenerated, CNIEnabled: test.cni}
			tree, err := values.Sources{Set: append([]string{networks}, given...)}.Read(nil)
			if err == nil {
				tree, err = values.SchemaOf[values.ControlPlane]().Check(tree)
			}
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			plane, err := render.Resolve[values.ControlPlane](render.ControlPlane(setup, tree))
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for _, n := range test.facts.needs(setup, plane) {
				sets = append(sets, n.set)
			}
			return sets
		}
		got := flags()
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		if left := flags(got...); len(left) > 0 {
			t.Errorf("%s: with its flags, it still needs %q", name, left)
		}
	}
}

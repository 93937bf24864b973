package harness

const (
	resolvConfPath = "/run/resolv.conf"

	podNetwork = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [
    {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
     "ipam": {"type": "host-local", "ranges": [%s]}},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

	containerdConfig = `version = 2
root = "/run/containerd-root"
[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + pauseImage + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + CNIBinDir + `"
conf_dir = "` + CNIConfDir + `"
`

	kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: ` + nodeStateDir + `/ca.crt}}
tlsCertFile: ` + nodeStateDir + `/apiserver.crt
tlsPrivateKeyFile: ` + nodeStateDir + `/apiserver.key
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /%s
clusterDNS: ["%s"]
clusterDomain: cluster.local
resolvConf: ` + resolvConfPath + `
volumePluginDir: /run/volume-plugins
maxPods: 250
syncFrequency: 15s
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
`

	corefile = `.:53 {
  bind %s
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig %s
    pods insecure
  }
}
`
)

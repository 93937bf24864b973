package values

import (
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/pkg/inject"
)

// CNI are the values of the cni chart. Where the control plane has the same setting, it has the same key.
type CNI struct {
	Namespace          string                        `json:"namespace" format:"namespace" cli:"use --cni-namespace"`
	CreateNamespace    bool                          `json:"createNamespace"`
	Image              inject.Image                  `json:"image"`
	Registry           string                        `json:"registry" format:"registry,optional"`
	ImagePullPolicy    corev1.PullPolicy             `json:"imagePullPolicy" enum:"Always,IfNotPresent,Never"`
	ImagePullSecrets   []corev1.LocalObjectReference `json:"imagePullSecrets"`
	LogLevel           string                        `json:"logLevel" enum:"debug,info,warn"`
	DestCNINetDir      string                        `json:"destCNINetDir"`
	DestCNIBinDir      string                        `json:"destCNIBinDir"`
	Privileged         bool                          `json:"privileged"`
	NodeSelector       map[string]string             `json:"nodeSelector" format:"label"`
	Tolerations        []corev1.Toleration           `json:"tolerations"`
	PriorityClassName  string                        `json:"priorityClassName" format:"domain,optional"`
	PodLabels          map[string]string             `json:"podLabels" format:"label"`
	InstallerResources inject.Resources              `json:"installerResources"`
	RepairController   CNIRepair                     `json:"repairController"`
	Proxy              CNIProxy                      `json:"proxy"`
	ProxyInit          CNIRedirection                `json:"proxyInit"`
}

// CNIRepair configures the controller that replaces pods which the plugin missed.
type CNIRepair struct {
	Enabled   bool             `json:"enabled"`
	Resources inject.Resources `json:"resources"`
}

// CNIProxy is what the plugin must know of the proxies.
type CNIProxy struct {
	Ports inject.Ports `json:"ports"`
	UID   int64        `json:"uid" range:"1,2147483647"`
	GID   int64        `json:"gid" range:"-1,2147483647"`
}

// CNIRedirection says which traffic the plugin redirects, and how.
type CNIRedirection struct {
	IptablesMode        string `json:"iptablesMode" enum:"nft,legacy,plain"`
	IPv6                bool   `json:"ipv6"`
	IgnoreInboundPorts  string `json:"ignoreInboundPorts" format:"ports,optional"`
	IgnoreOutboundPorts string `json:"ignoreOutboundPorts" format:"ports,optional"`
	RedirectPorts       string `json:"redirectPorts" format:"ports,optional"`
	UseWaitFlag         bool   `json:"useWaitFlag"`
}

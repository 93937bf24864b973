package values

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// Common are the labels and annotations of every object of a stage.
type Common struct {
	CommonLabels      map[string]string `json:"commonLabels" format:"label"`
	CommonAnnotations map[string]string `json:"commonAnnotations"`
}

// Production are the values that fit the control plane's objects to a cluster. No controller reads them,
// and the rules between them are in the chart's _production.tpl.
type Production struct {
	Common

	RuntimeClassName          string               `json:"runtimeClassName" format:"domain,optional"`
	NodeAffinity              *corev1.NodeAffinity `json:"nodeAffinity"`
	EnablePodAntiAffinity     bool                 `json:"enablePodAntiAffinity"`
	EnablePodDisruptionBudget bool                 `json:"enablePodDisruptionBudget"`
	RevisionHistoryLimit      int                  `json:"revisionHistoryLimit" range:"0,100"`
	DeploymentStrategy        DeploymentStrategy   `json:"deploymentStrategy"`
	WebhookHostNetwork        bool                 `json:"webhookHostNetwork"`
	NetworkPolicy             NetworkPolicy        `json:"networkPolicy"`
	PodMonitor                PodMonitor           `json:"podMonitor"`
}

// Scheduling says where a component's replicas run, and how many may be evicted.
type Scheduling struct {
	Affinity                  *corev1.Affinity                  `json:"affinity"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
	PodDisruptionBudget       DisruptionBudget                  `json:"podDisruptionBudget"`
}

// DisruptionBudget sizes each component's PodDisruptionBudget.
type DisruptionBudget struct {
	MaxUnavailable string `json:"maxUnavailable" format:"count,optional"`
}

// DeploymentStrategy paces each component's rollout.
type DeploymentStrategy struct {
	RollingUpdate RollingUpdate `json:"rollingUpdate"`
}

// RollingUpdate holds numbers of replicas, or percentages.
type RollingUpdate struct {
	MaxSurge       string `json:"maxSurge" format:"count,optional"`
	MaxUnavailable string `json:"maxUnavailable" format:"count,optional"`
}

// NetworkPolicy configures the NetworkPolicies of the control plane's own pods.
type NetworkPolicy struct {
	Enabled        bool                             `json:"enabled"`
	APIServerPorts []int32                          `json:"apiServerPorts"`
	WebhookClients []networkingv1.NetworkPolicyPeer `json:"webhookClients"`
	MetricsClients []networkingv1.NetworkPolicyPeer `json:"metricsClients"`
}

// PodMonitor configures the PodMonitors for the Prometheus operator.
type PodMonitor struct {
	Enabled        bool              `json:"enabled"`
	Labels         map[string]string `json:"labels" format:"label"`
	Namespaces     []string          `json:"namespaces" format:"namespace"`
	ScrapeInterval string            `json:"scrapeInterval" format:"duration,optional"`
	ScrapeTimeout  string            `json:"scrapeTimeout" format:"duration,optional"`
}

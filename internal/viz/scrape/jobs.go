// Package scrape tells a Prometheus how to scrape one control plane and its proxies, and how to label what it finds.
package scrape

import (
	"fmt"
	"strings"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// The values of the job label.
const (
	ProxyJob      = "linkerd-proxy"
	ControllerJob = "linkerd-controller"
)

// The labels that every proxy's series get. A proxy names its peers by the same ones, after "dst_".
const (
	ControlPlane = "control_plane_ns"
	Namespace    = "namespace"
	Pod          = "pod"
	WorkloadKind = "workload_kind"
	Workload     = "workload"
)

const (
	podMeta = "__meta_kubernetes_pod_"
	// keptSeries leaves out the proxy's internals, and keeps a pod from posing as a controller.
	keptSeries = "(route_(actual_)?)?(request_total|response_total|response_latency_ms_.+)|tcp_(open|close|read_bytes|write_bytes)_total|tcp_open_connections|" +
		"inbound_(http|tcp)_authz_.+|inbound_http_(route_not_found|local_ratelimit)_total|" +
		"outbound_(http|grpc)_route_(request_statuses_total|backend_(requests_total|response_statuses_total|response_duration_seconds_bucket))|" +
		"outbound_(tcp|tls)_route_(open|close)_total|control_identity_cert_.+|control_policy_balancer_endpoints|" +
		"process_(cpu_seconds_total|resident_memory_bytes|virtual_memory_bytes|open_fds|start_time_seconds)|proxy_build_info"
)

// A job is one kind of target.
type job struct {
	name string
	// namespaces is nil for all of them.
	namespaces []string
	// component says whether its pods have names.LabelComponent.
	component bool
	port      string

	targetRules, seriesRules []rule
}

// A rule is a relabel_config.
type rule struct {
	Action       string   `json:"action"`
	SourceLabels []string `json:"source_labels,omitempty"`
	Regex        string   `json:"regex,omitempty"`
	TargetLabel  string   `json:"target_label,omitempty"`
	Replacement  string   `json:"replacement,omitempty"`
}

// set gives a label a value where the source labels, joined by ";", match the pattern.
func set(label, value, pattern string, sources ...string) rule {
	return rule{Action: "replace", TargetLabel: label, Replacement: value, Regex: pattern, SourceLabels: sources}
}

func copyOf(source, label string) rule { return set(label, "$1", "(.+)", source) }

// jobs uses only the relabel actions that every Prometheus and operator in use has.
func jobs(setup *config.Setup, mesh *config.Mesh) []job {
	common := func(name string, more ...rule) []rule {
		return append([]rule{
			{Action: "keep", SourceLabels: []string{podMeta + "phase"}, Regex: "Pending|Running"},
			set("job", name, ""), set(ControlPlane, setup.Namespace, ""),
			copyOf("__meta_kubernetes_namespace", Namespace), copyOf(podMeta+"name", Pod),
		}, more...)
	}
	proxies := job{
		name: ProxyJob, port: "linkerd-admin", targetRules: common(ProxyJob, append(workloadRules(), kindRules()...)...),
		// Scrapes of the proxy itself are not the workload's traffic. Their route gives them away where a pod has an admin port of its own.
		seriesRules: []rule{
			{Action: "keep", SourceLabels: []string{"__name__"}, Regex: keptSeries},
			{
				Action: "drop", SourceLabels: []string{"__name__", "direction", "target_port", "route_kind", "route_name"},
				Regex: fmt.Sprintf("(.+;inbound|inbound_.+;);(%d;.*|.*;default;metrics)", mesh.Proxy.Ports.Admin),
			},
			// Nor is the connection to identity that check has a proxy make.
			{Action: "drop", SourceLabels: []string{"dst_namespace", "dst_service"}, Regex: setup.Namespace + ";" + names.Workload(names.Identity)},
			copyOf("dst_job", "dst_"+jobLabel),
		},
	}
	if setup.Scope != config.ScopeCluster {
		proxies.namespaces = setup.DataPlaneNamespaces
	}
	return []job{proxies, {
		name: ControllerJob, port: "admin", namespaces: []string{setup.Namespace}, component: true,
		targetRules: common(ControllerJob, copyOf(podMeta+"label_linkerd_io_control_plane_component", "component")),
	}}
}

// selects returns the operator with which the job's pods have names.LabelComponent, and the same as a selector.
func (j job) selects() (operator, selector string) {
	if j.component {
		return "Exists", names.LabelComponent
	}
	return "DoesNotExist", "!" + names.LabelComponent
}

// jobLabel names a pod's Job, as Prometheus has taken the label "job".
const jobLabel = "k8s_job"

// kindRules add the labels that Flagger, Argo Rollouts' queries and upstream's Grafana dashboards select: one named after the workload's kind.
func kindRules() []rule {
	rules := []rule{
		set(jobLabel, "$1", "job;(.+)", WorkloadKind, Workload),
		copyOf(podMeta+"label_rollouts_pod_template_hash", "rollouts_pod_template_hash"),
	}
	for _, kind := range []string{"deployment", "statefulset", "daemonset", "replicaset", "replicationcontroller", "cronjob"} {
		rules = append(rules, set(kind, "$1", kind+";(.+)", WorkloadKind, Workload))
	}
	return rules
}

// workloadRules name a pod's workload as the controllers do. Each rule overrides those before it.
func workloadRules() []rule {
	const kind, owner = podMeta + "controller_kind", podMeta + "controller_name"
	const hash, cronJob = podMeta + "label_pod_template_hash", podMeta + "label_linkerd_io_proxy_cronjob"
	rules := []rule{copyOf(kind, WorkloadKind), copyOf(owner, Workload)}
	for _, stock := range []string{"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"} {
		rules = append(rules, set(WorkloadKind, strings.ToLower(stock), stock, kind))
	}
	return append(rules,
		set(WorkloadKind, "pod", ";.+", kind, Pod), set(Workload, "$1", ";(.+)", kind, Pod),
		set(WorkloadKind, "deployment", "ReplicaSet;.+-[^-]+;.+", kind, owner, hash), set(Workload, "$1", "ReplicaSet;(.+)-[^-]+;.+", kind, owner, hash),
		set(WorkloadKind, "cronjob", ".+", cronJob), copyOf(cronJob, Workload))
}

# Code generated from internal/viz/scrape. DO NOT EDIT.
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: linkerd-proxy
  namespace: CONTROL_PLANE
spec:
  namespaceSelector:
    any: true
  podMetricsEndpoints:
  - interval: 10s
    metricRelabelings:
    - action: keep
      regex: (route_(actual_)?)?(request_total|response_total|response_latency_ms_.+)|tcp_(open|close|read_bytes|write_bytes)_total|tcp_open_connections|inbound_(http|tcp)_authz_.+|inbound_http_(route_not_found|local_ratelimit)_total|outbound_(http|grpc)_route_(request_statuses_total|backend_(requests_total|response_statuses_total|response_duration_seconds_bucket))|outbound_(tcp|tls)_route_(open|close)_total|control_identity_cert_.+|control_policy_balancer_endpoints|process_(cpu_seconds_total|resident_memory_bytes|virtual_memory_bytes|open_fds|start_time_seconds)|proxy_build_info
      sourceLabels:
      - __name__
    - action: drop
      regex: (.+;inbound|inbound_.+;);(ADMIN_PORT;.*|.*;default;metrics)
      sourceLabels:
      - __name__
      - direction
      - target_port
      - route_kind
      - route_name
    - action: drop
      regex: CONTROL_PLANE;linkerd-identity
      sourceLabels:
      - dst_namespace
      - dst_service
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - dst_job
      targetLabel: dst_k8s_job
    port: linkerd-admin
    relabelings:
    - action: keep
      regex: Pending|Running
      sourceLabels:
      - __meta_kubernetes_pod_phase
    - action: replace
      replacement: linkerd-proxy
      targetLabel: job
    - action: replace
      replacement: CONTROL_PLANE
      targetLabel: control_plane_ns
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_namespace
      targetLabel: namespace
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_name
      targetLabel: pod
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_controller_name
      targetLabel: workload
    - action: replace
      regex: ReplicaSet
      replacement: replicaset
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: ReplicationController
      replacement: replicationcontroller
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: StatefulSet
      replacement: statefulset
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: DaemonSet
      replacement: daemonset
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: Job
      replacement: job
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      targetLabel: workload_kind
    - action: replace
      regex: ;.+
      replacement: pod
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      - pod
      targetLabel: workload_kind
    - action: replace
      regex: ;(.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      - pod
      targetLabel: workload
    - action: replace
      regex: ReplicaSet;.+-[^-]+;.+
      replacement: deployment
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      - __meta_kubernetes_pod_controller_name
      - __meta_kubernetes_pod_label_pod_template_hash
      targetLabel: workload_kind
    - action: replace
      regex: ReplicaSet;(.+)-[^-]+;.+
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_controller_kind
      - __meta_kubernetes_pod_controller_name
      - __meta_kubernetes_pod_label_pod_template_hash
      targetLabel: workload
    - action: replace
      regex: .+
      replacement: cronjob
      sourceLabels:
      - __meta_kubernetes_pod_label_linkerd_io_proxy_cronjob
      targetLabel: workload_kind
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_label_linkerd_io_proxy_cronjob
      targetLabel: workload
    - action: replace
      regex: job;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: k8s_job
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_label_rollouts_pod_template_hash
      targetLabel: rollouts_pod_template_hash
    - action: replace
      regex: deployment;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: deployment
    - action: replace
      regex: statefulset;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: statefulset
    - action: replace
      regex: daemonset;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: daemonset
    - action: replace
      regex: replicaset;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: replicaset
    - action: replace
      regex: replicationcontroller;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: replicationcontroller
    - action: replace
      regex: cronjob;(.+)
      replacement: $1
      sourceLabels:
      - workload_kind
      - workload
      targetLabel: cronjob
  selector:
    matchExpressions:
    - key: linkerd.io/control-plane-component
      operator: DoesNotExist
    matchLabels:
      linkerd.io/control-plane-ns: CONTROL_PLANE
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: linkerd-controller
  namespace: CONTROL_PLANE
spec:
  namespaceSelector:
    matchNames:
    - CONTROL_PLANE
  podMetricsEndpoints:
  - interval: 10s
    port: admin
    relabelings:
    - action: keep
      regex: Pending|Running
      sourceLabels:
      - __meta_kubernetes_pod_phase
    - action: replace
      replacement: linkerd-controller
      targetLabel: job
    - action: replace
      replacement: CONTROL_PLANE
      targetLabel: control_plane_ns
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_namespace
      targetLabel: namespace
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_name
      targetLabel: pod
    - action: replace
      regex: (.+)
      replacement: $1
      sourceLabels:
      - __meta_kubernetes_pod_label_linkerd_io_control_plane_component
      targetLabel: component
  selector:
    matchExpressions:
    - key: linkerd.io/control-plane-component
      operator: Exists
    matchLabels:
      linkerd.io/control-plane-ns: CONTROL_PLANE

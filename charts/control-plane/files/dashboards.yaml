# Grafana's dashboards. The chart lays the panels out in two columns, and fills in $control_plane.
workloads:
  title: Linkerd workloads
  variables:
  - name: namespace
    query: label_values(up{job="linkerd-proxy", control_plane_ns="$control_plane"}, namespace)
  - name: workload
    query: label_values(up{job="linkerd-proxy", control_plane_ns="$control_plane", namespace=~"$namespace"}, workload)
  panels:
  - title: Success rate
    unit: percentunit
    queries:
    - legend: "{{namespace}}/{{workload}}"
      expr: >-
        (sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe", classification="success"}[$__rate_interval]))
        or 0 * sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])
        or rate({__name__=~"inbound_http_(authz_deny|route_not_found|local_ratelimit)_total", control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", route_name!="probe"}[$__rate_interval])))
        / sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])
        or rate({__name__=~"inbound_http_(authz_deny|route_not_found|local_ratelimit)_total", control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", route_name!="probe"}[$__rate_interval]))
  - title: Requests received
    unit: reqps
    queries:
    - legend: "{{namespace}}/{{workload}}"
      expr: >-
        sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])
        or rate({__name__=~"inbound_http_(authz_deny|route_not_found|local_ratelimit)_total", control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", route_name!="probe"}[$__rate_interval]))
  - title: Requests refused or rate-limited
    unit: reqps
    queries:
    - legend: "{{namespace}}/{{workload}}"
      expr: >-
        sum by (namespace, workload) (rate({__name__=~"inbound_http_(authz_deny|route_not_found|local_ratelimit)_total", control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", route_name!="probe"}[$__rate_interval])
        or 0 * rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval]))
  - title: Latency
    unit: ms
    queries:
    - legend: "{{namespace}}/{{workload}} p50"
      expr: histogram_quantile(0.5, sum by (le, namespace, workload) (rate(response_latency_ms_bucket{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])))
    - legend: "{{namespace}}/{{workload}} p95"
      expr: histogram_quantile(0.95, sum by (le, namespace, workload) (rate(response_latency_ms_bucket{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])))
    - legend: "{{namespace}}/{{workload}} p99"
      expr: histogram_quantile(0.99, sum by (le, namespace, workload) (rate(response_latency_ms_bucket{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])))
  - title: Requests received under mutual TLS
    unit: percentunit
    queries:
    - legend: "{{namespace}}/{{workload}}"
      expr: >-
        (sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe", tls="true", client_id!=""}[$__rate_interval]))
        or 0 * sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval])))
        / sum by (namespace, workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="inbound", route_name!="probe"}[$__rate_interval]))
  - title: Requests sent, by destination
    unit: reqps
    queries:
    - legend: "{{namespace}}/{{workload}} to {{dst_namespace}}/{{dst_workload}}"
      expr: sum by (namespace, workload, dst_namespace, dst_workload) (rate(response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="outbound"}[$__rate_interval]))
  - title: Requests sent, by route
    unit: reqps
    queries:
    - legend: "{{dst}} {{rt_route}}"
      expr: sum by (dst, rt_route) (rate(route_response_total{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", direction="outbound"}[$__rate_interval]))
  - title: Open connections
    unit: short
    queries:
    - legend: "{{namespace}}/{{workload}} {{direction}}"
      expr: sum by (namespace, workload, direction) (tcp_open_connections{control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload", peer="src"})
  - title: Proxy memory
    unit: bytes
    queries:
    - legend: "{{namespace}}/{{workload}}"
      expr: max by (namespace, workload) (process_resident_memory_bytes{job="linkerd-proxy", control_plane_ns="$control_plane", namespace=~"$namespace", workload=~"$workload"})
control-plane:
  title: Linkerd control plane
  panels:
  - title: Time until each certificate expires
    unit: s
    queries:
    - legend: "{{certificate}}"
      expr: min by (certificate) (linkerd_certificate_expiry_timestamp_seconds{control_plane_ns="$control_plane"}) - time()
    - legend: "first proxy"
      expr: min(control_identity_cert_expiration_timestamp_seconds{control_plane_ns="$control_plane"} > 0) - time()
  - title: Replicas that answer
    unit: short
    queries:
    - legend: "{{component}}"
      expr: sum by (component) (up{job="linkerd-controller", control_plane_ns="$control_plane"})
  - title: Admission reviews
    unit: reqps
    queries:
    - legend: "{{webhook}} {{result}}"
      expr: sum by (webhook, result) (rate(linkerd_admission_reviews_total{control_plane_ns="$control_plane"}[$__rate_interval]))
  - title: Admission latency, p99
    unit: s
    queries:
    - legend: "{{webhook}}"
      expr: histogram_quantile(0.99, sum by (le, webhook) (rate(linkerd_admission_duration_seconds_bucket{control_plane_ns="$control_plane"}[$__rate_interval])))
  - title: Certificate requests
    unit: reqps
    queries:
    - legend: "{{code}}"
      expr: sum by (code) (rate(linkerd_identity_requests_total{control_plane_ns="$control_plane"}[$__rate_interval]))
  - title: Discovery streams
    unit: short
    queries:
    - legend: "{{api}}"
      expr: sum by (api) (linkerd_destination_streams{control_plane_ns="$control_plane"})
  - title: CPU
    unit: short
    queries:
    - legend: "{{pod}}"
      expr: sum by (pod) (rate(process_cpu_seconds_total{job="linkerd-controller", control_plane_ns="$control_plane"}[$__rate_interval]))
  - title: Memory
    unit: bytes
    queries:
    - legend: "{{pod}}"
      expr: sum by (pod) (process_resident_memory_bytes{job="linkerd-controller", control_plane_ns="$control_plane"})

# Prometheus alert rules for the series of `linkerd viz scrape-config`.
# Every certificate is renewed with a quarter of its life to spare, so the rules go by the share that is left.
groups:
- name: linkerd
  rules:
  - alert: LinkerdAuthorityExpiresSoon
    expr: |
      min by (control_plane_ns, certificate) (
        (linkerd_certificate_expiry_timestamp_seconds{certificate=~"webhook-ca|trust-anchor|identity-issuer"} - time() < 30 * 86400)
        < (linkerd_certificate_expiry_timestamp_seconds - linkerd_certificate_start_timestamp_seconds) / 5
      )
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The {{ $labels.certificate }} of {{ $labels.control_plane_ns }} has {{ $value | humanizeDuration }} left."
      description: "`linkerd check -l {{ $labels.control_plane_ns }}` prints the commands that rotate it."
  - alert: LinkerdCertificateAboutToExpire
    expr: |
      min by (control_plane_ns, component, certificate) (
        (linkerd_certificate_expiry_timestamp_seconds - time() < 7 * 86400)
        < (linkerd_certificate_expiry_timestamp_seconds - linkerd_certificate_start_timestamp_seconds) / 10
      )
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "The {{ $labels.certificate }} that {{ $labels.component }} uses has {{ $value | humanizeDuration }} left."
      description: "`linkerd check -l {{ $labels.control_plane_ns }}` says why it was not renewed."
  - alert: LinkerdCertificateRefreshFailing
    expr: max by (control_plane_ns, component, certificate) (linkerd_certificate_refresh_failing) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.component }} cannot refresh its {{ $labels.certificate }}, and runs on the last good one."
      description: "Its log says why."
  - alert: LinkerdProxyCertificateAboutToExpire
    expr: |
      count by (control_plane_ns, namespace) (
        (control_identity_cert_expiration_timestamp_seconds{job="linkerd-proxy"} > 0) - time()
        < (control_identity_cert_expiration_timestamp_seconds - control_identity_cert_refresh_timestamp_seconds) / 5
      )
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} proxies in {{ $labels.namespace }} have not renewed their certificates."
      description: "Run `linkerd check data-plane -l {{ $labels.control_plane_ns }} -n {{ $labels.namespace }}`."
  - alert: LinkerdAdmissionsFailing
    expr: sum by (control_plane_ns, webhook) (increase(linkerd_admission_reviews_total{result=~"failed|malformed"}[5m])) > 0
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "The {{ $labels.webhook }} webhook of {{ $labels.control_plane_ns }} fails to answer some reviews."
      description: "The log of linkerd-proxy-injector says why."
  # Refused connections count only from meshed callers, since a kubelet's TCP probe of a closed port is refused too.
  - alert: LinkerdCallsRefused
    expr: |
      sum by (control_plane_ns, namespace, workload_kind, workload) (
        rate(inbound_http_authz_deny_total[2m]) or rate(inbound_http_route_not_found_total[2m])
        or label_replace(rate(inbound_tcp_authz_deny_total{client_id!=""}[2m]), "protocol", "tcp", "", "")
      ) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Policy refuses {{ $value | humanize }} calls a second to {{ $labels.workload }} in {{ $labels.namespace }}."
      description: "`linkerd viz authz -l {{ $labels.control_plane_ns }} -n {{ $labels.namespace }} {{ $labels.workload_kind }}/{{ $labels.workload }}` names the callers."
  - alert: LinkerdRequestsRateLimited
    expr: sum by (control_plane_ns, namespace, workload_kind, workload, ratelimit_name) (rate(inbound_http_local_ratelimit_total[2m])) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The limit {{ $labels.ratelimit_name }} turns away {{ $value | humanize }} requests a second to {{ $labels.workload }} in {{ $labels.namespace }}."
      description: "`linkerd viz authz -l {{ $labels.control_plane_ns }} -n {{ $labels.namespace }} {{ $labels.workload_kind }}/{{ $labels.workload }}` names the callers."
  - alert: LinkerdControllerDown
    expr: |
      max by (control_plane_ns, component) (up{job="linkerd-controller"}) == 0
      or max by (control_plane_ns, component) (max_over_time(up{job="linkerd-controller", component=~"proxy-injector|identity|destination"}[1h]))
      unless max by (control_plane_ns, component) (up{job="linkerd-controller"}) == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No replica of {{ $labels.component }} in {{ $labels.control_plane_ns }} answers."
      description: "Run `linkerd check control-plane -l {{ $labels.control_plane_ns }}`."
  - alert: LinkerdReplicaLostAPIServer
    expr: max by (control_plane_ns, component, pod) (linkerd_api_server_lost) > 0
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} in {{ $labels.control_plane_ns }} cannot reach the API server."
      description: "Run `linkerd check control-plane -l {{ $labels.control_plane_ns }}`."
  - alert: LinkerdWatchesFailing
    expr: max by (control_plane_ns, pod, resource) (linkerd_destination_watches_failing) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} in {{ $labels.control_plane_ns }} cannot watch {{ $labels.resource }}, so its answers may be out of date."
      description: "Run `linkerd check -l {{ $labels.control_plane_ns }}`."
  - alert: LinkerdReplicaNotAnswering
    expr: max by (control_plane_ns, component, pod) (up{job="linkerd-controller", component=~"proxy-injector|identity|destination"}) == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.pod }} in {{ $labels.control_plane_ns }} does not answer. It may be frozen or cut off."
      description: "Run `linkerd check control-plane -l {{ $labels.control_plane_ns }}`."
  - alert: LinkerdReplicasCutOff
    expr: min by (control_plane_ns, component) (linkerd_peer_reachable) == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "The replicas of {{ $labels.component }} in {{ $labels.control_plane_ns }} cannot all reach one another."
      description: "`linkerd check control-plane -l {{ $labels.control_plane_ns }}` names the one that is cut off."
  - alert: LinkerdProxiesCannotReachDestination
    expr: |
      count by (control_plane_ns, namespace) (
        max by (control_plane_ns, namespace, pod) (control_policy_balancer_endpoints{endpoint_state="pending"}) > 0
        unless max by (control_plane_ns, namespace, pod) (control_policy_balancer_endpoints{endpoint_state="ready"}) > 0
      )
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} proxies in {{ $labels.namespace }} reach no replica of linkerd-destination."
      description: "Run `linkerd check data-plane -l {{ $labels.control_plane_ns }} -n {{ $labels.namespace }}`."
  - alert: LinkerdProxiesCannotReachIdentity
    expr: |
      count by (control_plane_ns, namespace) (
        max by (control_plane_ns, namespace, pod) (increase(control_identity_cert_refreshes_total{result="error"}[2m])) > 0
      )
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} proxies in {{ $labels.namespace }} ask linkerd-identity for a certificate, and get none."
      description: "Run `linkerd check data-plane -l {{ $labels.control_plane_ns }} -n {{ $labels.namespace }}`."

# Cases for promtool. Its clock starts at zero.
rule_files: [alerts.yaml]
tests:
# Each certificate is as old as it gets before it is renewed, and a proxy has yet to get one.
- interval: 1m
  input_series:
  - {series: 'linkerd_certificate_start_timestamp_seconds{component="identity",certificate="identity-issuer"}', values: '-115200+0x20'}
  - {series: 'linkerd_certificate_expiry_timestamp_seconds{component="identity",certificate="identity-issuer"}', values: '57600+0x20'}
  - {series: 'linkerd_certificate_start_timestamp_seconds{component="identity",certificate="webhook-serving"}', values: '-57600+0x20'}
  - {series: 'linkerd_certificate_expiry_timestamp_seconds{component="identity",certificate="webhook-serving"}', values: '28800+0x20'}
  - {series: 'linkerd_certificate_start_timestamp_seconds{component="identity",certificate="trust-anchor"}', values: '-302400000+0x20'}
  - {series: 'linkerd_certificate_expiry_timestamp_seconds{component="identity",certificate="trust-anchor"}', values: '12960000+0x20'}
  - {series: 'control_identity_cert_refresh_timestamp_seconds{job="linkerd-proxy",pod="old"}', values: '-57600+0x20'}
  - {series: 'control_identity_cert_expiration_timestamp_seconds{job="linkerd-proxy",pod="old"}', values: '28800+0x20'}
  - {series: 'control_identity_cert_refresh_timestamp_seconds{job="linkerd-proxy",pod="new"}', values: '0+0x20'}
  - {series: 'control_identity_cert_expiration_timestamp_seconds{job="linkerd-proxy",pod="new"}', values: '0+0x20'}
  - {series: 'up{job="linkerd-controller",component="identity",pod="a"}', values: '1+0x20'}
  - {series: 'linkerd_admission_reviews_total{result="refused"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: []
# A ten-year anchor has twenty days left.
- interval: 1m
  input_series:
  - {series: 'linkerd_certificate_start_timestamp_seconds{component="identity",certificate="trust-anchor"}', values: '-313632000+0x20'}
  - {series: 'linkerd_certificate_expiry_timestamp_seconds{component="identity",certificate="trust-anchor"}', values: '1728000+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdAuthorityExpiresSoon"}', value: 1}
# A day's certificate has one hour left.
- interval: 1m
  input_series:
  - {series: 'linkerd_certificate_start_timestamp_seconds{component="identity",certificate="webhook-serving"}', values: '-82800+0x20'}
  - {series: 'linkerd_certificate_expiry_timestamp_seconds{component="identity",certificate="webhook-serving"}', values: '3600+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdCertificateAboutToExpire"}', value: 1}
# So has a proxy's.
- interval: 1m
  input_series:
  - {series: 'control_identity_cert_refresh_timestamp_seconds{job="linkerd-proxy",pod="stuck"}', values: '-82800+0x20'}
  - {series: 'control_identity_cert_expiration_timestamp_seconds{job="linkerd-proxy",pod="stuck"}', values: '3600+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdProxyCertificateAboutToExpire"}', value: 1}
# An issuer cannot be read.
- interval: 1m
  input_series:
  - {series: 'linkerd_certificate_refresh_failing', values: '1+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdCertificateRefreshFailing"}', value: 1}
# Reviews fail.
- interval: 1m
  input_series:
  - {series: 'linkerd_admission_reviews_total{result="failed"}', values: '0+1x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdAdmissionsFailing"}', value: 1}
# One replica of two does not answer.
- interval: 1m
  input_series:
  - {series: 'up{job="linkerd-controller",component="identity",pod="a"}', values: '1+0x20'}
  - {series: 'up{job="linkerd-controller",component="identity",pod="b"}', values: '0+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdReplicaNotAnswering"}', value: 1}
# The only replica does not answer.
- interval: 1m
  input_series:
  - {series: 'up{job="linkerd-controller",component="identity",pod="a"}', values: '0+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdControllerDown"}', value: 1}
    - {labels: '{alertname="LinkerdReplicaNotAnswering"}', value: 1}
# The only replica is gone.
- interval: 1m
  input_series:
  - {series: 'up{job="linkerd-controller",component="identity",pod="a"}', values: '1 1 stale'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdControllerDown"}', value: 1}
# One replica has lost the API server.
- interval: 1m
  input_series:
  - {series: 'linkerd_api_server_lost{pod="a"}', values: '1+0x20'}
  - {series: 'linkerd_api_server_lost{pod="b"}', values: '0+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdReplicaLostAPIServer"}', value: 1}
# A watch is refused.
- interval: 1m
  input_series:
  - {series: 'linkerd_destination_watches_failing{pod="a",resource="pods"}', values: '1+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdWatchesFailing"}', value: 1}
# One replica is cut off from the others.
- interval: 1m
  input_series:
  - {series: 'linkerd_peer_reachable{pod="a",address="a"}', values: '1+0x20'}
  - {series: 'linkerd_peer_reachable{pod="a",address="b"}', values: '0+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdReplicasCutOff"}', value: 1}
# Requests lack an authorization.
- interval: 1m
  input_series:
  - {series: 'inbound_http_authz_deny_total{workload="a"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdCallsRefused"}', value: 1}
# Requests match no route of their Server.
- interval: 1m
  input_series:
  - {series: 'inbound_http_route_not_found_total{workload="a"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdCallsRefused"}', value: 1}
# A meshed caller's connections are refused.
- interval: 1m
  input_series:
  - {series: 'inbound_tcp_authz_deny_total{workload="a",client_id="b"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdCallsRefused"}', value: 1}
# A kubelet's TCP probes are refused.
- interval: 1m
  input_series:
  - {series: 'inbound_tcp_authz_deny_total{workload="a"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: []
# Refusals have stopped.
- interval: 1m
  input_series:
  - {series: 'inbound_http_authz_deny_total{workload="a"}', values: '0+5x8 40+0x12'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: []
# Requests are rate-limited.
- interval: 1m
  input_series:
  - {series: 'inbound_http_local_ratelimit_total{workload="a"}', values: '0+5x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdRequestsRateLimited"}', value: 1}
# A proxy reaches no replica of destination.
- interval: 1m
  input_series:
  - {series: 'control_policy_balancer_endpoints{namespace="a",pod="a",endpoint_state="pending"}', values: '1+0x20'}
  - {series: 'control_policy_balancer_endpoints{namespace="a",pod="a",endpoint_state="ready"}', values: '0+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdProxiesCannotReachDestination"}', value: 1}
# A proxy reaches two replicas of three.
- interval: 1m
  input_series:
  - {series: 'control_policy_balancer_endpoints{namespace="a",pod="a",endpoint_state="pending"}', values: '1+0x20'}
  - {series: 'control_policy_balancer_endpoints{namespace="a",pod="a",endpoint_state="ready"}', values: '2+0x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples: []
# A proxy asks for a certificate again and again.
- interval: 1m
  input_series:
  - {series: 'control_identity_cert_refreshes_total{namespace="a",pod="a",result="error"}', values: '0+2x20'}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="LinkerdProxiesCannotReachIdentity"}', value: 1}

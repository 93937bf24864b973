# outbound 203.0.113.7:443 from shop
metadata:
  resource:
    group: policy.linkerd.io
    kind: EgressNetwork
    name: internet
    namespace: shop
    port: 443
protocol:
  tls:
    routes:
    - metadata:
        resource:
          group: gateway.networking.k8s.io
          kind: TLSRoute
          name: api
          namespace: shop
      rules:
      - backends:
          randomAvailable:
            backends:
            - backend:
                backend:
                  forward:
                    addr:
                      ip:
                        ipv4: 3405803783
                      port: 443
                    weight: 10000
                  metadata:
                    resource:
                      group: policy.linkerd.io
                      kind: EgressNetwork
                      name: internet
                      namespace: shop
                      port: 443
                  queue:
                    capacity: 100
                    failfastTimeout: 3s
              weight: 1
      snis:
      - suffix:
          reverseLabels:
          - com
          - example
    - metadata:
        default: tls-egress-deny
      rules:
      - backends:
          empty: {}
        filters:
        - forbidden: {}
---
# outbound 198.51.100.1:3306 from shop
metadata:
  resource:
    group: policy.linkerd.io
    kind: EgressNetwork
    name: partner
    namespace: shop
    port: 3306
protocol:
  opaque:
    routes:
    - metadata:
        default: tcp-egress-allow
      rules:
      - backends:
          firstAvailable:
            backends:
            - backend:
                forward:
                  addr:
                    ip:
                      ipv4: 3325256705
                    port: 3306
                  weight: 10000
                metadata:
                  resource:
                    group: policy.linkerd.io
                    kind: EgressNetwork
                    name: partner
                    namespace: shop
                    port: 3306
                queue:
                  capacity: 100
                  failfastTimeout: 3s
---
# outbound 203.0.113.7:3306 from other
metadata:
  resource:
    group: policy.linkerd.io
    kind: EgressNetwork
    name: mistyped
    namespace: linkerd-egress
    port: 3306
protocol:
  opaque:
    routes:
    - metadata:
        default: tcp-egress-deny
      rules:
      - backends:
          empty: {}
        filters:
        - forbidden: {}
---
# profile 203.0.113.7:5432 from shop
{}

# inbound db:8080
authorizations:
- authentication:
    meshTLS:
      identities:
        suffixes:
        - {}
  metadata:
    default: all-authenticated
  networks:
  - net:
      ip:
        ipv4: 0
  - net:
      ip:
        ipv6: {}
labels:
  group: ""
  kind: default
  name: all-authenticated
protocol:
  detect:
    httpRoutes:
    - metadata:
        default: default
      rules:
      - matches:
        - path:
            prefix: /
    - authorizations:
      - authentication:
          unauthenticated: {}
        metadata:
          default: probe
        networks:
        - net:
            ip:
              ipv4: 0
        - net:
            ip:
              ipv6: {}
      metadata:
        default: probe
      rules:
      - matches:
        - method:
            registered: GET
          path:
            exact: /ready
    timeout: 10s
---
# inbound db:7070
authorizations:
- authentication:
    meshTLS:
      identities:
        suffixes:
        - {}
  metadata:
    default: all-authenticated
  networks:
  - net:
      ip:
        ipv4: 0
  - net:
      ip:
        ipv6: {}
labels:
  group: ""
  kind: default
  name: all-authenticated
protocol:
  opaque: {}
---
# profile 10.0.0.1:7070
endpoint:
  addr:
    ip:
      ipv4: 167772161
    port: 7070
  http2:
    keepAlive:
      interval: 10s
      timeout: 3s
      whileIdle: true
  metricLabels:
    control_plane_ns: linkerd
    namespace: shop
    pod: db
    serviceaccount: default
    workload: db
    workload_kind: pod
  protocolHint:
    opaque: {}
    opaqueTransport:
      inboundPort: 4143
  tlsIdentity:
    dnsLikeIdentity:
      name: default.shop.serviceaccount.identity.linkerd.cluster.local
  weight: 10000
opaqueProtocol: true
---
# profile 10.0.0.1:9000
endpoint:
  addr:
    ip:
      ipv4: 167772161
    port: 9000
  metricLabels:
    namespace: shop
    pod: db
    serviceaccount: default
    workload: db
    workload_kind: pod
  weight: 10000
---
# outbound 10.0.0.1:7070
metadata:
  default: endpoint
protocol:
  opaque:
    routes:
    - metadata:
        default: opaque
      rules:
      - backends:
          firstAvailable:
            backends:
            - backend:
                forward:
                  addr:
                    ip:
                      ipv4: 167772161
                    port: 7070
                  http2:
                    keepAlive:
                      interval: 10s
                      timeout: 3s
                      whileIdle: true
                  metricLabels:
                    control_plane_ns: linkerd
                    namespace: shop
                    pod: db
                    serviceaccount: default
                    workload: db
                    workload_kind: pod
                  protocolHint:
                    opaque: {}
                    opaqueTransport:
                      inboundPort: 4143
                  tlsIdentity:
                    dnsLikeIdentity:
                      name: default.shop.serviceaccount.identity.linkerd.cluster.local
                  weight: 10000
                metadata:
                  default: endpoint
                queue:
                  capacity: 100
                  failfastTimeout: 3s

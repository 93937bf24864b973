# inbound web:7070
authorizations:
- authentication:
    meshTLS:
      identities:
        identities:
        - name: backup.ops.serviceaccount.identity.linkerd.cluster.local
  metadata:
    resource:
      group: policy.linkerd.io
      kind: serverauthorization
      name: backup
      namespace: shop
  networks:
  - except:
    - ip:
        ipv4: 167837952
      prefixLen: 24
    net:
      ip:
        ipv4: 167837696
      prefixLen: 16
- authentication:
    meshTLS:
      identities:
        suffixes:
        - parts:
          - shop
          - serviceaccount
          - identity
          - linkerd
          - cluster
          - local
  metadata:
    resource:
      group: policy.linkerd.io
      kind: authorizationpolicy
      name: shop
      namespace: shop
  networks:
  - net:
      ip:
        ipv4: 167772160
      prefixLen: 8
- authentication:
    unauthenticated: {}
  metadata:
    default: audit
  networks:
  - net:
      ip:
        ipv4: 0
  - net:
      ip:
        ipv6: {}
labels:
  group: policy.linkerd.io
  kind: server
  name: sql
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
    pod: web
    serviceaccount: default
    workload: web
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

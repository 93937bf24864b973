# endpoints web.shop.svc.cluster.local:80
add:
  addrs:
  - addr:
      ip:
        ipv4: 167772161
      port: 8080
    http2:
      keepAlive:
        interval: 10s
        timeout: 3s
        whileIdle: true
    metricLabels:
      control_plane_ns: linkerd
      namespace: shop
      pod: web-0
      serviceaccount: web
      statefulset: web
      workload: web
      workload_kind: statefulset
    protocolHint:
      h2: {}
      opaqueTransport:
        inboundPort: 4143
    tlsIdentity:
      dnsLikeIdentity:
        name: web.shop.serviceaccount.identity.linkerd.cluster.local
    weight: 10000
  - addr:
      ip:
        ipv4: 167772162
      port: 8080
    metricLabels:
      namespace: shop
      pod: plain
      serviceaccount: default
      workload: plain
      workload_kind: pod
    weight: 10000
  metricLabels:
    namespace: shop
    service: web
---
# profile 10.96.0.2:80
dstOverrides:
- authority: web.shop.svc.cluster.local:80
  backendRef:
    resource:
      group: core
      kind: Service
      name: web
      namespace: shop
      port: 80
  weight: 10000
parentRef:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 80
---
# outbound 10.96.0.2:80
metadata:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 80
protocol:
  detect:
    http1:
      routes:
      - metadata:
          default: http
        rules:
        - backends:
            firstAvailable:
              backends:
              - backend:
                  balancer:
                    discovery:
                      dst:
                        path: web.shop.svc.cluster.local:80
                    peakEwma:
                      decay: 10s
                      defaultRtt: 0.030s
                  metadata:
                    resource:
                      group: core
                      kind: Service
                      name: web
                      namespace: shop
                      port: 80
                  queue:
                    capacity: 100
                    failfastTimeout: 3s
    http2:
      routes:
      - metadata:
          default: http
        rules:
        - backends:
            firstAvailable:
              backends:
              - backend:
                  balancer:
                    discovery:
                      dst:
                        path: web.shop.svc.cluster.local:80
                    peakEwma:
                      decay: 10s
                      defaultRtt: 0.030s
                  metadata:
                    resource:
                      group: core
                      kind: Service
                      name: web
                      namespace: shop
                      port: 80
                  queue:
                    capacity: 100
                    failfastTimeout: 3s
    opaque:
      routes:
      - metadata:
          default: opaque
        rules:
        - backends:
            firstAvailable:
              backends:
              - backend:
                  balancer:
                    discovery:
                      dst:
                        path: web.shop.svc.cluster.local:80
                    peakEwma:
                      decay: 10s
                      defaultRtt: 0.030s
                  metadata:
                    resource:
                      group: core
                      kind: Service
                      name: web
                      namespace: shop
                      port: 80
                  queue:
                    capacity: 100
                    failfastTimeout: 3s
    timeout: 10s
---
# outbound 10.96.0.2:81
metadata:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 81
protocol:
  opaque:
    routes:
    - metadata:
        default: undeclared-port
      rules:
      - backends:
          empty: {}
        filters:
        - forbidden: {}
---
# profile web-0.web.shop.svc.cluster.local:80
endpoint:
  addr:
    ip:
      ipv4: 167772161
    port: 8080
  http2:
    keepAlive:
      interval: 10s
      timeout: 3s
      whileIdle: true
  metricLabels:
    control_plane_ns: linkerd
    namespace: shop
    pod: web-0
    serviceaccount: web
    statefulset: web
    workload: web
    workload_kind: statefulset
  protocolHint:
    h2: {}
    opaqueTransport:
      inboundPort: 4143
  tlsIdentity:
    dnsLikeIdentity:
      name: web.shop.serviceaccount.identity.linkerd.cluster.local
  weight: 10000

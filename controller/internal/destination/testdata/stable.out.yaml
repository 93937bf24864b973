# outbound 10.96.0.2:80 as 2.14
metadata:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 80
protocol:
  http1:
    failureAccrual:
      consecutiveFailures:
        backoff:
          jitterRatio: 0.5
          maxBackoff: 60s
          minBackoff: 1s
        maxFailures: 7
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
              requestTimeout: 2s
        requestTimeout: 5s
        timeouts:
          request: 5s
          response: 2s
---
# outbound 10.96.0.2:443 as 2.14
metadata:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 443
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
                balancer:
                  discovery:
                    dst:
                      path: unused.invalid:443
                  peakEwma:
                    decay: 10s
                    defaultRtt: 0.030s
                metadata:
                  default: tls
                queue:
                  capacity: 100
                  failfastTimeout: 3s
---
# profile 10.96.0.2:80 as 2.14
fullyQualifiedName: web.shop.svc.cluster.local
parentRef:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 80

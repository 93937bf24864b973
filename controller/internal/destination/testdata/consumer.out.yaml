# outbound 10.96.0.2:80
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
        resource:
          group: gateway.networking.k8s.io
          kind: HTTPRoute
          name: producer
          namespace: shop
      rules:
      - backends:
          empty: {}
        filters:
        - failureInjector:
            message: every backend of the route has the weight 0
            status: 500
        matches:
        - path:
            exact: /a
    - metadata:
        resource:
          group: gateway.networking.k8s.io
          kind: HTTPRoute
          name: producer
          namespace: shop
      rules:
      - backends:
          randomAvailable:
            backends:
            - backend:
                backend:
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
              weight: 9
            - backend:
                backend:
                  metadata:
                    default: invalid
                  queue:
                    capacity: 100
                    failfastTimeout: 3s
                filters:
                - failureInjector:
                    message: the backend Service shop/gone does not exist
                    status: 500
              weight: 1
        matches:
        - path:
            prefix: /a
        retry:
          backoff:
            jitterRatio: 1
            maxBackoff: 0.250s
            minBackoff: 0.025s
          conditions:
            statusRanges:
            - end: 504
              start: 502
          maxRequestBytes: 65536
          maxRetries: 1
      - backends:
          empty: {}
        filters:
        - failureInjector:
            message: every backend of the route has the weight 0
            status: 500
        matches:
        - path:
            exact: /a
---
# outbound 10.96.0.2:80 from front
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
        resource:
          group: policy.linkerd.io
          kind: HTTPRoute
          name: consumer
          namespace: front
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
        timeouts:
          request: 9s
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

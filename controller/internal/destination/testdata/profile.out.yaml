# profile 10.96.0.2:80
dstOverrides:
- authority: v1.shop.svc.cluster.local:80
  weight: 900
- authority: v2.other.svc.cluster.local:81
  weight: 100
fullyQualifiedName: web.shop.svc.cluster.local
parentRef:
  resource:
    group: core
    kind: Service
    name: web
    namespace: shop
    port: 80
profileRef:
  resource:
    group: linkerd.io
    kind: ServiceProfile
    name: web.shop.svc.cluster.local
    namespace: shop
retryBudget:
  minRetriesPerSecond: 10
  retryRatio: 0.2
  ttl: 10s
routes:
- condition:
    all:
      matches:
      - method:
          registered: GET
      - path:
          regex: ^(?:/books|/shelves)$
  isRetryable: true
  metricsLabels:
    route: books
  responseClasses:
  - condition:
      status:
        max: 429
        min: 429
    isFailure: true
  timeout: 0.300s
---
# profile broken.shop.svc.cluster.local:80
fullyQualifiedName: broken.shop.svc.cluster.local
parentRef:
  resource:
    group: core
    kind: Service
    name: broken
    namespace: shop
    port: 80

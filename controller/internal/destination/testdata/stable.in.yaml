# The proxy of upstream's stable-2.14 gets its timeouts in the earlier fields, and no variant that it cannot parse.
- outbound 10.96.0.2:80 as 2.14
- outbound 10.96.0.2:443 as 2.14
- profile 10.96.0.2:80 as 2.14
---
kind: Service
metadata:
  name: web
  annotations:
    timeout.linkerd.io/request: 5s
    timeout.linkerd.io/response: 2s
    balancer.linkerd.io/failure-accrual: unified
    balancer.alpha.linkerd.io/penalize-failures: "true"
spec:
  clusterIPs: [10.96.0.2]
  ports: [{name: http, port: 80, appProtocol: http}, {name: https, port: 443}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: web}
spec:
  parentRefs: [{group: core, kind: Service, name: web, port: 443}]
  hostnames: [web.example.com]
  rules: [{backendRefs: [{name: web, port: 443}]}]

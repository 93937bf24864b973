- outbound 10.96.0.2:80
- outbound 10.96.0.2:80 from front
- profile 10.96.0.2:80
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations: {timeout.linkerd.io/request: 9s, retry.linkerd.io/http: gateway-error, balancer.linkerd.io/failure-accrual: consecutive}
spec:
  clusterIPs: [10.96.0.2]
  ports: [{name: http, port: 80, appProtocol: http}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: producer}
spec:
  parentRefs: [{group: "", kind: Service, name: web, sectionName: http}]
  rules:
  - matches: [{path: {value: /a}}]
    timeouts: {request: 0s}
    backendRefs: [{name: web, port: 80, weight: 9}, {name: gone, port: 80}, {name: web, port: 80, weight: 0}]
  - matches: [{path: {type: Exact, value: /a}}]
    backendRefs: [{name: web, port: 80, weight: 0}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {namespace: elsewhere, name: unrelated}
spec:
  parentRefs: [{group: "", kind: Service, namespace: shop, name: web}]
  rules: [{}]
---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {namespace: front, name: consumer, annotations: {retry.linkerd.io/limit: "0"}}
spec:
  parentRefs: [{group: core, kind: Service, namespace: shop, name: web}]

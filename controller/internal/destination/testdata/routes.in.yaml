# Routes on Servers, with a rate limit. The kubelet's probe keeps a route of its own.
- inbound web:8080
- inbound web:8081
---
kind: Pod
metadata: {name: web, labels: {app: web}, annotations: {linkerd.io/inject: enabled}}
spec:
  containers:
  - name: app
    image: app
    ports: [{name: http, containerPort: 8080}, {name: rpc, containerPort: 8081}, {name: sql, containerPort: 7070}]
    readinessProbe: {httpGet: {path: /ready, port: http}}
status: {podIPs: [{ip: 10.0.0.1}]}
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: http}
spec:
  podSelector: {}
  port: http
  proxyProtocol: HTTP/1
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: books}
spec:
  parentRefs: [{group: policy.linkerd.io, kind: Server, name: http}]
  rules: [{matches: [{method: GET, path: {type: PathPrefix, value: /books}}]}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: readers}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: books}
  requiredAuthenticationRefs: [{kind: ServiceAccount, name: reader}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: HTTPLocalRateLimitPolicy
metadata: {name: http}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: http}
  total: {requestsPerSecond: 100}
  overrides: [{requestsPerSecond: 10, clientRefs: [{kind: ServiceAccount, name: reader}]}]
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: rpc}
spec:
  podSelector: {}
  port: rpc
  proxyProtocol: gRPC
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: vote}
spec:
  parentRefs: [{group: policy.linkerd.io, kind: Server, name: rpc}]
  rules: [{matches: [{method: {service: shop.Voting, method: Vote}}]}]

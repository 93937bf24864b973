# Nothing here may admit a client: the Server's protocol is invalid, one reference leads nowhere, and another leaves the scope.
- inbound web:7070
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
metadata: {name: sql}
spec:
  podSelector: {}
  port: sql
  proxyProtocol: smtp
  accessPolicy: all-unauthenticated
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: missing}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: sql}
  requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: NetworkAuthentication, name: gone}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: outside}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: sql}
  requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: NetworkAuthentication, namespace: ops, name: all}]

# An opaque Server, which clients must hear of, with both kinds of authorization. The one that audits comes last.
- inbound web:7070
- profile 10.0.0.1:7070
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
  podSelector: {matchLabels: {app: web}}
  port: sql
  proxyProtocol: opaque
  accessPolicy: audit
---
apiVersion: policy.linkerd.io/v1beta1
kind: ServerAuthorization
metadata: {name: backup}
spec:
  server: {name: sql}
  client: {networks: [{cidr: 10.1.0.0/16, except: [10.1.1.0/24]}], meshTLS: {serviceAccounts: [{name: backup, namespace: ops}]}}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: shop}
spec:
  targetRef: {kind: Namespace, name: shop}
  requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: shop}, {group: policy.linkerd.io, kind: NetworkAuthentication, name: pods}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: MeshTLSAuthentication
metadata: {name: shop}
spec:
  identityRefs: [{kind: Namespace, name: shop}]
---
apiVersion: policy.linkerd.io/v1alpha1
kind: NetworkAuthentication
metadata: {name: pods}
spec:
  networks: [{cidr: 10.0.0.0/8}]

---
apiVersion: policy.linkerd.io/v1alpha1
kind: MeshTLSAuthentication
metadata:
  labels:
    linkerd.io/generated-for: db-80
  name: db-80
  namespace: shop
spec:
  identityRefs:
  - kind: ServiceAccount
    name: web
    namespace: shop
---
apiVersion: policy.linkerd.io/v1alpha1
kind: NetworkAuthentication
metadata:
  labels:
    linkerd.io/generated-for: db-80
  name: db-80-cluster
  namespace: shop
spec:
  networks:
  - cidr: 10.0.0.0/8
  - cidr: 34.118.224.0/20
  - cidr: 100.64.0.0/10
  - cidr: 172.16.0.0/12
  - cidr: 192.168.0.0/16
  - cidr: fd00::/8
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata:
  labels:
    linkerd.io/generated-for: db-80
  name: db-80
  namespace: shop
spec:
  requiredAuthenticationRefs:
  - group: policy.linkerd.io
    kind: MeshTLSAuthentication
    name: db-80
  - group: policy.linkerd.io
    kind: NetworkAuthentication
    name: db-80-cluster
  targetRef:
    group: policy.linkerd.io
    kind: Server
    name: db-80
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata:
  labels:
    linkerd.io/generated-for: db-80
  name: db-80
  namespace: shop
spec:
  accessPolicy: cluster-authenticated
  podSelector:
    matchLabels:
      linkerd.io/proxy-deployment: db
  port: 80
---
apiVersion: policy.linkerd.io/v1alpha1
kind: MeshTLSAuthentication
metadata:
  labels:
    linkerd.io/generated-for: web-80
  name: web-80
  namespace: shop
spec:
  identityRefs:
  - kind: ServiceAccount
    name: a.b
    namespace: shop
  - kind: ServiceAccount
    name: gateway
    namespace: shop
---
# REVIEW: clients with no proxy called this port, and the metrics do not give their addresses.
# These networks admit every client in them, meshed or not. Narrow them to those clients' addresses,
# or mesh the clients and remove this object and the AuthorizationPolicy of the same name.
# The kubelet is such a client if it probes this port by HTTPS, or by HTTP while the port is opaque.
apiVersion: policy.linkerd.io/v1alpha1
kind: NetworkAuthentication
metadata:
  labels:
    linkerd.io/generated-for: web-80
    linkerd.io/review: unmeshed
  name: web-80-unmeshed
  namespace: shop
spec:
  networks:
  - cidr: 0.0.0.0/0
  - cidr: ::/0
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata:
  labels:
    linkerd.io/generated-for: web-80
  name: web-80
  namespace: shop
spec:
  requiredAuthenticationRefs:
  - group: policy.linkerd.io
    kind: MeshTLSAuthentication
    name: web-80
  targetRef:
    group: policy.linkerd.io
    kind: Server
    name: web-80
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata:
  labels:
    linkerd.io/generated-for: web-80
    linkerd.io/review: unmeshed
  name: web-80-unmeshed
  namespace: shop
spec:
  requiredAuthenticationRefs:
  - group: policy.linkerd.io
    kind: NetworkAuthentication
    name: web-80-unmeshed
  targetRef:
    group: policy.linkerd.io
    kind: Server
    name: web-80
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata:
  labels:
    linkerd.io/generated-for: web-80
  name: web-80
  namespace: shop
spec:
  accessPolicy: audit
  podSelector:
    matchLabels:
      linkerd.io/proxy-deployment: web
  port: 80

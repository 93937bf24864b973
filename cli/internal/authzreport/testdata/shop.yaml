apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    linkerd.io/inject: enabled
    config.linkerd.io/default-inbound-policy: cluster-authenticated
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      containers:
      - {name: app, image: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
spec:
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: app
        image: api
        ports:
        - {name: http, containerPort: 8080}
        - {name: debug, containerPort: 6060}
        readinessProbe:
          httpGet: {path: /healthz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: shop
spec:
  selector: {app: api}
  ports:
  - {name: web, port: 80, targetPort: http}
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata:
  name: api
  namespace: shop
spec:
  podSelector:
    matchLabels: {app: api}
  port: http
---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata:
  name: read-orders
  namespace: shop
spec:
  parentRefs:
  - {group: policy.linkerd.io, kind: Server, name: api}
  rules:
  - matches:
    - method: GET
      path: {value: /orders}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata:
  name: web-reads-orders
  namespace: shop
spec:
  targetRef: {group: policy.linkerd.io, kind: HTTPRoute, name: read-orders}
  requiredAuthenticationRefs:
  - {kind: ServiceAccount, name: web}

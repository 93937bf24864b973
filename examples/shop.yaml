# The application of docs/debugging.md. It has faults on purpose, and its clients call it for as long as they run.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations: {linkerd.io/inject: enabled}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: app, namespace: shop}
data:
  # Every path answers 200, except that about half of the checkouts fail.
  index.cgi: |
    #!/bin/sh
    if [ "$REQUEST_URI" = /checkout/ ] && [ $((RANDOM % 2)) = 0 ]; then
      printf 'Status: 503 Service Unavailable\r\n'
    fi
    printf 'Content-Type: text/plain\r\n\r\n'
---
apiVersion: v1
kind: Service
metadata: {name: catalog, namespace: shop}
spec:
  selector: {app: catalog}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: catalog, namespace: shop}
spec:
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: catalog
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        ports: [{containerPort: 8080}]
        volumeMounts: [{name: app, mountPath: /www/cgi-bin}]
      volumes:
      - {name: app, configMap: {name: app, defaultMode: 0555}}
---
apiVersion: v1
kind: Service
metadata: {name: orders, namespace: shop}
spec:
  selector: {app: orders}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, namespace: shop}
spec:
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: orders
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        ports: [{containerPort: 8080}]
        volumeMounts: [{name: app, mountPath: /www/cgi-bin}]
      volumes:
      - {name: app, configMap: {name: app, defaultMode: 0555}}
---
apiVersion: v1
kind: Service
metadata: {name: cache, namespace: shop}
spec:
  selector: {app: cache}
  ports: [{name: redis, port: 6379, targetPort: 6379}]
---
# The mesh treats Redis's port as opaque.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: cache
        image: busybox:1.37
        command: [nc, -ll, -p, "6379", -e, echo, PONG]
        ports: [{containerPort: 6379}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: busybox:1.37
        command:
        - sh
        - -c
        - |
          while sleep 1; do
            wget -qO- http://catalog/items/
            wget -qO- http://orders/history/
            wget -qO- --post-data item=1 http://orders/checkout/
            timeout 2 nc cache 6379
          done
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reports, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: shop}
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      serviceAccountName: reports
      terminationGracePeriodSeconds: 1
      containers:
      - name: reports
        image: busybox:1.37
        command:
        - sh
        - -c
        - |
          while sleep 1; do
            wget -qO- http://orders/export/
          done
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crawler, namespace: shop}
spec:
  selector:
    matchLabels: {app: crawler}
  template:
    metadata:
      labels: {app: crawler}
      annotations: {linkerd.io/inject: disabled}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: crawler
        image: busybox:1.37
        command:
        - sh
        - -c
        - |
          while sleep 1; do
            for page in 1 2 3 4; do wget -qO- http://catalog/items/ & done; wait
          done
---
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {name: orders.shop.svc.cluster.local, namespace: shop}
spec:
  routes:
  - {name: GET /export, condition: {method: GET, pathRegex: /export/}}
  - {name: GET /history, condition: {method: GET, pathRegex: /history/}}
  - {name: POST /checkout, condition: {method: POST, pathRegex: /checkout/}}
---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: items, namespace: shop}
spec:
  parentRefs: [{group: "", kind: Service, name: catalog, port: 80}]
  rules: [{matches: [{path: {value: /items}}]}]
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: orders-http, namespace: shop}
spec:
  podSelector:
    matchLabels: {app: orders}
  port: 8080
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: orders-from-web, namespace: shop}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: orders-http}
  requiredAuthenticationRefs: [{kind: ServiceAccount, name: web}]
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: catalog-http, namespace: shop}
spec:
  podSelector:
    matchLabels: {app: catalog}
  port: 8080
  accessPolicy: cluster-unauthenticated
---
apiVersion: policy.linkerd.io/v1alpha1
kind: HTTPLocalRateLimitPolicy
metadata: {name: catalog-limit, namespace: shop}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: catalog-http}
  identity: {requestsPerSecond: 2}

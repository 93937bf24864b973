# A ServiceProfile with routes and a split, and one that is not valid.
- profile 10.96.0.2:80
- profile broken.shop.svc.cluster.local:80
---
kind: Service
metadata: {name: web}
spec: {clusterIPs: [10.96.0.2], ports: [{port: 80}]}
---
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {name: web.shop.svc.cluster.local}
spec:
  routes:
  - name: books
    condition: {method: GET, pathRegex: /books|/shelves}
    responseClasses: [{condition: {status: {min: 429}}, isFailure: true}]
    isRetryable: true
    timeout: 300ms
  dstOverrides: [{authority: v1, weight: 900m}, {authority: "v2.other:81", weight: 100m}]
---
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {name: broken.shop.svc.cluster.local}
spec: {routes: [{name: books}]}

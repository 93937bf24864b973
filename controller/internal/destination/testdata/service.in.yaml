# A Service in front of a meshed pod, an unmeshed one and one that is not ready.
- endpoints web.shop.svc.cluster.local:80
- profile 10.96.0.2:80
- outbound 10.96.0.2:80
- outbound 10.96.0.2:81
- profile web-0.web.shop.svc.cluster.local:80
---
kind: Service
metadata: {name: web}
spec: {clusterIPs: [10.96.0.2], ports: [{name: http, port: 80}]}
---
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints:
- {addresses: [10.0.0.1], hostname: web-0, targetRef: {kind: Pod, name: web-0}}
- {addresses: [10.0.0.2], targetRef: {kind: Pod, name: plain}}
- {addresses: [10.0.0.3], conditions: {ready: false}}
---
kind: Pod
metadata:
  name: web-0
  annotations: {linkerd.io/inject: enabled}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: a, controller: true}]
spec: {serviceAccountName: web, containers: [{name: app, image: app}]}
status: {podIPs: [{ip: 10.0.0.1}]}
---
kind: Pod
metadata: {name: plain}
spec: {containers: [{name: app, image: app}]}
status: {podIPs: [{ip: 10.0.0.2}]}

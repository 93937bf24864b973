# A pod with a strict policy, a probe, an opaque port and a skipped one.
- inbound db:8080
- inbound db:7070
- profile 10.0.0.1:7070
- profile 10.0.0.1:9000
- outbound 10.0.0.1:7070
---
kind: Pod
metadata:
  name: db
  annotations:
    linkerd.io/inject: enabled
    config.linkerd.io/default-inbound-policy: all-authenticated
    config.linkerd.io/opaque-ports: sql
    config.linkerd.io/skip-inbound-ports: "9000"
spec:
  containers:
  - name: app
    image: app
    ports: [{name: sql, containerPort: 7070}]
    readinessProbe: {httpGet: {path: "/ready?full=1", port: 8080}}
status: {podIPs: [{ip: 10.0.0.1}]}

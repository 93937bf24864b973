# inbound web:7070
labels:
  group: policy.linkerd.io
  kind: server
  name: sql
protocol:
  opaque: {}

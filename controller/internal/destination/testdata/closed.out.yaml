# inbound web:7070
labels:
  group: policy.linkerd.io
  kind: server
  name: sql
protocol:
  detect:
    httpRoutes:
    - metadata:
        default: default
      rules:
      - matches:
        - path:
            prefix: /
    timeout: 10s

# inbound web:8080
labels:
  group: policy.linkerd.io
  kind: server
  name: http
protocol:
  http1:
    localRateLimit:
      metadata:
        resource:
          group: policy.linkerd.io
          kind: HTTPLocalRateLimitPolicy
          name: http
          namespace: shop
      overrides:
      - clients:
          identities:
          - name: reader.shop.serviceaccount.identity.linkerd.cluster.local
        limit:
          requestsPerSecond: 10
      total:
        requestsPerSecond: 100
    routes:
    - authorizations:
      - authentication:
          unauthenticated: {}
        metadata:
          default: probe
        networks:
        - net:
            ip:
              ipv4: 0
        - net:
            ip:
              ipv6: {}
      metadata:
        default: probe
      rules:
      - matches:
        - method:
            registered: GET
          path:
            exact: /ready
    - authorizations:
      - authentication:
          meshTLS:
            identities:
              identities:
              - name: reader.shop.serviceaccount.identity.linkerd.cluster.local
        metadata:
          resource:
            group: policy.linkerd.io
            kind: authorizationpolicy
            name: readers
            namespace: shop
        networks:
        - net:
            ip:
              ipv4: 0
        - net:
            ip:
              ipv6: {}
      metadata:
        resource:
          group: gateway.networking.k8s.io
          kind: HTTPRoute
          name: books
          namespace: shop
      rules:
      - matches:
        - method:
            registered: GET
          path:
            prefix: /books
---
# inbound web:8081
labels:
  group: policy.linkerd.io
  kind: server
  name: rpc
protocol:
  grpc:
    routes:
    - metadata:
        resource:
          group: gateway.networking.k8s.io
          kind: GRPCRoute
          name: vote
          namespace: shop
      rules:
      - matches:
        - rpc:
            method: Vote
            service: shop.Voting

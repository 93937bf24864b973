# One object of each kind, with every field that all of the kind's versions have. The test fills in VERSION.
apiVersion: policy.linkerd.io/VERSION
kind: Server
metadata: {name: VERSION}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [cart, till]}]
  port: http
  proxyProtocol: HTTP/1
---
apiVersion: policy.linkerd.io/VERSION
kind: ServerAuthorization
metadata: {name: VERSION}
spec:
  server:
    selector: {matchLabels: {team: checkout}}
  client:
    networks: [{cidr: 10.0.0.0/8, except: [10.1.0.0/16]}]
    unauthenticated: false
    meshTLS:
      unauthenticatedTLS: false
      identities: ["*.shop.serviceaccount.identity.linkerd.cluster.local"]
      serviceAccounts: [{name: web, namespace: front}]
---
apiVersion: policy.linkerd.io/VERSION
kind: AuthorizationPolicy
metadata: {name: VERSION}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: cart}
  requiredAuthenticationRefs: [{group: "", kind: ServiceAccount, name: web, namespace: front}]
---
apiVersion: policy.linkerd.io/VERSION
kind: MeshTLSAuthentication
metadata: {name: VERSION}
spec:
  identityRefs: [{group: core, kind: ServiceAccount, name: web, namespace: front}, {kind: Namespace, name: batch}]
---
apiVersion: policy.linkerd.io/VERSION
kind: NetworkAuthentication
metadata: {name: VERSION}
spec:
  networks: [{cidr: 10.0.0.0/8, except: [10.0.0.1]}]
---
apiVersion: policy.linkerd.io/VERSION
kind: HTTPLocalRateLimitPolicy
metadata: {name: VERSION}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: cart}
  total: {requestsPerSecond: 100}
  identity: {requestsPerSecond: 10}
  overrides: [{requestsPerSecond: 50, clientRefs: [{kind: ServiceAccount, name: web, namespace: front}]}]
---
apiVersion: policy.linkerd.io/VERSION
kind: HTTPRoute
metadata: {name: VERSION}
spec:
  parentRefs:
    - {group: policy.linkerd.io, kind: Server, name: cart, namespace: shop}
    - {group: core, kind: Service, name: cart, port: 80, sectionName: http}
  hostnames: ["*.shop.example"]
  rules:
    - matches:
        - path: {type: RegularExpression, value: "/items/[0-9]+"}
          method: PUT
          headers: [{type: Exact, name: x-till, value: "7"}]
          queryParams: [{type: RegularExpression, name: page, value: "[0-9]+"}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier: {add: [{name: a, value: b}], set: [{name: c, value: d}], remove: [e]}
        - type: RequestRedirect
          requestRedirect: {scheme: https, hostname: shop.example, port: 8443, statusCode: 301, path: {type: ReplaceFullPath, replaceFullPath: /new}}
      timeouts: {request: 5s, backendRequest: 1s}
      backendRefs:
        - group: ""
          kind: Service
          name: cart
          namespace: shop
          port: 80
          weight: 3
          filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {remove: [server]}}]
---
apiVersion: policy.linkerd.io/VERSION
kind: EgressNetwork
metadata: {name: VERSION}
spec:
  trafficPolicy: Deny
  networks: [{cidr: 203.0.113.0/24, except: [203.0.113.7]}]

# The policy of docs/authorization.md for examples/hello.yaml. It lets the account "default" make one request of the server.
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: greeting, namespace: hello}
spec:
  parentRefs:
  - {group: policy.linkerd.io, kind: Server, name: server-8080}
  rules:
  - matches:
    - {method: GET, path: {type: Exact, value: /}}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: greeting, namespace: hello}
spec:
  targetRef: {group: policy.linkerd.io, kind: HTTPRoute, name: greeting}
  requiredAuthenticationRefs:
  - {kind: ServiceAccount, name: default}

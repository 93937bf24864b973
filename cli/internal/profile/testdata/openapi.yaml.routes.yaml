# routes have no retry budget, so an operation with x-linkerd-retryable is retried once after every 5xx response
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.default
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
  rules:
  - {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.post-v1-books-new
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
  rules:
  - matches:
    - method: POST
      path:
        type: Exact
        value: "/v1/books/~new"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.get-v1-books-id-json
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
  rules:
  - matches:
    - method: GET
      path:
        type: RegularExpression
        value: "/v1/books/[^/]*\\.json"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.get-v1-books-id
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
  annotations:
    retry.linkerd.io/http: 5xx
    timeout.linkerd.io/request: 250ms
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
  rules:
  - matches:
    - method: GET
      path:
        type: RegularExpression
        value: /v1/books/[^/]*
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.delete-ber
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
  rules:
  - matches:
    - method: DELETE
      path:
        type: Exact
        value: "/%C3%BCber$"
    - method: DELETE
      path:
        type: Exact
        value: "/old/%C3%BCber$"

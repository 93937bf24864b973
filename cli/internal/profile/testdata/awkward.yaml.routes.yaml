# "QUERY /" has no route, so its requests get 404: the Gateway API cannot match that method
# "GET /files/{name}" has the same method and path as "GET /files/{id}", so it shares that route and its settings
# "GET /search?by=year" has the same method and path as "GET /search?by=title", so it shares that route and its settings
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: Exact
        value: /
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.patch-1-many
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
  annotations:
    timeout.linkerd.io/request: 1m30s
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: PATCH
      path:
        type: Exact
        value: /1/many
    - method: PATCH
      path:
        type: Exact
        value: /2/many
    - method: PATCH
      path:
        type: Exact
        value: /3/many
    - method: PATCH
      path:
        type: Exact
        value: /4/many
    - method: PATCH
      path:
        type: Exact
        value: /5/many
    - method: PATCH
      path:
        type: Exact
        value: /6/many
    - method: PATCH
      path:
        type: Exact
        value: /7/many
    - method: PATCH
      path:
        type: Exact
        value: /8/many
  - matches:
    - method: PATCH
      path:
        type: Exact
        value: /9/many
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.post-100
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: POST
      path:
        type: RegularExpression
        value: "/100%"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.put-a-b
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: PUT
      path:
        type: RegularExpression
        value: "/a//b/\\.\\."
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get-a-b-840b7118
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: Exact
        value: /a/b
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.post-a-2-fb
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: POST
      path:
        type: RegularExpression
        value: "/a%2Fb"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get-a-b-3c8680cc
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: Exact
        value: /a-b
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get-files-id
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: RegularExpression
        value: /files/[^/]*
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get-files-path
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: RegularExpression
        value: /files/.*
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.post-say-hi
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: POST
      path:
        type: RegularExpression
        value: "/say/\"hi\":%20"
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.get-search-by-title
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: GET
      path:
        type: Exact
        value: /search
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: books.80.head
  namespace: "123"
  labels:
    profile.linkerd.io/service: books
spec:
  parentRefs:
  - group: ""
    kind: Service
    name: books
    port: 80
  rules:
  - matches:
    - method: HEAD
      path:
        type: Exact
        value: "/%E6%9B%B8"

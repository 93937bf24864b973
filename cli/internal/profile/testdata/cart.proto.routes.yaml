# these routes have clients treat every port of books as gRPC; if it has a port that is not, name the gRPC port with --port
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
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
kind: GRPCRoute
metadata:
  name: books.cart-add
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
    - method:
        service: shop.v1.Cart
        method: Add
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: books.cart-watch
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
    - method:
        service: shop.v1.Cart
        method: Watch
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: books.stock-watch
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
    - method:
        service: shop.v1.Stock
        method: Watch

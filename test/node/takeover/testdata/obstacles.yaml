# There is the Link shop/east
apiVersion: multicluster.linkerd.io/v1alpha3
kind: Link
metadata: {name: east, namespace: shop}
---
# There is the ExternalWorkload shop/vm
apiVersion: workload.linkerd.io/v1beta1
kind: ExternalWorkload
metadata: {name: vm, namespace: shop}
---
# Service shop/web-east stands for one in another cluster
apiVersion: v1
kind: Service
metadata: {name: web-east, namespace: shop, labels: {mirror.linkerd.io/mirrored-service: "true"}}
spec: {ports: [{name: http, port: 80}]}
---
# Pod kube-system/stray is meshed in a namespace that this control plane leaves out
# Pod kube-system/stray has no projected token
# Pod kube-system/stray does not trust the present issuer
# [version] Some pods run the proxy "stable-2.11.0"
apiVersion: v1
kind: Pod
metadata:
  {name: stray, namespace: kube-system, labels: {linkerd.io/control-plane-ns: linkerd}, annotations: {linkerd.io/proxy-version: stable-2.11.0}}
spec: {nodeSelector: {node: none}, containers: [{name: linkerd-proxy, image: proxy}]}
---
# [default-policy] Pod shop/web has the default policy all-unauthenticated now, and would have deny
# [open-probes] Any client would be able to call the probe /grpc.health.v1.Health/Check on port 9090 of Pod shop/web
# [policy] Port 8080 of Pod shop/web requires an identity, and Server shop/web would no longer override that
# [annotations] Pod shop/web: config.linkerd.io/opaque-prots
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {linkerd.io/control-plane-ns: linkerd}
  annotations: {config.linkerd.io/opaque-prots: "1"}
spec:
  nodeSelector: {node: none}
  containers:
  - {name: app, image: app, readinessProbe: {grpc: {port: 9090}}}
  - name: linkerd-proxy
    image: proxy
    env:
    - {name: LINKERD2_PROXY_INBOUND_DEFAULT_POLICY, value: deny}
    - {name: LINKERD2_PROXY_INBOUND_PORTS_REQUIRE_IDENTITY, value: "8080"}
---
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: web, namespace: shop}
spec: {podSelector: {}, port: 8080}
---
# [policy] Server linkerd/admin cannot guard our controllers
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: admin, namespace: linkerd}
spec: {podSelector: {}, port: 9990}
---
# [routes] HTTPRoute shop/web: upstream ignores its sectionName
# [routes] HTTPRoute shop/web: upstream sends everything to a lone backend of weight 0
# [routes] HTTPRoute shop/web: upstream ignores a timeout with several units
# [routes] HTTPRoute shop/web: its Service has paths that upstream ranks by the age
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: web, namespace: shop}
spec:
  parentRefs: [{group: core, kind: Service, name: web-east, sectionName: http}]
  rules:
  - {matches: [{path: {type: Exact, value: /a}}], backendRefs: [{name: web-east, port: 80, weight: 0}]}
  - {matches: [{path: {type: PathPrefix, value: /a}}], timeouts: {request: 1m30s}}
---
# [routes] HTTPRoute default/mine: upstream merges it with the routes of Service shop/web-east
# [routes] HTTPRoute default/mine: upstream looks for a backend with no namespace beside the parent
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: mine, namespace: default}
spec:
  parentRefs: [{group: core, kind: Service, name: web-east, namespace: shop, port: 80}]
  rules: [{backendRefs: [{name: web-east, port: 80}]}]
---
# [routes] ServiceProfile shop/api.example.com is for a name outside the cluster
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {name: api.example.com, namespace: shop}
spec: {routes: [{name: all, condition: {method: GET}}]}
---
# [network-policies] NetworkPolicy shop/to-mesh tells upstream's destination pods from ours
# [network-policies] NetworkPolicy shop/to-mesh names ports of the control plane
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-mesh, namespace: shop}
spec:
  podSelector: {}
  egress:
  - to: [{namespaceSelector: {}, podSelector: {matchLabels: {linkerd.io/control-plane-component: destination}}}]
    ports: [{port: dest-grpc}]

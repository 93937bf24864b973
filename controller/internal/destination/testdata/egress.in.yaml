- outbound 203.0.113.7:443 from shop
- outbound 198.51.100.1:3306 from shop
- outbound 203.0.113.7:3306 from other
- profile 203.0.113.7:5432 from shop
---
apiVersion: policy.linkerd.io/v1alpha1
kind: EgressNetwork
metadata: {name: internet}
spec: {trafficPolicy: Deny}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: EgressNetwork
metadata: {name: partner}
spec: {trafficPolicy: Allow, networks: [{cidr: 198.51.100.0/24}]}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: EgressNetwork
metadata: {namespace: linkerd-egress, name: mistyped}
spec: {trafficPolicy: Allow, network: []}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: api}
spec:
  parentRefs:
  - {group: policy.linkerd.io, kind: EgressNetwork, name: internet, port: 443}
  - {group: policy.linkerd.io, kind: EgressNetwork, name: internet, port: 5432}
  hostnames: ["*.example.com"]
  rules: [{backendRefs: [{group: policy.linkerd.io, kind: EgressNetwork, name: internet}]}]

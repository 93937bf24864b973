apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: links.multicluster.linkerd.io}
spec:
  group: multicluster.linkerd.io
  scope: Namespaced
  names: {kind: Link, plural: links}
  versions: [{name: v1alpha3, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: externalworkloads.workload.linkerd.io}
spec:
  group: workload.linkerd.io
  scope: Namespaced
  names: {kind: ExternalWorkload, plural: externalworkloads}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]

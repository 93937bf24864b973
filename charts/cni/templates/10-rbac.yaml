apiVersion: v1
kind: ServiceAccount
metadata:
  name: linkerd-cni
  namespace: {{ quote .Values.namespace }}
  labels: {{ include "cni.labels" . }}
---
{{- /* The name holds no namespace, because a node has room for one such plugin. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-cni
  labels: {{ include "cni.labels" . }}
  annotations:
    linkerd.io/reasons: |-
      tell whether a starting pod has a proxy, and which ports bypass it
      the plugin looks there for each setting that a pod does not have
rules:
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: linkerd-cni
  labels: {{ include "cni.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: linkerd-cni}
subjects:
- {kind: ServiceAccount, name: linkerd-cni, namespace: {{ quote .Values.namespace }}}

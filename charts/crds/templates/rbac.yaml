# The stock roles cover no custom resource until one is aggregated into them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-serviceprofiles-admin
  labels:
    linkerd.io/stage: shared
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  annotations:
    linkerd.io/version: {{ .Chart.AppVersion | quote }}
    linkerd.io/reasons: let a namespace's owner write its ServiceProfiles
rules:
  - apiGroups: [linkerd.io]
    resources: [serviceprofiles]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-serviceprofiles-view
  labels:
    linkerd.io/stage: shared
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  annotations:
    linkerd.io/version: {{ .Chart.AppVersion | quote }}
    linkerd.io/reasons: let a namespace's viewer read its ServiceProfiles
rules:
  - apiGroups: [linkerd.io]
    resources: [serviceprofiles]
    verbs: [get, list, watch]

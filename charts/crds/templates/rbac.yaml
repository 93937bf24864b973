{{- /* The stock roles cover no custom resource until one is aggregated into them. */}}
{{- range include "crds.kinds" . | fromJsonArray }}
{{- if .installed }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ .short }}-admin
  labels:
    linkerd.io/stage: shared
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  annotations:
    linkerd.io/version: {{ $.Chart.AppVersion | quote }}
    linkerd.io/reasons: let a namespace's owner write its {{ .noun }}
rules:
  - apiGroups: [{{ .name }}]
    resources: {{ toJson .resources }}
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ .short }}-view
  labels:
    linkerd.io/stage: shared
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  annotations:
    linkerd.io/version: {{ $.Chart.AppVersion | quote }}
    linkerd.io/reasons: let a namespace's viewer read its {{ .noun }}
rules:
  - apiGroups: [{{ .name }}]
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
{{- end }}
{{- end }}

{{- /* Takes a dict: root, name, roles (the stock ones that gain the rule), why, group, resources and verbs. */}}
{{- define "crds.aggregated" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ .group.short }}-{{ .name }}
  labels:
    linkerd.io/stage: shared
    {{- range .roles }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
  annotations:
    linkerd.io/version: {{ .root.Chart.AppVersion | quote }}
    linkerd.io/reasons: {{ .why }}
rules:
  - apiGroups: [{{ .group.name }}]
    resources: {{ toJson (.resources | default .group.resources) }}
    verbs: [{{ .verbs }}]
{{- end }}

{{- /* The stock roles cover no custom resource until one is aggregated into them. */}}
{{- range include "crds.kinds" . | fromJsonArray }}
{{- if .installed }}
{{- include "crds.aggregated" (dict "root" $ "group" . "name" "admin" "roles" (list "admin" "edit")
      "why" (print "let a namespace's owner write its " .noun) "verbs" "get, list, watch, create, update, patch, delete, deletecollection") }}
{{- end }}
{{- include "crds.aggregated" (dict "root" $ "group" . "name" "view" "roles" (list "view")
      "why" (print "let a namespace's viewer read its " .noun) "verbs" "get, list, watch") }}
{{- if .status }}
{{- /* An owner can grant destination only what the owner holds. */}}
{{- include "crds.aggregated" (dict "root" $ "group" . "name" "status" "roles" (list "admin") "resources" .statuses
      "why" (print "let a namespace's owner grant linkerd-destination the status of its " .noun) "verbs" "patch") }}
{{- end }}
{{- end }}

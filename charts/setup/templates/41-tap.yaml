{{- define "setup.rules.tap" }}
- why: find the proxies to tap, and name the pods at both ends of a request
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- why: honour a namespace's opt-out from tap
  apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- if include "setup.tapAPIService" . }}
- why: authorise each user of tap
  apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- end }}

{{- $v := .Values }}
{{- if and $v.tap (has $v.scope (list "cluster" "namespaces")) }}
{{- include "setup.grant" (dict "root" . "component" "tap" "rules" (include "setup.rules.tap" .)) }}
{{- end }}
{{- with include "setup.tapAPIService" . }}
{{- $group := trimPrefix "v1alpha1." . }}
{{- include "setup.grant" (dict "root" $ "component" "tap" "name" "tap-front-proxy-reader" "only" "kube-system" "rules" (include "setup.rules.frontProxy" $)) }}
{{- /* These are bound to nobody and join no stock role: each use of tap is the admin's choice. */}}
{{- $resources := list }}
{{- range list (list "requests" "taps" "see each request's path, peers and status")
      (list "headers" "taps/headers" "also see headers, with credentials redacted") (list "credentials" "taps/credentials" "also see the credentials in headers") }}
{{- $resources = append $resources (index . 1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ $v.namespace }}-tap-{{ first . }}
  {{- include "setup.metadata" (list $ (dict "linkerd.io/reasons" (last .))) | nindent 2 }}
rules:
- {apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [watch]}
{{- end }}
{{- include "setup.extension" (list $ . "linkerd-tap") }}
{{- end }}

{{/* The name of tap's APIService, or nothing if there is none. */}}
{{- define "setup.tapAPIService" -}}
{{- if and .Values.tap (eq .Values.scope "cluster") }}v1alpha1.{{ .Values.namespace }}.tap.linkerd.io{{ end }}
{{- end }}

{{/* An APIService. Takes the root, its name and its Service. */}}
{{- define "setup.extension" }}
{{- $v := (first .).Values }}
{{- $name := index . 1 }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ $name }}
  {{- /* Its server comes with the next stage, which Argo CD may hold back until this one is healthy. */}}
  {{- $annotations := include "setup.caSource" (first .) | fromJson | merge (dict "argocd.argoproj.io/ignore-healthcheck" "true") }}
  {{- include "setup.metadata" (list (first .) $annotations) | nindent 2 }}
spec:
  group: {{ trimPrefix "v1alpha1." $name | quote }}
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ quote $v.namespace }}, name: {{ last . }}, port: 443}
  {{- with $v.pki.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

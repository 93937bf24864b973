{{- $v := .Values }}
{{- $helm := eq .Release.Service "Helm" }}
{{- $choices := $helm | ternary (omit $v "pki" "global") $v.choices }}
{{- /* The keys are left out, so the record must say that there were some. */}}
{{- if and $helm $v.pki.issuer.crt (not $v.identity.issuerSource) }}{{ $_ := set $choices "identity" (merge (dict "issuerSource" "own") $v.identity) }}{{ end }}
{{- $record := dict "format" 1 "version" .Chart.AppVersion "choices" $choices }}
{{- if $helm }}{{ $_ := set $record "helm" true }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-config") | nindent 2 }}
data:
  config.json: {{ toPrettyJson $record | quote }}
  {{- with $v.pki.webhookCA.crt }}
  ca.crt: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-mesh") | nindent 2 }}
data:
  mesh.json: {{ include "plane.mesh" . | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-pod-mutations") | nindent 2 }}
{{- with $v.podMutations }}
data:
  {{- range $index, $mutation := . }}
  {{ printf "%03d.yaml" (add1 $index) }}: {{ toPrettyJson $mutation | quote }}
  {{- end }}
{{- end }}
{{- if $v.selfService }}
{{- $ns := .Release.Namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-setup") | nindent 2 }}
data:
  {{- $setup := dict "format" 1 "version" .Chart.AppVersion "choices" dict "namespace" $ns "caMode" $v.webhookCA "scope" "self-service" "dataPlaneNamespaces" (list $ns) }}
  {{- range $key, $on := pick $v "viz" "tap" "cniEnabled" }}{{ if $on }}{{ $_ := set $setup $key true }}{{ end }}{{ end }}
  setup.json: {{ toPrettyJson $setup | quote }}
{{- end }}

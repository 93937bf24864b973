{{- $v := .Values }}
{{- $helm := eq .Release.Service "Helm" }}
{{- $record := dict "format" 1 "version" .Chart.AppVersion "choices" ($helm | ternary (omit $v "namespace" "global") $v.choices) }}
{{- if $helm }}{{ $_ := set $record "helm" true }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: linkerd-cni-config
  namespace: {{ quote $v.namespace }}
  labels: {{ include "cni.labels" . }}
data:
  config.json: {{ toPrettyJson $record | quote }}

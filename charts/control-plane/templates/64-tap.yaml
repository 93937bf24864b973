{{- define "plane.rules.tap" }}
{{- include "plane.rules.peer" true }}
- why: find the proxies to tap, for a mesh in this namespace
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- why: honour this namespace's opt-out from tap
  apiGroups: [""]
  resources: [namespaces]
  resourceNames: [{{ quote .namespace }}]
  verbs: [get]
{{- if .extension }}
- why: mint a serving certificate from the webhook CA
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-webhook-ca]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- $v := .Values }}
{{- if $v.tap }}
{{- $extension := and $v.apiExtension (not $v.selfService) }}
{{- include "plane.account" (dict "root" . "component" "tap" "rules" (include "plane.rules.tap" (dict "extension" $extension "namespace" .Release.Namespace))) }}
{{- /* With no extension it listens only on loopback, and the Service is there for kubectl port-forward. */}}
{{- $listener := dict "portName" "http" "port" 8089 "servicePort" 8089 }}
{{- if $extension }}{{ $listener = dict "portName" "https" "port" (include "plane.webhookPort" (list . "tap") | int) "servicePort" 443 }}{{ end }}
{{- include "plane.workload" (merge $listener (dict "root" . "component" "tap" "resources" $v.resources.tap
      "args" (list (printf "--extension=%t" $extension)) "identityToken" true "restartOn" (list $v.clusterDomain $v.identityTrustDomain | toJson))) }}
{{- end }}

{{- define "plane.rules.api" }}
{{- include "plane.rules.peer" true }}
- why: tell which workloads of a mesh in this namespace are meshed
  apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- if .extension }}
- why: mint a serving certificate from the webhook CA
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-webhook-ca]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- $v := .Values }}
{{- if $v.viz }}
{{- $extension := and $v.apiExtension (not $v.selfService) }}
{{- $workload := dict "root" . "component" "controller-api" "portName" "mtls" "port" 8085 "servicePort" 8085 "resources" $v.resources.controllerAPI }}
{{- if $extension }}
{{- $port := include "plane.webhookPort" (list . "controller-api") | int }}
{{- $_ := set $workload "args" (list (printf "--extension-addr=:%d" $port)) }}
{{- $_ = set $workload "morePorts" (list (dict "name" "https" "port" $port "servicePort" 443)) }}
{{- end }}
{{- range $key, $value := include "plane.queriesPrometheus" . | fromYaml }}{{ $_ := set $workload $key $value }}{{ end }}
{{- include "plane.account" (dict "root" . "component" "controller-api" "rules" (include "plane.rules.api" (dict "extension" $extension))) }}
{{- include "plane.workload" $workload }}
{{- end }}

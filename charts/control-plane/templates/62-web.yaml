{{- /* It listens on loopback. The Service is there for kubectl port-forward. */}}
{{- if .Values.viz }}
{{- include "plane.account" (dict "root" . "component" "web" "rules" (include "plane.rules.peer" false)) }}
{{- include "plane.workload" (dict "root" . "component" "web" "portName" "http" "port" 8084 "servicePort" 8084 "resources" .Values.resources.web
      "replicas" 1 "identityToken" true "restartOn" (list .Values.clusterDomain .Values.identityTrustDomain | toJson)) }}
{{- end }}

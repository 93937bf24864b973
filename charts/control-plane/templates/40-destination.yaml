{{- define "plane.rules.destination" }}
- why: follow the settings, the scope and the trust roots
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-mesh, linkerd-setup, linkerd-identity-trust-roots]
  verbs: [list, watch]
- why: serve a mesh in this namespace
  apiGroups: [""]
  resources: [pods, services]
  verbs: [list, watch]
- why: serve a mesh in this namespace
  apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- range include "control-plane.kinds" . | fromJsonArray }}
- why: serve a mesh in this namespace
  apiGroups: [{{ .name }}]
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- include "plane.account" (dict "root" . "component" "destination" "rules" (include "plane.rules.destination" .)) }}
{{- $settings := list (pick .Values "clusterDomain" "clusterNetworks" "identityTrustDomain" "proxyInit") (pick .Values.proxy "ports" "opaquePorts" "defaultInboundPolicy") }}
{{- if .Values.prometheus.url }}{{ $settings = append $settings .Values.prometheus.scrapeNetworks }}{{ end }}
{{- include "plane.workload" (dict "root" . "component" "destination" "portName" "grpc" "port" 8086 "servicePort" 8086
      "headless" "linkerd-dst-headless" "resources" .Values.resources.destination "restartOn" (toJson $settings) "identityToken" true) }}

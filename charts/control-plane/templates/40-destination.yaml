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
{{- if not .status }}
- why: serve a mesh in this namespace
  apiGroups: [{{ .name }}]
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- end }}
{{- end }}
- why: remember which namespaces have Servers, to keep them closed if policy cannot be read
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-policy-state]
  verbs: [list, watch, update]
{{- end }}

{{- /* An owner can grant these only after the admin's upgrade. They have their own Role so that the rest applies without them. */}}
{{- define "plane.rules.policy" }}
{{- range include "control-plane.kinds" . | fromJsonArray }}
{{- if .status }}
- why: {{ .why }}
  apiGroups: [{{ .name }}]
  resources: {{ toJson .resources }}
  verbs: [list, watch]
- why: say whether {{ .noun }} are in effect
  apiGroups: [{{ .name }}]
  resources: {{ toJson .statuses }}
  verbs: [patch]
{{- end }}
{{- end }}
- why: choose the one replica that writes status
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [linkerd-destination]
  verbs: [get, update]
{{- end }}

{{- /* Destination fills these two in. Their contents are left out, as applying an empty value again would wipe the real one. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-policy-state") | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "plane.metadata" (list . "linkerd-destination") | nindent 2 }}
{{- include "plane.account" (dict "root" . "component" "destination" "rules" (include "plane.rules.destination" .)) }}
{{- include "plane.role" (dict "root" . "component" "destination" "name" "destination-policy" "rules" (include "plane.rules.policy" .)) }}
{{- $settings := list (pick .Values "clusterDomain" "clusterNetworks" "identityTrustDomain" "proxyInit") (pick .Values.proxy "ports" "opaquePorts" "defaultInboundPolicy") }}
{{- if .Values.prometheus.url }}{{ $settings = append $settings .Values.prometheus.scrapeNetworks }}{{ end }}
{{- /* The proxies that upstream Linkerd injected seek policy on port 8090. */}}
{{- include "plane.workload" (dict "root" . "component" "destination" "portName" "grpc" "port" 8086 "servicePort" 8086
      "morePorts" (list (dict "name" "policy" "port" 8090 "servicePort" 8090)) "args" (list "--policy-addr=:8090")
      "headless" "linkerd-dst-headless" "resources" .Values.resources.destination "restartOn" (toJson $settings) "identityToken" true) }}

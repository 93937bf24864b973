{{- define "setup.rules.injector" }}
- why: a namespace can ask for proxies and hold their settings
  apiGroups: [""]
  resources: [namespaces]
  verbs: [get, watch]
- why: tell a workload why its pod got no proxy
  apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "setup.rules.identity" }}
{{- if eq .Values.scope "cluster" }}
- why: verify a proxy's token before certifying it
  apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- else }}
- why: refuse the token of a pod that no longer exists
  apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "setup.rules.destination" }}
- why: tell proxies each peer's identity, ports and policy
  apiGroups: [""]
  resources: [pods, services]
  verbs: [list, watch]
- why: tell proxies where a Service's endpoints are
  apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- if eq .Values.scope "cluster" }}
- why: keep traffic in the client's zone where a Service asks for that
  apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
{{- range include "setup.kinds" . | fromJsonArray }}
- why: {{ .why }}
  apiGroups: [{{ .name }}]
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- if .status }}
- why: say whether {{ .noun }} are in effect
  apiGroups: [{{ .name }}]
  resources: {{ toJson .statuses }}
  verbs: [patch]
{{- end }}
{{- end }}
{{- end }}

{{- if has .Values.scope (list "cluster" "namespaces") }}
{{- include "setup.grant" (dict "root" . "component" "proxy-injector" "rules" (include "setup.rules.injector" .)) }}
{{- include "setup.grant" (dict "root" . "component" "identity" "rules" (include "setup.rules.identity" .)) }}
{{- include "setup.grant" (dict "root" . "component" "destination" "rules" (include "setup.rules.destination" .)) }}
{{- end }}

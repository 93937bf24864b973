{{/*
A component's NetworkPolicy. Takes a dict: root, component, ports (each with name and port) and, if it has one, its admin port.
The API server calls a port named https, and one named http listens on loopback. Any other checks its callers itself, and is open to every pod.
*/}}
{{- define "plane.networkPolicy" }}
{{- $v := .root.Values }}
{{- $settings := $v.networkPolicy | default dict }}
{{- if $settings.enabled }}
{{- $anyPod := list (dict "namespaceSelector" dict) }}
{{- $plane := list (dict "podSelector" (dict "matchExpressions" (list (dict "key" "linkerd.io/control-plane-component" "operator" "Exists")))) }}
{{- $ingress := list }}
{{- range .ports }}
{{- $rule := dict "ports" (list (dict "protocol" "TCP" "port" (int .port))) }}
{{- if eq .name "https" }}
{{- with $settings.webhookClients }}{{ $_ := set $rule "from" . }}{{ end }}
{{- /* A component on the host network calls the others from its node's address, which no pod selector matches. */}}
{{- else if not (and $v.webhookHostNetwork (or $v.viz $v.tap)) }}
{{- $_ := set $rule "from" $anyPod }}
{{- end }}
{{- if ne .name "http" }}{{ $ingress = append $ingress $rule }}{{ end }}
{{- end }}
{{- with .admin }}
{{- $scrapers := $settings.metricsClients | default (or ($v.podMonitor).enabled $v.prometheus.url | empty | ternary list $anyPod) }}
{{- $ingress = append $ingress (dict "from" (concat $plane $scrapers) "ports" (list (dict "protocol" "TCP" "port" (int .)))) }}
{{- end }}
{{- /* OpenShift's DNS pods listen on 5353. */}}
{{- $outside := list }}
{{- range list 53 5353 }}{{ $outside = concat $outside (list (dict "protocol" "UDP" "port" .) (dict "protocol" "TCP" "port" .)) }}{{ end }}
{{- range $settings.apiServerPorts }}{{ $outside = append $outside (dict "protocol" "TCP" "port" (int .)) }}{{ end }}
{{- $egress := list (dict "ports" $outside) }}
{{- /* Metrics components reach proxies in any namespace. A user's own Prometheus or Alertmanager, and a host's ports, may be anywhere. */}}
{{- if has .component (list "proxy-injector" "identity" "destination" "profiles") }}
{{- $egress = append $egress (dict "to" $plane) }}
{{- else if or $v.prometheus.url $v.prometheus.alertmanagers $v.webhookHostNetwork }}
{{- $egress = list dict }}
{{- else }}
{{- $egress = append $egress (dict "to" $anyPod) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "plane.metadata" (list .root (printf "linkerd-%s" .component) .component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {linkerd.io/control-plane-component: {{ .component }}}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress: {{ toJson . }}
  {{- end }}
  egress: {{ toJson $egress }}
{{- end }}
{{- end }}

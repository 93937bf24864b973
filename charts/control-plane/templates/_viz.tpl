{{/* What a component needs to get a mesh certificate and to verify those of its peers. */}}
{{- define "plane.rules.peer" }}
- why: follow the settings{{ if . }}, the scope{{ end }} and the trust roots
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-mesh, {{ if . }}linkerd-setup, {{ end }}linkerd-identity-trust-roots]
  verbs: [list, watch]
{{- end }}

{{/* A third party's image, moved to the chosen registry unless the user named another. Takes the root, the image and its home. */}}
{{- define "plane.vizImage" -}}
{{- $registry := (first .).Values.registry }}
{{- $image := index . 1 }}
{{- and $registry (hasPrefix (last .) $image) | empty | ternary $image (printf "%s/%s" $registry (base $image)) | toJson }}
{{- end }}

{{/* The volumes, mounts and restart key of a component that queries Prometheus. */}}
{{- define "plane.queriesPrometheus" -}}
restartOn: {{ list .Values.clusterDomain .Values.identityTrustDomain (pick .Values.prometheus "url" "scrapeInterval") | toJson | quote }}
identityToken: true
{{- with .Values.prometheus.secret }}
volumes: [{name: prometheus-credentials, secret: {secretName: {{ quote . }}}}]
mounts: [{name: prometheus-credentials, mountPath: /var/run/secrets/prometheus, readOnly: true}]
{{- else }}
volumes: []
{{- end }}
{{- end }}

{{/* The ServiceProfile routes of each component of viz. */}}
{{- define "plane.vizRoutes" -}}
{{- $v := .Values }}
{{- if $v.viz }}
controller-api:
{{- range list "workloadstats" "routestats" "edgestats" "authzstats" "certificatestats" }}
- {name: {{ . }}, isRetryable: true, condition: {method: GET, pathRegex: "/apis/[^/]+/v1alpha1(/namespaces/[^/]+)?/{{ . }}"}}
{{- end }}
web:
- {name: page, isRetryable: true, condition: {method: GET, pathRegex: "/[^/]*"}}
- {name: data, isRetryable: true, condition: {method: GET, pathRegex: "/api/[^/]+"}}
{{- if not $v.prometheus.url }}
prometheus:
{{- range list "query" "query_range" }}
- {name: {{ . }}, condition: {pathRegex: /api/v1/{{ . }}}}
{{- end }}
{{- end }}
{{- if $v.grafana.enabled }}
grafana:
- {name: dashboard, isRetryable: true, condition: {method: GET, pathRegex: "/d/.*"}}
- {name: query, condition: {method: POST, pathRegex: /api/ds/query}}
{{- end }}
{{- end }}
{{- end }}

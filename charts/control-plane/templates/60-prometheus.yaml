{{- define "plane.rules.prometheus" }}
{{- include "plane.rules.peer" true }}
- why: find the controllers to scrape, and the proxies of a mesh in this namespace
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}

{{- /* It listens on loopback, as it holds every namespace's metrics. The gateway writes its configuration, probes it, and lets its clients in. */}}
{{- define "plane.prometheus" -}}
- name: prometheus
  image: {{ include "plane.vizImage" (list . .Values.prometheus.image "quay.io/prometheus/") }}
  args:
  - --config.file=/etc/linkerd/config/prometheus.yml
  - --storage.tsdb.path=/data
  {{- /* Prometheus exits on a fraction, or on units that are out of order. */}}
  {{- $retention := .Values.prometheus.retention }}
  {{- if not (regexMatch `^([0-9]+y)?([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?$` $retention) }}
  {{- $retention = include "plane.seconds" $retention | float64 | printf "%.0fs" }}
  {{- end }}
  - --storage.tsdb.retention.time={{ $retention }}
  - --web.listen-address=127.0.0.1:9090
  - --web.enable-lifecycle
  - --web.cors.origin=^$
  {{- include "plane.containerSettings" (list . .Values.resources.prometheus) | nindent 2 }}
  volumeMounts:
  - {name: config, mountPath: /etc/linkerd/config, readOnly: true}
  - {name: rules, mountPath: /etc/linkerd/rules, readOnly: true}
  - {name: data, mountPath: /data}
{{- end }}

{{- if and .Values.viz (not .Values.prometheus.url) }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-prometheus" "prometheus") | nindent 2 }}
data:
  alerts.yaml: {{ quote $rules }}
{{- include "plane.account" (dict "root" . "component" "prometheus" "rules" (include "plane.rules.prometheus" .)) }}
{{- include "plane.workload" (dict "root" . "component" "prometheus" "subcommand" "prometheus-gateway" "stock" (include "plane.prometheus" .)
      "portName" "mtls" "port" 9091 "servicePort" 9091 "resources" .Values.resources.gateway "replicas" 1 "identityToken" true "restartOn" $rules
      "volumes" (list (dict "name" "config" "emptyDir" dict) (dict "name" "data" "emptyDir" dict) (dict "name" "rules" "configMap" (dict "name" "linkerd-prometheus")))
      "mounts" (list (dict "name" "config" "mountPath" "/etc/linkerd/config"))) }}
{{- end }}

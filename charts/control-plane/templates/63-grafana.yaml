{{- /* It asks for no password, so it listens on loopback. The gateway probes it, and takes its queries to Prometheus. */}}
{{- define "plane.grafana" -}}
- name: grafana
  image: {{ include "plane.vizImage" (list . .Values.grafana.image "docker.io/grafana/") }}
  env:
  {{- range $name, $value := dict "SERVER_HTTP_ADDR" "127.0.0.1" "SERVER_HTTP_PORT" "3000" "LOG_MODE" "console"
        "PATHS_DATA" "/data" "PATHS_LOGS" "/data/logs" "PATHS_PLUGINS" "/data/plugins" "PATHS_PROVISIONING" "/etc/linkerd/provisioning"
        "AUTH_ANONYMOUS_ENABLED" "true" "AUTH_ANONYMOUS_ORG_ROLE" "Viewer" "AUTH_BASIC_ENABLED" "false" "AUTH_DISABLE_LOGIN_FORM" "true"
        "SECURITY_DISABLE_INITIAL_ADMIN_CREATION" "true" "SECURITY_DISABLE_GRAVATAR" "true" "SNAPSHOTS_EXTERNAL_ENABLED" "false"
        "ANALYTICS_REPORTING_ENABLED" "false" "ANALYTICS_CHECK_FOR_UPDATES" "false" "ANALYTICS_CHECK_FOR_PLUGIN_UPDATES" "false"
        "NEWS_NEWS_FEED_ENABLED" "false" "PLUGINS_PREINSTALL_DISABLED" "true"
        "DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH" "/etc/linkerd/dashboards/workloads.json" }}
  - {name: GF_{{ $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- include "plane.containerSettings" (list . .Values.resources.grafana) | nindent 2 }}
  volumeMounts:
  - {name: config, mountPath: /etc/linkerd, readOnly: true}
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
{{- end }}

{{- define "plane.grafanaProvisioning" -}}
datasources:
  apiVersion: 1
  datasources:
  - {name: Prometheus, uid: prometheus, type: prometheus, access: proxy, url: "http://127.0.0.1:9090", isDefault: true, jsonData: {timeInterval: {{ quote .Values.prometheus.scrapeInterval }}}}
dashboards:
  apiVersion: 1
  providers:
  - {name: linkerd, type: file, options: {path: /etc/linkerd/dashboards}}
{{- end }}

{{/* Grafana's JSON for one entry of files/dashboards.yaml. Takes its name and the entry. */}}
{{- define "plane.grafanaDashboard" -}}
{{- $source := dict "type" "prometheus" "uid" "prometheus" }}
{{- $panels := list }}
{{- range $i, $panel := (last .).panels }}
{{- $targets := list }}
{{- range $j, $query := $panel.queries }}
{{- $targets = append $targets (dict "refId" (substr $j (int (add1 $j)) "ABCDEFGH") "expr" $query.expr "legendFormat" $query.legend "datasource" $source) }}
{{- end }}
{{- $panels = append $panels (dict "id" (add1 $i) "type" "timeseries" "title" $panel.title "datasource" $source "targets" $targets
      "gridPos" (dict "w" 12 "h" 8 "x" (mul 12 (mod $i 2)) "y" (mul 8 (div $i 2))) "fieldConfig" (dict "defaults" (dict "unit" $panel.unit) "overrides" list)) }}
{{- end }}
{{- $variables := list }}
{{- range (last .).variables }}
{{- $variables = append $variables (dict "name" .name "type" "query" "query" .query "datasource" $source "refresh" 2 "sort" 1 "multi" true "includeAll" true "allValue" ".+"
      "current" (dict "text" "All" "value" "$__all")) }}
{{- end }}
{{- dict "uid" (printf "linkerd-%s" (first .)) "title" (last .).title "tags" (list "linkerd") "schemaVersion" 39 "editable" false "refresh" "30s"
      "time" (dict "from" "now-30m" "to" "now") "templating" (dict "list" $variables) "panels" $panels | toJson }}
{{- end }}

{{- if and .Values.viz .Values.grafana.enabled }}
{{- $data := dict }}
{{- $items := list }}
{{- range $name, $config := include "plane.grafanaProvisioning" . | fromYaml }}
{{- $_ := set $data (printf "%s.yaml" $name) (toYaml $config) }}
{{- $items = append $items (dict "key" (printf "%s.yaml" $name) "path" (printf "provisioning/%s/linkerd.yaml" $name)) }}
{{- end }}
{{- range $name, $dashboard := .Files.Get "files/dashboards.yaml" | replace "$control_plane" .Release.Namespace | fromYaml }}
{{- $_ := set $data (printf "%s.json" $name) (include "plane.grafanaDashboard" (list $name $dashboard)) }}
{{- $items = append $items (dict "key" (printf "%s.json" $name) "path" (printf "dashboards/%s.json" $name)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-grafana" "grafana") | nindent 2 }}
data: {{ toJson $data }}
{{- $workload := dict "root" . "component" "grafana" "subcommand" "grafana-gateway" "stock" (include "plane.grafana" .)
      "portName" "http" "port" 3000 "servicePort" 3000 "listen" 9090 "resources" .Values.resources.gateway "replicas" 1 }}
{{- range $key, $value := include "plane.queriesPrometheus" . | fromYaml }}{{ $_ := set $workload $key $value }}{{ end }}
{{- $_ := set $workload "restartOn" (print $workload.restartOn (toJson $data)) }}
{{- $_ = set $workload "volumes" (concat $workload.volumes (list (dict "name" "data" "emptyDir" dict) (dict "name" "tmp" "emptyDir" dict)
      (dict "name" "config" "configMap" (dict "name" "linkerd-grafana" "items" $items)))) }}
{{- include "plane.account" (dict "root" . "component" "grafana" "rules" (include "plane.rules.peer" false)) }}
{{- include "plane.workload" $workload }}
{{- end }}

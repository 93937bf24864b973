{{- $v := .Values }}
{{- if ($v.podMonitor).enabled }}
{{- $monitor := $v.podMonitor }}
{{- $ns := .Release.Namespace }}
{{- $text := .Files.Get "files/podmonitors.yaml" | replace "CONTROL_PLANE;" (print $ns ";") | replace "CONTROL_PLANE" (quote $ns)
      | replace "ADMIN_PORT" (int $v.proxy.ports.admin | toString) }}
{{- range splitList "---\n" $text | rest }}
{{- $object := fromYaml . }}
{{- $metadata := include "plane.metadata" (list $ $object.metadata.name) }}
{{- $_ := set $object "metadata" (include "plane.metadataWith" (list $metadata "labels" ($monitor.labels | default dict)) | fromYaml) }}
{{- $namespaces := $monitor.namespaces | default ($v.selfService | ternary (list $ns) list) }}
{{- if and $object.spec.namespaceSelector.any $namespaces }}{{ $_ = set $object.spec "namespaceSelector" (dict "matchNames" $namespaces) }}{{ end }}
{{- /* Prometheus reads no fractions. */}}
{{- range $key, $duration := dict "interval" ($monitor.scrapeInterval | default $v.prometheus.scrapeInterval) "scrapeTimeout" $monitor.scrapeTimeout }}
{{- if $duration }}
{{- $_ = set (first $object.spec.podMetricsEndpoints) $key (include "plane.seconds" $duration | mulf 1000 | int64 | printf "%dms") }}
{{- end }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
{{- end }}

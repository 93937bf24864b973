{{- /*
Under plain Helm, this refuses what the CLI refuses before it renders. Helm renders templates in reverse order of their names,
so this one comes first, and the others see the values as it has rewritten them.
*/}}
{{- if and (eq .Release.Service "Helm") (not .Release.FromRecord) }}
{{- $v := .Values }}
{{- include "plane.checkFormats" (dict "values" $v "formats" (include "plane.formats" . | fromYaml) "prefix" "") }}
{{- include "plane.checkSettings" $v }}
{{- include "plane.checkProxy" $v }}
{{- include "plane.checkTap" $v }}
{{- include "plane.checkTracing" ($v.proxy.tracing | default dict) }}
{{- include "plane.checkKeys" . }}
{{- include "plane.checkCertManager" . }}
{{- range $index, $mutation := $v.podMutations }}{{ include "plane.checkPodMutation" (list (printf "podMutations[%d]" $index) $mutation) }}{{ end }}
{{- end }}
{{- include "plane.checkProduction" .Values }}

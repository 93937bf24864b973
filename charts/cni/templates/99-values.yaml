{{- /*
Under plain Helm, this refuses what the CLI refuses before it renders. Helm renders templates in reverse order of their names,
so this one comes first, and the others see the values as it has rewritten them.
*/}}
{{- if and (eq .Release.Service "Helm") (not .Release.FromRecord) }}
{{- $v := .Values }}
{{- include "cni.checkFormats" (dict "values" $v "formats" (include "cni.formats" . | fromYaml) "prefix" "") }}
{{- if has $v.namespace (list "default" "kube-public") }}
{{- fail (printf "namespace: %q is shared, and whoever can write the CNI stage's namespace is root on every node; give it one of its own" $v.namespace) }}
{{- end }}
{{- if ne (values $v.proxy.ports | uniq | len) (len $v.proxy.ports) }}{{ fail "proxy.ports: two listeners share a port; give each its own" }}{{ end }}
{{- end }}

{{- /*
Under plain Helm, this refuses what the CLI refuses before it renders. Helm renders templates in reverse order of their names,
so this one comes first, and the others see the values as it has rewritten them.
*/}}
{{- if and (eq .Release.Service "Helm") (not .Release.FromRecord) }}
{{- $v := .Values }}
{{- include "setup.checkFormats" (dict "values" $v "formats" (include "setup.formats" . | fromYaml) "prefix" "") }}
{{- if and (hasPrefix "kube-" $v.namespace) (ne $v.scope "self-service") }}
{{- fail (printf "namespace: %q belongs to Kubernetes; give the control plane one of its own" $v.namespace) }}
{{- end }}
{{- if and (ne $v.webhookCA "generated") (or $v.pki.caBundle $v.pki.handOff.crt $v.pki.handOff.key) }}
{{- fail (printf "pki: does not apply with webhookCA %q; drop it, or choose \"generated\"" $v.webhookCA) }}
{{- end }}
{{- with $v.pki.caBundle }}{{ include "setup.checkCertificates" (list "pki.caBundle" .) }}{{ end }}
{{- include "setup.checkKeyPair" (list "pki.handOff" $v.pki.handOff) }}
{{- end }}

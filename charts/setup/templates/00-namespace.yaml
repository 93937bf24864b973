{{- $v := .Values }}
{{- if and (eq $v.scope "namespaces") (not $v.dataPlaneNamespaces) }}
{{- fail "scope is \"namespaces\" but dataPlaneNamespaces is empty; list some, or choose the scope \"lockdown\"" }}
{{- else if and (ne $v.scope "namespaces") $v.dataPlaneNamespaces }}
{{- fail (printf "dataPlaneNamespaces is set but scope is %q; choose the scope \"namespaces\", or unset the list" $v.scope) }}
{{- else if and (eq $v.scope "lockdown") (eq $v.webhookCA "controller") }}
{{- fail "webhookCA \"controller\" needs a ClusterRoleBinding, which lockdown does not grant; choose \"generated\" or \"cert-manager\"" }}
{{- else if and (eq $v.scope "self-service") $v.webhookHostNetwork }}
{{- fail "webhookHostNetwork: a self-service install has no webhook; drop it" }}
{{- else if and (ne $v.scope "self-service") $v.selfServiceGroup }}
{{- fail "selfServiceGroup: has an effect only in the scope \"self-service\"; drop it" }}
{{- else if not (regexMatch `^[[:print:]]{0,253}$` ($v.selfServiceGroup | default "")) }}
{{- fail "selfServiceGroup: use at most 253 printable ASCII characters" }}
{{- end }}
{{- range list "commonLabels" "commonAnnotations" }}{{ include "setup.checkCommon" (list . (get $v . | default dict)) }}{{ end }}
{{- range include "setup.dataPlane" . | fromJsonArray }}
{{- if has . (include "setup.excluded" $ | fromJsonArray) }}
{{- fail (printf "namespace %q is both in scope and excluded (kube-system and cert-manager always are); leave it out of one list" .) }}
{{- end }}
{{- end }}
{{- if and $v.createNamespace (ne $v.scope "self-service") }}
{{- $labels := dict }}
{{- /* Even baseline refuses the host network, and the init container of a meshed pod. */}}
{{- if $v.webhookHostNetwork }}
{{- $_ := set $labels "pod-security.kubernetes.io/enforce" "privileged" }}
{{- else if or $v.cniEnabled (not (has $v.namespace (include "setup.dataPlane" . | fromJsonArray))) }}
{{- $_ := set $labels "pod-security.kubernetes.io/enforce" "restricted" }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $v.namespace }}
  {{- include "setup.metadata" (list . (eq .Release.Service "Helm" | ternary (dict "helm.sh/resource-policy" "keep") dict) $labels) | nindent 2 }}
{{- end }}

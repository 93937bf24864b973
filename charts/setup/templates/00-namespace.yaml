{{- $v := .Values }}
{{- if and (eq $v.scope "namespaces") (not $v.dataPlaneNamespaces) }}
{{- fail "scope is \"namespaces\" but dataPlaneNamespaces is empty; list some, or choose the scope \"lockdown\"" }}
{{- else if and (ne $v.scope "namespaces") $v.dataPlaneNamespaces }}
{{- fail (printf "dataPlaneNamespaces is set but scope is %q; choose the scope \"namespaces\", or unset the list" $v.scope) }}
{{- else if and (eq $v.scope "lockdown") (eq $v.webhookCA "controller") }}
{{- fail "webhookCA \"controller\" needs a ClusterRoleBinding, which lockdown does not grant; choose \"generated\" or \"cert-manager\"" }}
{{- end }}
{{- range include "setup.dataPlane" . | fromJsonArray }}
{{- if has . (include "setup.excluded" $ | fromJsonArray) }}
{{- fail (printf "namespace %q is both in scope and excluded (kube-system and cert-manager always are); leave it out of one list" .) }}
{{- end }}
{{- end }}
{{- if and $v.createNamespace (ne $v.scope "self-service") }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $v.namespace }}
  labels:
    linkerd.io/control-plane-ns: {{ quote $v.namespace }}
    linkerd.io/stage: setup
    {{- /* Even baseline refuses the init container of a meshed pod. */}}
    {{- if or $v.cniEnabled (not (has $v.namespace (include "setup.dataPlane" . | fromJsonArray))) }}
    pod-security.kubernetes.io/enforce: restricted
    {{- end }}
  {{- if eq .Release.Service "Helm" }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
{{- end }}

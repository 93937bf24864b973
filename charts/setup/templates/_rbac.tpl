{{/*
A ClusterRole and its bindings. Takes a dict: root, component, rules (each with a "why"), and optionally
a name, clusterWide for a role that is bound to the whole cluster in every scope, and only for one that is bound in that namespace alone.
The control plane's own namespace gets no binding here: the control-plane stage has Roles for it.
*/}}
{{- define "setup.grant" }}
{{- $v := .root.Values }}
{{- $name := printf "linkerd-%s-%s" $v.namespace (.name | default .component) }}
{{- $rules := .rules | fromYamlArray }}
{{- $reasons := list }}
{{- range $rules }}{{ $reasons = append $reasons .why }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "setup.metadata" (list .root (dict "linkerd.io/account" (print "linkerd-" .component) "linkerd.io/reasons" (join "\n" $reasons))) | nindent 2 }}
rules:
{{- range $rules }}
- {{ omit . "why" | toJson }}
{{- end }}
{{- if $v.createRBAC }}
{{- $namespaces := list "" }}
{{- if .only }}
{{- $namespaces = list .only }}
{{- else if not (or .clusterWide (eq $v.scope "cluster")) }}
{{- $namespaces = without (include "setup.dataPlane" .root | fromJsonArray) $v.namespace }}
{{- end }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $name }}
  {{- if . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "setup.metadata" (list $.root) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: linkerd-{{ $.component }}, namespace: {{ quote $v.namespace }}}
{{- end }}
{{- end }}
{{- end }}

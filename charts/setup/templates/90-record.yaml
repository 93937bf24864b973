{{- /*
The order makes an interrupted apply safe: a new CA is trusted by the webhooks before it is handed off,
and handed off before the record calls it current.
*/}}
{{- $v := .Values }}
{{- $record := include "setup.record" . }}
{{- if eq $v.scope "self-service" }}
{{- $public := dict "linkerd.io/control-plane-ns" "kube-public" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: linkerd-setup
  namespace: kube-public
  {{- include "setup.metadata" (list . (dict "linkerd.io/reasons" "let any namespace's owner learn that they may install") $public) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [linkerd-setup], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: linkerd-setup
  namespace: kube-public
  {{- include "setup.metadata" (list . dict $public) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: linkerd-setup}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ $v.selfServiceGroup | default "system:authenticated" | toJson }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: linkerd-setup
  namespace: kube-public
  {{- include "setup.metadata" (list . dict $public) | nindent 2 }}
data:
  setup.json: {{ quote $record }}
{{- else }}
{{- if eq $v.webhookCA "generated" }}
{{- if and (eq .Release.Service "Helm") (not .Release.FromRecord) (not (and $v.pki.caBundle $v.pki.handOff.key)) }}
{{- fail "webhookCA \"generated\" needs pki.caBundle and pki.handOff; set them, or choose \"controller\" or \"cert-manager\"" }}
{{- end }}
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  name: linkerd-setup-ca
  namespace: {{ quote $v.namespace }}
  {{- include "setup.metadata" (list .) | nindent 2 }}
{{- if $v.pki.handOff.key }}
data:
  tls.crt: {{ b64enc $v.pki.handOff.crt }}
  tls.key: {{ b64enc $v.pki.handOff.key }}
{{- end }}
{{- end }}
---
{{- /* It grants nothing. It is here because the namespace's owner cannot edit it, and nobody deletes it in an emergency. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ $v.namespace }}-setup
  {{- include "setup.metadata" (list . (dict "linkerd.io/setup" $record)) | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: linkerd-setup
  namespace: {{ quote $v.namespace }}
  {{- include "setup.metadata" (list .) | nindent 2 }}
data:
  setup.json: {{ quote $record }}
{{- end }}

{{- /* What the cluster fills in is left out, never rendered empty: applying an empty value again would wipe the real one. */}}
{{- $v := .Values }}
{{- $issuerMode := include "plane.issuerMode" . }}
{{- if and (eq .Release.Service "Helm") (not .Release.FromRecord) }}
{{- if and (eq $v.webhookCA "generated") (not $v.selfService) (not $v.pki.webhookCA.key) }}
{{- fail "webhookCA \"generated\" needs pki.webhookCA, the CA of the setup stage; set it, or use the CLI" }}
{{- else if and (eq $issuerMode "provided") (not (and $v.pki.issuer.key (or $v.pki.trustAnchors $v.identity.externalCA))) }}
{{- fail "a provided issuer needs pki.issuer and pki.trustAnchors; set them, or set identity.externalIssuer" }}
{{- end }}
{{- end }}
{{- if not $v.identity.externalCA }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "plane.metadata" (list . "linkerd-identity-trust-roots") | nindent 2 }}
{{- with $v.pki.trustAnchors | default $v.identity.trustAnchorsPEM }}
data:
  ca-bundle.crt: {{ quote . }}
{{- end }}
{{- end }}
{{- if ne $issuerMode "external" }}
---
apiVersion: v1
kind: Secret
{{- /* Opaque by default. The type cannot change, so naming it would stop this taking over an external issuer's Secret. */}}
metadata:
  {{- include "plane.metadata" (list . "linkerd-identity-issuer") | nindent 2 }}
{{- if $v.pki.issuer.key }}
data:
  {{- range $key, $pem := dict "ca.crt" $v.pki.trustAnchors "tls.crt" $v.pki.issuer.crt "tls.key" $v.pki.issuer.key "next.crt" $v.pki.nextIssuer.crt "next.key" $v.pki.nextIssuer.key }}
  {{- if $pem }}
  {{ $key }}: {{ b64enc $pem }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
{{- if not (or $v.selfService (eq $v.webhookCA "cert-manager")) }}
---
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  {{- include "plane.metadata" (list . "linkerd-webhook-ca") | nindent 2 }}
{{- if $v.pki.webhookCA.key }}
data:
  tls.crt: {{ b64enc $v.pki.webhookCA.crt }}
  tls.key: {{ b64enc $v.pki.webhookCA.key }}
{{- end }}
{{- end }}

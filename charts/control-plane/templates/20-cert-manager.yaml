{{/* A CA that keeps its key when it is renewed, so that old and new certificates trust each other. Takes the root, a name, its Issuer and a lifetime. */}}
{{- define "plane.certificate" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "plane.metadata" (slice . 0 2) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ index . 1 }}
  secretName: {{ index . 1 }}
  secretTemplate:
    labels: {linkerd.io/control-plane-ns: {{ quote (first .).Release.Namespace }}, linkerd.io/stage: control-plane}
  duration: {{ index . 3 }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ index . 2 }}}
{{- end }}

{{- if and (eq .Values.webhookCA "cert-manager") (not .Values.selfService) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plane.metadata" (list . "linkerd-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- include "plane.certificate" (list . "linkerd-webhook-ca" "linkerd-self-signed" .Values.webhook.caLifetime) }}
{{- if and (eq (include "plane.issuerMode" .) "external") (not .Values.identity.externalIssuer) }}
{{- include "plane.certificate" (list . "linkerd-trust-anchor" "linkerd-self-signed" "87672h") }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plane.metadata" (list . "linkerd-trust-anchor") | nindent 2 }}
spec:
  ca: {secretName: linkerd-trust-anchor}
{{- include "plane.certificate" (list . "linkerd-identity-issuer" "linkerd-trust-anchor" "8760h") }}
{{- end }}
{{- end }}

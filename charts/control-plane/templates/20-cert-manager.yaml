{{/* The user's issuerRef as JSON, or nothing if they named none. Takes the root and a key of certManager. */}}
{{- define "plane.ownIssuer" }}
{{- $ref := get ((first .).Values.certManager | default dict) (last .) | default dict }}
{{- if $ref.name }}{{ dict "name" $ref.name "kind" ($ref.kind | default "Issuer") "group" ($ref.group | default "cert-manager.io") | toJson }}{{ end }}
{{- end }}

{{/* Not empty if cert-manager makes the trust anchor. */}}
{{- define "plane.selfSignedAnchor" }}
{{- if and (eq (include "plane.issuerMode" .) "external") (not .Values.identity.externalIssuer) (not (include "plane.ownIssuer" (list . "identityIssuerRef"))) }}true{{ end }}
{{- end }}

{{/* The rules of the CLI for these values. Takes the root. */}}
{{- define "plane.checkCertManager" }}
{{- $v := .Values }}
{{- range $key, $ref := $v.certManager }}
{{- $kind := $ref.kind | default "Issuer" }}
{{- $builtIn := eq ($ref.group | default "cert-manager.io") "cert-manager.io" }}
{{- include "plane.refuse" (dict
      (printf "certManager.%s: has a kind or a group, and needs a name" $key) (and (not $ref.name) (or (ne $kind "Issuer") (not $builtIn)))
      (printf "certManager.%s.kind: use Issuer or ClusterIssuer, or give the group of that kind" $key) (and $builtIn (not (has $kind (list "Issuer" "ClusterIssuer"))))) }}
{{- end }}
{{- $makesWebhookCA := and (eq $v.webhookCA "cert-manager") (not $v.selfService) }}
{{- $meshIssuer := include "plane.ownIssuer" (list . "identityIssuerRef") }}
{{- /* Helm cannot read a certificate's subject, but its DER holds the name as plain text. */}}
{{- $roots := $v.pki.trustAnchors | default $v.identity.trustAnchorsPEM | default "" }}
{{- $hasAnchor := false }}
{{- range regexSplit `-----[A-Z ]+-----` $roots -1 }}{{ if nospace . | b64dec | contains "linkerd-trust-anchor" }}{{ $hasAnchor = true }}{{ end }}{{ end }}
{{- include "plane.refuse" (dict
      "certManager.webhookIssuerRef: needs a webhook in the CA mode cert-manager" (and (include "plane.ownIssuer" (list . "webhookIssuerRef")) (not $makesWebhookCA))
      "certManager.identityIssuerRef and identity.externalIssuer exclude each other; drop one" (and $meshIssuer $v.identity.externalIssuer)
      "certManager.identityIssuerRef and pki.issuer exclude each other; drop one" (and $meshIssuer (or $v.pki.issuer.crt $v.pki.issuer.key))
      "webhook.caLifetime: cert-manager needs 1h or more" (and $makesWebhookCA (lt (include "plane.seconds" $v.webhook.caLifetime | float64) 3600.0))
      "the trust anchors lack linkerd-trust-anchor, the root that cert-manager makes; name an issuer below your own root in certManager.identityIssuerRef"
        (and $roots (include "plane.selfSignedAnchor" .) (not $hasAnchor))) }}
{{- end }}

{{/* A CA that keeps its key when it is renewed, so that old and new certificates trust each other. Takes the root, a name, its issuerRef and a lifetime. */}}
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
  issuerRef: {{ index . 2 }}
{{- end }}

{{- $selfSigned := "{kind: Issuer, name: linkerd-self-signed}" }}
{{- $makesWebhookCA := and (eq .Values.webhookCA "cert-manager") (not .Values.selfService) }}
{{- $makesAnchor := include "plane.selfSignedAnchor" . }}
{{- $webhookIssuer := include "plane.ownIssuer" (list . "webhookIssuerRef") }}
{{- $meshIssuer := include "plane.ownIssuer" (list . "identityIssuerRef") }}
{{- if or $makesAnchor (and $makesWebhookCA (not $webhookIssuer)) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plane.metadata" (list . "linkerd-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- if $makesWebhookCA }}
{{- include "plane.certificate" (list . "linkerd-webhook-ca" ($webhookIssuer | default $selfSigned) .Values.webhook.caLifetime) }}
{{- if $webhookIssuer }}
  {{- /* The injector holds this key. Below the user's root it could otherwise sign for the mesh, and for all else that trusts that root. */}}
  nameConstraints:
    critical: true
    permitted:
      dnsDomains: [{{ .Release.Namespace }}.svc, {{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}]
{{- end }}
{{- end }}
{{- if $makesAnchor }}
{{- include "plane.certificate" (list . "linkerd-trust-anchor" $selfSigned "87672h") }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plane.metadata" (list . "linkerd-trust-anchor") | nindent 2 }}
spec:
  ca: {secretName: linkerd-trust-anchor}
{{- end }}
{{- if or $makesAnchor $meshIssuer }}
{{- include "plane.certificate" (list . "linkerd-identity-issuer" ($meshIssuer | default "{kind: Issuer, name: linkerd-trust-anchor}") "8760h") }}
{{- end }}

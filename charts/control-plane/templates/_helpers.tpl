{{/* Takes the root, a name and optionally a component. */}}
{{- define "plane.metadata" -}}
{{- $root := first . }}
{{- $labels := dict "linkerd.io/control-plane-ns" $root.Release.Namespace "linkerd.io/stage" "control-plane" }}
{{- range slice . 2 }}{{ $_ := set $labels "linkerd.io/control-plane-component" . }}{{ end -}}
name: {{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{ merge $labels ($root.Values.commonLabels | default dict) | toJson }}
{{- with $root.Values.commonAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Adds to an object's metadata. Takes the output of plane.metadata, "labels" or "annotations", and a dict. */}}
{{- define "plane.metadataWith" -}}
{{- mergeOverwrite (first . | fromYaml) (dict (index . 1) (last .)) | toYaml }}
{{- end }}

{{/* A stock image's name under the chosen registry. Takes the root and the name. */}}
{{- define "plane.stockImage" -}}
{{- $registry := (first .).Values.registry }}
{{- if and $registry (hasPrefix "cr.l5d.io/linkerd/" (last .)) }}{{ $registry }}/{{ base (last .) }}{{ else }}{{ last . }}{{ end }}
{{- end }}

{{- define "plane.controllerImage" -}}
{{- $image := .Values.controller.image | default (printf "%s/controller" (.Values.registry | default "localhost/linkerd")) }}
{{- $image }}{{ if not (contains ":" (base $image)) }}:{{ replace "+" "_" .Chart.AppVersion }}{{ end }}
{{- end }}

{{/* How many replicas the injector, identity and destination each have. */}}
{{- define "plane.replicas" -}}
{{ int .Values.controller.replicas | default (.Values.highAvailability | ternary 3 1) }}
{{- end }}

{{/* Who makes the issuer: provided, controller or external. */}}
{{- define "plane.issuerMode" -}}
{{- $v := .Values }}
{{- if or $v.identity.externalIssuer (include "plane.ownIssuer" (list . "identityIssuerRef")) }}external
{{- else if or $v.pki.issuer.crt $v.identity.issuerSource (eq $v.webhookCA "generated") }}provided
{{- else if or $v.selfService (eq $v.webhookCA "controller") }}controller
{{- else }}external{{ end }}
{{- end }}

{{/* Not empty if linkerd-identity writes the trust roots. */}}
{{- define "plane.publishesAnchors" -}}
{{- if not (or (eq (include "plane.issuerMode" .) "provided") .Values.identity.externalCA .Values.identity.trustAnchorsPEM) }}true{{ end }}
{{- end }}

{{/* The settings that the controllers read. */}}
{{- define "plane.mesh" -}}
{{- $v := .Values }}
{{- $mesh := pick $v "clusterDomain" "clusterNetworks" "cniEnabled" "imagePullPolicy" "proxyInit" "ignorePods" }}
{{- $_ := set $mesh "identityTrustDomain" ($v.identityTrustDomain | default $v.clusterDomain) }}
{{- $_ = set $mesh "webhook" (omit $v.webhook "port") }}
{{- range list "proxy" "debugContainer" }}
{{- $section := omit (get $v .) "image" }}
{{- $image := (get $v .).image }}
{{- $_ = set $section "image" (dict "name" (include "plane.stockImage" (list $ $image.name)) "version" $image.version) }}
{{- $_ = set $mesh . $section }}
{{- end }}
{{- $identity := omit $v.identity "trustAnchorsPEM" "issuerSource" }}
{{- $_ = set $identity "issuer" (include "plane.issuerMode" .) }}
{{- $_ = set $identity "publishTrustAnchors" (include "plane.publishesAnchors" . | empty | not) }}
{{- $_ = set $mesh "identity" $identity }}
{{- if gt (include "plane.replicas" . | int) 1 }}{{ $_ = set $mesh "failover" true }}{{ end }}
{{- if $v.viz }}{{ $_ = set $mesh "prometheus" (pick $v.prometheus "url" "scrapeInterval" "scrapeNetworks" "alertmanagers" "clients") }}{{ end }}
{{- if $v.tap }}{{ $_ = merge $mesh (pick $v "tap" "tapServer") }}{{ end }}
{{- toPrettyJson $mesh }}
{{- end }}

{{/* A ServiceAccount with its Role. Takes a dict: root, component, and rules, each with a "why". */}}
{{- define "plane.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plane.metadata" (list .root (printf "linkerd-%s" .component) .component) | nindent 2 }}
{{- include "plane.role" . }}
{{- end }}

{{/* A Role that is bound to a component's account. Takes what plane.account does, and optionally a name. */}}
{{- define "plane.role" }}
{{- $name := printf "linkerd-%s" (.name | default .component) }}
{{- $metadata := include "plane.metadata" (list .root $name .component) }}
{{- $rules := .rules | fromYamlArray }}
{{- $reasons := list }}
{{- range $rules }}{{ $reasons = append $reasons .why }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "plane.metadataWith" (list $metadata "annotations" (dict "linkerd.io/reasons" (join "\n" $reasons))) | nindent 2 }}
rules:
{{- range $rules }}
- {{ omit . "why" | toJson }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: linkerd-{{ .component }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{- define "setup.labels" -}}
{{ merge (dict "linkerd.io/control-plane-ns" .Values.namespace "linkerd.io/stage" "setup") (.Values.commonLabels | default dict) | toJson }}
{{- end }}

{{/* An object's labels and annotations. Takes the root, and optionally a dict of its own annotations and one of its own labels. */}}
{{- define "setup.metadata" -}}
{{- $own := concat (rest .) (list dict dict) -}}
labels: {{ include "setup.labels" (first .) | fromJson | merge (index $own 1) | toJson }}
{{- with merge (first $own) ((first .).Values.commonAnnotations | default dict) }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The annotation with which cert-manager fills in an object's caBundle, as JSON. */}}
{{- define "setup.caSource" -}}
{{- eq .Values.webhookCA "cert-manager" | ternary (dict "cert-manager.io/inject-ca-from" (print .Values.namespace "/linkerd-webhook-ca")) dict | toJson }}
{{- end }}

{{- define "setup.excluded" -}}
{{ concat (list "kube-system" "cert-manager") .Values.excludeNamespaces | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "setup.dataPlane" -}}
{{- if eq .Values.scope "lockdown" }}{{ list .Values.namespace | toJson }}
{{- else if eq .Values.scope "namespaces" }}{{ .Values.dataPlaneNamespaces | uniq | sortAlpha | toJson }}
{{- else }}[]{{ end }}
{{- end }}

{{/* Not empty if the admission policy stands behind the webhook. The other modes leave it nothing to refuse. */}}
{{- define "setup.requiresProxy" -}}
{{- with .Values }}{{ if and .highAvailability (not (or .failClosed .optInOnly (eq .scope "self-service"))) }}true{{ end }}{{ end }}
{{- end }}

{{/* The record of the admin's choices. Its format is read by every later release. */}}
{{- define "setup.record" -}}
{{- $v := .Values }}
{{- $helm := eq .Release.Service "Helm" }}
{{- $record := dict "format" 1 "version" .Chart.AppVersion "namespace" $v.namespace "caMode" $v.webhookCA "scope" $v.scope }}
{{- $_ := set $record "choices" ($helm | ternary (omit $v "global" "pki" "namespace") $v.choices) }}
{{- $optional := dict "helm" $helm "caBundle" $v.pki.caBundle "caCross" $v.pki.caCross "failClosed" $v.failClosed
      "proxyRequired" (include "setup.requiresProxy" . | empty | not) "noRBAC" (not $v.createRBAC) "noNamespace" (not $v.createNamespace) "cniEnabled" $v.cniEnabled "viz" $v.viz
      "webhookHostNetwork" $v.webhookHostNetwork
      "tap" $v.tap
      "dataPlaneNamespaces" (include "setup.dataPlane" . | fromJsonArray)
      "excludedNamespaces" (include "setup.excluded" . | fromJsonArray) }}
{{- range $key, $value := $optional }}{{ if $value }}{{ $_ := set $record $key $value }}{{ end }}{{ end }}
{{- toPrettyJson $record }}
{{- end }}

{{/* The metadata of a webhook configuration. Takes the root and a suffix. */}}
{{- define "setup.caConsumer" -}}
{{- $root := first . }}
{{- /* Without this, AKS edits every namespaceSelector, and each later server-side apply conflicts with it. */}}
{{- $annotations := include "setup.caSource" $root | fromJson | merge (dict "admissions.enforcer/disabled" "true") -}}
name: linkerd-{{ $root.Values.namespace }}-{{ last . }}
{{ include "setup.metadata" (list $root $annotations) }}
{{- end }}

{{/* What every webhook entry shares. Takes the root and a path. An empty caBundle would wipe the real one, so it is left out. */}}
{{- define "setup.webhook" -}}
{{- $v := (first .).Values -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ int $v.webhookTimeoutSeconds }}
clientConfig:
  service: {namespace: {{ quote $v.namespace }}, name: linkerd-proxy-injector, port: 443, path: {{ last . }}}
  {{- with $v.pki.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{/* The namespaceSelector expressions of the scope. */}}
{{- define "setup.inScope" -}}
{{- $excluded := include "setup.excluded" . | fromJsonArray }}
{{- if eq .Values.scope "cluster" }}
{{- $excluded = append $excluded .Values.namespace | uniq | sortAlpha }}
{{- else -}}
- {key: kubernetes.io/metadata.name, operator: In, values: {{ include "setup.dataPlane" . }}}
{{- end }}
- {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $excluded }}}
- {key: config.linkerd.io/admission-webhooks, operator: NotIn, values: [disabled]}
{{- end }}

{{/* The name of the metrics API's APIService, or nothing if there is none. */}}
{{- define "setup.apiService" -}}
{{- if and .Values.viz (eq .Values.scope "cluster") }}v1alpha1.{{ .Values.namespace }}.viz.linkerd.io{{ end }}
{{- end }}

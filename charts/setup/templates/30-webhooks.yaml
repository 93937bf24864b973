{{- define "setup.podWebhook" -}}
{{ include "setup.webhook" (list . "/inject") }}
sideEffects: NoneOnDryRun
reinvocationPolicy: IfNeeded
rules:
- {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
{{- end }}

{{/* Takes the root, an API group and its resources. */}}
{{- define "setup.validator" -}}
{{ include "setup.webhook" (list (first .) "/validate") }}
sideEffects: None
rules:
- {apiGroups: [{{ index . 1 | quote }}], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: {{ last . | toJson }}, scope: Namespaced}
objectSelector:
  matchExpressions:
  - {key: linkerd.io/stage, operator: DoesNotExist}
namespaceSelector:
  matchExpressions:
  {{- include "setup.inScope" (first .) | nindent 2 }}
{{- end }}

{{- define "setup.workloadPods" -}}
objectSelector:
  matchExpressions:
  - {key: linkerd.io/control-plane-component, operator: DoesNotExist}
  - {key: linkerd.io/cni-resource, operator: DoesNotExist}
{{- end }}

{{/*
An entry for the pods in scope. Takes a dict: root, name, refuses (whether it fails closed), and optionally conditions by name, and
byLabel for namespaces that ask by their label. No entry refuses a pod on the host network: such a pod never gets a proxy, and may be
the network agent that the injector needs to start. If no other entry sees those pods (alone), a twin that ignores failures takes them.
*/}}
{{- define "setup.podEntry" }}
{{- $hostNetwork := "object.spec.?hostNetwork.orValue(false)" }}
{{- $entries := list (dict "name" .name "policy" "Ignore") }}
{{- if .refuses }}
{{- $entries = list (dict "name" .name "policy" "Fail" "network" (dict "pod-network" (print "!" $hostNetwork))) }}
{{- if .alone }}
{{- $entries = append $entries (dict "name" (print .name "-host-network") "policy" "Ignore" "network" (dict "host-network" (print $hostNetwork " == true"))) }}
{{- end }}
{{- end }}
{{- range $entries }}
- name: {{ .name }}.proxy-injector.linkerd.io
  failurePolicy: {{ .policy }}
  {{- include "setup.podWebhook" $.root | nindent 2 }}
  {{- include "setup.workloadPods" $.root | nindent 2 }}
  namespaceSelector:
    matchExpressions:
    {{- include "setup.inScope" $.root | nindent 4 }}
    {{- if $.byLabel }}
    - {key: linkerd.io/inject, operator: In, values: [enabled, ingress]}
    {{- end }}
  {{- with merge dict (.network | default dict) ($.conditions | default dict) }}
  matchConditions:
  {{- range $name, $expression := . }}
  - {name: {{ $name }}, expression: {{ quote $expression }}}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- if ne .Values.scope "self-service" }}
{{- $choice := "object.metadata.?annotations[?'linkerd.io/inject'].orValue(object.metadata.?labels[?'linkerd.io/inject'].orValue(''))" }}
{{- $noProxy := "!(object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([])).exists(c, c.?name.orValue('') == 'linkerd-proxy')" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "setup.caConsumer" (list . "proxy-injector") | nindent 2 }}
{{- /*
The first entry does the work for every pod, and is called again if a later webhook changes the pod.
The next two see only a pod that asked for a proxy and still has none: they try once more, and refuse it on failure.
*/}}
webhooks:
{{- if not .Values.optInOnly }}
{{- include "setup.podEntry" (dict "root" . "name" "pods" "refuses" .Values.failClosed "alone" true) }}
{{- end }}
{{- if or .Values.optInOnly (not .Values.failClosed) }}
{{- include "setup.podEntry" (dict "root" . "name" "pod-asked" "refuses" true "alone" .Values.optInOnly
      "conditions" (dict "asked" (printf "%s in ['enabled', 'ingress']" $choice) "no-proxy" $noProxy)) }}
{{- include "setup.podEntry" (dict "root" . "name" "namespace-asked" "refuses" true "alone" .Values.optInOnly "byLabel" true
      "conditions" (dict "undecided" (printf "!(%s in ['enabled', 'ingress', 'disabled'])" $choice) "no-proxy" $noProxy)) }}
{{- end }}
{{- /* The owner can create pods nowhere else, so check sends its dry run here. */}}
- name: probe.proxy-injector.linkerd.io
  failurePolicy: Fail
  {{- include "setup.podWebhook" . | nindent 2 }}
  objectSelector:
    matchLabels: {linkerd.io/probe: "true"}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.namespace }}}
  matchConditions:
  - {name: no-proxy, expression: "{{ $noProxy }}"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "setup.caConsumer" (list . "sp-validator") | nindent 2 }}
{{- $parents := "object.?spec.?parentRefs.orValue([])" }}
{{- $meshKind := "p.?kind.orValue('').lowerAscii() in ['server', 'service', 'egressnetwork']" }}
{{- $server := "p.?kind.orValue('').lowerAscii() == 'server' && p.?group.orValue('').lowerAscii() == 'policy.linkerd.io'" }}
{{- $guards := printf "%s.exists(p, %s) && %s.all(p, %s)" $parents $server $parents $meshKind }}
webhooks:
{{- range include "setup.kinds" . | fromJsonArray }}
- name: {{ .short }}.sp-validator.linkerd.io
  failurePolicy: Fail
  {{- include "setup.validator" (list $ .name .resources) | nindent 2 }}
{{- if not .installed }}
  {{- /* A route that an ingress controller may own must not depend on this webhook being up, so the next entry takes it. */}}
  matchConditions:
  - {name: server-parent, expression: {{ quote $guards }}}
- name: other-{{ .short }}.sp-validator.linkerd.io
  failurePolicy: Ignore
  {{- include "setup.validator" (list $ .name .resources) | nindent 2 }}
  matchConditions:
  - {name: mesh-parent, expression: {{ printf "%s.exists(p, %s) && !(%s)" $parents $meshKind $guards | quote }}}
{{- end }}
{{- end }}
{{- /* This entry only warns. */}}
- name: services.sp-validator.linkerd.io
  failurePolicy: Ignore
  {{- include "setup.validator" (list . "" (list "services")) | nindent 2 }}
  matchConditions:
  - {name: annotated, expression: "object.metadata.?annotations.orValue({}).exists(key, key.contains('link'))"}
{{- end }}

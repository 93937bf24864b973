{{- define "setup.podWebhook" -}}
{{ include "setup.webhook" (list . "/inject") }}
sideEffects: NoneOnDryRun
reinvocationPolicy: IfNeeded
rules:
- {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
{{- end }}

{{- define "setup.workloadPods" -}}
objectSelector:
  matchExpressions:
  - {key: linkerd.io/control-plane-component, operator: DoesNotExist}
  - {key: linkerd.io/cni-resource, operator: DoesNotExist}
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
- name: pods.proxy-injector.linkerd.io
  failurePolicy: {{ .Values.failClosed | ternary "Fail" "Ignore" }}
  {{- include "setup.podWebhook" . | nindent 2 }}
  {{- include "setup.workloadPods" . | nindent 2 }}
  namespaceSelector:
    matchExpressions:
    {{- include "setup.inScope" . | nindent 4 }}
{{- end }}
{{- if or .Values.optInOnly (not .Values.failClosed) }}
- name: pod-asked.proxy-injector.linkerd.io
  failurePolicy: Fail
  {{- include "setup.podWebhook" . | nindent 2 }}
  {{- include "setup.workloadPods" . | nindent 2 }}
  namespaceSelector:
    matchExpressions:
    {{- include "setup.inScope" . | nindent 4 }}
  matchConditions:
  - {name: asked, expression: "{{ $choice }} in ['enabled', 'ingress']"}
  - {name: no-proxy, expression: "{{ $noProxy }}"}
- name: namespace-asked.proxy-injector.linkerd.io
  failurePolicy: Fail
  {{- include "setup.podWebhook" . | nindent 2 }}
  {{- include "setup.workloadPods" . | nindent 2 }}
  namespaceSelector:
    matchExpressions:
    {{- include "setup.inScope" . | nindent 4 }}
    - {key: linkerd.io/inject, operator: In, values: [enabled, ingress]}
  matchConditions:
  - {name: undecided, expression: "!({{ $choice }} in ['enabled', 'ingress', 'disabled'])"}
  - {name: no-proxy, expression: "{{ $noProxy }}"}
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
webhooks:
{{- range include "setup.kinds" . | fromJsonArray }}
- name: {{ .short }}.sp-validator.linkerd.io
  failurePolicy: Fail
  {{- include "setup.webhook" (list $ "/validate") | nindent 2 }}
  sideEffects: None
  rules:
  - {apiGroups: [{{ .name }}], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: {{ toJson .resources }}, scope: Namespaced}
  objectSelector:
    matchExpressions:
    - {key: linkerd.io/stage, operator: DoesNotExist}
  namespaceSelector:
    matchExpressions:
    {{- include "setup.inScope" $ | nindent 4 }}
  {{- if not .installed }}
  {{- /* Any other route may be an ingress controller's, which must not depend on this webhook being up. */}}
  matchConditions:
  - name: server-parent
    expression: >-
      object.?spec.?parentRefs.orValue([]).exists(p,
      p.?kind.orValue('').lowerAscii() == 'server' && p.?group.orValue('').lowerAscii() == 'policy.linkerd.io')
  {{- end }}
{{- end }}
{{- end }}

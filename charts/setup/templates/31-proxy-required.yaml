{{- /*
A webhook cannot select on a namespace's annotations, so when its call to one sick replica fails, a pod that asked in that way
would start without a proxy. This policy can read them, and runs after the webhooks. It lets through every pod that the injector
itself might pass over; test/api/inject holds the two to the same list.
*/}}
{{- $v := .Values }}
{{- if include "setup.requiresProxy" . }}
{{- $name := printf "linkerd-%s-proxy-required" $v.namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "setup.metadata" (list .) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    {{- include "setup.workloadPods" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
      {{- include "setup.inScope" . | nindent 6 }}
  variables:
  - name: asked
    expression: >-
      namespaceObject.metadata.?annotations[?'linkerd.io/inject'].orValue('') in ['enabled', 'ingress'] &&
      object.metadata.?annotations[?'linkerd.io/inject'].orValue('') != 'disabled' &&
      object.metadata.?labels[?'linkerd.io/inject'].orValue('') != 'disabled'
  - name: hasSidecar
    expression: >-
      (object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c,
      c.name in ['linkerd-proxy', 'linkerd-init', 'linkerd-network-validator', 'istio-proxy', 'istio-init'] ||
      c.?image.orValue('').matches('(^|/)(linkerd(-io)?/proxy(-init)?|istio(-release)?/proxy(v2|_init)?)($|[:@])'))
  - name: unsupported
    expression: >-
      object.spec.?hostNetwork.orValue(false) ||
      object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() ||
      object.spec.?os.name.orValue('') == 'windows' || object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') == 'windows' ||
      size(object.spec.?serviceAccountName.orValue('')) > 63 ||
      object.spec.?volumes.orValue([]).exists(v,
      v.name in ['linkerd-proxy-init-xtables-lock', 'linkerd-identity-end-entity', 'linkerd-identity-token'])
  validations:
  - expression: "!variables.asked || variables.hasSidecar || variables.unsupported"
    reason: Forbidden
    message: >-
      its namespace asks for a proxy, and no injector added one; try again, and if this lasts run: linkerd check -l {{ $v.namespace }}.
      To start it without a proxy, annotate the pod with linkerd.io/inject=disabled
{{- include "setup.policyBinding" (list . "proxy-required") }}
{{- end }}

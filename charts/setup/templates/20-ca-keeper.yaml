{{- define "setup.rules.keeper" }}
- why: publish the CA bundle; an admission policy refuses every other change
  apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [linkerd-{{ .Values.namespace }}-proxy-injector]
  verbs: [get, list, watch, update]
- why: publish the CA bundle; an admission policy refuses every other change
  apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [linkerd-{{ .Values.namespace }}-sp-validator]
  verbs: [get, list, watch, update]
{{- with list (include "setup.apiService" .) (include "setup.tapAPIService" .) | compact }}
- why: publish the CA bundle; an admission policy refuses every other change
  apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: {{ toJson . }}
  verbs: [get, list, watch, update]
{{- end }}
{{- end }}

{{- define "setup.policyBinding" }}
{{- $name := printf "linkerd-%s-%s" (first .).Values.namespace (last .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "setup.metadata" (list (first .)) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{- if and (eq .Values.webhookCA "controller") (ne .Values.scope "self-service") }}
{{- $ns := .Values.namespace }}
{{- /* The policies come before the grant that they confine. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: linkerd-{{ $ns }}-ca-bundle-only
  {{- include "setup.metadata" (list .) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    {{- /* Also without an APIService, so that no order of changes leaves a grant unconfined. */}}
    - {apiGroups: [apiregistration.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [apiservices]}
  matchConditions:
  - name: control-plane-account
    expression: request.userInfo.username.startsWith('system:serviceaccount:{{ $ns }}:')
  variables:
  - {name: before, expression: "dyn(oldObject).?webhooks.orValue([])"}
  - {name: after, expression: "dyn(object).?webhooks.orValue([])"}
  - {name: specs, expression: "[dyn(oldObject).?spec.orValue({}), dyn(object).?spec.orValue({})]"}
  validations:
  - message: the control plane may change only the caBundle of an APIService
    expression: >-
      variables.specs.all(spec, spec.all(field, field == 'caBundle' || variables.specs[0][?field] == variables.specs[1][?field]))
  - message: the control plane may change only the caBundle of a webhook
    expression: >-
      variables.after.map(w, w.name) == variables.before.map(w, w.name) &&
      variables.after.all(w, variables.before.exists(old, old.name == w.name &&
      old.all(field, field in w) && w.all(field, field == 'clientConfig' || field in old && w[field] == old[field]) &&
      w.clientConfig.?service == old.clientConfig.?service && w.clientConfig.?url == old.clientConfig.?url))
  - message: the control plane may not change the metadata of a webhook configuration
    expression: >-
      ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(field,
      dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
{{- include "setup.policyBinding" (list . "ca-bundle-only") }}
---
{{- /* RBAC cannot confine create by name, and a token Secret would let one component act as another. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: linkerd-{{ $ns }}-own-secret-only
  {{- include "setup.metadata" (list .) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $ns }}}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets, configmaps]}
  matchConditions:
  - name: key-holder
    expression: request.userInfo.username in ['system:serviceaccount:{{ $ns }}:linkerd-proxy-injector', 'system:serviceaccount:{{ $ns }}:linkerd-identity']
  validations:
  - message: a controller may create only its own Opaque Secret
    expression: >-
      request.resource.resource != 'secrets' || dyn(object).type == 'Opaque' && object.metadata.name ==
      (request.userInfo.username.endsWith(':linkerd-identity') ? 'linkerd-identity-issuer' : 'linkerd-webhook-ca')
  - message: a controller may create no ConfigMap but the trust roots
    expression: request.resource.resource != 'configmaps' || object.metadata.name == 'linkerd-identity-trust-roots'
{{- include "setup.policyBinding" (list . "own-secret-only") }}
{{- include "setup.grant" (dict "root" . "component" "proxy-injector" "name" "ca-keeper" "clusterWide" true "rules" (include "setup.rules.keeper" .)) }}
{{- end }}

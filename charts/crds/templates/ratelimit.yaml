{{- define "crds.spec.HTTPLocalRateLimitPolicy" }}
{{- $rate := "requestsPerSecond: {type: integer, format: int64}" }}
{{- $limit := printf "type: object, required: [requestsPerSecond], properties: {%s}" $rate }}
{ {{ include "crds.object" . }}, required: [targetRef], properties: {
  targetRef: {{ include "crds.reference" "A Server in this namespace." }},
  total: {description: The limit for all clients together., {{ $limit }} },
  identity: {description: The limit for each identity. Clients without one count as one client., {{ $limit }} },
  overrides: {description: Limits that take the place of identity for some clients., type: array, items: {
    type: object, required: [requestsPerSecond, clientRefs], properties: { {{ $rate }},
      clientRefs: {type: array, items: {{ include "crds.reference" "A ServiceAccount. Those of one override share its limit." }} } } } } } }
{{- end }}

{{- define "crds.HTTPLocalRateLimitPolicy" }}
name: httplocalratelimitpolicies.policy.linkerd.io
kind: HTTPLocalRateLimitPolicy
description: Limits the requests that each pod of a Server takes. The rest get the status 429.
versions: [v1alpha1]
columns: [[Server, .spec.targetRef.name], [Total RPS, .spec.total.requestsPerSecond], [Identity RPS, .spec.identity.requestsPerSecond]]
status:
  conditions: {{ include "crds.conditions" . }}
  targetRef:
    description: The Server that the conditions are about.
    type: object
    required: [name]
    properties: {group: {type: string, default: policy.linkerd.io}, kind: {type: string, default: Server}, name: {type: string}}
{{- end }}
{{- include "crds.policy" (list . (include "crds.HTTPLocalRateLimitPolicy" .)) }}

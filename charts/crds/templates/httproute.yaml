{{- /* Every version has every field, so that writing a route back in an older one loses nothing. */}}
{{- define "crds.parent" -}}
{ {{ include "crds.object" . }}, required: [name], properties: {
  group: {type: string, default: policy.linkerd.io}, kind: {type: string, default: Gateway}, name: {type: string},
  namespace: {type: string}, sectionName: {type: string}, port: {{ include "crds.port" . }} } }
{{- end }}

{{/* A list of headers or query parameters. Takes true if they are to be matched. */}}
{{- define "crds.pairs" -}}
{type: array, maxItems: 16, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {
  {{ include "crds.object" . }}, required: [name, value], properties: {
    {{- if . }}type: {type: string, enum: [Exact, RegularExpression], default: Exact}, {{ end -}}
    name: {type: string, minLength: 1, maxLength: 256}, value: {type: string, minLength: 1, maxLength: 4096} } } }
{{- end }}

{{/* Takes true for a backend's filters, which can also change a response. */}}
{{- define "crds.filters" -}}
{{- $object := include "crds.object" . }}
{{- $pairs := include "crds.pairs" false }}
{{- $headers := printf "{%s, properties: {add: %s, set: %s, remove: {%s, maxItems: 16}}}" $object $pairs $pairs (include "crds.strings" .) -}}
{description: Changes that are made to each request., type: array, maxItems: 16, items: { {{ $object }}, required: [type], properties: {
  type: {type: string, enum: [RequestHeaderModifier, RequestRedirect{{ if . }}, ResponseHeaderModifier{{ end }}]},
  requestHeaderModifier: {{ $headers }},{{ if . }} responseHeaderModifier: {{ $headers }},{{ end }}
  requestRedirect: { {{ $object }}, properties: {
    scheme: {type: string, enum: [http, https]}, hostname: {type: string}, port: {{ include "crds.port" . }},
    statusCode: {type: integer, enum: [301, 302], default: 302},
    path: {type: object, required: [type], properties: {type: {type: string, enum: [ReplaceFullPath, ReplacePrefixMatch]},
      replaceFullPath: {type: string, maxLength: 1024}, replacePrefixMatch: {type: string, maxLength: 1024} } } } } } } }
{{- end }}

{{- define "crds.spec.HTTPRoute" }}
{{- $object := include "crds.object" . }}
{{- $anyPath := "{type: PathPrefix, value: /}" }}
{ {{ $object }}, properties: {
  parentRefs: {description: "The Servers, Services and EgressNetworks that have this route.", type: array, maxItems: 32, items: {{ include "crds.parent" . }} },
  hostnames: {description: "A request must be for one of these hosts, if there are any.", {{ include "crds.strings" . }}, maxItems: 16},
  rules: {type: array, maxItems: 16, default: [{matches: [{path: {{ $anyPath }} }]}], items: { {{ $object }}, properties: {
    matches: {description: A request must meet every field of one of these., type: array, maxItems: 8, default: [{path: {{ $anyPath }} }],
      items: { {{ $object }}, properties: {
        path: { {{ $object }}, default: {{ $anyPath }}, properties: {
          type: {type: string, enum: [Exact, PathPrefix, RegularExpression], default: PathPrefix},
          value: {type: string, maxLength: 1024, default: /} } },
        method: {type: string, enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS, CONNECT, TRACE]},
        headers: {{ include "crds.pairs" true }},
        queryParams: {{ include "crds.pairs" true }} } } },
    filters: {{ include "crds.filters" false }},
    timeouts: {description: How long the client waits. These have no effect on a Server., type: object, properties: {
      request: {type: string, format: duration}, backendRequest: {type: string, format: duration} } },
    backendRefs: {description: Where the requests go. These have no effect on a Server., type: array, maxItems: 16, items: {type: object, required: [name], properties: {
      group: {type: string, default: ""}, kind: {type: string, default: Service}, name: {type: string},
      namespace: {type: string{{ if has . (list "v1alpha1" "v1beta1") }}, default: default{{ end }} }, port: {{ include "crds.port" . }},
      weight: {type: integer, format: int32, minimum: 0, maximum: 1000000, default: 1},
      filters: {{ include "crds.filters" true }} } } } } } } } }
{{- end }}

{{- define "crds.HTTPRoute" }}
name: httproutes.policy.linkerd.io
kind: HTTPRoute
description: Names some of a Server's requests, so that they can be authorized by themselves, or says where a Service's requests go.
versions: [v1alpha1, v1beta1, v1beta2, v1beta3]
columns: [[Parent, ".spec.parentRefs[0].name"], [Hostnames, .spec.hostnames]]
conditions: .status.parents[*].conditions
status:
  parents:
    description: What each controller says of the route on each parent.
    type: array
    maxItems: 32
    items:
      type: object
      required: [parentRef, controllerName]
      properties:
        parentRef: {{ include "crds.parent" . }}
        controllerName: {type: string}
        conditions: {{ include "crds.conditions" . }}
{{- end }}
{{- include "crds.policy" (list . (include "crds.HTTPRoute" .)) }}

{{/*
The parts that the policy CRDs share. The schemas give types and defaults; package policy judges the values, so that the
webhook, status and check all say the same thing.

The API server drops a field that a schema lacks, and a selector, a network or a match that loses a field takes in more than its
author meant. So those objects keep unknown fields, which make the whole object invalid.
*/}}
{{- define "crds.object" }}type: object, x-kubernetes-preserve-unknown-fields: true{{ end }}
{{- define "crds.strings" }}type: array, items: {type: string}{{ end }}
{{- define "crds.port" }}{type: integer, format: int32, minimum: 1, maximum: 65535}{{ end }}

{{/* Takes a description. */}}
{{- define "crds.selector" -}}
{description: {{ quote . }}, {{ include "crds.object" . }}, properties: {
  matchLabels: {type: object, additionalProperties: {type: string, nullable: true}},
  matchExpressions: {type: array, items: { {{ include "crds.object" . }}, required: [key, operator], properties: {
    key: {type: string}, operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}, values: { {{ include "crds.strings" . }} } } } } } }
{{- end }}

{{/* Takes a description. */}}
{{- define "crds.reference" -}}
{description: {{ quote . }}, {{ include "crds.object" . }}, required: [kind, name], properties: {
  group: {type: string, maxLength: 253}, kind: {type: string, maxLength: 63},
  name: {type: string, maxLength: 253}, namespace: {type: string, maxLength: 253} } }
{{- end }}

{{/* Takes a description. */}}
{{- define "crds.networks" -}}
{description: {{ quote . }}, type: array, items: { {{ include "crds.object" . }}, required: [cidr], properties: {
  cidr: {description: "An IP address, or a range such as 10.0.0.0/8.", type: string},
  except: {description: Smaller ranges that are left out., {{ include "crds.strings" . }} } } } }
{{- end }}

{{- define "crds.conditions" -}}
{description: "Whether the object is in effect, and if not, why.", type: array, items: {type: object, required: [type, status], properties: {
  type: {type: string}, status: {type: string, enum: ["True", "False", Unknown]}, reason: {type: string}, message: {type: string},
  observedGeneration: {type: integer, format: int64}, lastTransitionTime: {type: string, format: date-time} } } }
{{- end }}

{{/*
Not empty if this release should hold a CRD, which it should not if the cluster has another tool's. Takes the root and the name.
The CLI and helm template see nothing through lookup. The CLI makes the same test itself.
*/}}
{{- define "crds.wanted" }}
{{- if (first .).Values.createCRDs }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) }}
{{- if or (not $live) (eq (dig "metadata" "labels" "linkerd.io/stage" "" $live) "shared") }}true{{ end }}
{{- end }}
{{- end }}

{{/*
A CRD of policy.linkerd.io. Takes the root and a YAML text with name, kind, shortNames, description, versions (the last is stored),
deprecated (versions), columns (each a name and a path), and optionally status (its properties) and conditions (their path).
The template "crds.spec.KIND" takes a version and gives the schema of spec.
*/}}
{{- define "crds.policy" }}
{{- $root := first . }}
{{- $crd := last . | fromYaml }}
{{- $stored := last $crd.versions }}
{{- $status := $crd.status | default (dict "conditions" (include "crds.conditions" . | fromYaml)) }}
{{- $accepted := printf "%s[?(@.type==\"Accepted\")].status" ($crd.conditions | default ".status.conditions") }}
{{- $columns := list }}
{{- range append $crd.columns (list "Accepted" $accepted) }}
{{- $columns = append $columns (dict "name" (first .) "jsonPath" (last .) "type" "string") }}
{{- end }}
{{- $columns = append $columns (dict "name" "Age" "jsonPath" ".metadata.creationTimestamp" "type" "date") }}
{{- if include "crds.wanted" (list $root $crd.name) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.name }}
  labels:
    linkerd.io/stage: shared
  annotations:
    linkerd.io/version: {{ $root.Chart.AppVersion | quote }}
    helm.sh/resource-policy: keep
spec:
  group: policy.linkerd.io
  scope: Namespaced
  names:
    kind: {{ $crd.kind }}
    listKind: {{ $crd.kind }}List
    plural: {{ trimSuffix ".policy.linkerd.io" $crd.name }}
    singular: {{ lower $crd.kind }}
    {{- with $crd.shortNames }}
    shortNames: {{ toJson . }}
    {{- end }}
  versions:
    {{- range $crd.versions }}
    - name: {{ . }}
      served: true
      storage: {{ eq . $stored }}
      {{- if has . ($crd.deprecated | default list) }}
      deprecated: true
      deprecationWarning: this version of {{ $crd.kind }} still works, but write policy.linkerd.io/{{ $stored }} in new files
      {{- end }}
      subresources: {status: {}}
      additionalPrinterColumns: {{ toJson $columns }}
      schema:
        openAPIV3Schema:
          description: {{ quote $crd.description }}
          type: object
          required: [spec]
          properties:
            spec: {{ include (print "crds.spec." $crd.kind) . | fromYaml | toJson }}
            status: {type: object, properties: {{ toJson $status }}}
    {{- end }}
{{- end }}
{{- end }}

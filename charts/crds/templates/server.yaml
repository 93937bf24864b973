{{- /* This spec alone drops unknown fields: the selector and the port are required, and a Server that loses its accessPolicy denies. */}}
{{- define "crds.spec.Server" }}
{{- $external := has . (list "v1beta2" "v1beta3") }}
type: object
required: [port{{ if not $external }}, podSelector{{ end }}]
{{- if $external }}
oneOf: [{required: [podSelector]}, {required: [externalWorkloadSelector]}]
{{- end }}
properties:
  podSelector: {{ include "crds.selector" "Which pods of this namespace are guarded. An empty selector takes them all." }}
  {{- if $external }}
  externalWorkloadSelector: {{ include "crds.selector" "This has no effect, as the mesh has no workloads outside Kubernetes." }}
  {{- end }}
  port:
    description: A container port, by number or by name.
    x-kubernetes-int-or-string: true
  proxyProtocol:
    description: What the port speaks, which is HTTP/1, HTTP/2, gRPC, opaque or TLS. With unknown, the proxy finds out.
    type: string
    default: unknown
  {{- if eq . "v1beta3" }}
  accessPolicy:
    description: What becomes of a client that no authorization admits. It is deny, audit, or the name of another default policy.
    type: string
    default: deny
  {{- end }}
{{- end }}

{{- define "crds.Server" }}
name: servers.policy.linkerd.io
kind: Server
shortNames: [srv]
description: Guards one port of some pods, so that only authorized clients may call it.
versions: [v1alpha1, v1beta1, v1beta2, v1beta3]
deprecated: [v1alpha1, v1beta1]
columns: [[Port, .spec.port], [Protocol, .spec.proxyProtocol], [Access Policy, .spec.accessPolicy]]
{{- end }}
{{- include "crds.policy" (list . (include "crds.Server" .)) }}

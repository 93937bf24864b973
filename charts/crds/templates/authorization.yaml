{{- define "crds.spec.AuthorizationPolicy" }}
type: object
x-kubernetes-preserve-unknown-fields: true
required: [targetRef, requiredAuthenticationRefs]
properties:
  targetRef: {{ include "crds.reference" "A Server or a route in this namespace, or this Namespace for all of its Servers." }}
  requiredAuthenticationRefs:
    description: A client must meet every one of these. An empty list admits every client.
    type: array
    items: {{ include "crds.reference" "A ServiceAccount, a MeshTLSAuthentication or a NetworkAuthentication." }}
{{- end }}

{{- define "crds.AuthorizationPolicy" }}
name: authorizationpolicies.policy.linkerd.io
kind: AuthorizationPolicy
shortNames: [authzpolicy]
description: Lets some clients call a Server or a route.
versions: [v1alpha1]
columns: [[Target Kind, .spec.targetRef.kind], [Target, .spec.targetRef.name]]
{{- end }}
{{- include "crds.policy" (list . (include "crds.AuthorizationPolicy" .)) }}

{{- define "crds.spec.ServerAuthorization" }}
{{- $object := include "crds.object" . }}
{ {{ $object }}, required: [server, client], properties: {
  server: {description: "The Servers of this namespace that may be called, by name or by label.", {{ $object }},
    oneOf: [{required: [name]}, {required: [selector]}], properties: {
      name: {type: string},
      selector: {{ include "crds.selector" "An empty selector takes every Server." }} } },
  client: {description: Who may call. Set either unauthenticated or meshTLS., {{ $object }}, properties: {
    networks: {{ include "crds.networks" "Where a client must call from. The default is the cluster's networks." }},
    unauthenticated: {description: Admits clients with or without a proxy., type: boolean},
    meshTLS: {description: Admits clients that call through a proxy., {{ $object }}, properties: {
      unauthenticatedTLS: {description: Admits them even without an identity., type: boolean},
      identities: {description: Mesh identities. The first label may be *., {{ include "crds.strings" . }} },
      serviceAccounts: {description: The default namespace is this object's., type: array, items: { {{ $object }}, required: [name],
        properties: {name: {type: string}, namespace: {type: string} } } } } } } } } }
{{- end }}

{{- define "crds.ServerAuthorization" }}
name: serverauthorizations.policy.linkerd.io
kind: ServerAuthorization
shortNames: [saz, serverauthz, srvauthz]
description: Lets some clients call Servers. An AuthorizationPolicy does the same, and can also name a route.
versions: [v1alpha1, v1beta1]
deprecated: [v1alpha1]
columns: [[Server, .spec.server.name]]
{{- end }}
{{- include "crds.policy" (list . (include "crds.ServerAuthorization" .)) }}

{{- define "crds.spec.MeshTLSAuthentication" }}
type: object
x-kubernetes-preserve-unknown-fields: true
oneOf: [{required: [identities]}, {required: [identityRefs]}]
properties:
  identities:
    description: Each is a whole identity, a suffix after "*.", or "*" for any.
    type: array
    minItems: 1
    items: {type: string}
  identityRefs:
    description: Identities, by the objects that they belong to.
    type: array
    minItems: 1
    items: {{ include "crds.reference" "A ServiceAccount, or a Namespace for all of its ServiceAccounts." }}
{{- end }}

{{- define "crds.MeshTLSAuthentication" }}
name: meshtlsauthentications.policy.linkerd.io
kind: MeshTLSAuthentication
shortNames: [meshtlsauthn]
description: A set of mesh identities for an AuthorizationPolicy to admit.
versions: [v1alpha1]
columns: []
{{- end }}
{{- include "crds.policy" (list . (include "crds.MeshTLSAuthentication" .)) }}

{{- define "crds.spec.NetworkAuthentication" }}
{ {{ include "crds.object" . }}, required: [networks], properties: {
  networks: {{ include "crds.networks" "A client must call from one of these." }} } }
{{- end }}

{{- define "crds.NetworkAuthentication" }}
name: networkauthentications.policy.linkerd.io
kind: NetworkAuthentication
shortNames: [netauthn, networkauthn]
description: A set of client addresses for an AuthorizationPolicy to admit.
versions: [v1alpha1]
columns: []
{{- end }}
{{- include "crds.policy" (list . (include "crds.NetworkAuthentication" .)) }}

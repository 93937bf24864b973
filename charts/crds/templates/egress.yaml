{{- define "crds.spec.EgressNetwork" }}
{ {{ include "crds.object" . }}, required: [trafficPolicy], properties: {
  trafficPolicy: {description: What happens to the traffic that no route matches., type: string, enum: [Allow, Deny]},
  networks: {{ include "crds.networks" "The addresses that it covers. The default is all outside the cluster's networks." }} } }
{{- end }}

{{- define "crds.EgressNetwork" }}
name: egressnetworks.policy.linkerd.io
kind: EgressNetwork
description: Allows or refuses the traffic of this namespace's meshed pods to addresses outside the mesh, and can be the parent of routes.
versions: [v1alpha1]
columns: [[Policy, .spec.trafficPolicy]]
{{- end }}
{{- include "crds.policy" (list . (include "crds.EgressNetwork" .)) }}

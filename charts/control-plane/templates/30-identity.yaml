{{- define "plane.rules.identity" }}
{{- $confined := eq .Values.webhookCA "controller" | and (not .Values.selfService) }}
- why: follow the settings, the scope and the trust roots
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-mesh, linkerd-setup, linkerd-identity-trust-roots]
  verbs: [list, watch]
- why: sign with the issuer, and follow its changes
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-identity-issuer]
  verbs: [list, watch]
- why: refuse the token of a pod that no longer exists
  apiGroups: [""]
  resources: [pods]
  verbs: [get]
{{- if eq (include "plane.issuerMode" .) "controller" }}
- why: create and repair the issuer
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-identity-issuer]
  verbs: [update]
{{- if $confined }}
- why: restore the issuer's Secret; an admission policy refuses any other
  apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}
{{- end }}
{{- if include "plane.publishesAnchors" . }}
- why: publish the issuer's trust anchor
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-identity-trust-roots]
  verbs: [update]
{{- if $confined }}
- why: restore the trust roots; an admission policy refuses any other ConfigMap
  apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
{{- end }}
{{- end }}

{{- include "plane.account" (dict "root" . "component" "identity" "rules" (include "plane.rules.identity" .)) }}
{{- $settings := list .Values.clusterDomain .Values.identityTrustDomain (omit .Values.identity "trustAnchorsPEM" "issuerSource") (include "plane.issuerMode" .) (include "plane.publishesAnchors" .) }}
{{- include "plane.workload" (dict "root" . "component" "identity" "portName" "grpc" "port" 8080 "servicePort" 8080
      "headless" "linkerd-identity-headless" "resources" .Values.resources.identity "restartOn" (toJson $settings)) }}

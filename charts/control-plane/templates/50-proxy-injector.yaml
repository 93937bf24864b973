{{- define "plane.rules.injector" }}
- why: follow the settings, the scope, the trust roots and the PodMutations
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [linkerd-mesh, linkerd-setup, linkerd-identity-trust-roots, linkerd-pod-mutations]
  verbs: [list, watch]
- why: mint a serving certificate from the webhook CA
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-webhook-ca]
  verbs: [list, watch]
- why: serve a mesh in this namespace
  apiGroups: [""]
  resources: [namespaces]
  verbs: [get, watch]
- why: serve a mesh in this namespace
  apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if eq .Values.webhookCA "controller" }}
- why: create, renew and repair the webhook CA
  apiGroups: [""]
  resources: [secrets]
  resourceNames: [linkerd-webhook-ca]
  verbs: [get, update]
- why: restore the CA's Secret; an admission policy refuses any other
  apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}
{{- end }}

{{- if not .Values.selfService }}
{{- include "plane.account" (dict "root" . "component" "proxy-injector" "rules" (include "plane.rules.injector" .)) }}
{{- include "plane.workload" (dict "root" . "component" "proxy-injector" "portName" "https" "port" .Values.webhook.port "servicePort" 443
      "headless" "linkerd-proxy-injector-headless" "resources" .Values.resources.proxyInjector) }}
{{- end }}

{{- define "setup.rules.prometheus" }}
- why: find the proxies to scrape
  apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
{{- end }}

{{- define "setup.rules.api" }}
- why: tell which workloads are meshed and which are not
  apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- if include "setup.apiService" . }}
- why: authorise each caller of the metrics API
  apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "setup.rules.frontProxy" }}
- why: believe only the API server about who is calling
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [list, watch]
{{- end }}

{{- $v := .Values }}
{{- if and $v.viz (has $v.scope (list "cluster" "namespaces")) }}
{{- include "setup.grant" (dict "root" . "component" "prometheus" "rules" (include "setup.rules.prometheus" .)) }}
{{- include "setup.grant" (dict "root" . "component" "controller-api" "rules" (include "setup.rules.api" .)) }}
{{- end }}
{{- with include "setup.apiService" . }}
{{- $group := trimPrefix "v1alpha1." . }}
{{- include "setup.grant" (dict "root" $ "component" "controller-api" "name" "front-proxy-reader" "only" "kube-system" "rules" (include "setup.rules.frontProxy" $)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: linkerd-{{ $v.namespace }}-metrics-view
  {{- include "setup.metadata" (list $ (dict "linkerd.io/reasons" "let whoever can see a namespace's pods see their traffic")
        (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
- {apiGroups: [{{ quote $group }}], resources: [workloadstats, routestats, edgestats, authzstats, certificatestats], verbs: [list]}
{{- include "setup.extension" (list $ . "linkerd-controller-api") }}
{{- end }}

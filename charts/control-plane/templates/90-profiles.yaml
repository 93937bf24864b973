{{- $routes := dict
      "identity" (list "/io.linkerd.proxy.identity.Identity/Certify")
      "destination" (list "/io.linkerd.proxy.destination.Destination/Get" "/io.linkerd.proxy.destination.Destination/GetProfile"
        "/io.linkerd.proxy.outbound.OutboundPolicies/Watch" "/io.linkerd.proxy.inbound.InboundServerPolicies/WatchPort") }}
{{- if not .Values.selfService }}{{ $_ := set $routes "proxy-injector" (list "/inject" "/validate") }}{{ end }}
{{- $read := include "plane.vizRoutes" . | fromYaml }}

{{- $ns := .Release.Namespace }}
{{- $profiles := list }}
{{- $names := list }}
{{- range $component := concat (keys $routes) (keys $read) | sortAlpha }}
{{- $name := printf "linkerd-%s.%s.svc.%s" $component $ns $.Values.clusterDomain }}
{{- $list := get $read $component | default list }}
{{- range get $routes $component | default list }}
{{- $list = append $list (dict "name" (base .) "condition" (dict "method" "POST" "pathRegex" (regexQuoteMeta .))) }}
{{- end }}
{{- $names = append $names $name }}
{{- $profiles = append $profiles (dict "apiVersion" "linkerd.io/v1alpha2" "kind" "ServiceProfile"
      "metadata" (include "plane.metadata" (list $ $name $component) | fromYaml) "spec" (dict "routes" $list)) }}
{{- end }}

{{- if not .Values.profilesByJob }}
{{- range $profiles }}
---
{{ toJson . }}
{{- end }}
{{- else }}
{{- $rule := dict "why" "create the control plane's ServiceProfiles once their CRD is served"
      "apiGroups" (list "linkerd.io") "resources" (list "serviceprofiles") "resourceNames" $names "verbs" (list "create" "patch") }}
{{- include "plane.account" (dict "root" . "component" "profiles" "rules" (list $rule | toJson)) }}
{{- include "plane.networkPolicy" (dict "root" . "component" "profiles" "ports" list) }}
{{- $pod := include "plane.profilesPod" (list . $profiles) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job's template cannot change, so a different one is a different Job. */}}
  {{- include "plane.metadata" (list . (printf "linkerd-profiles-%s" (sha256sum $pod | trunc 10)) "profiles") | nindent 2 }}
spec:
  ttlSecondsAfterFinished: 300
  template:
    {{- $pod | nindent 4 }}
{{- end }}

{{- define "plane.profilesPod" -}}
{{- $root := first . -}}
metadata:
  labels: {linkerd.io/control-plane-ns: {{ quote $root.Release.Namespace }}, linkerd.io/control-plane-component: profiles}
spec:
  serviceAccountName: linkerd-profiles
  restartPolicy: OnFailure
  {{- include "plane.podSettings" $root | nindent 2 }}
  {{- with $root.Values.nodeAffinity | default ($root.Values.controller.affinity).nodeAffinity }}
  affinity: {nodeAffinity: {{ toJson . }}}
  {{- end }}
  containers:
  - name: profiles
    image: {{ include "plane.controllerImage" $root | toJson }}
    args:
    - create-profiles
    {{- range last . }}
    - {{ toJson . | quote }}
    {{- end }}
    {{- include "plane.containerSettings" (list $root $root.Values.resources.identity) | nindent 4 }}
{{- end }}

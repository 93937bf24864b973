{{/*
The port at which the API server calls a component. Takes the root and the component.
On the host network two components may share a node, so each has two ports of its own: this one, and the next as its admin port.
*/}}
{{- define "plane.webhookPort" -}}
{{- $v := (first .).Values }}
{{- $offsets := dict "proxy-injector" 0 "controller-api" 2 "tap" 4 }}
{{- if not (hasKey $offsets (last .)) }}{{ fail (printf "the chart has no host ports for %s" (last .)) }}{{ end }}
{{- add $v.webhook.port ($v.webhookHostNetwork | empty | ternary 0 (get $offsets (last .))) }}
{{- end }}

{{/* The rollout settings of a Deployment. Takes the root, and whether a new replica needs a node that has no old one. */}}
{{- define "plane.rollout" -}}
{{- $v := (first .).Values }}
{{- $given := ($v.deploymentStrategy).rollingUpdate | default dict }}
{{- $surge := $given.maxSurge | default "1" }}
{{- /* If every node has a replica, the rollout can start only by stopping one. */}}
{{- $mustStop := or (last .) (has $surge (list "0" "0%")) -}}
strategy:
  type: RollingUpdate
  rollingUpdate:
    maxSurge: {{ $surge }}
    maxUnavailable: {{ $given.maxUnavailable | default ($mustStop | ternary "1" "0") }}
{{- with int $v.revisionHistoryLimit }}
revisionHistoryLimit: {{ . }}
{{- end }}
{{- end }}

{{/* The spread and the affinity of a component's pods. Takes the root, the component's selector and its number of replicas. */}}
{{- define "plane.placement" }}
{{- $v := (first .).Values }}
{{- $own := dict "matchLabels" (index . 1) }}
{{- $sameRollout := dict "labelSelector" $own "matchLabelKeys" (list "pod-template-hash") }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- $spread := $v.controller.topologySpreadConstraints | default list | deepCopy }}
{{- $affinity := $v.controller.affinity | default dict | deepCopy }}
{{- with $v.nodeAffinity }}{{ $_ := set $affinity "nodeAffinity" . }}{{ end }}
{{- range list $affinity.podAffinity $affinity.podAntiAffinity | compact }}
{{- range get . $required | default list }}{{ if not (hasKey . "labelSelector") }}{{ $_ := set . "labelSelector" $own }}{{ end }}{{ end }}
{{- range get . $preferred | default list }}
{{- if not (hasKey .podAffinityTerm "labelSelector") }}{{ $_ := set .podAffinityTerm "labelSelector" $own }}{{ end }}
{{- end }}
{{- end }}
{{- range $spread }}{{ if not (hasKey . "labelSelector") }}{{ $_ := set . "labelSelector" $own }}{{ end }}{{ end }}
{{- if gt (last .) 1 }}
{{- /* The constraint is soft, so that a rollout has room on a cluster with no spare node. */}}
{{- $spread = $spread | default (list (merge (dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway") $sameRollout)) }}
{{- /* Zones are not a second constraint: the scheduler would then apply neither to a node that has no zone. */}}
{{- $zones := dict "weight" 100 "podAffinityTerm" (merge (dict "topologyKey" "topology.kubernetes.io/zone") $sameRollout) }}
{{- $apart := $affinity.podAntiAffinity | default dict }}
{{- $_ := set $apart $preferred (append (get $apart $preferred | default list) $zones) }}
{{- if $v.enablePodAntiAffinity }}
{{- $_ = set $apart $required (append (get $apart $required | default list) (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $own)) }}
{{- end }}
{{- $_ = set $affinity "podAntiAffinity" $apart }}
{{- end }}
{{- range $key, $value := dict "topologySpreadConstraints" $spread "affinity" $affinity }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

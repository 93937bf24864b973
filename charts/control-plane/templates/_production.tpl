{{/* The rules of the values that only the chart acts on. They are written once, here, for both the CLI and Helm. Takes the values. */}}
{{- define "plane.checkProduction" }}
{{- $monitor := .podMonitor | default dict }}
{{- $policy := .networkPolicy | default dict }}
{{- range $path, $entries := dict "commonLabels" .commonLabels "commonAnnotations" .commonAnnotations "podMonitor.labels" $monitor.labels }}
{{- include "plane.checkCommon" (list $path $entries) }}
{{- end }}
{{- $rollout := (.deploymentStrategy).rollingUpdate | default dict }}
{{- $zero := list "0" "0%" }}
{{- $port := int .webhook.port }}
{{- $scrape := include "plane.seconds" .prometheus.scrapeInterval | float64 }}
{{- $interval := include "plane.seconds" ($monitor.scrapeInterval | default .prometheus.scrapeInterval) | float64 }}
{{- $timeout := include "plane.seconds" ($monitor.scrapeTimeout | default "1s") | float64 }}
{{- include "plane.refuse" (dict
      "deploymentStrategy.rollingUpdate: with maxSurge and maxUnavailable both 0, no rollout could start; raise one"
        (and (has $rollout.maxSurge $zero) (has $rollout.maxUnavailable $zero))
      "controller.podDisruptionBudget.maxUnavailable: has no effect without enablePodDisruptionBudget; drop one"
        (and (eq (toString .enablePodDisruptionBudget) "false") (ne ((.controller.podDisruptionBudget).maxUnavailable | default "1") "1"))
      "nodeAffinity and controller.affinity.nodeAffinity exclude each other; drop one" (and .nodeAffinity (.controller.affinity).nodeAffinity)
      "webhookHostNetwork: a self-service install has no webhook; drop it" (and .webhookHostNetwork .selfService)
      "webhook.port: webhookHostNetwork takes this port and the next five, and a node or a component uses one of them; choose another, such as 8443"
        (and .webhookHostNetwork (or (gt $port 65530) (and (ge $port 10243) (le $port 10259)) (and (ge $port 8080) (le $port 8089))))
      "networkPolicy.apiServerPorts: is empty, which would cut the control plane off; list the API server's port"
        (and $policy.enabled (not $policy.apiServerPorts))
      "podMonitor.scrapeInterval: use 1s to 5m" (and $monitor.scrapeInterval (or (lt $interval 1.0) (gt $interval 300.0)))
      "podMonitor.scrapeInterval: the metrics API expects a sample every prometheus.scrapeInterval; use that or less"
        (and $monitor.enabled .prometheus.url (gt $interval $scrape))
      "podMonitor.scrapeTimeout: use 1s or more, and at most the scrape interval"
        (and $monitor.scrapeTimeout (or (lt $timeout 1.0) (gt $timeout $interval)))) }}
{{- range $policy.apiServerPorts }}{{ include "plane.check.ports" (list "networkPolicy.apiServerPorts" (int . | toString)) }}{{ end }}
{{- range $key, $peers := pick $policy "webhookClients" "metricsClients" }}
{{- range $index, $peer := $peers }}{{ include "plane.checkPeer" (list (printf "networkPolicy.%s[%d]" $key $index) $peer) }}{{ end }}
{{- end }}
{{- include "plane.checkPlacement" . }}
{{- end }}

{{/* Takes a path and a NetworkPolicy peer. */}}
{{- define "plane.checkPeer" }}
{{- $peer := last . }}
{{- if eq (hasKey $peer "ipBlock") (or (hasKey $peer "podSelector") (hasKey $peer "namespaceSelector")) }}
{{- fail (printf "%s: give either ipBlock, or podSelector and namespaceSelector" (first .)) }}
{{- end }}
{{- if hasKey $peer "ipBlock" }}
{{- range prepend ($peer.ipBlock.except | default list) ($peer.ipBlock.cidr | default "") }}{{ include "plane.check.cidrs" (list (first $) .) }}{{ end }}
{{- end }}
{{- end }}

{{/* The fields that spread and affinity require. The API server checks their selectors. Takes the values. */}}
{{- define "plane.checkPlacement" }}
{{- range $index, $constraint := .controller.topologySpreadConstraints }}
{{- if not (and .topologyKey (ge (int .maxSkew) 1) (has .whenUnsatisfiable (list "DoNotSchedule" "ScheduleAnyway"))) }}
{{- fail (printf "controller.topologySpreadConstraints[%d]: give topologyKey, a maxSkew of 1 or more, and whenUnsatisfiable (DoNotSchedule or ScheduleAnyway)" $index) }}
{{- end }}
{{- end }}
{{- $affinities := dict "nodeAffinity" .nodeAffinity }}
{{- range $key, $value := .controller.affinity }}{{ $_ := set $affinities (print "controller.affinity." $key) $value }}{{ end }}
{{- range $path, $affinity := $affinities }}
{{- $ofNodes := hasSuffix "nodeAffinity" $path }}
{{- $required := ($affinity | default dict).requiredDuringSchedulingIgnoredDuringExecution }}
{{- $terms := $ofNodes | ternary list ($required | default list) }}
{{- if and $ofNodes (kindIs "map" $required) (not $required.nodeSelectorTerms) }}{{ fail (printf "%s: give at least one of nodeSelectorTerms" $path) }}{{ end }}
{{- range ($affinity | default dict).preferredDuringSchedulingIgnoredDuringExecution }}
{{- if or (lt (int .weight) 1) (gt (int .weight) 100) }}{{ fail (printf "%s: give each preferred term a weight from 1 to 100" $path) }}{{ end }}
{{- if not $ofNodes }}{{ $terms = append $terms .podAffinityTerm }}{{ end }}
{{- end }}
{{- range $term := $terms }}{{ if not ($term | default dict).topologyKey }}{{ fail (printf "%s: give each term a topologyKey" $path) }}{{ end }}{{ end }}
{{- end }}
{{- end }}

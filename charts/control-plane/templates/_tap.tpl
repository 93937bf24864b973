{{/* The CLI's rules for tap. Takes the values. */}}
{{- define "plane.checkTap" }}
{{- $raised := ne (dig "portForward" "requests" (.tapServer | default dict)) "requests" }}
{{- include "plane.refuse" (dict
      "webhook.port: linkerd-tap has another use for 8089; choose another" (and .tap (eq (int .webhook.port) 8089))
      "tapServer.portForward: has no effect in a cluster-wide install, where RBAC decides who sees headers; drop it"
        (and .tap $raised .apiExtension (not .selfService))) }}
{{- end }}

{{/* The rules of pkg/inject for tracing. Takes proxy.tracing. */}}
{{- define "plane.checkTracing" }}
{{- if .enabled }}
{{- $endpoint := dig "collector" "endpoint" "" . }}
{{- $identity := dig "collector" "meshIdentity" dict . }}
{{- $loopback := regexMatch `^(127(\.[0-9]+){3}|\[::1\]):[0-9]+$` $endpoint }}
{{- $port := regexFind `[0-9]+$` $endpoint | int }}
{{- $badText := false }}
{{- range append (.labels | default dict | values) (.traceServiceName | default "") }}
{{- if or (gt (len .) 256) (regexMatch `\p{Cc}` .) }}{{ $badText = true }}{{ end }}
{{- end }}
{{- include "plane.refuse" (dict
      "proxy.tracing.collector.endpoint: is required with tracing; use the host and port of an OTLP gRPC receiver, such as collector.tracing:4317"
        (or (lt $port 1) (gt $port 65535))
      "proxy.tracing.collector.meshIdentity: needs the serviceAccountName and namespace of the collector's pods, which must be meshed; only a collector at 127.0.0.1 does without"
        (not (or $loopback (and $identity.serviceAccountName $identity.namespace)))
      "proxy.tracing.labels: use at most 32" (gt (len (.labels | default dict)) 32)
      "proxy.tracing: use one line of at most 256 bytes for traceServiceName and for each of labels" $badText) }}
{{- end }}
{{- end }}

{{- define "cni.labels" -}}
{linkerd.io/control-plane-ns: {{ quote .Values.namespace }}, linkerd.io/stage: cni}
{{- end }}

{{- define "cni.image" -}}
{{- $name := .Values.image.name }}
{{- if and .Values.registry (hasPrefix "cr.l5d.io/linkerd/" $name) }}{{ $name = printf "%s/%s" .Values.registry (base $name) }}{{ end }}
{{- printf "%s:%s" $name (toString .Values.image.version) | quote }}
{{- end }}

{{/* A container's requests and limits, as JSON. Takes those of the values. */}}
{{- define "cni.resources" -}}
{{- $resources := dict }}
{{- range $name, $bounds := . }}
{{- range $bound, $amount := $bounds }}
{{- if $amount }}{{ $_ := merge $resources (dict (printf "%ss" $bound) (dict (kebabcase $name) (toString $amount))) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{/* The pod settings that put both DaemonSets on the same nodes. */}}
{{- define "cni.placement" -}}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" "imagePullSecrets" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* A JSON list of the items in a text such as "80, 90-99". */}}
{{- define "cni.items" -}}
{{ toString . | nospace | splitList "," | compact | toJson }}
{{- end }}

{{/* The entry that the installer appends to each node's chain of plugins. It fills in the kubeconfig's path. */}}
{{- define "cni.pluginConfig" -}}
{{- $proxy := .Values.proxy }}
{{- $init := .Values.proxyInit }}
{{- $redirected := list }}
{{- range include "cni.items" $init.redirectPorts | fromJsonArray }}
{{- if not (regexMatch "^[0-9]+$" .) }}{{ fail (printf "proxyInit.redirectPorts: %q is not a single port; list each one" .) }}{{ end }}
{{- $redirected = append $redirected (atoi .) }}
{{- end }}
{{- $own := list (int $proxy.ports.control) (int $proxy.ports.admin) | toStrings }}
{{- $rules := dict
      "incoming-proxy-port" (int $proxy.ports.inbound) "outgoing-proxy-port" (int $proxy.ports.outbound)
      "proxy-uid" (int64 $proxy.uid) "proxy-gid" (int64 $proxy.gid) "ports-to-redirect" $redirected
      "inbound-ports-to-ignore" (include "cni.items" $init.ignoreInboundPorts | fromJsonArray | concat $own | uniq)
      "outbound-ports-to-ignore" (include "cni.items" $init.ignoreOutboundPorts | fromJsonArray)
      "iptables-mode" $init.iptablesMode "ipv6" $init.ipv6 "use-wait-flag" $init.useWaitFlag }}
{{- dict "type" "linkerd-cni" "log_level" .Values.logLevel "kubernetes" (dict "kubeconfig" "__KUBECONFIG_FILEPATH__") "linkerd" $rules | toPrettyJson }}
{{- end }}

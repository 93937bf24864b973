{{- define "cni.labels" -}}
{linkerd.io/control-plane-ns: {{ quote .Values.namespace }}, linkerd.io/stage: cni}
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

{{/* Fails with each key of a dict whose value is true. */}}
{{- define "plane.refuse" }}
{{- $problems := list }}
{{- range $problem, $holds := . }}{{ if $holds }}{{ $problems = append $problems $problem }}{{ end }}{{ end }}
{{- if $problems }}{{ fail (join "\n" $problems) }}{{ end }}
{{- end }}

{{/* The seconds in a duration. */}}
{{- define "plane.seconds" }}
{{- $units := dict "ns" 1e-9 "us" 1e-6 "µs" 1e-6 "ms" 1e-3 "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 "y" 31536000 }}
{{- $total := 0.0 }}
{{- range regexFindAll `[0-9.]+[^0-9.]+` . -1 }}{{ $total = mulf (regexFind `[0-9.]+` .) (get $units (regexFind `[^0-9.]+` .)) | addf $total }}{{ end }}
{{- $total }}
{{- end }}

{{/* A quantity as a plain number. */}}
{{- define "plane.amount" }}
{{- $units := dict "" 1 "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18
      "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- $unit := regexFind `[A-Za-z]*$` . }}
{{- mulf (trimSuffix $unit .) (get $units $unit) }}
{{- end }}

{{/* Takes a path and its requests and limits. */}}
{{- define "plane.checkResources" }}
{{- range $bounds := last . }}
{{- if and $bounds.request $bounds.limit }}
{{- if gt (include "plane.amount" $bounds.request | float64) (include "plane.amount" $bounds.limit | float64) }}
{{- fail (printf "%s: the request %s is above the limit %s" (first $) $bounds.request $bounds.limit) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rules of cli/internal/values. Takes the values. */}}
{{- define "plane.checkSettings" }}
{{- range $name, $resources := .resources }}{{ include "plane.checkResources" (list (print "resources." $name) $resources) }}{{ end }}
{{- $p := .prometheus }}
{{- $issuance := include "plane.seconds" .identity.issuanceLifetime | float64 }}
{{- $serving := include "plane.seconds" .webhook.servingLifetime | float64 }}
{{- $ca := include "plane.seconds" .webhook.caLifetime | float64 }}
{{- $drain := include "plane.seconds" .controller.drainDelay | float64 }}
{{- $scrape := include "plane.seconds" $p.scrapeInterval | float64 }}
{{- $retention := include "plane.seconds" $p.retention | float64 }}
{{- include "plane.refuse" (dict
      "identity.issuanceLifetime: use 10s or more" (lt $issuance 10.0)
      "webhook.servingLifetime: use 10s or more" (lt $serving 10.0)
      "webhook.caLifetime: use at least three times webhook.servingLifetime" (lt $ca (mulf 3 $serving))
      "webhook.port: 9990 is the admin port; use another" (eq .webhook.port 9990)
      "webhook.port: linkerd-controller-api has another use for it; choose another" (and .viz (has (int .webhook.port) (list 8085 8087)))
      "webhook.clientNames: needs webhook.clientCA" (and .webhook.clientNames (not .webhook.clientCA))
      "controller.drainDelay: use less than 20s, or the pod is killed before it has stopped" (ge $drain 20.0)
      "controller.uid: the controllers do not run as root; use another" (eq .controller.uid 0)
      "identity.trustAnchorsPEM: has no effect with identity.externalCA; drop one" (and .identity.externalCA .identity.trustAnchorsPEM)
      "prometheus.url: has a password or a query, and would be stored in a ConfigMap; put credentials in a Secret, and name it in prometheus.secret"
        (regexMatch `^[^/]*//[^/?#]*@|^[^#]*\?[^#]` $p.url)
      "prometheus.url: has no effect without viz; set that, or drop the URL" (and $p.url (not .viz))
      "prometheus.secret: is for your own Prometheus, and needs prometheus.url" (and $p.secret (not $p.url))
      "prometheus.scrapeNetworks: is for your own Prometheus, and needs prometheus.url" (and $p.scrapeNetworks (not $p.url))
      "prometheus.alertmanagers: has no effect with prometheus.url; set them in your own Prometheus" (and $p.alertmanagers $p.url)
      "prometheus.clients: is for linkerd-prometheus, so it needs viz and no prometheus.url" (and $p.clients (or $p.url (not .viz)))
      "prometheus.clients: name at most 20" (gt (len ($p.clients | default list)) 20)
      "prometheus.clients: write each ServiceAccount as ACCOUNT.NAMESPACE, such as flagger.flagger-system"
        (and $p.clients (regexMatch `(^|,)[^.,]*(,|$)` (join "," $p.clients)))
      "prometheus.scrapeInterval: use 1s to 30s, so that a minute holds two samples" (or (lt $scrape 1.0) (gt $scrape 30.0))
      "prometheus.retention: use whole seconds, from 1m to 100y" (or (lt $retention 60.0) (gt $retention 31536e5) (ne $retention (floor $retention)))) }}
{{- end }}

{{/* The rules of pkg/inject. Takes the values. */}}
{{- define "plane.checkProxy" }}
{{- $proxy := .proxy }}
{{- include "plane.checkResources" (list "proxy.resources" $proxy.resources) }}
{{- $memory := dig "memory" "limit" "" ($proxy.resources | default dict) | default "0" | include "plane.amount" | float64 }}
{{- $level := `(([\w:-]+(\[[^\[\]]*\])?|\[[^\[\]]*\])=)?(?i:off|error|warn|info|debug|trace|[0-5])` }}
{{- $directives := $proxy.logLevel | default "" | splitList "," }}
{{- $badDirective := not (join "" $directives | trim) }}
{{- range $directives }}
{{- if not (regexMatch (printf `^(|%s|linkerd[\w:]*|\w+::[\w:]+|[\w:-]*\[[^\[\]]*\])$` $level) (trim .)) }}{{ $badDirective = true }}{{ end }}
{{- end }}
{{- include "plane.refuse" (dict
      "proxy.ports: inbound, outbound, control and admin must all differ" (ne (values $proxy.ports | uniq | len) (len $proxy.ports))
      "proxy.resources.memory.limit: use a quantity of at least 6Mi, such as 250Mi" (and (gt $memory 0.0) (lt $memory 0x6p20))
      "proxy.logLevel: use levels (off, error, warn, info, debug, trace) and TARGET=LEVEL pairs, such as warn,linkerd=debug" $badDirective
      "proxyInit.skipSubnets: no pod can start with both this and proxyInit.ipv6; remove it, and skip ports instead" (and .proxyInit.ipv6 .proxyInit.skipSubnets)
      "proxyInit.skipSubnets: use IPv4 CIDRs separated by commas" (contains ":" .proxyInit.skipSubnets)) }}
{{- range $key, $text := pick $proxy "shutdownGracePeriod" "inboundConnectTimeout" "outboundConnectTimeout"
      "inboundDiscoveryCacheUnusedTimeout" "outboundDiscoveryCacheUnusedTimeout" }}
{{- $seconds := include "plane.seconds" $text | float64 }}
{{- if and $text (or (lt $seconds 0.001) (gt $seconds 86400.0)) }}{{ fail (printf "proxy.%s: use 1ms to 24h" $key) }}{{ end }}
{{- end }}
{{- range $proxy.allowedEnv }}
{{- if regexMatch `^(IDENTITY|DESTINATION|POLICY|INBOUND|OUTBOUND|CONTROL|ADMIN|TAP|TRACE|INGRESS|SHUTDOWN)_|^LOG$` . }}
{{- fail (printf "proxy.allowedEnv: %q allows nothing; use the full name, LINKERD2_PROXY_%s" . .) }}
{{- end }}
{{- end }}
{{- range $index, $variable := $proxy.additionalEnv }}{{ include "plane.checkVariable" (list (printf "proxy.additionalEnv[%d]" $index) $variable) }}{{ end }}
{{- end }}

{{/* Takes a path and one of the proxy's variables. Its value stays out of every message, as it may be a token. */}}
{{- define "plane.checkVariable" }}
{{- $name := (last .).name | default "" }}
{{- $value := (last .).value | default "" }}
{{- $badSource := false }}
{{- if hasKey (last .) "valueFrom" }}
{{- $from := (last .).valueFrom }}
{{- $keyRef := $from.configMapKeyRef | default $from.secretKeyRef | default dict }}
{{- $field := `^(metadata\.(name|namespace|uid|(labels|annotations)\['.+'\])|spec\.(nodeName|serviceAccountName)|status\.(hostIPs?|podIPs?))$` }}
{{- $usable := or (and $keyRef.name $keyRef.key) (dig "fieldRef" "fieldPath" "" $from | regexMatch $field)
      (dig "resourceFieldRef" "resource" "" $from | regexMatch `^(limits|requests)\.(cpu|memory|ephemeral-storage)$`) }}
{{- $badSource = or $value (ne (len $from) 1) (not $usable) }}
{{- end }}
{{- include "plane.refuse" (dict
      (printf "%s: %.48q is not a variable name; use letters, digits and _" (first .) $name) (not (regexMatch `^[-._A-Za-z][-.\w]{0,252}$` $name))
      (printf "%s: the value must be at most 64 KiB, with no NUL" (first .)) (or (gt (len $value) 65536) (contains "\x00" $value))
      (printf "%s: valueFrom needs exactly one valid fieldRef, resourceFieldRef, configMapKeyRef or secretKeyRef, and no value" (first .)) $badSource) }}
{{- /* The proxy stops at start on a value that it cannot parse. What only the kubelet can fill in is taken on trust. */}}
{{- if and (hasPrefix "LINKERD2_PROXY_" $name) (not (last .).valueFrom) (not (contains "$(" $value)) }}
{{- range $rule := list
      (list `TIMEOUT|KEEPALIVE|INTERVAL|BACKOFF_(MIN|MAX)|REFRESH|TTL|RETAIN_IDLE|GRACE_PERIOD|LIFETIME`
        `\s*(0+|[0-9]{1,9}(ms|s|m|h)|[0-9]{1,5}d)\s*` "one whole number and a unit (ms, s, m, h or d), such as 10s")
      (list `FLOW_CONTROL|INFORMATIONAL_HEADERS|HOSTNAME_LABELS|INGRESS_MODE|ENABLED` `true|false` "true or false")
      (list `CAPACITY|IN_FLIGHT|BACKLOG|SIZE|CONCURRENT_STREAMS|CORES(_MIN|_MAX)?` `0*[1-9][0-9]{0,9}` "a whole number above 0")
      (list `PER_ENDPOINT|RESET_STREAMS` `[0-9]{1,10}` "a whole number") }}
{{- if and (regexMatch (printf "_(%s)$" (first $rule)) $name) (not (regexMatch (printf "^(%s)$" (index $rule 1)) $value)) }}
{{- fail (printf "%s: %s: use %s" (first $) $name (last $rule)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a path and one PodMutation. */}}
{{- define "plane.checkPodMutation" }}
{{- $mutation := last . }}
{{- $spec := $mutation.spec | default dict }}
{{- $unknown := concat (omit $mutation "apiVersion" "kind" "metadata" "spec" | keys) (omit $spec "strategy" "podSelector" "namespaceSelector" "template" | keys)
      (omit ($spec.strategy | default dict) "overwrite" "append" | keys) (omit ($spec.template | default dict) "metadata" "spec" | keys) }}
{{- include "plane.refuse" (dict
      (printf "%s: not a PodMutation; it must have apiVersion: legion.planet.com/v1alpha1 and kind: PodMutation" (first .))
        (ne (printf "%v %v" $mutation.apiVersion $mutation.kind) "legion.planet.com/v1alpha1 PodMutation")
      (printf "%s: spec.template is required; it holds what is merged into pods" (first .)) (not (kindIs "map" $spec.template))
      (printf "%s: unknown field %s" (first .) (sortAlpha $unknown | join ", ")) $unknown) }}
{{- end }}

{{/* The rules for the CAs that the user brings. Takes the root. */}}
{{- define "plane.checkKeys" }}
{{- $v := .Values }}
{{- $pki := $v.pki }}
{{- $controllerIssues := eq (include "plane.issuerMode" .) "controller" }}
{{- $needsIssuer := "needs an issuer below it; set pki.issuer and pki.trustAnchors, or identity.externalIssuer" }}
{{- $meshPEM := print $pki.trustAnchors $v.identity.trustAnchorsPEM $pki.issuer.crt | nospace }}
{{- $webhookPEM := nospace $pki.webhookCA.crt }}
{{- include "plane.refuse" (dict
      (print "identity.trustAnchorsPEM: " $needsIssuer) (and $controllerIssues $v.identity.trustAnchorsPEM)
      (print "pki.trustAnchors: " $needsIssuer) (and $controllerIssues $pki.trustAnchors)
      "pki.issuer and identity.externalIssuer exclude each other; drop one" (and $v.identity.externalIssuer (or $pki.issuer.crt $pki.issuer.key))
      "pki.webhookCA: has the key of the mesh's issuer or trust anchor, so the injector could sign as any workload; give each a CA of its own"
        (and $webhookPEM (contains $webhookPEM $meshPEM))) }}
{{- with $pki.trustAnchors }}{{ include "plane.checkCertificates" (list "pki.trustAnchors" .) }}{{ end }}
{{- range list "webhookCA" "issuer" "nextIssuer" }}{{ include "plane.checkKeyPair" (list (print "pki." .) (get $pki .)) }}{{ end }}
{{- end }}

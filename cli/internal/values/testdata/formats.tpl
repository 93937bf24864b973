{{/*
Holds each value to its format, and rewrites it as the CLI would store it: a list of ports becomes text, and a quoted number a number.
Takes a dict: values, formats (a tree with the same keys) and prefix.
*/}}
{{- define "CHART.checkFormats" }}
{{- range $key, $format := .formats }}
{{- $path := print $.prefix $key }}
{{- $value := index $.values $key }}
{{- if kindIs "map" $format }}
{{- include "CHART.checkFormats" (dict "values" ($value | default dict) "formats" $format "prefix" (print $path ".")) }}
{{- else if kindIs "slice" $format }}
{{- $number := int64 $value }}
{{- if or (lt $number (int64 (first $format))) (gt $number (int64 (last $format))) }}
{{- fail (printf "%s: %d is not between %d and %d" $path $number (int64 (first $format)) (int64 (last $format))) }}
{{- end }}
{{- $_ := set $.values $key $number }}
{{- else if hasPrefix "entries:" $format }}
{{- range $name, $text := $value }}
{{- include "CHART.checkFormat" (list $path "key" (lower $name)) }}
{{- if $text }}{{ include "CHART.checkFormat" (list (print $path "." $name) (trimPrefix "entries:" $format) $text) }}{{ end }}
{{- end }}
{{- else if hasPrefix "items:" $format }}
{{- range $value }}{{ include "CHART.checkFormat" (list $path (trimPrefix "items:" $format) .) }}{{ end }}
{{- else }}
{{- $items := list }}
{{- range kindIs "slice" $value | ternary $value (list $value) }}
{{- if kindIs "string" . }}{{ $items = append $items . }}{{ else if not (kindIs "invalid" .) }}{{ $items = append $items (toJson .) }}{{ end }}
{{- end }}
{{- $text := join "," $items }}
{{- if or $text (not (hasSuffix ",optional" $format)) }}{{ include "CHART.checkFormat" (list $path (trimSuffix ",optional" $format) $text) }}{{ end }}
{{- $_ := set $.values $key $text }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a value's path, its format and its text. */}}
{{- define "CHART.checkFormat" }}
{{- $path := index . 0 }}
{{- $format := index . 1 }}
{{- $text := index . 2 }}
{{- $part := `[a-z0-9]([-a-z0-9]*[a-z0-9])?` }}
{{- $domain := printf `%s(\.%s)*` $part $part }}
{{- $word := `[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?` }}
{{- $decimal := `([0-9]+\.?[0-9]*|\.[0-9]+)` }}
{{- $host := printf `((?i:%s)|\[[0-9A-Fa-f:]+\])(:[0-9]+)?` $domain }}
{{- $folder := `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*` }}
{{- $repository := printf `(%s/)?%s(/%s)*` $host $folder $folder }}
{{- $tag := `\w[\w.-]{0,127}` }}
{{- $digest := `(@(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?` }}
{{- $patterns := dict
      "namespace" (list `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?` "a namespace: at most 63 lower-case letters, digits and hyphens")
      "domain" (list $domain "a lower-case DNS name, such as cluster.local")
      "key" (list (printf `(%s/)?%s` $domain $word) "a valid key, such as example.com/name")
      "label" (list $word "a label value: at most 63 letters, digits, '-', '_' and '.'")
      "count" (list `0|[1-9][0-9]?|100|(0|[1-9][0-9]?|100)%` "a number or a percentage from 0 to 100, such as 1 or 25%")
      "quantity" (list (printf `\+?%s([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,2})?` $decimal) "a quantity, such as 100m or 64Mi")
      "duration" (list (printf `0|(%s(ns|us|µs|ms|s|m|h))+` $decimal) "a duration, such as 20s or 24h")
      "retention" (list (printf `0|(%s(ns|us|µs|ms|s|m|h))+|([0-9]+y)?([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?` $decimal) "a duration, such as 6h or 7d")
      "image" (list (printf `%s(:%s)?%s` $repository $tag $digest) "an image, such as example.com/team/name:1.2")
      "repository" (list $repository "an image name without a tag, such as example.com/team/name")
      "registry" (list (printf `(%s|%s)(/%s)*` $host $folder $folder) "a registry and path, such as example.com/team")
      "tag" (list (print $tag $digest) "an image tag, such as 1.2")
      "url" (list `(?i:https?)://([^/?#\s]*@)?([^/?#\s:@\[\]]+|\[[0-9A-Fa-f:.]+\])(:[0-9]*)?([/?#].*)?` "an http or https URL")
      "address" (list `([^/?#\s:@\[\]]+|\[[0-9A-Fa-f:.]+\]):[0-9]+` "a host and port, such as alertmanager.monitoring:9093") }}
{{- if hasKey $patterns $format }}
{{- $rule := get $patterns $format }}
{{- if or (not (regexMatch (printf "^(%s)$" (first $rule)) $text)) (and (eq $format "domain") (gt (len $text) 253)) }}
{{- fail (printf "%s: %s is not %s" $path (contains "-----BEGIN" $text | ternary "(PEM)" (printf "%.100q" $text)) (last $rule)) }}
{{- end }}
{{- else if eq $format "certificates" }}
{{- include "CHART.checkCertificates" (list $path $text) }}
{{- else if has $format (list "ports" "cidrs") }}
{{- $entries := splitList "," $text }}
{{- if gt (len $entries) 1024 }}{{ fail (printf "%s: the list has more than 1024 entries" $path) }}{{ end }}
{{- range $entries }}{{ include (printf "CHART.check.%s" $format) (list $path (trim .)) }}{{ end }}
{{- else if $format }}
{{- fail (printf "%s: the chart names the unknown format %q" $path $format) }}
{{- end }}
{{- end }}

{{/* Takes a value's path and one entry of its list. */}}
{{- define "CHART.check.ports" }}
{{- $ends := last . | nospace | splitList "-" }}
{{- $valid := regexMatch `^[0-9]+(\s*-\s*[0-9]+)?$` (last .) }}
{{- if and (last .) (not (and $valid (ge (atoi (first $ends)) 1) (le (atoi (first $ends)) (atoi (last $ends))) (le (atoi (last $ends)) 65535))) }}
{{- fail (printf "%s: %.48q is not a port from 1 to 65535 or an ascending range" (first .) (last .)) }}
{{- end }}
{{- end }}

{{/* Takes a value's path and one entry of its list. */}}
{{- define "CHART.check.cidrs" }}
{{- $octet := `(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])` }}
{{- $ipv4 := printf `%s(\.%s){3}` $octet $octet }}
{{- $groups := `[0-9A-Fa-f]{1,4}(:[0-9A-Fa-f]{1,4})*` }}
{{- /* An IPv4 address at the end of an IPv6 one stands for two groups. */}}
{{- $ipv6 := regexReplaceAll (printf `:%s/` $ipv4) (last .) ":0:0/" }}
{{- $count := regexFindAll `[0-9A-Fa-f]+[:/]` $ipv6 -1 | len }}
{{- $bits := `/(12[0-8]|1[01][0-9]|[1-9]?[0-9])$` }}
{{- $whole := and (eq $count 8) (regexMatch (print "^" $groups $bits) $ipv6) }}
{{- $shortened := and (lt $count 8) (regexMatch (printf `^(%s)?::(%s)?%s` $groups $groups $bits) $ipv6) }}
{{- if not (or $whole $shortened (regexMatch (printf `^%s/(3[0-2]|[12]?[0-9])$` $ipv4) (last .))) }}
{{- fail (printf "%s: %.48q is not a CIDR, such as 10.0.0.0/8 or fd00::/8" (first .) (last .)) }}
{{- end }}
{{- end }}

{{/* Takes a path, and the labels or annotations that a user adds. Some keys would change what an object does. */}}
{{- define "CHART.checkCommon" }}
{{- range $key, $_ := last . }}
{{- if regexMatch `(^|\.)linkerd\.io/|^(rbac\.authorization\.k8s\.io|pod-security\.kubernetes\.io|(meta\.)?helm\.sh|service\.kubernetes\.io)/|^cert-manager\.io/inject-` $key }}
{{- fail (printf "%s: %q would change what the objects do; use a key of your own" (first $) $key) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a value's path and its PEM. */}}
{{- define "CHART.checkCertificates" }}
{{- $blocks := regexFindAll `(?m)^-----BEGIN CERTIFICATE-----\s+[A-Za-z0-9+/=\s]+\n-----END CERTIFICATE-----` (last .) -1 }}
{{- if contains "PRIVATE KEY" (last .) }}
{{- fail (printf "%s: holds a private key, and would be stored in a ConfigMap; give only certificates" (first .)) }}
{{- else if not $blocks }}
{{- fail (printf "%s: no PEM certificate found; decode base64, or convert another form with openssl" (first .)) }}
{{- else if ne (len $blocks) (regexFindAll "-----BEGIN CERTIFICATE-----" (last .) -1 | len) }}
{{- fail (printf "%s: a PEM certificate is damaged or cut short" (first .)) }}
{{- end }}
{{- /* This is Helm's only way to parse a certificate. It wants a key too, and any will do. */}}
{{- range $blocks }}{{ $_ := buildCustomCert (b64enc .) (genPrivateKey "ecdsa" | b64enc) }}{{ end }}
{{- end }}

{{/* Takes a value's path and its crt and key, which may both be empty. */}}
{{- define "CHART.checkKeyPair" }}
{{- $pair := last . }}
{{- if or $pair.crt $pair.key }}
{{- include "CHART.checkCertificates" (list (print (first .) ".crt") $pair.crt) }}
{{- $key := regexFind `-----BEGIN (EC |RSA )?PRIVATE KEY-----[A-Za-z0-9+/=\s]+-----END [A-Z ]+-----` $pair.key }}
{{- if not $key }}{{ fail (printf "%s.key: no unencrypted PEM private key found" (first .)) }}{{ end }}
{{- /* Signing fails unless the key is that of the first certificate. */}}
{{- $_ := genSignedCertWithKey "trial" list list 1 (buildCustomCert (b64enc $pair.crt) (b64enc $key)) $key }}
{{- end }}
{{- end }}

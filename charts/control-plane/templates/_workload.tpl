{{/* The pod settings that pass the restricted Pod Security level, and the user's placement. Takes the root. */}}
{{- define "plane.podSettings" -}}
{{- $c := .Values.controller -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if ge (int64 $c.uid) 0 }}
  runAsUser: {{ int64 $c.uid }}
  {{- end }}
  {{- if ge (int64 $c.gid) 0 }}
  runAsGroup: {{ int64 $c.gid }}
  {{- end }}
{{- range $key, $value := dict "nodeSelector" $c.nodeSelector "tolerations" $c.tolerations "priorityClassName" $c.priorityClassName
      "imagePullSecrets" .Values.imagePullSecrets "runtimeClassName" .Values.runtimeClassName }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* The settings of every container. Takes the root and its resources. */}}
{{- define "plane.containerSettings" -}}
{{- $resources := dict "requests" dict "limits" dict }}
{{- range $name, $bounds := last . }}
{{- with $bounds.request }}{{ $_ := set $resources.requests (kebabcase $name) (toString .) }}{{ end }}
{{- with $bounds.limit }}{{ $_ := set $resources.limits (kebabcase $name) (toString .) }}{{ end }}
{{- end }}
{{- range list "requests" "limits" }}{{ if not (get $resources .) }}{{ $_ := unset $resources . }}{{ end }}{{ end -}}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ toJson $resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
The Service, Deployment and disruption budget of a linkerd-controller component. Takes a dict: root, component,
portName, port, servicePort and resources; optionally restartOn (text whose change restarts the pods) and identityToken.
A component whose replicas stand in for one another gives headless, the name of a second Service that lists them.
Some also give: replicas, args, morePorts (each with name, port and servicePort), volumes and mounts;
and stock, the YAML of a third party's container, beside which the subcommand that they name runs as a sidecar,
with listen for its own port if the Service's is the third party's.
The names of the ports decide who may reach them: see plane.networkPolicy. One named https takes its number from plane.webhookPort.
*/}}
{{- define "plane.workload" }}
{{- $v := .root.Values }}
{{- $name := printf "linkerd-%s" .component }}
{{- $metadata := include "plane.metadata" (list .root $name .component) }}
{{- $selector := dict "linkerd.io/control-plane-component" .component }}
{{- $ports := prepend (.morePorts | default list) (dict "name" .portName "port" .port "servicePort" .servicePort) }}
{{- $volumes := .volumes | default list }}
{{- $mounts := .mounts | default list }}
{{- if .identityToken }}
{{- $token := dict "path" "linkerd-identity-token" "audience" "identity.l5d.io" "expirationSeconds" 3600 }}
{{- $volumes = append $volumes (dict "name" "identity-token" "projected" (dict "sources" (list (dict "serviceAccountToken" $token)))) }}
{{- $mounts = append $mounts (dict "name" "identity-token" "mountPath" "/var/run/secrets/tokens" "readOnly" true) }}
{{- end }}
{{- $replicas := .replicas | default (include "plane.replicas" .root | int) }}
{{- $hostNetwork := false }}
{{- range $ports }}{{ if and (eq .name "https") $v.webhookHostNetwork }}{{ $hostNetwork = true }}{{ end }}{{ end }}
{{- $admin := 9990 }}
{{- if $hostNetwork }}{{ $admin = include "plane.webhookPort" (list .root .component) | int | add1 }}{{ end }}
{{- $failover := and .headless (gt $replicas 1) }}
{{- $annotations := dict "linkerd.io/inject" "disabled" }}
{{- with .restartOn }}{{ $_ := set $annotations "linkerd.io/settings-sha256" (sha256sum .) }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector: {{ toJson $selector }}
  ports:
  {{- range $ports }}
  - {name: {{ .name }}, port: {{ .servicePort }}, targetPort: {{ .name }}}
  {{- end }}
{{- /* It is there with one replica too, for the proxies that were injected while there were more. */}}
{{- with .headless }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plane.metadata" (list $.root . $.component) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{ toJson $selector }}
  ports:
  - {name: {{ $.portName }}, port: {{ int $.port }}, targetPort: {{ $.portName }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  {{- /* A proxy may keep a DNS answer for 30 seconds, so a rollout must leave one of the replicas in it running that long. */}}
  {{- if and $failover (eq .portName "grpc") }}
  minReadySeconds: {{ div (add 29 $replicas) $replicas }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  {{- $apart := or $v.enablePodAntiAffinity (($v.controller.affinity).podAntiAffinity).requiredDuringSchedulingIgnoredDuringExecution }}
  {{- include "plane.rollout" (list .root (or $hostNetwork (and (not (empty $apart)) (gt $replicas 1)))) | nindent 2 }}
  template:
    metadata:
      labels: {{ merge (dict "linkerd.io/control-plane-ns" .root.Release.Namespace) $selector $v.controller.podLabels | toJson }}
      annotations: {{ merge $annotations $v.controller.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "plane.podSettings" .root | nindent 6 }}
      {{- include "plane.placement" (list .root $selector $replicas) | indent 6 }}
      {{- if $hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if .stock }}
      containers:
      {{- .stock | nindent 6 }}
      initContainers:
      - name: {{ .subcommand }}
        restartPolicy: Always
        startupProbe: {httpGet: {path: /started, port: admin}, periodSeconds: 1, failureThreshold: 300}
      {{- else }}
      containers:
      - name: {{ .component }}
      {{- end }}
        image: {{ include "plane.controllerImage" .root | toJson }}
        args:
        - {{ .subcommand | default .component }}
        {{- range .args }}
        - {{ . }}
        {{- end }}
        - --addr=:{{ int (.listen | default .port) }}
        - --log-level={{ $v.controller.logLevel }}
        - --log-format={{ $v.controller.logFormat }}
        - --drain-delay={{ $v.controller.drainDelay }}
        {{- if $hostNetwork }}
        - --admin-addr=:{{ $admin }}
        {{- end }}
        {{- if $failover }}
        - --peers={{ .headless }}.{{ .root.Release.Namespace }}.svc.{{ $v.clusterDomain }}.:{{ $admin }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        {{- /* client-go would take 45 seconds to give up on a connection to an API server that has vanished. */}}
        - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "5"}
        - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "10"}
        ports:
        {{- range $ports }}
        - {name: {{ .name }}, containerPort: {{ int .port }}}
        {{- end }}
        - {name: admin, containerPort: {{ $admin }}}
        {{- /* A slow replica is better than none, so the probes are strict only where another can take over. */}}
        {{- if $failover }}
        readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 3}
        livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 9, terminationGracePeriodSeconds: 1}
        {{- else }}
        readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 5}
        livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
        {{- end }}
        {{- include "plane.containerSettings" (list .root .resources) | nindent 8 }}
      {{- if $volumes }}
        volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
      {{- end }}
{{- include "plane.networkPolicy" (dict "root" .root "component" .component "ports" $ports "admin" $admin) }}
{{- if and (gt $replicas 1) (ne (toString $v.enablePodDisruptionBudget) "false") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: {{ ($v.controller.podDisruptionBudget).maxUnavailable | default "1" }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}

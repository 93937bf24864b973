{{- $v := .Values }}
{{- $selector := dict "linkerd.io/cni-resource" "true" }}
{{- $directories := list (clean $v.destCNINetDir) (clean $v.destCNIBinDir) | uniq }}
{{- range $directories }}
{{- if not (regexMatch "^/[^$:]+$" .) }}{{ fail (printf "destCNINetDir and destCNIBinDir: %q is not a directory on the node; give a full path, such as /etc/cni/net.d" .) }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: linkerd-cni
  namespace: {{ quote $v.namespace }}
  labels: {{ include "cni.labels" . }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  {{- /* No surge: the old installer takes the plugin away as it stops, and would undo the new one's work. */}}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: {{ merge (dict) $selector $v.podLabels | toJson }}
    spec:
      serviceAccountName: linkerd-cni
      {{- /* After a crash the node's plugin may hold a dead token and fail every pod network, so its repair must need none. */}}
      hostNetwork: true
      enableServiceLinks: false
      {{- include "cni.placement" . | nindent 6 }}
      containers:
      - name: installer
        image: {{ include "cni.image" . }}
        imagePullPolicy: {{ $v.imagePullPolicy }}
        {{- /* The installer puts this address in a URL as it is. Without brackets around an IPv6 one, the plugin fails every new pod. */}}
        command:
        - /bin/sh
        - -c
        - |
          case $KUBERNETES_SERVICE_HOST in *:*) export KUBERNETES_SERVICE_HOST="[$KUBERNETES_SERVICE_HOST]" ;; esac
          exec /usr/bin/linkerd2-cni-install --log-level={{ $v.logLevel }}
        env:
        - {name: DEST_CNI_NET_DIR, value: {{ first $directories | toJson }}}
        - {name: DEST_CNI_BIN_DIR, value: {{ last $directories | toJson }}}
        - {name: CNI_NETWORK_CONFIG, value: {{ include "cni.pluginConfig" . | quote }}}
        {{- /* The runtime uses the first file by name, so ready means that the plugin is in that one. */}}
        readinessProbe:
          periodSeconds: 5
          timeoutSeconds: 5
          exec:
            command:
            - /bin/sh
            - -c
            - |
              cd "/host$DEST_CNI_NET_DIR"
              for file in *; do
                case $file in *.conf | *.conflist | *.json)
                  grep -q '"linkerd-cni"' "$file" && test -x "/host$DEST_CNI_BIN_DIR/linkerd-cni" && exit 0
                  echo "$DEST_CNI_NET_DIR/$file does not run the plugin, or it is not in $DEST_CNI_BIN_DIR"
                  exit 1
                esac
              done
              echo "$DEST_CNI_NET_DIR holds no network configuration; set destCNINetDir"
              exit 1
        resources: {{ include "cni.resources" $v.installerResources }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          runAsUser: 0
          readOnlyRootFilesystem: true
          {{- if $v.privileged }}
          privileged: true
          {{- else }}
          allowPrivilegeEscalation: false
          seccompProfile: {type: RuntimeDefault}
          {{- /* On some nodes the directories belong to another user. */}}
          capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          {{- end }}
        volumeMounts:
        {{- range $index, $path := $directories }}
        - {name: host-{{ $index }}, mountPath: {{ printf "/host%s" $path | toJson }}}
        {{- end }}
      volumes:
      {{- /* A wrong path fails the pod, where making the directory would hide the mistake. */}}
      {{- range $index, $path := $directories }}
      - {name: host-{{ $index }}, hostPath: {path: {{ toJson $path }}, type: Directory}}
      {{- end }}

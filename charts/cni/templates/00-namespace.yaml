{{- if and .Values.createNamespace (ne .Values.namespace "kube-system") }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Values.namespace }}
  labels:
    linkerd.io/control-plane-ns: {{ quote .Values.namespace }}
    linkerd.io/stage: cni
    config.linkerd.io/admission-webhooks: disabled
    pod-security.kubernetes.io/enforce: privileged
  {{- if eq .Release.Service "Helm" }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
{{- end }}

{{- define "metadata" -}}
{name: {{ . }}, namespace: linkerd, labels: {linkerd.io/control-plane-ns: linkerd}}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "metadata" "linkerd-config" }}
data:
  values: |
    linkerdVersion: edge-26.8.3
    clusterDomain: cluster.local
    identityTrustDomain: cluster.local
    controllerReplicas: 1
    identity: {issuer: {scheme: linkerd.io/tls, issuanceLifetime: 2h0m0s}}
    proxy: {defaultInboundPolicy: all-unauthenticated, outboundTransportMode: transport-header, nativeSidecar: true}
    proxyInit: {iptablesMode: nft, closeWaitTimeoutSecs: 3600}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ include "metadata" "linkerd-identity-trust-roots" }}
data: {ca-bundle.crt: {{ quote .Values.crt }}}
---
apiVersion: v1
kind: Secret
metadata: {{ include "metadata" "linkerd-identity-issuer" }}
data: {crt.pem: {{ b64enc .Values.crt }}, key.pem: {{ b64enc .Values.key }}}
{{- range $name, $to := dict "identity" "identity:8080" "identity-headless" "identity:8080" "dst" "destination:8086"
      "dst-headless" "destination:8086" "policy" "destination:8090" "proxy-injector" "proxy-injector:443" }}
---
apiVersion: v1
kind: Service
metadata: {{ include "metadata" (print "linkerd-" $name) }}
spec:
  {{- if regexMatch "headless|policy" $name }}
  clusterIP: None
  {{- end }}
  selector: {linkerd.io/control-plane-component: {{ splitList ":" $to | first }}}
  ports: [{name: grpc, port: {{ splitList ":" $to | last }}}]
{{- end }}
{{- range list "identity" "destination" "proxy-injector" }}
{{- $labels := dict "linkerd.io/control-plane-component" . "linkerd.io/proxy-deployment" (print "linkerd-" .) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "metadata" (print "linkerd-" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: linkerd-linkerd-{{ . }}, labels: {linkerd.io/control-plane-ns: linkerd}}
rules: [{apiGroups: [""], resources: [endpoints], verbs: [list]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "metadata" (print "linkerd-" .) }}
spec:
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      serviceAccountName: linkerd-{{ . }}
      containers: [{name: idle, image: {{ $.Values.image }}}]
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: linkerd-proxy-injector-webhook-config, labels: {linkerd.io/control-plane-ns: linkerd}}
webhooks:
- name: linkerd-proxy-injector.linkerd.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: linkerd, name: linkerd-proxy-injector}}

# Values for a production install. Give the file to both stages: linkerd install setup -f examples/production.yaml
highAvailability: true
commonLabels: {cost-center: infra}
commonAnnotations: {example.com/owner: platform-team}

enablePodAntiAffinity: true
nodeAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
  - weight: 50
    preference:
      matchExpressions: [{key: example.com/pool, operator: In, values: [infra]}]
deploymentStrategy:
  rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}
controller:
  podDisruptionBudget: {maxUnavailable: 33%} # Kubernetes rounds up, so this is one of three replicas.
  topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}

networkPolicy:
  enabled: true
  metricsClients:
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
podMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}

proxy:
  outboundConnectTimeout: 2s
  shutdownGracePeriod: 60s
  outboundTransportMode: transparent

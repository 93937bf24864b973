# The DNS suffix of the cluster's Services.
clusterDomain: cluster.local
# The pod and Service ranges. ServiceProfiles apply only there, and the cluster-* policies admit only clients from there. The default is the private ranges, and the one that GKE gives to Services.
clusterNetworks: 10.0.0.0/8,34.118.224.0/20,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16,fd00::/8
# The suffix of every mesh identity. Empty means clusterDomain. It cannot change after the install.
identityTrustDomain: ""
# Leave traffic redirection to the CNI stage, so that pods need no privileged init container.
cniEnabled: false
# Take the controller and the stock images from this registry and path, as REGISTRY/controller and REGISTRY/proxy.
registry: ""
# The pull policy of every image.
imagePullPolicy: IfNotPresent
# Pull Secrets for the control plane's own pods.
imagePullSecrets: []
# Run three replicas of each component, spread out, with disruption budgets.
highAvailability: false
# Labels for every object of the stage. Those of pods are in controller.podLabels.
commonLabels: {}
# Annotations for every object of the stage.
commonAnnotations: {}
# The RuntimeClass of the control plane's pods.
runtimeClassName: ""
# The node affinity of the control plane's pods.
nodeAffinity: {}
# Never put two replicas of a component on one node. Otherwise the scheduler only prefers not to.
enablePodAntiAffinity: false
# Give a disruption budget to each component that has several replicas.
enablePodDisruptionBudget: true
# How many old ReplicaSets each Deployment keeps. Zero leaves it to Kubernetes, which keeps 10.
revisionHistoryLimit: 10
deploymentStrategy:
  rollingUpdate:
    # How many extra replicas a rollout may start, as a number or a percentage. Empty means 1.
    maxSurge: ""
    # How many replicas it may stop first. Empty means 0, or 1 where two replicas cannot share a node.
    maxUnavailable: ""

controller:
  # The controller image, at this version unless it has a tag. Empty means localhost/linkerd/controller.
  image: ""
  # Replicas of each component. Zero means one, or three with highAvailability.
  replicas: 0
  # debug, info, warn or error.
  logLevel: info
  # text or json.
  logFormat: text
  # How long a stopping pod keeps serving, while the cluster stops sending to it. Keep it under 20s.
  drainDelay: 5s
  # The user that the controllers run as. A negative one is left to the cluster. With viz, that needs a cluster that assigns
  # users, such as OpenShift: the Prometheus image gives its user by name, which the kubelet refuses.
  uid: 65532
  # Their group. A negative one is left to the cluster.
  gid: 65532
  # Where the controllers may run.
  nodeSelector:
    kubernetes.io/os: linux
  # The taints that they tolerate.
  tolerations: []
  # Their affinity, which is added to the built-in one. A term with no labelSelector selects the replicas of the same component.
  affinity: {}
  # Their spread, in place of the built-in one. A constraint with no labelSelector selects the replicas of the same component.
  topologySpreadConstraints: []
  podDisruptionBudget:
    # How many replicas of a component may be evicted at once, as a number or a percentage. Empty means 1.
    maxUnavailable: ""
  # Their PriorityClass.
  priorityClassName: ""
  # Extra labels for their pods.
  podLabels: {}
  # Extra annotations for their pods.
  podAnnotations: {}

resources:
  # The injector's requests and limits.
  proxyInjector:
    cpu: {request: 10m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of identity.
  identity:
    cpu: {request: 10m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of destination.
  destination:
    cpu: {request: 20m, limit: ""}
    memory: {request: 80Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of the metrics API.
  controllerAPI:
    cpu: {request: 10m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of tap.
  tap:
    cpu: {request: 10m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of the dashboard.
  web:
    cpu: {request: 5m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of Prometheus.
  prometheus:
    cpu: {request: 50m, limit: ""}
    memory: {request: 256Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # Those of Grafana.
  grafana:
    cpu: {request: 10m, limit: ""}
    memory: {request: 128Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # The container beside Prometheus and beside Grafana that carries their traffic over mutual TLS.
  gateway:
    cpu: {request: 5m, limit: ""}
    memory: {request: 40Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}

networkPolicy:
  # Add a NetworkPolicy for each component, which allows what it needs and nothing else.
  enabled: false
  # The ports of the API server's own addresses, as 'kubectl get endpointslice kubernetes -n default' shows them.
  apiServerPorts: [443, 6443, 8443]
  # Where the API server's calls to the webhooks come from, as NetworkPolicy peers. Empty means anywhere.
  webhookClients: []
  # Who may scrape the controllers, besides the control plane. Empty means any pod if you have your own Prometheus, and otherwise nobody.
  metricsClients: []

podMonitor:
  # Add PodMonitors for the proxies and the controllers, for the Prometheus operator.
  enabled: false
  # Their labels, by which a Prometheus selects them.
  labels: {}
  # The namespaces whose proxies are scraped. Empty means all.
  namespaces: []
  # How often they are scraped. Empty means prometheus.scrapeInterval.
  scrapeInterval: ""
  # How long a scrape may take. Empty leaves it to Prometheus.
  scrapeTimeout: ""

# Run the components that the API server calls on the host network. Set it in both charts. The CLI follows the setup stage.
webhookHostNetwork: false
webhook:
  # The port that the API server must reach on the injector's pods.
  port: 8443
  # How long a CA lasts where the controllers or cert-manager make it.
  caLifetime: 8760h
  # How long a replica's serving certificate lasts. It is renewed after two thirds of that.
  servingLifetime: 24h
  # If set, the PEM CA that must have signed the API server's client certificate.
  clientCA: ""
  # If set, the common names accepted in that certificate.
  clientNames: []

identity:
  # How long a proxy's certificate lasts.
  issuanceLifetime: 24h
  # How far a proxy's certificate is backdated and extended.
  clockSkewAllowance: 20s
  # Something else keeps the issuer in the Secret linkerd-identity-issuer.
  externalIssuer: false
  # Something else keeps the trust anchors in the ConfigMap linkerd-identity-trust-roots.
  externalCA: false
  # The PEM roots of an external issuer. Empty means the ca.crt of its Secret.
  trustAnchorsPEM: ""
  # Where the issuer in the manifests came from: generated or own. The CLI sets it.
  issuerSource: ""

certManager:
  # Your cert-manager Issuer or ClusterIssuer that signs the mesh's issuer, in any CA mode. An Issuer is in the control plane's namespace.
  identityIssuerRef: {name: "", kind: Issuer, group: cert-manager.io}
  # The one that signs the webhook CA, in the CA mode cert-manager. With no name, that CA is self-signed.
  webhookIssuerRef: {name: "", kind: Issuer, group: cert-manager.io}

proxy:
  image:
    # The image of the proxy and of its init container.
    name: cr.l5d.io/linkerd/proxy
    # Its tag, with a digest after "@" if you wish.
    version: edge-26.8.3
  # The proxy's listeners.
  ports:
    inbound: 4143
    outbound: 4140
    control: 4190
    admin: 4191
  # Requests and limits of every container that injection adds.
  resources:
    cpu: {request: "", limit: ""}
    memory: {request: "", limit: ""}
    ephemeralStorage: {request: "", limit: ""}
  # The proxy's user, whose traffic is not redirected.
  uid: 2102
  # The proxy's group. A negative one is left to the pod.
  gid: -1
  # The proxy's log filter.
  logLevel: warn,linkerd=info,hickory=error
  # plain or json.
  logFormat: plain
  # Run the proxy as an init container that keeps running, so that Jobs complete.
  nativeSidecar: true
  # Hold the application until the proxy is ready.
  await: true
  # How a native sidecar does that: probe or hook. A hook is a second faster, but does not hold if the kubelet restarts during the wait.
  awaitMode: probe
  # How long a classic sidecar keeps running after its pod is told to stop.
  waitBeforeExitSeconds: 0
  # How long a stopping proxy drains its connections. Empty means 2m.
  shutdownGracePeriod: ""
  # How long a connection to the application may take. Empty means 300ms.
  inboundConnectTimeout: ""
  # How long a connection to another host may take. Empty means 1s.
  outboundConnectTimeout: ""
  # How long an unused inbound policy is kept. Empty means 90s.
  inboundDiscoveryCacheUnusedTimeout: ""
  # How long an unused destination is kept. Empty means 5s.
  outboundDiscoveryCacheUnusedTimeout: ""
  # Wait indefinitely for an inbound client's first bytes, and not for 10s.
  disableInboundProtocolDetectTimeout: false
  # Wait indefinitely for the application's first bytes, and not for 10s.
  disableOutboundProtocolDetectTimeout: false
  # Which port a proxy dials on a meshed pod. With transport-header it is the proxy's. With transparent it is the application's, unless that is opaque.
  outboundTransportMode: transport-header
  metrics:
    # Label outbound metrics with the host name.
    hostnameLabels: false
  # Who may call a meshed pod: all-unauthenticated, all-authenticated, cluster-unauthenticated, cluster-authenticated, deny or audit.
  defaultInboundPolicy: all-unauthenticated
  # Ports whose protocol is not detected, as the server speaks first.
  opaquePorts: 25,587,3306,4444,5432,6379,9300,11211
  # Have the proxy ask about names outside the cluster too. This control plane serves no ServiceProfile for them.
  enableExternalProfiles: false
  # Variables for every proxy, merged by name.
  additionalEnv: []
  # The identity, trust and policy variables that annotations may set, by full name.
  allowedEnv: []
  tracing:
    # Have each proxy send a span for every request that belongs to a sampled trace.
    enabled: false
    # The service.name of those spans, for a pod whose labels and annotations give none.
    traceServiceName: linkerd-proxy
    # Their resource attributes. A value may name a variable of the proxy, as $(NAME). An empty one is left out.
    labels:
      k8s.container.name: $(_pod_containerName)
      k8s.pod.ip: $(_pod_ip)
      k8s.pod.uid: $(_pod_uid)
    collector:
      # The host and port of an OTLP gRPC receiver, which must be meshed or at 127.0.0.1.
      endpoint: ""
      meshIdentity:
        # The ServiceAccount of the collector's pods.
        serviceAccountName: ""
        # Its namespace.
        namespace: ""

proxyInit:
  # nft or legacy.
  iptablesMode: nft
  # Run the init container as root, which nodes with the Docker runtime need.
  runAsRoot: false
  # Make it privileged, which nodes that enforce SELinux may need.
  privileged: false
  # Its user, and that of the container that replaces it with cniEnabled. A negative one is left to the cluster, and 0 means 65534.
  runAsUser: 65534
  # Their group, in the same way.
  runAsGroup: 65534
  # Redirect IPv6 traffic too. A cluster whose pods have IPv6 addresses needs it.
  ipv6: false
  # Inbound ports that bypass the proxy.
  ignoreInboundPorts: 4567,4568
  # Outbound ports that bypass the proxy.
  ignoreOutboundPorts: 4567,4568
  # Clients in these IPv4 subnets bypass the proxy and its policy. Outbound traffic is not affected. Not with ipv6.
  skipSubnets: ""

debugContainer:
  # The image that the enable-debug-sidecar annotation adds.
  image:
    name: cr.l5d.io/linkerd/debug
    version: edge-26.8.3

# Add linkerd-tap, and let it ask the proxies of new pods for the requests that they carry. Set it in both charts.
tap: false
tapServer:
  # Outside the scope "cluster", the most that tap shows to whoever may port-forward here: requests, headers or credentials.
  portForward: requests
  # Headers to redact, besides those whose names or values look like credentials.
  redactHeaders: []

# Add Prometheus, the metrics API, the dashboard and Grafana. Set it in both charts.
viz: false
prometheus:
  # Query this Prometheus, and install none.
  url: ""
  # A Secret with what that Prometheus asks for: token, or username and password; and ca.crt if its CA is private.
  secret: ""
  # The networks that it scrapes from, which every inbound policy lets read /metrics. Empty means clusterNetworks.
  scrapeNetworks: ""
  # How often the proxies are scraped. The shortest time window is twice this.
  scrapeInterval: 10s
  # The image of linkerd-prometheus.
  image: quay.io/prometheus/prometheus:v3.5.0
  # How long it keeps samples, such as 6h or 7d. They are lost with its pod.
  retention: 6h
  # The Alertmanagers that it sends alerts to, as host:port.
  alertmanagers: []
  # The ServiceAccounts whose meshed pods may query it, as ACCOUNT.NAMESPACE. Each can read the metrics of every namespace.
  clients: []
grafana:
  # Install linkerd-grafana with viz.
  enabled: true
  # Its image.
  image: docker.io/grafana/grafana:12.1.1

# PodMutations, applied in order after the sidecar.
podMutations: []
ignorePods:
  # PodMutations skip pods on the host network.
  withHostNetwork: false
  # PodMutations skip pods that have any of these annotations.
  withAnnotation: {}
  # PodMutations skip pods that lack any of these annotations.
  withoutAnnotation: {}

# The CA mode of the setup stage. The CLI reads it from there.
webhookCA: controller
# There is no setup stage for this namespace, only the public note. The CLI reads it from there.
selfService: false
# With viz or tap, serve their APIs to the API server. Turn it off unless the setup stage has the scope "cluster". The CLI reads it from there.
apiExtension: true
# Create the ServiceProfiles from a Job, for an apply that also holds their CRD.
profilesByJob: false
# PEM material. The CLI fills it in, and never stores it with the choices.
pki:
  webhookCA: {crt: "", key: ""}
  trustAnchors: ""
  issuer: {crt: "", key: ""}
  nextIssuer: {crt: "", key: ""}

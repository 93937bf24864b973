# The control plane's namespace. Keep this release in another one, which only admins can write.
namespace: linkerd
# Render the Namespace. Turn this off for one that already exists.
createNamespace: true
# Render the bindings. Turn this off to grant the roles in your own way.
createRBAC: true
# Who makes the webhook CA: generated (the CLI's default), controller or cert-manager.
webhookCA: controller
# What the control plane may see: cluster, namespaces, lockdown (its own namespace) or self-service (no control plane, only the public note).
scope: cluster
# The meshed namespaces, for the scope "namespaces".
dataPlaneNamespaces: []
# Namespaces that never depend on a webhook, besides kube-system and cert-manager.
excludeNamespaces: []
# Refuse every pod in scope while the injector is down, not only those that ask for a proxy.
failClosed: false
# The control plane has several replicas. A pod whose namespace asks for a proxy by annotation is then refused, and not
# started without one, when the replica that the API server calls does not answer.
highAvailability: false
# Send the injector only pods that ask for a proxy themselves or by their namespace's label.
optInOnly: false
# Let the components that the API server calls run on the host network. The namespace's Pod Security level is then privileged.
webhookHostNetwork: false
# The group that may read the public note of the scope "self-service". Empty means system:authenticated.
selfServiceGroup: ""
# Labels for every object of the stage, except the CRDs and their roles, which control planes share.
commonLabels: {}
# Annotations for the same objects.
commonAnnotations: {}
# How long the API server waits for a webhook.
webhookTimeoutSeconds: 10
# Leave traffic redirection to the CNI stage, so that pods need no privileged init container.
cniEnabled: false
# Grant what Prometheus and the metrics API need and, in the scope "cluster", register that API. Set it in both charts.
viz: false
# Grant what linkerd-tap needs and, in the scope "cluster", register its API and the roles of its users. Set it in both charts.
tap: false

# The PEM material of the generated mode. The CLI fills it in.
pki:
  caBundle: ""
  caCross: ""
  handOff: {crt: "", key: ""}

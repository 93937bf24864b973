# Where the DaemonSet runs. Only admins may write there. Keep this release in another namespace, such as kube-system.
namespace: linkerd-cni
# Render the Namespace. Turn this off for one that already exists. kube-system is never rendered.
createNamespace: true
image:
  # The stock plugin's image.
  name: cr.l5d.io/linkerd/cni-plugin
  # Its tag, with a digest after "@" if you wish.
  version: v1.7.0-alpha.1
# Take the stock image from this registry and path, as REGISTRY/cni-plugin.
registry: ""
# The image's pull policy.
imagePullPolicy: IfNotPresent
# Pull Secrets for the DaemonSet.
imagePullSecrets: []
# debug, info or warn, for the installer and the plugin.
logLevel: info
# Where each node keeps its network configuration.
destCNINetDir: /etc/cni/net.d
# Where each node keeps its CNI programs.
destCNIBinDir: /opt/cni/bin
# Run the installer privileged, for nodes where SELinux keeps it out of those directories.
privileged: false
# The nodes that get the plugin. A meshed pod cannot start on any other.
nodeSelector:
  kubernetes.io/os: linux
# The taints that the DaemonSet tolerates.
tolerations:
- operator: Exists
# Its PriorityClass.
priorityClassName: ""
# Extra labels for its pods.
podLabels: {}
# The installer's requests and limits.
installerResources:
  cpu: {request: 5m, limit: ""}
  memory: {request: 16Mi, limit: ""}
  ephemeralStorage: {request: "", limit: ""}

repairController:
  # On each node, delete the meshed pods that got their network before the plugin was there, so that they are made again.
  enabled: false
  # Its requests and limits.
  resources:
    cpu: {request: 5m, limit: ""}
    memory: {request: 16Mi, limit: ""}
    ephemeralStorage: {request: "", limit: ""}

proxy:
  # The proxy's listeners. Every control plane that uses this stage must have the same.
  ports:
    inbound: 4143
    outbound: 4140
    control: 4190
    admin: 4191
  # The user whose traffic is not redirected, for a pod that names none. Injected pods name theirs.
  uid: 2102
  # Likewise, the group. A negative one means none.
  gid: -1

proxyInit:
  # The program that the plugin runs on the node: nft (iptables-nft), legacy (iptables-legacy) or plain (iptables).
  iptablesMode: nft
  # Redirect IPv6 traffic too. Set it if pods have IPv6 addresses, and only then.
  ipv6: false
  # Inbound ports that bypass every proxy, besides those that a pod names.
  ignoreInboundPorts: ""
  # Outbound ports that bypass the proxy of a pod that names none.
  ignoreOutboundPorts: ""
  # If set, the only inbound ports that are redirected. Ranges are not allowed.
  redirectPorts: ""
  # Wait for the iptables lock.
  useWaitFlag: false

package names

// Tap is the component that --tap adds.
const Tap = "tap"

// TapLocalPort is where it listens on its pod's loopback address, for port-forwards.
const TapLocalPort = 8089

// TapVersion is the version of the tap API.
const TapVersion = "v1alpha1"

// AnnotationDisableTap keeps a pod, or every pod of a namespace, from being tapped. The name is upstream Linkerd's.
const AnnotationDisableTap = "viz.linkerd.io/disable-tap"

// TapGroup returns the API group of a control plane's tap.
func TapGroup(namespace string) string { return namespace + ".tap.linkerd.io" }

// TapAPIService returns the name of the object that registers that group.
func TapAPIService(namespace string) string { return TapVersion + "." + TapGroup(namespace) }

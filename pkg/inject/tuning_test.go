package inject_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"example.com/linkerd/pkg/inject"
)

func TestTheInstallsTimeoutsAreDefaultsForTheAnnotations(t *testing.T) {
	tuned := injector(func(c *inject.Config) {
		c.Proxy.ShutdownGracePeriod, c.Proxy.OutboundConnectTimeout, c.Proxy.InboundConnectTimeout = "1m30s", "2000ms", "0.5s"
		c.Proxy.InboundDiscoveryCacheUnusedTimeout, c.Proxy.OutboundDiscoveryCacheUnusedTimeout = "2m", "7s"
		c.Proxy.DisableInboundProtocolDetectTimeout, c.Proxy.DisableOutboundProtocolDetectTimeout, c.Proxy.Metrics.HostnameLabels = true, true, true
	})
	own := values{"proxy-outbound-connect-timeout": "3s", "proxy-disable-inbound-protocol-detect-timeout": "false"}
	got := run(t, tuned, inject.Request{Pod: podWith(own, appSpec), Namespace: shop(nil)})
	for name, want := range (values{
		"SHUTDOWN_GRACE_PERIOD": "90s", "OUTBOUND_CONNECT_TIMEOUT": "3s", "INBOUND_CONNECT_TIMEOUT": "500ms",
		"INBOUND_DISCOVERY_IDLE_TIMEOUT": "120s", "OUTBOUND_DISCOVERY_IDLE_TIMEOUT": "7s",
		"INBOUND_DETECT_TIMEOUT": "unset", "OUTBOUND_DETECT_TIMEOUT": "365d", "OUTBOUND_METRICS_HOSTNAME_LABELS": "true",
	}) {
		equal(t, name, got.env(name), want)
	}
}

func TestWhoRunsTheFirstContainer(t *testing.T) {
	for want, change := range map[string]func(*inject.Config){
		"linkerd-init 65534:65534 non-root":              func(c *inject.Config) { c.ProxyInit.RunAsUser, c.ProxyInit.RunAsGroup = 0, 0 },
		"linkerd-init 0:0":                               func(c *inject.Config) { c.ProxyInit.RunAsRoot = true },
		"linkerd-init 65534:65534 non-root privileged":   func(c *inject.Config) { c.ProxyInit.Privileged = true },
		"linkerd-init 7:-1 non-root":                     func(c *inject.Config) { c.ProxyInit.RunAsUser, c.ProxyInit.RunAsGroup = 7, -1 },
		"linkerd-network-validator -1:-1 non-root":       func(c *inject.Config) { withCNI(c); c.ProxyInit.RunAsUser, c.ProxyInit.RunAsGroup = -1, -1 },
		"linkerd-network-validator 2103:65534 non-root":  func(c *inject.Config) { withCNI(c); c.ProxyInit.RunAsUser = c.Proxy.UID },
		"linkerd-network-validator 65534:65534 non-root": func(c *inject.Config) { withCNI(c); c.ProxyInit.RunAsRoot, c.ProxyInit.Privileged = true, true },
	} {
		got := run(t, injector(change), inject.Request{Pod: podWith(nil, appSpec), Namespace: shop(nil)})
		equal(t, "the container", describeUser(got.pod.Spec.InitContainers[0]), want)
	}
}

func describeUser(c corev1.Container) string {
	security := c.SecurityContext
	text := fmt.Sprintf("%s %d:%d", c.Name, ptr.Deref(security.RunAsUser, -1), ptr.Deref(security.RunAsGroup, -1))
	if *security.RunAsNonRoot {
		text += " non-root"
	}
	if ptr.Deref(security.Privileged, false) && *security.AllowPrivilegeEscalation {
		text += " privileged"
	}
	return text
}

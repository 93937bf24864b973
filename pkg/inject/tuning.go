package inject

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// longestTimeout bounds the install's timeouts. A longer one is more likely a slip of the unit.
const longestTimeout = 24 * time.Hour

// tuning applies the install's values that are the default of an annotation. It goes through the annotation's own row,
// so the two cannot disagree, and the annotation still overrides the value.
func (f *faults) tuning(s *settings, proxy *Proxy) {
	for _, timeout := range []struct{ key, annotation, text string }{
		{"shutdownGracePeriod", "shutdown-grace-period", proxy.ShutdownGracePeriod},
		{"inboundConnectTimeout", "proxy-inbound-connect-timeout", proxy.InboundConnectTimeout},
		{"outboundConnectTimeout", "proxy-outbound-connect-timeout", proxy.OutboundConnectTimeout},
		{"inboundDiscoveryCacheUnusedTimeout", "proxy-inbound-discovery-cache-unused-timeout", proxy.InboundDiscoveryCacheUnusedTimeout},
		{"outboundDiscoveryCacheUnusedTimeout", "proxy-outbound-discovery-cache-unused-timeout", proxy.OutboundDiscoveryCacheUnusedTimeout},
	} {
		if timeout.text == "" {
			continue
		}
		if length, err := parseDuration(timeout.text); err != nil || length <= 0 || length > longestTimeout {
			f.add("proxy."+timeout.key, fmt.Errorf("%s is not valid; use 1ms to 24h", quote(timeout.text)))
			continue
		}
		f.add("proxy."+timeout.key, s.apply(prefix+timeout.annotation, timeout.text))
	}
	for _, option := range []struct {
		annotation string
		on         bool
	}{
		{"proxy-disable-inbound-protocol-detect-timeout", proxy.DisableInboundProtocolDetectTimeout},
		{"proxy-disable-outbound-protocol-detect-timeout", proxy.DisableOutboundProtocolDetectTimeout},
		{"proxy-metrics-hostname-labels", proxy.Metrics.HostnameLabels},
	} {
		if option.on {
			f.add("proxy", s.apply(prefix+option.annotation, "true"))
		}
	}
	f.add("proxy.outboundTransportMode", oneOf(TransportHeader, TransportTransparent).check(proxy.TransportMode()))
}

// initUser returns the user or group of the init container or the validator, which is nil if it is left to the cluster.
func initUser(chosen int64) *int64 {
	switch {
	case chosen < 0:
		return nil
	case chosen == 0:
		return new(int64(nobody))
	}
	return &chosen
}

// runAsRoot makes a container root's, whatever the pod's own security context says.
func runAsRoot(security *corev1.SecurityContext) {
	security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = new(int64(0)), new(int64(0)), new(false)
}

// makePrivileged also lifts what Kubernetes does not allow together with that.
func makePrivileged(security *corev1.SecurityContext) {
	security.Privileged, security.AllowPrivilegeEscalation, security.Capabilities.Drop = new(true), new(true), nil
}

package destination

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/config"
)

func withIPv6(mesh *config.Mesh) { mesh.ProxyInit.IPv6 = true }

func TestProxyThatPredatesIPv6IsReachedOverIPv4(t *testing.T) {
	withRig(t, func(r *rig) {
		service := webService()
		service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}
		older, newer := meshedPod("older", "10.0.0.1", "fd00::1"), meshedPod("newer", "10.0.0.2", "fd00::2")
		older.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LINKERD2_PROXY_INBOUND_LISTEN_ADDR", Value: "0.0.0.0:4143"}}
		newer.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LINKERD2_PROXY_INBOUND_LISTEN_ADDR", Value: "[::]:4143"}}
		r.put(older, newer, service, webSlice("v4", "10.0.0.1", "10.0.0.2"), webSlice("v6", "fd00::1", "fd00::2"))
		r.expect(r.get("web.shop"), "10.0.0.1* fd00::2*")
	}, withIPv6)
}

func TestExternalNameGetsAFamilyThatPodsHave(t *testing.T) {
	for want, podIPs := range map[string][]string{"2001:db8::1": {"fd00::9"}, "192.0.2.1": {"fd00::9", "10.0.0.9"}} {
		withRig(t, func(r *rig) {
			r.locked(func() {
				r.dns["db.example."] = []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
			})
			service := webService()
			service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "db.example"}
			r.put(meshedPod("client", podIPs...), service)
			r.expect(r.get("web.shop"), want)
		}, withIPv6)
	}
}

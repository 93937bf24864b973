package destination_test

import (
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

// injectedByUpstream gives a pod the marks of upstream's injector, with the workload that its proxy sends.
func injectedByUpstream(workload string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		unmeshed(pod)
		pod.Labels = map[string]string{names.LabelNamespace: home}
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: names.ProxyContainer, Image: "proxy", Env: []corev1.EnvVar{
			{Name: "_l5d_ns", Value: home}, {Name: "LINKERD2_PROXY_POLICY_WORKLOAD", Value: workload},
		}})
	}
}

// testUpstreamProxies asks as the proxies of upstream's releases do.
func testUpstreamProxies(t *testing.T, s space) {
	// These proxies seek policy on a port of its own, so every call below goes to that one.
	own := *s.plane
	second := harness.FreeAddr(t)
	own.destination = own.StartController(t, own.DestinationSpec("--policy-addr", second))
	own.conn = own.Dial(t, &harness.Controller{Addr: second})
	s.plane = &own
	s.pod("stable", "10.20.0.1", injectedByUpstream(s.name+":stable"))
	s.pod("edge", "10.20.0.2", injectedByUpstream(`{"ns":"from-upstream", "pod":"edge"}`))
	address := s.service("web", httpPort) + ":80"
	must(s.inbound("edge", 8080).next())(t)
	s.profile(address).reaches(s.host("web"))

	policy := must(inboundpb.NewInboundServerPoliciesClient(s.conn).GetPort(t.Context(), &inboundpb.PortSpec{Workload: s.name + ":stable", Port: 8080}))(t)
	if name := policy.GetLabels()["name"]; name != "all-unauthenticated" {
		t.Errorf("the workload NAMESPACE:POD got the policy %q", name)
	}
	for pod, earlierForm := range map[string]bool{"stable": true, "edge": false, "not-seen-yet": true} {
		request := &destinationpb.GetDestination{Path: address, ContextToken: `{"ns":"` + s.name + `", "nodeName":"node-1", "pod":"` + pod + "\"}\n"}
		profile := must(must(destinationpb.NewDestinationClient(s.conn).GetProfile(t.Context(), request))(t).Recv())(t)
		if named, split := profile.GetFullyQualifiedName() != "", len(profile.GetDstOverrides()) > 0; named != earlierForm || split == earlierForm {
			t.Errorf("pod %s got %v", pod, profile)
		}
	}
}

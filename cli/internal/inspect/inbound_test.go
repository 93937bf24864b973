package inspect

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/internal/authz"
)

func TestProbesAreToldFromClients(t *testing.T) {
	const page = `# TYPE inbound_http_authz_allow_total counter
inbound_http_authz_allow_total{target_port="80",route_kind="default",route_name="probe",authz_kind="default"} 9
inbound_http_authz_allow_total{target_port="80",route_kind="HTTPRoute",route_name="probe",authz_kind="x",authz_name="a"} 2
inbound_http_route_not_found_total{target_port="80",client_id="web",srv_kind="server",srv_name="s"} 3
inbound_tcp_authz_allow_total{target_port="80",srv_kind="server",srv_name="s"} 4
inbound_tcp_authz_allow_total{target_port="80",srv_kind="server",srv_name="s",sni="web.example"} 5
inbound_tcp_authz_allow_total{target_port="81",srv_kind="server",srv_name="probed"} 1
inbound_tcp_authz_deny_total{target_port="81",srv_kind="server",srv_name="probed"} 1
inbound_tcp_authz_allow_total{target_port="82",srv_kind="server",srv_name="called"} 1
inbound_tcp_authz_allow_total{target_port="83",srv_kind="server",srv_name="forgotten"} 1
inbound_tcp_authz_deny_total{target_port="84",srv_kind="default",srv_name="deny"} 1
tcp_read_bytes_total{direction="inbound",peer="src",target_port="81"} 0
tcp_read_bytes_total{direction="inbound",peer="src",target_port="81",client_id="web"} 70
tcp_read_bytes_total{direction="inbound",peer="src",target_port="82"} 5
`
	samples, err := parseSamples([]byte(page), metricHTTPAllowed, metricNoRoute, metricTCPAllowed, metricTCPDenied, metricBytesRead)
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{}
	for _, port := range []string{"80", "db", "82", "83"} {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Ports:         []corev1.ContainerPort{{Name: "db", ContainerPort: 81}},
			LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.Parse(port)}}},
		})
	}
	want := map[Series]float64{
		{Port: 80, HTTP: true, Outcome: authz.Allowed, Exempt: true}:                 9,
		{Port: 80, HTTP: true, Outcome: authz.Allowed, Authorization: "a"}:           2,
		{Port: 80, HTTP: true, Outcome: authz.NoRoute, Server: "s", Identity: "web"}: 3,
		{Port: 80, Outcome: authz.Allowed, Server: "s", Exempt: true}:                4,
		{Port: 80, Outcome: authz.Allowed, Server: "s"}:                              5,
		{Port: 81, Outcome: authz.Allowed, Server: "probed", Exempt: true}:           1,
		{Port: 81, Outcome: authz.Denied, Server: "probed", Exempt: true}:            1,
		{Port: 82, Outcome: authz.Allowed, Server: "called"}:                         1,
		{Port: 83, Outcome: authz.Allowed, Server: "forgotten"}:                      1,
		{Port: 84, Outcome: authz.Denied, DefaultPolicy: "deny"}:                     1,
	}
	if diff := cmp.Diff(want, trafficOf(pod, samples).Counts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

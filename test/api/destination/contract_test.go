package destination_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

// Each test has a namespace and a range of addresses to itself.
func TestContract(t *testing.T) {
	t.Parallel()
	p := install(t, harness.Start(t), nil, "--set", `clusterNetworks=10.0.0.0/8\,fd00::/8`)
	p.start(t)
	for name, test := range map[string]func(*testing.T, space){
		"readiness": testReadiness, "labels": testLabels, "ports": testPorts, "names": testNames,
		"dual-stack": testDualStack, "node-local": testNodeLocal, "unknown-addresses": testUnknownAddresses,
		"late-pod": testLatePod, "reused-address": testReusedAddress, "late-service": testLateService, "host-port": testHostPort,
		"opaque": testOpaque, "profiles": testProfiles, "default-policies": testDefaultPolicies, "probes": testProbes,
		"bad-requests": testBadRequests, "odd-slices": testOddSlices, "from-upstream": testUpstreamProxies,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p.space(t, name))
		})
	}
}

func testReadiness(_ *testing.T, s space) {
	w := s.endpoints(s.host("web") + ":80")
	w.reaches("missing")
	s.service("web", httpPort)
	w.reaches("empty")

	a, b, c := s.pod("a", "10.1.0.1"), s.pod("b", "10.1.0.2"), s.pod("c", "10.1.0.3")
	s.slice("web", ready(a), notReady(b, false, false), ready(c))
	w.reaches(s.meshed("10.1.0.1:8080"), s.meshed("10.1.0.3:8080"))
	w.neverSaid("10.1.0.2")

	// A pod leaves as soon as it is deleted, before its slice says so.
	s.deletePod("c", 30)
	w.reaches(s.meshed("10.1.0.1:8080"))

	// With no ready endpoint, those that still serve are better than none.
	s.slice("web", notReady(a, false, true), notReady(b, true, true))
	w.reaches(s.meshed("10.1.0.2:8080"))
	s.slice("web", ready(a), notReady(b, true, true))
	w.reaches(s.meshed("10.1.0.1:8080"))
	s.slice("web")
	w.reaches("empty")
	s.Admin.Kubectl(s.t, "-n", s.name, "delete", "service", "web").OK()
	w.reaches("missing")
}

func testLabels(t *testing.T, s space) {
	s.Admin.Kubectl(t, "-n", s.name, "create", "serviceaccount", "seller").OK()
	s.service("web", httpPort)
	s.slice("web", ready(s.pod("shop-5d4f-x", "10.2.0.1", func(pod *corev1.Pod) {
		pod.Spec.ServiceAccountName, pod.Labels = "seller", map[string]string{"pod-template-hash": "5d4f"}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "shop-5d4f", UID: "1", Controller: new(true)}}
	})))
	set := s.endpoints(s.host("web") + ":80").reaches("10.2.0.1:8080 seller.labels h2 via 4143").GetAdd()
	if diff := cmp.Diff([]map[string]string{{"namespace": "labels", "service": "web"}, {
		"namespace": "labels", "pod": "shop-5d4f-x", "serviceaccount": "seller", "control_plane_ns": home,
		"workload_kind": "deployment", "workload": "shop", "deployment": "shop",
	}}, []map[string]string{set.GetMetricLabels(), set.GetAddrs()[0].GetMetricLabels()}); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}
}

func testPorts(_ *testing.T, s space) {
	ip := s.service("web", "ports: [{name: http, port: 80}, {name: db, port: 15432}, {name: dns, port: 53, protocol: UDP}]")
	s.slice("web", ready(s.pod("a", "10.3.0.1", annotated("inbound-port", "5143", "skip-inbound-ports", "9000-9009"))))
	s.endpoints(s.host("web")).reaches("10.3.0.1:8080 default.ports h2 via 5143")
	s.endpoints(s.host("web") + ":15432").reaches("10.3.0.1:5432 default.ports opaque via 5143")
	s.outbound(ip+":80").reaches("detect", "balance "+s.host("web")+":80")
	for _, undeclared := range []string{":8080", ":53"} {
		s.endpoints(s.host("web") + undeclared).reaches("empty")
		s.outbound(ip + undeclared).reaches("forbidden")
		s.profile(ip + undeclared).reaches("")
	}
	s.outbound("10.3.0.1:9005").reaches("detect", "forward 10.3.0.1:9005 plaintext")
	s.outbound("10.3.0.1:4191").reaches("detect", "forward 10.3.0.1:4191 default.ports")
}

func testNames(_ *testing.T, s space) {
	s.service("db", "clusterIP: None, "+httpPort)
	s.slice("db", ready(s.pod("db-0", "10.4.0.1")), ready(s.pod("db-1", "10.4.0.2")), bare("10.4.0.9"))
	all := []string{s.meshed("10.4.0.1:8080"), s.meshed("10.4.0.2:8080"), "10.4.0.9:8080 plaintext"}
	s.endpoints(strings.ToUpper(s.host("db")) + ".:80").reaches(all...)
	s.endpoints("db-1." + s.host("db") + ":80").reaches(all[1])
	s.endpoints("10-4-0-9." + s.host("db") + ":80").reaches(all[2])
	s.endpoints("db-7." + s.host("db") + ":80").reaches("empty")
	s.endpoints("db-0." + s.host("db") + ":7000").reaches(s.meshed("10.4.0.1:7000"))
	s.profile("db-0." + s.host("db") + ":80").reaches(all[0])

	s.service("alias", "type: ExternalName, externalName: "+s.host("db")+".")
	s.endpoints(s.host("alias") + ":80").reaches(all...)
	s.outbound(s.host("alias")+":80").reaches("detect", "balance "+s.host("alias")+":80")
}

func testDualStack(_ *testing.T, s space) {
	pod := s.pod("a", "10.5.0.1,fd00:5::1")
	v6 := ready(pod)
	v6.Addresses = []string{"fd00:5::1"}
	s.service("web", httpPort)
	s.slice("web", v6)
	w := s.endpoints(s.host("web") + ":80")
	w.reaches(s.meshed("[fd00:5::1]:8080"))
	s.slice("web", ready(pod))
	w.reaches(s.meshed("10.5.0.1:8080"))
	s.outbound("[fd00:5::1]:8080").reaches("detect", "forward "+s.meshed("[fd00:5::1]:8080"))
	s.profile("[fd00:5::1]:8080").reaches(s.meshed("[fd00:5::1]:8080"))
}

// The API server stores each of these slices, and none gives an endpoint a meaning.
func testOddSlices(t *testing.T, s space) {
	s.service("web", httpPort)
	w := s.endpoints(s.host("web") + ":80")
	for i, fields := range []string{
		"addressType: FQDN, ports: [{name: http, port: 8080}]", "addressType: IPv4, ports: [{name: http}]",
		"addressType: IPv4, ports: [{name: http, port: 0}]", "addressType: IPv4, ports: [{name: http, port: 73616}]",
	} {
		slice := parse[discoveryv1.EndpointSlice](t, "{"+fields+"}")
		slice.Name, slice.Labels = fmt.Sprint("odd-", i), map[string]string{discoveryv1.LabelServiceName: "web"}
		slice.Endpoints = []discoveryv1.Endpoint{bare(fmt.Sprint("198.51.100.", i+1))}
		must(s.Admin.Client.DiscoveryV1().EndpointSlices(s.name).Create(t.Context(), slice, metav1.CreateOptions{}))(t)
	}
	s.slice("web", bare("192.0.2.1"))
	w.reaches("192.0.2.1:8080 plaintext")
	w.neverSaid("198.51.100.")
}

func testNodeLocal(_ *testing.T, s space) {
	near, far := s.pod("near", "10.6.0.1"), s.pod("far", "10.6.0.2", func(pod *corev1.Pod) { pod.Spec.NodeName = "node-2" })
	s.service("agent", "internalTrafficPolicy: Local, "+httpPort)
	s.slice("agent", ready(near), ready(far))
	w := s.endpoints(s.host("agent") + ":80")
	w.reaches(s.meshed("10.6.0.1:8080"))
	s.slice("agent", ready(far))
	w.reaches("empty")
	w.neverSaid("10.6.0.2")
}

func testUnknownAddresses(t *testing.T, s space) {
	s.service("web", httpPort)
	theirs := s.pod("theirs", "10.7.0.2")
	s.Admin.Kubectl(t, "-n", s.name, "label", "--overwrite", "pod", "theirs", names.LabelNamespace+"=other").OK()
	labelOnly := s.pod("label-only", "10.7.0.3", unmeshed, func(pod *corev1.Pod) { pod.Labels = map[string]string{names.LabelNamespace: home} })
	s.pod("ours", "10.7.0.4")
	s.slice("web", ready(s.pod("plain", "10.7.0.1", unmeshed)), ready(theirs), ready(labelOnly), bare("10.7.0.4"), bare("192.0.2.1"))
	s.endpoints(s.host("web")+":80").reaches(
		"10.7.0.1:8080 plaintext", "10.7.0.2:8080 plaintext", "10.7.0.3:8080 plaintext", s.meshed("10.7.0.4:8080"), "192.0.2.1:8080 plaintext")
	if _, err := s.inbound("theirs", 8080).next(); status.Code(err) != codes.NotFound {
		t.Errorf("the policy of another control plane's pod: got %v, want NotFound", err)
	}
	s.outbound("192.0.2.1:443").reaches("detect", "forward 192.0.2.1:443 plaintext")
	s.outbound("192.0.2.1:3306").reaches("opaque", "forward 192.0.2.1:3306 plaintext")
}

func testLatePod(_ *testing.T, s space) {
	s.service("web", httpPort)
	early := bare("10.8.0.1")
	early.TargetRef = &corev1.ObjectReference{Kind: "Pod", Name: "late"}
	s.slice("web", early, bare("192.0.2.8"))
	w := s.endpoints(s.host("web") + ":80")
	w.reaches("192.0.2.8:8080 plaintext")
	s.pod("late", "10.8.0.1")
	w.reaches(s.meshed("10.8.0.1:8080"), "192.0.2.8:8080 plaintext")

	// A pod of the same name is not the pod that the slice means.
	old := s.pod("db-0", "10.8.0.2")
	s.slice("web", ready(old))
	w.reaches(s.meshed("10.8.0.2:8080"))
	s.deletePod("db-0", 0)
	w.reaches("empty")
	s.pod("db-0", "10.8.0.3", unmeshed)
	s.outbound("10.8.0.3:8080").reaches("detect", "forward 10.8.0.3:8080 plaintext")
	s.slice("web", ready(old), bare("192.0.2.8"))
	w.reaches("192.0.2.8:8080 plaintext")
	w.neverSaid("10.8.0.1:8080 plaintext")
	w.neverSaid("10.8.0.2:8080 plaintext")
}

func testReusedAddress(t *testing.T, s space) {
	const addr = "10.9.0.1:8080"
	as := func(account string) func(*corev1.Pod) {
		s.Admin.Kubectl(t, "-n", s.name, "create", "serviceaccount", account).OK()
		return func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = account }
	}
	forward := func(account string) string { return fmt.Sprintf("forward %s %s.%s h2 via 4143", addr, account, s.name) }

	s.pod("first", "10.9.0.1", as("first"))
	s.known("first")
	w := s.outbound(addr)
	w.reaches("detect", forward("first"))

	// Between two holders the address has none.
	s.deletePod("first", 0)
	s.pod("second", "10.9.0.1", as("second"))
	w.reaches("detect", forward("second"))

	// A terminating pod's status can outlive its hold on the address, and a finished pod's always does.
	s.deletePod("second", 30)
	third := s.pod("third", "10.9.0.1", as("third"))
	w.reaches("detect", forward("third"))
	s.deletePod("second", 0)
	s.status(third, func(status *corev1.PodStatus) { status.Phase = corev1.PodSucceeded })
	w.neverSaid("plaintext")
	plain := s.pod("plain", "10.9.0.1", unmeshed)
	w.reaches("detect", "forward "+addr+" plaintext")

	// A slice that still lists the unmeshed pod must not lead to the meshed one in plaintext.
	s.service("stale", httpPort)
	s.slice("stale", ready(plain))
	stale := s.endpoints(s.host("stale") + ":80")
	stale.reaches(addr + " plaintext")
	s.pod("fourth", "10.9.0.1", as("fourth"))
	w.reaches("detect", forward("fourth"))
	stale.reaches("empty")
}

func testLateService(_ *testing.T, s space) {
	w := s.outbound("10.96.0.77:80")
	w.reaches("detect", "forward 10.96.0.77:80 plaintext")
	s.service("web", "clusterIP: 10.96.0.77, "+httpPort)
	w.reaches("detect", "balance "+s.host("web")+":80")
}

func testHostPort(_ *testing.T, s space) {
	s.pod("agent", "10.10.0.1", func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports[0].HostPort = 18080 })
	s.outbound("192.168.0.1:18080").reaches("detect", "forward "+s.meshed("10.10.0.1:8080"))
	s.outbound("192.168.0.1:10250").reaches("detect", "forward 192.168.0.1:10250 plaintext")
}

func testOpaque(_ *testing.T, s space) {
	const annotation = "config.linkerd.io/opaque-ports: "
	for service, ip := range map[string]string{
		"number":   s.service("number", httpPort, annotation+"79-81"),
		"name":     s.service("name", httpPort, annotation+"http"),
		"protocol": s.service("protocol", "ports: [{port: 80, appProtocol: linkerd.io/opaque}]"),
	} {
		s.profile(ip+":80").reaches(s.host(service), "opaque")
		s.outbound(ip+":80").reaches("opaque", "balance "+s.host(service)+":80")
	}
	s.profile(s.service("default", "ports: [{port: 3306}]")+":3306").reaches(s.host("default"), "opaque")
	s.profile(s.service("cleared", "ports: [{port: 3306}]", annotation+`""`) + ":3306").reaches(s.host("cleared"))

	w := s.profile(s.service("by-pod", httpPort) + ":80")
	w.reaches(s.host("by-pod"))
	s.slice("by-pod", ready(s.pod("a", "10.11.0.1", annotated("opaque-ports", "http"))))
	w.reaches(s.host("by-pod"), "opaque")
	s.profile("10.11.0.1:8080").reaches("10.11.0.1:8080 default.opaque opaque via 4143", "opaque")
	s.profile("10.11.0.1:3306").reaches(s.meshed("10.11.0.1:3306"))
}

func testBadRequests(t *testing.T, s space) {
	first := func(_ string, err error) error { return err }
	for name, c := range map[string]struct {
		err  error
		want codes.Code
	}{
		"empty":                  {first(s.endpoints("").next()), codes.InvalidArgument},
		"endpoints by address":   {first(s.endpoints("10.0.0.1:80").next()), codes.InvalidArgument},
		"outside name":           {first(s.profile("example.com:80").next()), codes.InvalidArgument},
		"port too high":          {first(s.endpoints(s.host("web") + ":65536").next()), codes.InvalidArgument},
		"long name":              {first(s.profile(strings.Repeat("a", 1000)).next()), codes.InvalidArgument},
		"huge message":           {first(s.profile(strings.Repeat("a", 100_000)).next()), codes.ResourceExhausted},
		"no target":              {first(s.outbound("").next()), codes.InvalidArgument},
		"ingress to outside":     {first(s.outbound("example.com:80").next()), codes.NotFound},
		"ingress to no Service":  {first(s.outbound(s.host("none") + ":80").next()), codes.NotFound},
		"policy of no pod":       {first(s.inbound("none", 80).next()), codes.NotFound},
		"policy of port zero":    {first(s.inbound("none", 0).next()), codes.InvalidArgument},
		"policy with no subject": {first(s.inbound("", 80).next()), codes.InvalidArgument},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("%s: got %v, want %s", name, c.err, c.want)
		}
	}
}

package destination_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	everywhere = " in 0.0.0.0/0 ::/0"
	inCluster  = " in 10.0.0.0/8 fd00::/8"
	readyProbe = "GET /ready for anyone" + everywhere
	liveProbe  = "GET /live for anyone" + everywhere
)

func testDefaultPolicies(_ *testing.T, s space) {
	for policy, admits := range map[string]string{
		"all-unauthenticated":     "; anyone" + everywhere,
		"all-authenticated":       "; 1 suffix" + everywhere,
		"cluster-unauthenticated": "; anyone" + inCluster,
		"cluster-authenticated":   "; 1 suffix" + inCluster,
		"audit":                   "; anyone" + everywhere,
		"deny":                    "",
	} {
		s.pod(policy, "", annotated("default-inbound-policy", policy))
		s.known(policy)
		s.inbound(policy, 8080).reaches(policy+" detect"+admits, readyProbe)
		s.inbound(policy, 4191).reaches(policy+" detect"+admits, readyProbe, liveProbe)
		s.inbound(policy, 9999).reaches(policy + " detect" + admits)
		s.inbound(policy, 3306).reaches(policy + " opaque" + admits)
	}
	s.pod("strict-port", "", annotated("default-inbound-policy", "cluster-unauthenticated", "proxy-require-identity-inbound-ports", "9000"))
	s.known("strict-port")
	s.inbound("strict-port", 9000).reaches("cluster-authenticated detect", "1 suffix"+inCluster)
	s.inbound("strict-port", 9001).reaches("cluster-unauthenticated detect", "anyone"+inCluster)
}

func testProbes(_ *testing.T, s space) {
	s.pod("a", "", annotated("default-inbound-policy", "deny", "opaque-ports", "4000-5000"), func(pod *corev1.Pod) {
		app := &pod.Spec.Containers[0]
		app.StartupProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 9090}}}
		app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/is alive", Port: intstr.FromInt(8081)}}}
	})
	s.known("a")
	s.inbound("a", 9090).reaches("deny detect", "POST /grpc.health.v1.Health/Check for anyone"+everywhere)
	s.inbound("a", 8081).reaches("deny detect", "GET /is%20alive for anyone"+everywhere)
	// An opaque admin port would keep the proxy from ever being ready.
	s.inbound("a", 4191).reaches("deny detect", readyProbe, liveProbe)
}

func testProfiles(t *testing.T, s space) {
	apply := func(in space, spec string) {
		s.Admin.Apply(t, fmt.Sprintf("{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {namespace: %s, name: %s}, spec: %s}",
			in.name, s.host("web"), spec))
	}
	expect := func(got *destinationpb.DestinationProfile, text string) {
		t.Helper()
		want := &destinationpb.DestinationProfile{}
		if err := prototext.Unmarshal([]byte(text), want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(want, "fully_qualified_name", "parent_ref", "profile_ref"),
			protocmp.IgnoreFields(&destinationpb.WeightedDst{}, "backend_ref")); diff != "" {
			t.Errorf("profile (-want +got):\n%s", diff)
		}
	}
	const itself = `dst_overrides {authority: "web.profiles.svc.cluster.local:80" weight: 10000}`

	ip := s.service("web", httpPort)
	caller := s.space(t, "profiles-caller")
	w, theirs := s.profile(ip+":80"), caller.profile(s.host("web")+":80")
	expect(w.reaches(s.host("web")), itself)

	apply(s, `{
  routes: [{name: books, isRetryable: true, timeout: 1500ms,
    condition: {method: PURGE, any: [{pathRegex: "/a|/b"}, {not: {method: GET}}]},
    responseClasses: [{isFailure: true, condition: {status: {min: 400, max: 499}, not: {status: {min: 404}}}}]}],
  retryBudget: {retryRatio: 0.5, minRetriesPerSecond: 3, ttl: 20s},
  dstOverrides: [{authority: v1.a.svc.cluster.local, weight: 900m}, {authority: "v2.a.svc.cluster.local:81", weight: 2},
    {authority: v3.a.svc.cluster.local, weight: 0}]}`)
	expect(w.reaches(s.host("web"), "route books"), `
routes {
  metrics_labels {key: "route" value: "books"} is_retryable: true timeout {seconds: 1 nanos: 500000000}
  condition {all {
    matches {any {matches {path {regex: "^(?:/a|/b)$"}} matches {not {method {registered: GET}}}}}
    matches {method {unregistered: "PURGE"}}}}
  response_classes {is_failure: true condition {all {matches {not {status {min: 404 max: 404}}} matches {status {min: 400 max: 499}}}}}
}
retry_budget {retry_ratio: 0.5 min_retries_per_second: 3 ttl {seconds: 20}}
dst_overrides {authority: "v1.a.svc.cluster.local:80" weight: 900}
dst_overrides {authority: "v2.a.svc.cluster.local:81" weight: 2000}`)

	// A client's own namespace has the last word, for that client alone.
	theirs.reaches(s.host("web"), "route books")
	apply(caller, `{routes: [{name: mine, condition: {method: GET}}]}`)
	expect(theirs.reaches(s.host("web"), "route mine"), `
routes {metrics_labels {key: "route" value: "mine"} condition {method {registered: GET}}}
retry_budget {retry_ratio: 0.2 min_retries_per_second: 10 ttl {seconds: 10}}`)

	s.Admin.Kubectl(t, "-n", s.name, "delete", "serviceprofile", s.host("web")).OK()
	expect(w.reaches(s.host("web")), itself)
	w.neverSaid("mine")
}

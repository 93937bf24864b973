package destination

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/pkg/inject"
)

func (r *rig) watch(ip string) *proxy[outboundpb.OutboundPolicy] {
	spec := &outboundpb.TrafficSpec{Target: &outboundpb.TrafficSpec_Addr{Addr: proxyapi.TCPAddress(netip.AddrPortFrom(netip.MustParseAddr(ip), 80))}}
	return connect(r, func(out outboundpb.OutboundPolicies_WatchServer) error {
		return outboundAPI{server: r.server}.Watch(spec, out)
	})
}

// told checks every policy that a proxy has had.
func (r *rig) told(p *proxy[outboundpb.OutboundPolicy], want string) {
	r.t.Helper()
	var steps []string
	for _, policy := range p.received() {
		backend := policy.GetProtocol().GetDetect().GetHttp1().GetRoutes()[0].GetRules()[0].GetBackends().GetFirstAvailable().GetBackends()[0].GetBackend()
		switch {
		case backend.GetBalancer() != nil:
			steps = append(steps, "[balance]")
		case backend.GetForward().GetTlsIdentity() != nil:
			steps = append(steps, "[mTLS]")
		default:
			steps = append(steps, "[plaintext]")
		}
	}
	if got := strings.Join(steps, ""); got != want {
		r.t.Errorf("the proxy was told %q, want %q", got, want)
	}
}

func TestFirstAnswerWaitsForAPodThatIsStarting(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(meshedPod("starting"))
		early, database := r.watch("10.0.0.1"), r.watch("10.9.9.9")
		r.told(r.watch("192.0.2.1"), "[plaintext]")

		time.Sleep(statusLag / 2)
		r.put(meshedPod("also-starting"), meshedPod("starting", "10.0.0.1"))
		time.Sleep(settlePoll)
		r.told(early, "[mTLS]")
		r.told(database, "")

		time.Sleep(statusLag / 2)
		r.told(database, "[plaintext]")
		r.told(r.watch("10.9.9.9"), "[plaintext]")
	})
}

func TestFirstAnswerWaitsForAServiceThatIsNew(t *testing.T) {
	withRig(t, func(r *rig) {
		early, database := r.watch("10.96.0.2"), r.watch("10.9.9.9")
		time.Sleep(watchLag / 2)
		r.put(webService())
		time.Sleep(watchLag / 2)
		r.told(early, "[balance]")
		r.told(database, "[plaintext]")
	})
}

func TestAddressStaysWithItsLastHolderForAWhile(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(meshedPod("a", "10.0.0.1"), webService())
		pod, service := r.watch("10.0.0.1"), r.watch("10.96.0.2")
		r.emit(watch.Deleted, meshedPod("a"))
		r.emit(watch.Deleted, webService())
		time.Sleep(catalog.ReleaseHold - time.Second)
		r.told(pod, "[mTLS]")
		r.told(service, "[balance]")
		time.Sleep(2 * time.Second)
		r.told(pod, "[mTLS][plaintext]")
		r.told(service, "[balance][plaintext]")
	})
}

func TestPolicyIsTheStricterOfTheInstallsAndTheProxys(t *testing.T) {
	for _, c := range []struct {
		install, proxy string
		annotated      bool
		want           string
	}{
		{"deny", "all-unauthenticated", false, "deny"},
		{"all-unauthenticated", "deny", false, "deny"},
		{"all-authenticated", "cluster-unauthenticated", false, "cluster-authenticated"},
		{"audit", "all-unauthenticated", false, "audit"},
		{"audit", "all-authenticated", false, "all-authenticated"},
		{"deny", "all-unauthenticated", true, "all-unauthenticated"},
		{"all-unauthenticated", "misspelt", true, "deny"},
	} {
		withRig(t, func(r *rig) {
			pod := meshedPod("a")
			pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LINKERD2_PROXY_INBOUND_DEFAULT_POLICY", Value: c.proxy}}
			if c.annotated {
				pod.Annotations = map[string]string{inject.AnnotationDefaultInboundPolicy: c.proxy}
			}
			// A proxy may ask a moment before its pod is in the cache.
			p := connect(r, func(out inboundpb.InboundServerPolicies_WatchPortServer) error {
				return inboundAPI{server: r.server}.WatchPort(&inboundpb.PortSpec{Workload: `{"ns":"shop","pod":"a"}`, Port: 80}, out)
			})
			r.put(pod)
			if got := p.last().GetLabels()["name"]; got != c.want {
				r.t.Errorf("%+v: got %q", c, got)
			}
		}, func(mesh *config.Mesh) { mesh.Proxy.DefaultInboundPolicy = c.install })
	}
}

func TestReplicasShareAPolicyUntilOneIsRelabelled(t *testing.T) {
	withRig(t, func(r *rig) {
		put := func(kind, name, spec string) {
			object := &unstructured.Unstructured{}
			if err := object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"policy.linkerd.io/v1alpha1","kind":%q,
				"metadata":{"namespace":"shop","name":%q,"resourceVersion":"2"},"spec":%s}`, kind, name, spec)); err != nil {
				r.t.Fatal(err)
			}
			r.put(object)
		}
		// With more Servers than a pod has labels, they are found by the index.
		for _, app := range []string{"web", "db", "cache", "queue"} {
			put("Server", app, fmt.Sprintf(`{"podSelector":{"matchLabels":{"app":%q}},"port":80}`, app))
		}
		replica := func(name, app string) *corev1.Pod {
			pod := meshedPod(name)
			pod.Labels["app"], pod.OwnerReferences = app, []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}}
			return pod
		}
		watchPort := func(name string) *proxy[inboundpb.Server] {
			return connect(r, func(out inboundpb.InboundServerPolicies_WatchPortServer) error {
				return inboundAPI{server: r.server}.WatchPort(&inboundpb.PortSpec{Workload: `{"ns":"shop","pod":"` + name + `"}`, Port: 80}, out)
			})
		}
		r.put(replica("a", "web"), replica("b", "web"))
		a, b := watchPort("a"), watchPort("b")
		r.put(replica("a", "db"))
		put("AuthorizationPolicy", "open", `{"targetRef":{"group":"policy.linkerd.io","kind":"Server","name":"web"},"requiredAuthenticationRefs":[]}`)
		r.put(replica("a", "web"))
		r.emit(watch.Deleted, replica("b", "web"))
		put("Server", "all", `{"podSelector":{},"port":80}`)
		for p, want := range map[*proxy[inboundpb.Server]]string{a: "web:0 db:0 web:1 all:0 ", b: "web:0 web:1 "} {
			var got strings.Builder
			for _, policy := range p.received() {
				fmt.Fprintf(&got, "%s:%d ", policy.GetLabels()["name"], len(policy.GetAuthorizations()))
			}
			if got.String() != want {
				r.t.Errorf("a proxy had the Servers and counts of authorizations %q, want %q", &got, want)
			}
		}
	})
}

func TestProfileThatIsNotValidIsIgnored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.put(webService())
		p := connect(r, func(out destinationpb.Destination_GetProfileServer) error {
			return destinationAPI{server: r.server}.GetProfile(&destinationpb.GetDestination{Path: "10.96.0.2:80", ContextToken: "not JSON"}, out)
		})
		for routes, want := range map[string]int{
			`[{"name":"a","condition":{"method":"GET"}}]`: 1, `[{"name":"a"}]`: 0, `"text"`: 0,
			`[{"name":"a","condition":{"method":"GET"},"responseClasses":[{}]}]`: 0,
		} {
			profile := &unstructured.Unstructured{}
			if err := profile.UnmarshalJSON([]byte(`{"apiVersion":"linkerd.io/v1alpha2","kind":"ServiceProfile",
				"metadata":{"namespace":"shop","name":"web.shop.svc.cluster.local","resourceVersion":"2"},"spec":{"routes":` + routes + `}}`)); err != nil {
				r.t.Fatal(err)
			}
			if r.put(profile); len(p.last().GetRoutes()) != want || (p.last().GetFullyQualifiedName() != "") != (want > 0) {
				r.t.Errorf("routes %s: got %v", routes, p.last())
			}
		}
	})
}

package destination

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	corev1 "k8s.io/api/core/v1"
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

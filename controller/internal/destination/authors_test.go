package destination

import (
	"encoding/json"
	"fmt"
	"testing"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/pkg/inject"
)

// These tests ask what the author of a pod, a Service or an EndpointSlice can and cannot bring about.

type annotations = map[string]string

// injected returns the pod "a" at 10.0.0.1 as the injector admits it, under the default settings with the edits.
func injected(t *testing.T, onNamespace, onPod annotations, edits ...func(*config.Mesh)) *corev1.Pod {
	t.Helper()
	mesh := must(config.DefaultMesh("linkerd"))(t)
	mesh.TrustAnchors = "-----BEGIN CERTIFICATE-----"
	for _, edit := range edits {
		edit(mesh)
	}
	pod := meshedPod("a", "10.0.0.1")
	pod.Labels, pod.Annotations, pod.Spec.Containers[0].Name = nil, onPod, "app"
	text := must(json.Marshal(pod))(t)
	request := inject.Request{Pod: text, Namespace: metav1.ObjectMeta{Name: "shop", Annotations: onNamespace}, Manual: true}
	patch := must(must(inject.New(mesh.Config))(t).Inject(request))(t).Patch
	admitted := &corev1.Pod{}
	if err := json.Unmarshal(must(patch.Apply(text))(t), admitted); err != nil {
		t.Fatal(err)
	}
	return admitted
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (r *rig) watchPort(port uint32) *proxy[inboundpb.Server] {
	return connect(r, func(out inboundpb.InboundServerPolicies_WatchPortServer) error {
		return inboundAPI{server: r.server}.WatchPort(&inboundpb.PortSpec{Workload: `{"ns":"shop","pod":"a"}`, Port: port}, out)
	})
}

func (r *rig) getProfile(target string) *proxy[destinationpb.DestinationProfile] {
	return connect(r, func(out destinationpb.Destination_GetProfileServer) error {
		return destinationAPI{server: r.server}.GetProfile(&destinationpb.GetDestination{Path: target}, out)
	})
}

func TestHostPortDrawsOnlyTrafficToItsOwnNode(t *testing.T) {
	const node, database = "192.0.2.10", "192.0.2.99"
	for name, c := range map[string]struct {
		hostIP, dialled string
		init, drawn     bool
	}{
		"every address of the node": {dialled: node, drawn: true},
		"the unspecified address":   {hostIP: "0.0.0.0", dialled: node, drawn: true},
		"the node's address":        {hostIP: node, dialled: node, drawn: true},
		"another host's address":    {hostIP: database, dialled: database},
		"the same, mapped to IPv6":  {hostIP: "::ffff:" + database, dialled: database},
		"the node, bound elsewhere": {hostIP: database, dialled: node},
		"an init container's":       {dialled: node, init: true},
	} {
		withRig(t, func(r *rig) {
			pod := meshedPod("a", "10.0.0.1")
			pod.Status.HostIPs = []corev1.HostIP{{IP: node}}
			holder := corev1.Container{Name: "app", Ports: []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 80, HostIP: c.hostIP}}}
			if c.init {
				pod.Spec.InitContainers = append(pod.Spec.InitContainers, holder)
			} else {
				pod.Spec.Containers = append(pod.Spec.Containers, holder)
			}
			r.put(pod)
			if drawn := r.getProfile(c.dialled+":80").last().GetEndpoint() != nil; drawn != c.drawn {
				t.Errorf("%s: the pod gets the traffic: %v, want %v", name, drawn, c.drawn)
			}
		})
	}
}

func TestPolicyIsWhatTheInjectorSettled(t *testing.T) {
	const identity, policy = inject.AnnotationRequireIdentity, inject.AnnotationDefaultInboundPolicy
	const open, meshed = "all-unauthenticated", "all-authenticated"
	fromSecret := func(name string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			proxy := inject.ProxyContainer(&pod.Spec)
			proxy.Env = append(proxy.Env, corev1.EnvVar{Name: "LINKERD2_PROXY_" + name, ValueFrom: &corev1.EnvVarSource{}})
		}
	}
	annotate := func(key, value string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Annotations[key] = value }
	}
	for name, c := range map[string]struct {
		namespace, pod annotations
		later          func(*corev1.Pod)
		// The pod is injected under the open default, and tightened is the install's default afterwards.
		tightened, want string
	}{
		"a bad list of ports":           {namespace: annotations{identity: "8080"}, pod: annotations{identity: "8080;9090"}, want: meshed},
		"a list that is emptied later":  {pod: annotations{identity: "8080"}, later: annotate(identity, ""), want: meshed},
		"a list that is added later":    {later: annotate(identity, "8080"), want: meshed},
		"a list that cannot be read":    {later: fromSecret("INBOUND_PORTS_REQUIRE_IDENTITY"), want: meshed},
		"a list of other ports":         {pod: annotations{identity: "9090"}, want: open},
		"a misspelt policy":             {pod: annotations{policy: "all-unauthenticatd"}, tightened: "deny", want: "deny"},
		"the same, in an open one":      {namespace: annotations{policy: open}, pod: annotations{policy: "x"}, tightened: "deny", want: open},
		"a policy that is chosen":       {pod: annotations{policy: open}, tightened: "deny", want: open},
		"a policy that is chosen later": {later: annotate(policy, open), tightened: "deny", want: "deny"},
		"a policy that cannot be read":  {later: fromSecret("INBOUND_DEFAULT_POLICY"), want: "deny"},
	} {
		pod := injected(t, c.namespace, c.pod)
		if c.later != nil {
			c.later(pod)
		}
		withRig(t, func(r *rig) {
			r.put(pod)
			if got := r.watchPort(8080).last().GetLabels()["name"]; got != c.want {
				t.Errorf("%s: the policy is %q, want %q", name, got, c.want)
			}
		}, func(mesh *config.Mesh) { mesh.Proxy.DefaultInboundPolicy = c.tightened })
	}
}

func TestPortThatRequiresAnIdentityIsClosedBeforeDestinationAnswers(t *testing.T) {
	pod := injected(t, nil, annotations{inject.AnnotationRequireIdentity: "8080"})
	if got := meshpod.Setting(pod, "INBOUND_DEFAULT_POLICY"); got != "all-authenticated" {
		t.Errorf("the proxy starts with the policy %q", got)
	}
}

func TestMisspeltPolicyOfAReleasedPodExemptsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		pod := meshedPod("a")
		pod.Annotations = annotations{inject.AnnotationDefaultInboundPolicy: "all-unauthenticatd"}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LINKERD2_PROXY_INBOUND_DEFAULT_POLICY", Value: "all-unauthenticated"}}
		r.put(pod)
		if got := r.watchPort(80).last().GetLabels()["name"]; got != "deny" {
			t.Errorf("the policy is %q", got)
		}
	}, func(mesh *config.Mesh) { mesh.Proxy.DefaultInboundPolicy = "deny" })
}

func TestAnnotatingARunningPodDoesNotTurnMTLSOff(t *testing.T) {
	for _, cni := range []bool{false, true} {
		pod := injected(t, nil, nil, func(mesh *config.Mesh) { mesh.CNIEnabled = cni })
		pod.Annotations[inject.AnnotationSkipInboundPorts] = "80"
		withRig(t, func(r *rig) {
			r.put(pod)
			r.told(r.watch("10.0.0.1"), "[mTLS]")
		})
	}
}

func TestProbeOfAnotherHostOpensNothing(t *testing.T) {
	for host, routes := range map[string]int{"": 2, "db.example": 1} {
		withRig(t, func(r *rig) {
			r.put(withProbe(meshedPod("a", "10.0.0.1"), host))
			if got := r.watchPort(80).last().GetProtocol().GetDetect().GetHttpRoutes(); len(got) != routes {
				t.Errorf("host %q: got %v, want %d routes", host, got, routes)
			}
		})
	}
}

func withProbe(pod *corev1.Pod, host string) *corev1.Pod {
	get := &corev1.HTTPGetAction{Host: host, Path: "/admin", Port: intstr.FromInt32(80)}
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	return pod
}

func TestAppProtocolThatIsNotHTTPIsOpaque(t *testing.T) {
	for protocol, want := range map[string]bool{
		"mysql": true, "tcp": true, "linkerd.io/tcp": true, "linkerd.io/opaque": true, "https": true,
		"": false, "http": false, "HTTP": false, "http2": false, "grpc": false, "kubernetes.io/h2c": false, "kubernetes.io/ws": false,
	} {
		withRig(t, func(r *rig) {
			service := webService()
			service.Spec.Ports[0].AppProtocol = &protocol
			r.put(service)
			if got := r.getProfile("10.96.0.2:80").last().GetOpaqueProtocol(); got != want {
				t.Errorf("appProtocol %q: opaque is %v", protocol, got)
			}
		})
	}
}

func TestServiceMakesThePortOfItsOwnPodsOpaque(t *testing.T) {
	front := func(name, namespaceOfPod string, opaque bool) (*corev1.Service, *discoveryv1.EndpointSlice) {
		service := &corev1.Service{ObjectMeta: inShop(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 7070}}}}
		if opaque {
			service.Annotations = annotations{inject.AnnotationOpaquePorts: "7070"}
		}
		slice := webSlice(name, "10.0.0.1")
		slice.Labels[discoveryv1.LabelServiceName] = name
		slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: namespaceOfPod, Name: "a"}
		return service, slice
	}
	withRig(t, func(r *rig) {
		r.put(meshedPod("a", "10.0.0.1"))
		inbound, outbound := r.watchPort(80), r.getProfile("10.0.0.1:80")
		expect := func(when string, want bool) {
			t.Helper()
			got := []bool{
				inbound.last().GetProtocol().GetOpaque() != nil, outbound.last().GetOpaqueProtocol(),
				outbound.last().GetEndpoint().GetProtocolHint().GetOpaque() != nil,
			}
			if fmt.Sprint(got) != fmt.Sprint([]bool{want, want, want}) {
				t.Errorf("%s: the server, the client and the transport are opaque: %v, want %v", when, got, want)
			}
		}
		r.put(front("greeter", "elsewhere", true))
		expect("behind a slice that names another namespace's pod", false)
		r.put(front("greeter", "shop", true))
		expect("behind an opaque Service", true)
		service, slice := front("site", "shop", false)
		r.put(slice, service)
		expect("behind an HTTP Service too", false)
		r.emit(watch.Deleted, service)
		expect("once that has gone", true)
		r.put(withProbe(meshedPod("a", "10.0.0.1"), ""))
		expect("with an HTTP probe on the port", false)
	})
}

func TestShortAuthorityNamesAServiceOfTheProfilesNamespace(t *testing.T) {
	for authority, want := range map[string]string{
		"v2": "v2.shop", "V2.": "v2.shop", "v2:80": "v2.shop", "v2.other": "v2.other", "v2.other.svc": "v2.other",
		"pod-0.v2.other.svc": "pod-0.v2.other", "v2.other.svc.cluster.local": "v2.other",
	} {
		withRig(t, func(r *rig) {
			profile := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "linkerd.io/v1alpha2", "kind": "ServiceProfile",
				"metadata": map[string]any{"namespace": "shop", "name": "web.shop.svc.cluster.local", "resourceVersion": "2"},
				"spec":     map[string]any{"dstOverrides": []any{map[string]any{"authority": authority, "weight": "1"}}},
			}}
			r.put(webService(), profile)
			got := r.getProfile("10.96.0.2:80").last().GetDstOverrides()[0].GetAuthority()
			if got != want+".svc.cluster.local:80" {
				t.Errorf("%s became %s", authority, got)
			}
		})
	}
}

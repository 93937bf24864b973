// Package destination_test holds linkerd-destination to the proxy's contract, on a real API server,
// with its own ServiceAccount and pods that the real injector made.
package destination_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

const home = names.DefaultNamespace

// A plane is an install whose components run as local processes.
type plane struct {
	*localplane.Plane
	destination *harness.Controller
	conn        *grpc.ClientConn
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// install leaves destination to be started.
func install(t testing.TB, c *harness.Cluster, setupFlags []string, planeFlags ...string) *plane {
	t.Helper()
	return &plane{Plane: localplane.Install(t, c, setupFlags, planeFlags...)}
}

func (p *plane) start(t testing.TB, args ...string) {
	t.Helper()
	p.destination = p.StartController(t, p.DestinationSpec(args...))
	p.conn = p.Dial(t, p.destination)
}

// A space is a namespace in which a test plays the kubelet and the EndpointSlice controller.
type space struct {
	*plane
	t    testing.TB
	name string
}

func (p *plane) space(t testing.TB, name string) space { return space{p, t, p.Namespace(t, name)} }

func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

// annotated sets annotations, given as name and value in turn and without config.linkerd.io/.
func annotated(pairs ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for i := 0; i < len(pairs); i += 2 {
			pod.Annotations["config.linkerd.io/"+pairs[i]] = pairs[i+1]
		}
	}
}

func unmeshed(pod *corev1.Pod) { delete(pod.Annotations, names.Inject) }

// pod creates a meshed pod. It stays Pending, as a pod is while it starts. ips are separated by commas.
func (s space) pod(name, ips string, edits ...func(*corev1.Pod)) *corev1.Pod {
	s.t.Helper()
	pod := parse[corev1.Pod](s.t, `
metadata: {annotations: {linkerd.io/inject: enabled}}
spec:
  nodeName: node-1
  containers:
  - name: app
    image: app
    ports: [{name: http, containerPort: 8080}]
    readinessProbe: {httpGet: {path: "ready?full=1", port: http}}
`)
	pod.Name = name
	for _, edit := range edits {
		edit(pod)
	}
	harness.Eventually(s.t, "pod "+name, func() error {
		created, err := s.Admin.Client.CoreV1().Pods(s.name).Create(s.t.Context(), pod, metav1.CreateOptions{})
		if err == nil {
			pod = created
		}
		return err
	})
	if ips == "" {
		return pod
	}
	return s.status(pod, func(status *corev1.PodStatus) {
		status.HostIP, status.HostIPs = "192.168.0.1", []corev1.HostIP{{IP: "192.168.0.1"}}
		for ip := range strings.SplitSeq(ips, ",") {
			status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: ip})
		}
		status.PodIP = status.PodIPs[0].IP
	})
}

func (s space) status(pod *corev1.Pod, edit func(*corev1.PodStatus)) *corev1.Pod {
	s.t.Helper()
	edit(&pod.Status)
	return must(s.Admin.Client.CoreV1().Pods(s.name).UpdateStatus(s.t.Context(), pod, metav1.UpdateOptions{}))(s.t)
}

// deletePod leaves the pod terminating for ever, unless grace is zero.
func (s space) deletePod(name string, grace int64) {
	s.t.Helper()
	if err := s.Admin.Client.CoreV1().Pods(s.name).Delete(s.t.Context(), name, *metav1.NewDeleteOptions(grace)); err != nil {
		s.t.Fatal(err)
	}
}

const httpPort = "ports: [{name: http, port: 80, targetPort: http}]"

// service creates a Service from the entries of its spec, and returns its ClusterIP.
func (s space) service(name, spec string, annotations ...string) string {
	s.t.Helper()
	service := parse[corev1.Service](s.t, fmt.Sprintf("{metadata: {name: %s, annotations: {%s}}, spec: {%s}}", name, strings.Join(annotations, ","), spec))
	return must(s.Admin.Client.CoreV1().Services(s.name).Create(s.t.Context(), service, metav1.CreateOptions{}))(s.t).Spec.ClusterIP
}

// slice writes a Service's EndpointSlice for the family of the endpoints. Its port "http" is 8080, and "db" is 5432.
func (s space) slice(service string, endpoints ...discoveryv1.Endpoint) {
	s.t.Helper()
	slice := parse[discoveryv1.EndpointSlice](s.t, "{addressType: IPv4, ports: [{name: db, port: 5432}, {name: http, port: 8080}]}")
	if len(endpoints) > 0 && strings.Contains(endpoints[0].Addresses[0], ":") {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	slice.Name = service + "-" + strings.ToLower(string(slice.AddressType))
	slice.Labels, slice.Endpoints = map[string]string{discoveryv1.LabelServiceName: service}, endpoints
	client := s.Admin.Client.DiscoveryV1().EndpointSlices(s.name)
	if _, err := client.Update(s.t.Context(), slice, metav1.UpdateOptions{}); err != nil {
		must(client.Create(s.t.Context(), slice, metav1.CreateOptions{}))(s.t)
	}
}

func ready(pod *corev1.Pod) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses: []string{pod.Status.PodIP}, NodeName: &pod.Spec.NodeName, Hostname: &pod.Name,
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
}

func notReady(pod *corev1.Pod, serving, terminating bool) discoveryv1.Endpoint {
	endpoint := ready(pod)
	endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: &serving, Terminating: &terminating}
	return endpoint
}

func bare(ip string) discoveryv1.Endpoint { return discoveryv1.Endpoint{Addresses: []string{ip}} }

func (s space) host(service string) string { return service + "." + s.name + ".svc.cluster.local" }

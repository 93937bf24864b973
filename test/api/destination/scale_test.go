package destination_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"example.com/linkerd/test/harness"
)

const (
	scalePods        = 10_000
	scaleServices    = 1_000
	scaleConnections = 1_000
	podsPerService   = scalePods / scaleServices
)

// BenchmarkScale measures the real binary with five streams on each connection, one of them on a Service that all watch.
// Each iteration changes that Service. It reports the median time from the first watcher hearing of it to the 990th,
// the server's CPU time for each change, and its peak resident memory since its start.
func BenchmarkScale(b *testing.B) {
	p := install(b, harness.Start(b), nil)
	cluster := &bigCluster{template: p.space(b, "big").pod("template", "10.0.0.1"), changes: make(chan *discoveryv1.EndpointSlice)}
	p.start(b, "--kubeconfig", cluster.serve(b, p.Admin.Config))

	heard := make(chan time.Time, scaleConnections)
	for i := range scaleConnections {
		own := *p
		own.conn = p.dial(b)
		s := space{&own, b, "big"}
		service := cluster.service(i)
		must(s.endpoints(s.host(service.Name) + ":80").next())(b)
		s.profile(service.Spec.ClusterIP + ":80").reaches(s.host(service.Name))
		s.outbound(service.Spec.ClusterIP+":80").reaches("detect", "balance "+s.host(service.Name)+":80")
		must(s.inbound(cluster.pod(i).Name, 8080).next())(b)
		shared := s.endpoints(s.host("svc-0") + ":80")
		must(shared.next())(b)
		go listen(shared.stream, heard)
	}

	var spreads []time.Duration
	busy := p.metric(b, "process_cpu_seconds_total")
	for b.Loop() {
		slice := cluster.slice(0)
		slice.Endpoints = slice.Endpoints[1-len(spreads)%2:]
		cluster.changes <- slice
		times := make([]time.Time, scaleConnections)
		for i := range times {
			times[i] = <-heard
		}
		slices.SortFunc(times, time.Time.Compare)
		spreads = append(spreads, times[scaleConnections*99/100-1].Sub(times[0]))
	}
	slices.Sort(spreads)
	b.ReportMetric(spreads[len(spreads)/2].Seconds()*1000, "fanout-ms")
	b.ReportMetric((p.metric(b, "process_cpu_seconds_total")-busy)*1000/float64(len(spreads)), "server-cpu-ms/op")
	b.ReportMetric(peakMiB(b, p.destination.PID()), "peak-MiB")
}

func listen(stream interface {
	Recv() (*destinationpb.Update, error)
}, heard chan<- time.Time,
) {
	for {
		if _, err := stream.Recv(); err != nil {
			return
		}
		heard <- time.Now()
	}
}

func peakMiB(b *testing.B, pid int) float64 {
	_, rest, _ := bytes.Cut(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(b), []byte("VmHWM:"))
	return must(strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64))(b) / 1024
}

// A bigCluster serves copies of one really injected pod, as storing that many would take minutes.
// It passes all other requests to the real API server.
type bigCluster struct {
	template *corev1.Pod
	changes  chan *discoveryv1.EndpointSlice
}

// serve returns the path of a kubeconfig.
func (c *bigCluster) serve(b *testing.B, upstream *rest.Config) string {
	others := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream.Host))(b))
	others.Transport = must(rest.TransportFor(upstream))(b)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch resource := path.Base(r.URL.Path); {
		case !slices.Contains([]string{"pods", "services", "endpointslices"}, resource):
			others.ServeHTTP(w, r)
		case r.FormValue("watch") != "":
			c.watch(r.Context(), w, resource)
		default:
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			codec := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), schema.GroupVersions{corev1.SchemeGroupVersion, discoveryv1.SchemeGroupVersion})
			if err := codec.Encode(c.list(r, resource), w); err != nil {
				b.Error(err)
			}
		}
	}))
	b.Cleanup(server.Close)
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte("---\n"+text), 0o600); err != nil {
		b.Fatal(err)
	}
	return kubeconfig
}

func (c *bigCluster) watch(ctx context.Context, w http.ResponseWriter, resource string) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	changes := c.changes
	if resource != "endpointslices" {
		changes = nil
	}
	for http.NewResponseController(w).Flush() == nil {
		select {
		case slice := <-changes:
			slice.APIVersion, slice.Kind = discoveryv1.SchemeGroupVersion.String(), "EndpointSlice"
			_ = json.NewEncoder(w).Encode(metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Object: slice}})
		case <-ctx.Done():
			return
		}
	}
}

func (c *bigCluster) list(r *http.Request, resource string) runtime.Object {
	switch resource {
	case "pods":
		items, position := page(r, scalePods, c.pod)
		return &corev1.PodList{ListMeta: position, Items: items}
	case "services":
		items, position := page(r, scaleServices, c.service)
		return &corev1.ServiceList{ListMeta: position, Items: items}
	}
	items, position := page(r, scaleServices, c.slice)
	return &discoveryv1.EndpointSliceList{ListMeta: position, Items: items}
}

func page[T any](r *http.Request, total int, item func(int) *T) (items []T, position metav1.ListMeta) {
	first, _ := strconv.Atoi(r.FormValue("continue"))
	end := total
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 && first+limit < total {
		end = first + limit
		position.Continue = strconv.Itoa(end)
	}
	for i := first; i < end; i++ {
		items = append(items, *item(i))
	}
	position.ResourceVersion = "1"
	return items, position
}

func (c *bigCluster) pod(i int) *corev1.Pod {
	pod := *c.template
	pod.Name, pod.UID = fmt.Sprintf("svc-%d-7d9c5b6f48-%05d", i/podsPerService, i), types.UID(fmt.Sprintf("%036d", i))
	pod.Status.PodIP = fmt.Sprintf("10.1.%d.%d", i/250, i%250+1)
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	return &pod
}

func (c *bigCluster) service(i int) *corev1.Service {
	ip := fmt.Sprintf("10.96.%d.%d", i/250+1, i%250+1)
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.template.Namespace, Name: fmt.Sprint("svc-", i), ResourceVersion: "1"},
		Spec:       corev1.ServiceSpec{ClusterIP: ip, ClusterIPs: []string{ip}, Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func (c *bigCluster) slice(i int) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: c.service(i).ObjectMeta, Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}}}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: slice.Name}
	for j := range podsPerService {
		slice.Endpoints = append(slice.Endpoints, ready(c.pod(i*podsPerService+j)))
	}
	return slice
}

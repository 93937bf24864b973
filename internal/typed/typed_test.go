package typed_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"example.com/linkerd/internal/typed"
)

func TestRequests(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Method + " " + r.URL.String()
		if !strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			t.Errorf("%s does not prefer protobuf", r.URL)
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		fmt.Fprint(w, `{"metadata": {"resourceVersion": "7"}}`)
	}))
	defer server.Close()
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	group, err := rest.RESTClientFor(&rest.Config{Host: server.URL, APIPath: "/api", ContentConfig: rest.ContentConfig{
		GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	pods := func(namespace string) *typed.Client[corev1.Pod, corev1.PodList] {
		return typed.New[corev1.Pod, corev1.PodList](group, runtime.NewParameterCodec(scheme), "pods", namespace)
	}
	asked := func(want string, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if got := <-seen; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	ctx, pod := t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	got, err := pods("shop").Get(ctx, "web", metav1.GetOptions{})
	asked("GET /api/v1/namespaces/shop/pods/web", err)
	list, err := pods("").List(ctx, metav1.ListOptions{Limit: 5})
	asked("GET /api/v1/pods?limit=5", err)
	if got.ResourceVersion != "7" || list.ResourceVersion != "7" {
		t.Errorf("the answers were decoded as %v and %v", got, list)
	}
	_, err = pods("shop").Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	asked("POST /api/v1/namespaces/shop/pods?dryRun=All", err)
	_, err = pods("shop").Update(ctx, pod, metav1.UpdateOptions{})
	asked("PUT /api/v1/namespaces/shop/pods/web", err)
	events, err := pods("shop").Watch(ctx, metav1.ListOptions{TimeoutSeconds: new(int64(9))})
	asked("GET /api/v1/namespaces/shop/pods?timeout=9s&timeoutSeconds=9&watch=true", err)
	events.Stop()
}

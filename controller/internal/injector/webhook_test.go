package injector

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/pkg/podmutation"
)

const (
	adjustProxy = `{"apiVersion":"legion.planet.com/v1alpha1","kind":"PodMutation","spec":{"strategy":{"append":true},"template":{"spec":{
		"containers":[{"name":"linkerd-proxy","volumeMounts":[{"name":"extra","mountPath":"/extra"}]}],"volumes":[{"name":"extra","emptyDir":{}}]}}}}`
	askingPod = `{"metadata":{"generateName":"web-","labels":{"linkerd.io/probe":"true"},"annotations":{"linkerd.io/inject":"enabled",
		"config.linkerd.io/proxy-memory-limit":"64Mi"}},"spec":{"serviceAccountName":"default","containers":[{"name":"app","image":"web",
		"ports":[{"name":"http","containerPort":8080}],"readinessProbe":{"httpGet":{"path":"/","port":"http"}}}],"volumes":[{"name":"data"}]}}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func holding[T any](content T) *live.Value[T] {
	value := &live.Value[T]{}
	value.Set(content)
	return value
}

func newWebhook(mutations ...*podmutation.Mutation) *webhook {
	settings := must(config.DefaultMesh("linkerd")).Config
	settings.TrustAnchors = "-----BEGIN CERTIFICATE-----\n" + strings.Repeat("A", 600)
	return &webhook{
		namespace: "linkerd", setup: holding(&config.Setup{Namespace: "linkerd", Scope: config.ScopeCluster}),
		sidecar: holding(sidecar{injector: must(inject.New(settings))}), mutations: holding(mutations),
		lookUp: func(_ context.Context, name string) (metav1.ObjectMeta, error) { return nameOnly(name), nil },
		record: func(corev1.ObjectReference, string, string) {}, pods: newPodCounter(prometheus.NewRegistry()),
	}
}

func (w *webhook) handler() http.Handler {
	return admission.NewHandler("inject", slog.New(slog.DiscardHandler), admission.NewMetrics(prometheus.NewRegistry()), w.admit)
}

func creation(namespace, pod string, dryRun bool) *admission.Request {
	return &admission.Request{
		UID: "u", Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Operation: admissionv1.Create,
		Namespace: namespace, DryRun: dryRun, Object: []byte(pod),
	}
}

func reviewOf(request *admission.Request) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","request":%s}`, must(json.Marshal(request)))
}

func TestOnlyADryRunInTheOwnNamespaceIsAProbe(t *testing.T) {
	hook := newWebhook(must(podmutation.Parse([]byte(adjustProxy)))...)
	for _, c := range []struct {
		namespace                   string
		dryRun, proxy, initAndExtra bool
	}{{"linkerd", true, true, false}, {"linkerd", false, false, false}, {"shop", true, true, true}} {
		patch := string(hook.admit(t.Context(), creation(c.namespace, askingPod, c.dryRun)).Patch)
		if strings.Contains(patch, `"linkerd-proxy"`) != c.proxy || strings.Contains(patch, `"linkerd-init"`) != c.initAndExtra ||
			strings.Contains(patch, "/extra") != c.initAndExtra {
			t.Errorf("%+v: got %s", c, patch)
		}
	}
}

func TestAPodOutsideTheScopeIsLeftToTheFailurePolicy(t *testing.T) {
	hook := newWebhook()
	hook.setup.Set(&config.Setup{Namespace: "linkerd", Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"other"}})
	if response := hook.admit(t.Context(), creation("shop", askingPod, false)); response.Failure == nil || response.Patch != nil {
		t.Errorf("got %+v", response)
	}
}

func TestUnreadableNamespace(t *testing.T) {
	hook := newWebhook()
	fault := error(apierrors.NewForbidden(corev1.Resource("namespaces"), "shop", nil))
	hook.lookUp = func(context.Context, string) (metav1.ObjectMeta, error) { return metav1.ObjectMeta{}, fault }
	if got := hook.admit(t.Context(), creation("shop", askingPod, false)); got.Patch == nil ||
		!strings.Contains(fmt.Sprint(got.Warnings), "may not read this namespace") {
		t.Errorf("forbidden: got %+v", got)
	}
	fault = errors.New("timeout")
	if got := hook.admit(t.Context(), creation("shop", askingPod, false)); got.Failure == nil || got.Patch != nil {
		t.Errorf("timeout: got %+v", got)
	}
}

func TestOnlyNewPodsAreTouched(t *testing.T) {
	update, service := creation("shop", askingPod, false), creation("shop", askingPod, false)
	update.Operation, service.Kind.Kind = admissionv1.Update, "Service"
	for _, request := range []*admission.Request{update, service} {
		if got := newWebhook().admit(t.Context(), request); got.Patch != nil || got.Refusal != nil {
			t.Errorf("%s of a %s: got %+v", request.Operation, request.Kind.Kind, got)
		}
	}
}

func TestUnknownFieldsSurvive(t *testing.T) {
	const future, own = `"futureField":{"a":9007199254740993}`, `{"future":true,"name":"log","restartPolicy":"Always"}`
	pod := strings.Replace(askingPod, `"spec":{`, `"spec":{`+future+`,"initContainers":[`+own+`],`, 1)
	var patch inject.Patch
	must(0, json.Unmarshal(newWebhook(must(podmutation.Parse([]byte(adjustProxy)))...).admit(t.Context(), creation("shop", pod, false)).Patch, &patch))
	patched := string(must(patch.Apply([]byte(pod))))
	for _, want := range []string{future, own, `"linkerd-proxy"`, "/extra"} {
		if !strings.Contains(patched, want) {
			t.Errorf("no %s in %s", want, patched)
		}
	}
}

func TestNothingIsKeptOfAPod(t *testing.T) {
	const pods, bytesPerPod = 10_000, 16
	hook := newWebhook()
	heapAfter := func(count int) int64 {
		for n := range count {
			pod := fmt.Sprintf(`{"metadata":{"name":"p%d","ownerReferences":[{"kind":"Job","name":"j%[1]d","controller":true}]},`+
				`"spec":{"containers":[{"name":"a"}]}}`, n)
			if got := hook.admit(t.Context(), creation("shop", pod, false)); !reflect.ValueOf(got).IsZero() {
				t.Fatalf("got %+v", got)
			}
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	if before, after := heapAfter(1), heapAfter(pods); after-before > pods*bytesPerPod {
		t.Errorf("%d pods left %d bytes on the heap", pods, after-before)
	}
	runtime.KeepAlive(hook)
}

// FuzzAdmission checks that any body gets an error or an answer, and that any patch applies and can be taken back.
func FuzzAdmission(f *testing.F) {
	for _, annotation := range []string{
		`"config.linkerd.io/opaque-ports":"http,1-9"`, `"config.linkerd.io/proxy-enable-native-sidecar":"false"`, `"linkerd.io/undo":"{\"added\":[\"a\"]}"`,
		`"config.linkerd.io/proxy-additional-env":"[{\"name\":\"A\",\"value\":\"$(B)\"},` +
			`{\"name\":\"B\",\"valueFrom\":{\"resourceFieldRef\":{\"resource\":\"limits.cpu\",\"divisor\":\"1m\"}}}]"`,
	} {
		f.Add(reviewOf(creation("shop", strings.Replace(askingPod, `"annotations":{`, `"annotations":{`+annotation+",", 1), false)))
	}
	f.Add(reviewOf(creation("linkerd", askingPod, true)))
	handlers := []http.Handler{newWebhook().handler(), newWebhook(must(podmutation.Parse([]byte(adjustProxy)))...).handler()}
	f.Fuzz(func(t *testing.T, body []byte) {
		// The API server writes no key twice, and JSON Patch libraries differ on what that would mean.
		var sent struct {
			Request *admission.Request `json:"request"`
		}
		var tree any
		repeated, _ := kjson.UnmarshalStrict(body, &tree, kjson.DisallowDuplicateFields)
		for _, handler := range handlers {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
			if recorder.Code != http.StatusOK || len(repeated) > 0 {
				continue
			}
			var answer admissionv1.AdmissionReview
			must(0, json.Unmarshal(recorder.Body.Bytes(), &answer))
			if answer.Response.Patch == nil {
				continue
			}
			var patch inject.Patch
			must(0, json.Unmarshal(answer.Response.Patch, &patch))
			must(0, kjson.UnmarshalCaseSensitivePreserveInts(body, &sent))
			pod, err := patch.Apply(sent.Request.Object)
			if err != nil {
				t.Fatalf("the patch does not apply: %v", err)
			}
			if removal, err := inject.Remove(pod); err != nil {
				t.Fatalf("the patched pod cannot be read: %v", err)
			} else if _, err := removal.Apply(pod); err != nil {
				t.Fatalf("the removal does not apply: %v", err)
			}
		}
	})
}

func BenchmarkAdmission(b *testing.B) {
	for name, hook := range map[string]*webhook{"sidecar": newWebhook(), "with a PodMutation": newWebhook(must(podmutation.Parse([]byte(adjustProxy)))...)} {
		b.Run(name, func(b *testing.B) {
			handler, body := hook.handler(), reviewOf(creation("shop", askingPod, false))
			request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
			b.ReportAllocs()
			for b.Loop() {
				request.Body = io.NopCloser(bytes.NewReader(body))
				handler.ServeHTTP(&httptest.ResponseRecorder{}, request)
			}
		})
	}
}

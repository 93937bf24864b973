package live_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
)

func closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func TestValueKeepsTheLastGoodReading(t *testing.T) {
	var v live.Value[int]
	if _, ok := v.Get(); ok || v.Seen() {
		t.Error("the zero Value holds something")
	}
	changed := v.Changed()
	v.Set(1)
	if !closed(changed) || closed(v.Changed()) {
		t.Error("Changed must close at a Set, and only then")
	}
	if !v.FailAnew(errors.New("bad")) || v.FailAnew(errors.New("bad")) || !v.FailAnew(errors.New("worse")) {
		t.Error("FailAnew must report each cause once")
	}
	if got, ok := v.Get(); got != 1 || !ok || v.Err() == nil {
		t.Errorf("after a failure: %d, %t, %v", got, ok, v.Err())
	}
	v.Set(2)
	if v.Err() != nil {
		t.Error("a good reading left the error in place")
	}
}

func TestWaitOutlastsBadReadings(t *testing.T) {
	var v live.Value[int]
	v.Fail(errors.New("bad"))
	ended, end := context.WithCancel(t.Context())
	end()
	if _, err := v.Wait(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait = %v with no good reading", err)
	}
	go v.Set(7)
	if got, err := v.Wait(t.Context()); got != 7 || err != nil {
		t.Errorf("Wait = %d, %v", got, err)
	}
}

func TestSleepEndsByClockChangeOrContext(t *testing.T) {
	for _, cause := range []string{"clock", "change", "context"} {
		clk := clocktesting.NewFakeClock(time.Now())
		ctx, cancel := context.WithCancel(t.Context())
		var v live.Value[int]
		changed, woke := v.Changed(), make(chan struct{})
		go func() {
			live.Sleep(ctx, clk, time.Minute, nil, changed)
			close(woke)
		}()
		apptest.Eventually(t, "the sleep", clk.HasWaiters)
		map[string]func(){"clock": func() { clk.Step(time.Minute) }, "change": func() { v.Set(1) }, "context": cancel}[cause]()
		apptest.Eventually(t, "the "+cause+" to end the sleep", func() bool { return closed(woke) })
		cancel()
	}
}

func TestWatchFollowsOneObject(t *testing.T) {
	events := make(chan metav1.WatchEvent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.Path != "/api/v1/namespaces/ns/configmaps" || query.Get("fieldSelector") != "metadata.name=count" {
			t.Errorf("%s needs more than a grant on one name", r.URL)
		}
		w.Header().Set("Content-Type", "application/json")
		switch {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case !query.Has("watch"):
			_, _ = w.Write([]byte(`{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":"1"}}`))
		default:
			for http.NewResponseController(w).Flush() == nil {
				select {
				case event := <-events:
					_ = json.NewEncoder(w).Encode(event)
				case <-r.Context().Done():
					return
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	send := func(kind, count string) {
		events <- metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Object: &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "count", ResourceVersion: "2"},
			Data:       map[string]string{"count": count},
		}}}
	}
	client := apptest.Must(kube.New(&rest.Config{Host: server.URL}))
	v := live.Watch(t.Context(), slog.New(slog.DiscardHandler), live.Source{Group: client.Core, Resource: "configmaps", Namespace: "ns", Name: "count"},
		func(configMap *corev1.ConfigMap) (int, error) { return strconv.Atoi(configMap.Data["count"]) })
	expect := func(what string, want int, wantErr error) {
		t.Helper()
		apptest.Eventually(t, what, func() bool {
			got, _ := v.Get()
			return got == want && errors.Is(v.Err(), wantErr)
		})
	}

	expect("the object to be reported missing", 0, live.ErrMissing)
	send("ADDED", "1")
	expect("the first reading", 1, nil)
	send("MODIFIED", "one")
	expect("a bad reading to leave the good one", 1, strconv.ErrSyntax)
	send("DELETED", "one")
	expect("a deletion to leave the good one", 1, live.ErrMissing)
	send("ADDED", "2")
	expect("recovery", 2, nil)
}

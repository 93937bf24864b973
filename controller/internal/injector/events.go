package injector

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/internal/names"
)

const (
	eventQueue = 256
	// eventPeriod is how often the same thing is said of one workload.
	eventPeriod     = 10 * time.Minute
	eventTimeout    = 10 * time.Second
	maxEventMessage = 1024
)

// events creates Events away from the request path, and drops them rather than fall behind.
type events struct {
	app     *app.App
	queue   chan *corev1.Event
	recent  *lru.Cache
	denied  *onceLog
	dropped prometheus.Counter
}

func newEvents(a *app.App) *events {
	e := &events{
		app: a, queue: make(chan *corev1.Event, eventQueue), recent: lru.New(4 * eventQueue), denied: newOnceLog(a.Log),
		dropped: prometheus.NewCounter(prometheus.CounterOpts{Name: "linkerd_injector_events_dropped_total", Help: "Events that could not be created."}),
	}
	a.Metrics.MustRegister(e.dropped)
	return e
}

func (e *events) record(about corev1.ObjectReference, reason, message string) {
	now := metav1.NewTime(e.app.Clock.Now())
	message = strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], "")
	// The name follows from the content, so a workload's many pods and the injector's replicas make one Event between them.
	digest := sha256.Sum256(fmt.Append(nil, about, reason, message, now.Truncate(eventPeriod).Unix()))
	name := fmt.Sprintf("linkerd-injection.%x", digest[:10])
	if _, said := e.recent.Get(name); said {
		return
	}
	select {
	case e.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: name, Namespace: about.Namespace},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: names.Workload(names.Injector)}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}:
		e.recent.Add(name, nil)
	default:
		e.dropped.Inc()
	}
}

func (e *events) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-e.queue:
			e.create(ctx, event)
		}
	}
}

func (e *events) create(ctx context.Context, event *corev1.Event) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	client := kube.Resource[corev1.Event, corev1.EventList](e.app.Client, e.app.Client.Core, "events", event.Namespace)
	_, err := client.Create(ctx, event, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		e.denied.clear(event.Namespace)
		return
	}
	e.dropped.Inc()
	e.recent.Remove(event.Name)
	e.denied.warn(event.Namespace, "cannot create Events; skipped pods show only in admission warnings", err)
}

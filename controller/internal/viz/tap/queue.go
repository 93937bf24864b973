package tap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/viz/tapapi"
)

const (
	// maxQueued is how many bytes of events wait for one reader. As many again may be in the middle of a write.
	maxQueued = tapapi.MaxMessage - 1
	// noticeRoom lets notices through a queue that is full of events.
	noticeRoom = 64 << 10
	// heartbeatInterval is below the idle timeouts of load balancers in front of API servers.
	heartbeatInterval = 15 * time.Second
	farewellTimeout   = 5 * time.Second
)

// A queue stands between the proxies and one reader. Adding to it never waits: what does not fit is counted and dropped.
type queue struct {
	metric prometheus.Counter
	filled chan struct{}

	mu    sync.Mutex
	lines []byte
	// gap counts the events dropped since the reader last took any.
	gap, events, dropped int
}

func newQueue(dropped prometheus.Counter) *queue {
	return &queue{metric: dropped, filled: make(chan struct{}, 1)}
}

func encode(message tapapi.Message) []byte {
	line, _ := json.Marshal(message) // A Message holds nothing that can fail.
	return append(line, '\n')
}

func (q *queue) event(event *tapapi.Event) {
	line := encode(tapapi.Message{Event: event})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events++
	// Once one event is dropped all are, so that the notice stands exactly where the gap is.
	if q.gap > 0 || len(q.lines)+len(line) > maxQueued {
		q.gap, q.dropped, line = q.gap+1, q.dropped+1, nil
		q.metric.Inc()
	}
	q.push(line)
}

func (q *queue) notice(kind tapapi.NoticeKind, count int, text string) {
	line := encode(tapapi.Message{Notice: &tapapi.Notice{Kind: kind, Count: count, Text: text}})
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines)+len(line) <= maxQueued+noticeRoom {
		q.push(line)
	}
}

func (q *queue) push(line []byte) {
	q.lines = append(q.lines, line...)
	select {
	case q.filled <- struct{}{}:
	default:
	}
}

func (q *queue) take() []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines := q.lines
	if q.gap > 0 {
		text := fmt.Sprintf("%d events were dropped here, because the output was not read fast enough. Add a filter, or lower --max-rps.", q.gap)
		lines = append(lines, encode(tapapi.Message{Notice: &tapapi.Notice{Kind: tapapi.NoticeDropped, Count: q.gap, Text: text}})...)
	}
	q.lines, q.gap = nil, 0
	return lines
}

func (q *queue) totals() (events, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.events, q.dropped
}

// send writes what is queued until ctx ends or the reader is gone.
func (q *queue) send(ctx context.Context, w http.ResponseWriter) error {
	w.Header().Set("Content-Type", "application/json")
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for lines := encode(tapapi.Message{}); ; {
		if _, err := w.Write(lines); err != nil {
			return err
		}
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-heartbeat.C:
			lines = encode(tapapi.Message{})
		case <-q.filled:
			lines = q.take()
		}
	}
}

// finish writes the rest, and why the stream ends.
func (q *queue) finish(w io.Writer, cause error) {
	status := apierrors.NewServiceUnavailable(cause.Error()).ErrStatus
	if known, ok := errors.AsType[*apierrors.StatusError](cause); ok {
		status = known.ErrStatus
	}
	_, _ = w.Write(append(q.take(), encode(tapapi.Message{Error: &status})...)) // The reader may be gone.
}

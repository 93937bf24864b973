package cluster

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// tracer logs requests without their headers or bodies, which hold tokens and keys.
type tracer struct {
	next http.RoundTripper
	mu   sync.Mutex
	out  io.Writer
}

func (t *tracer) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	outcome := fmt.Sprint(err)
	if err == nil {
		outcome = response.Status
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(t.out, "%s %s: %s in %s\n", request.Method, request.URL.RequestURI(), outcome, time.Since(start).Round(time.Millisecond))
	return response, err
}

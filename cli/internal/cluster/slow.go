package cluster

import (
	"net/http"
	"time"
)

// slowRequest is longer than answerTimeout, so a cluster that never answers gets only its error.
const slowRequest = 10 * time.Second

// slowNotice calls notify when a request has long had no answer, so that a command is not silent for minutes.
type slowNotice struct {
	next   http.RoundTripper
	notify func()
}

func (s slowNotice) RoundTrip(request *http.Request) (*http.Response, error) {
	defer time.AfterFunc(slowRequest, s.notify).Stop()
	return s.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (s slowNotice) WrappedRoundTripper() http.RoundTripper { return s.next }

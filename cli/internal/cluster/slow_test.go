package cluster

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type answersAfter time.Duration

func (a answersAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	<-time.After(time.Duration(a))
	return nowhere{}.RoundTrip(request)
}

func TestOnlyASlowAnswerIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]bool{answerTimeout: false, requestTimeout: true} {
			var noticed atomic.Bool
			response, err := slowNotice{answersAfter(delay),
				func() { noticed.Store(true) }}.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if <-time.After(time.Hour); noticed.Load() != want {
				t.Errorf("after %s: noticed is %t", delay, noticed.Load())
			}
		}
	})
}

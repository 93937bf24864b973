package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1beta1 "k8s.io/api/admission/v1beta1"
)

func serve(method, target string, body io.Reader, admit Func) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	NewHandler("test", slog.New(slog.DiscardHandler), NewMetrics(prometheus.NewRegistry()), admit).ServeHTTP(recorder, httptest.NewRequest(method, target, body))
	return recorder
}

func review(version string) io.Reader {
	return strings.NewReader(`{"apiVersion":"` + version + `","request":{"uid":"u","dryRun":true,"object":{"future":1}}}`)
}

func answer(t *testing.T, version string, response Response) (decoded admissionv1beta1.AdmissionReview) {
	t.Helper()
	recorder := serve(http.MethodPost, "/", review(version), func(_ context.Context, request *Request) Response {
		if !request.DryRun || string(request.Object) != `{"future":1}` {
			t.Errorf("got the request %+v", request)
		}
		return response
	})
	if err := json.Unmarshal(recorder.Body.Bytes(), &decoded); err != nil {
		t.Fatalf("%v: %s", err, recorder.Body)
	}
	return decoded
}

func TestAnswersInTheVersionAsked(t *testing.T) {
	for asked, want := range map[string]string{versionV1: versionV1, versionV1beta1: versionV1beta1, "": versionV1beta1} {
		got := answer(t, asked, Response{Patch: []byte("[1]")})
		if r := got.Response; got.APIVersion != want || got.Kind != kindReview || r.UID != "u" ||
			!r.Allowed || string(r.Patch) != "[1]" || *r.PatchType != "JSONPatch" {
			t.Errorf("%q: got %+v", asked, got)
		}
	}
}

func TestRefusalCarriesNoPatch(t *testing.T) {
	if r := answer(t, versionV1, Response{Refusal: errors.New("why"), Patch: []byte("[1]")}).Response; r.Allowed || r.Result.Message != "why" || r.Patch != nil {
		t.Errorf("got %+v", r)
	}
}

func TestWarningsFitTheAPIServer(t *testing.T) {
	got := answer(t, versionV1, Response{Warnings: slices.Repeat([]string{"a\nb"}, 20)}).Response.Warnings
	if want := append(slices.Repeat([]string{"a b"}, maxWarnings), "and 8 more warnings"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestLeavesTimeToAnswer(t *testing.T) {
	recorder := serve(http.MethodPost, "/?timeout=4s", review(versionV1), func(ctx context.Context, _ *Request) Response {
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > 3*time.Second {
			t.Errorf("the deadline is %v", deadline)
		}
		return Response{Failure: errors.New("no time")}
	})
	if recorder.Code != http.StatusServiceUnavailable {
		t.Errorf("a failure gave status %d", recorder.Code)
	}
}

func TestLargeReviewsTakeTurns(t *testing.T) {
	entered, finish := make(chan struct{}), make(chan struct{})
	handler := NewHandler("test", slog.New(slog.DiscardHandler), NewMetrics(prometheus.NewRegistry()), func(_ context.Context, request *Request) Response {
		if len(request.Object) > smallBody {
			entered <- struct{}{}
			<-finish
		}
		return Response{}
	})
	send := func(target string, commas int) int {
		recorder, body := httptest.NewRecorder(), `{"request":{"object":"\\\"`+strings.Repeat(",", commas)+`"}}`
		handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, target, strings.NewReader(body)))
		return recorder.Code
	}
	var senders sync.WaitGroup
	for range maxLarge {
		senders.Go(func() { send("/", smallBody) })
		<-entered
	}
	if small, large := send("/", 1), send("/?timeout=1ms", smallBody); small != http.StatusOK || large != http.StatusServiceUnavailable {
		t.Errorf("with no place left, a small review got %d and a large one %d", small, large)
	}
	close(finish)
	senders.Wait()
	senders.Go(func() { <-entered })
	if status := send("/", smallBody); status != http.StatusOK {
		t.Fatalf("with places free again, a large review got %d", status)
	}
	senders.Wait()
}

func TestStalledSendersLoseTheirPlaces(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(NewHandler("test", slog.New(slog.DiscardHandler), NewMetrics(prometheus.NewRegistry()),
		func(context.Context, *Request) Response { return Response{} }))
	defer server.Close()
	start := `{"request":{"object":"` + strings.Repeat("a", smallBody)
	var stalled []net.Conn
	for range maxLarge {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", 2*smallBody, start)
		stalled = append(stalled, conn)
	}
	for _, conn := range stalled {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if answer, err := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.1 408") {
			t.Fatalf("a stalled sender got %q, %v", answer, err)
		}
	}
	answer, err := server.Client().Post(server.URL+"?timeout=1m", "application/json", strings.NewReader(start+`"}}`))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		t.Errorf("the next large review got %s", answer.Status)
	}
}

func TestBadRequests(t *testing.T) {
	huge := strings.Repeat(" ", maxBody+1)
	for name, c := range map[string]struct {
		method string
		body   io.Reader
		status int
		want   string
	}{
		"GET":           {http.MethodGet, nil, http.StatusMethodNotAllowed, "POST"},
		"empty":         {http.MethodPost, nil, http.StatusBadRequest, "not an AdmissionReview"},
		"no request":    {http.MethodPost, strings.NewReader("{}"), http.StatusBadRequest, "no request"},
		"other version": {http.MethodPost, review("v2"), http.StatusBadRequest, `"v2" is not served`},
		"deep":          {http.MethodPost, strings.NewReader(strings.Repeat("[", 1<<20)), http.StatusBadRequest, "depth"},
		"too many values": {http.MethodPost, strings.NewReader(`{"request":{"object":[` + strings.Repeat("0,", maxValues) + `0]}}`),
			http.StatusBadRequest, "100000 values"},
		"too large":           {http.MethodPost, strings.NewReader(huge), http.StatusRequestEntityTooLarge, "7 MiB"},
		"too large, streamed": {http.MethodPost, io.MultiReader(strings.NewReader(huge)), http.StatusRequestEntityTooLarge, "7 MiB"},
	} {
		if got := serve(c.method, "/", c.body, nil); got.Code != c.status || !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%s: got %d %s", name, got.Code, got.Body)
		}
	}
}

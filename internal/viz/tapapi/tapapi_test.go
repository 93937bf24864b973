package tapapi

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAQuerySurvivesItsURL(t *testing.T) {
	want := Query{
		Target: Target{"shop", "deployment", "web"}, Selector: "a=b,c!=d", To: Target{"data", KindService, "db"},
		Scheme: "http", Method: "GET", Authority: "db.data:80", Path: "/a&b=%20", MaxRPS: 0.5, Detail: Headers,
	}
	_, raw, _ := strings.Cut(want.uri(), "?")
	if got, err := ParseQuery("shop", raw); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadQueriesAreRefused(t *testing.T) {
	shop := Target{Namespace: "shop"}
	for want, q := range map[string]Query{
		"not a namespace":    {Target: Target{Namespace: "a/b"}},
		"needs a kind":       {Target: Target{"shop", "", "web"}},
		"name one":           {Target: Target{"shop", KindNamespace, "other"}},
		"has no proxy":       {Target: Target{"shop", KindService, "web"}},
		"the Service's name": {Target: shop, To: Target{"shop", KindService, ""}},
		"not an HTTP method": {Target: shop, Method: "G T"},
		"not an authority":   {Target: shop, Authority: "http://web/"},
		"match nothing":      {Target: shop, Path: "/a?b"},
		"longer than":        {Target: shop, Path: strings.Repeat("/", maxText+1)},
		"out of range":       {Target: shop, MaxRPS: math.NaN()},
		"the detail":         {Target: shop, Detail: "all"},
		"selector":           {Target: shop, Selector: "a in"},
	} {
		if err := q.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAStreamEndsWithItsCause(t *testing.T) {
	for tail, check := range map[string]func(error) bool{
		`{"error":{"code":403,"reason":"Forbidden"}}`: func(err error) bool { return errors.Is(err, ErrForbidden) && apierrors.IsForbidden(err) },
		`{"event":{"sou`: func(err error) bool { return strings.Contains(err.Error(), "broke off") },
		"":               func(err error) bool { return strings.Contains(err.Error(), "broke off") },
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "{}\n"+`{"notice":{"kind":"pods","count":2}}`+"\n"+tail)
		}))
		messages := 0
		err := Client{server.Client(), server.URL, "linkerd"}.Stream(t.Context(), Query{Target: Target{Namespace: "shop"}}, func(Message) error {
			messages++
			return nil
		})
		server.Close()
		if messages != 1 || !check(err) {
			t.Errorf("after %q: %d messages and %v", tail, messages, err)
		}
	}
}

func TestJoinerLeavesOutWhatLostAnEvent(t *testing.T) {
	var j Joiner
	for i := range uint64(3 * maxOpen) {
		j.Add(&Event{RequestInit: &RequestInit{ID: ID{Stream: i}}})
	}
	if held := len(j.current) + len(j.previous); held > maxOpen {
		t.Errorf("it holds %d requests", held)
	}
	end := func(stream uint64, sinceResponse *Duration) (Request, bool) {
		return j.Add(&Event{ResponseEnd: &ResponseEnd{ID: ID{Stream: stream}, SinceResponseInit: sinceResponse}})
	}
	const last = 3*maxOpen - 1
	j.Add(&Event{ResponseInit: &ResponseInit{ID: ID{Stream: last}, HTTPStatus: 404}})
	if request, ok := end(last, &Duration{}); !ok || !request.Succeeded() {
		t.Errorf("a whole request: %+v, %v", request, ok)
	}
	if request, ok := end(last-1, nil); !ok || request.Succeeded() {
		t.Errorf("a request that got no response: %+v, %v", request, ok)
	}
	if _, ok := end(last-2, &Duration{}); ok {
		t.Error("a request whose status was dropped is counted")
	}
}

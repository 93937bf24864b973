package dashboard

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/tapapi"
)

type noPolicies struct{ Policies }

func TestEndpoints(t *testing.T) {
	handler := Handler(Sources{Policies: noPolicies{}, Tap: func(_ context.Context, q tapapi.Query, handle func(tapapi.Message) error) error {
		if q.Detail != tapapi.Requests || q.MaxRPS != liveRPS {
			t.Errorf("the page may tap %+v", q)
		}
		return errors.Join(handle(tapapi.Message{Notice: &tapapi.Notice{Text: "1 pod"}}), errors.New("it broke off"))
	}})
	for _, test := range []struct {
		request string
		code    int
		body    string
	}{
		{"GET /api/tap?namespace=shop&detail=credentials&maxRps=9000", http.StatusOK, `"count":0}}` + "\n" + `{"error":"it broke off"}`},
		{"GET /api/tap", http.StatusBadRequest, "is not a namespace"},
		{"GET /api/policy?namespace=shop&kind=deployment", http.StatusBadRequest, "name one object"},
		{"GET /api/explanation?namespace=shop&kind=deployment&name=../secrets", http.StatusBadRequest, "is not the name of an object"},
		{"GET /api/routestats?to=web", http.StatusBadRequest, "NAMESPACE/KIND/NAME"},
		{"POST /api/explanation", http.StatusMethodNotAllowed, ""},
		{"DELETE /api/tap", http.StatusMethodNotAllowed, ""},
	} {
		method, uri, _ := strings.Cut(test.request, " ")
		response := httptest.NewRecorder()
		if handler.ServeHTTP(response, httptest.NewRequest(method, uri, nil)); response.Code != test.code || !strings.Contains(response.Body.String(), test.body) {
			t.Errorf("%s: got %d %s, want %d with %s", test.request, response.Code, response.Body, test.code, test.body)
		}
	}
}

func TestThePageNamesNoOtherSite(t *testing.T) {
	files, err := fs.Glob(page, "page/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("the page has no files: %v", err)
	}
	for _, name := range files {
		text, _ := page.ReadFile(name)
		for _, address := range regexp.MustCompile(`https?://[^\s'"]+`).FindAllString(string(text), -1) {
			if address != "http://www.w3.org/2000/svg" {
				t.Errorf("%s names %s", name, address)
			}
		}
	}
}

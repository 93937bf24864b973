package loopback

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestGuard(t *testing.T) {
	guarded := Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, test := range []struct {
		method, host, path, site string
		admitted                 bool
	}{
		{"GET", "localhost:50750", "/api/x", "same-origin", true},
		{"GET", "LOCALHOST", "/", "", true},
		{"GET", "127.0.0.1:1", "/", "none", true},
		{"GET", "[::1]:1", "/", "", true},
		{"GET", "localhost", "/", "cross-site", true},
		{"GET", "localhost", "/api/x", "cross-site", false},
		{"GET", "localhost", "/api/x", "same-site", false},
		{"POST", "localhost", "/", "cross-site", false},
		{"GET", "example.com", "/", "", false},
		{"GET", "localhost.example.com", "/", "", false},
		{"GET", "127.0.0.1.example.com:80", "/", "", false},
		{"GET", "10.0.0.1", "/", "", false},
		{"GET", "", "/", "", false},
	} {
		request, response := httptest.NewRequest(test.method, test.path, nil), httptest.NewRecorder()
		request.Host = test.host
		request.Header.Set("Sec-Fetch-Site", test.site)
		if guarded.ServeHTTP(response, request); (response.Code == http.StatusOK) != test.admitted {
			t.Errorf("%+v: got %d", test, response.Code)
		}
	}
}

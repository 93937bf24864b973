package tap

import (
	"strings"
	"testing"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	pb "github.com/linkerd/linkerd2-proxy-api/go/tap"

	"example.com/linkerd/internal/viz/tapapi"
)

func TestRedact(t *testing.T) {
	for _, test := range [][3]string{
		{"Authorization", "anything", redacted}, {"set-cookie", "a=b", redacted}, {"x-api-key", "k", redacted}, {"x-otp", "1", redacted},
		{"x-mine", "1", redacted}, {"x-user", "bearer abc", redacted}, {"x-user", "id=eyJhbGciOiJub25lIn0.e30.", redacted},
		{":path", "/a?token=1", "/a?" + redacted}, {":path", "/a", "/a"},
		{"location", "https://me:pw@host/cb#code=1", "https://" + redacted + "@host/cb#" + redacted},
		{"location", "callback?code=1", "callback?" + redacted}, {"refresh", "0; url=#id=1", "0; url=#" + redacted},
		{"sec-ch-ua", `"Not?A_Brand";v="8"`, `"Not?A_Brand";v="8"`},
		{"link", `</a?k=1>; rel="next"`, "</a?" + redacted + `>; rel="next"`},
		{":authority", "web:80", "web:80"}, {"host", "me:pw@web", redacted + "@web"},
		{"content-type", "text/plain", "text/plain"}, {"x-shipping", "fast", "fast"},
	} {
		if got := redact(test[0], test[1], []string{"X-Mine"}); got != test[2] {
			t.Errorf("%s: %s became %s, want %s", test[0], test[1], got, test[2])
		}
	}
}

func TestAHugeRequestFitsInAMessage(t *testing.T) {
	text := strings.Repeat("<", 400<<10)
	headers := &httppb.Headers{Headers: []*httppb.Headers_Header{{Name: "a-bin", Value: []byte{0xff}}}}
	for range 100 {
		headers.Headers = append(headers.Headers, &httppb.Headers_Header{Name: "a", Value: []byte(text)})
	}
	event := converter{detail: tapapi.Credentials}.event(started(&pb.TapEvent_Http_RequestInit{Path: text, Authority: text, Headers: headers}), 1)
	got := event.RequestInit.Headers
	if size := len(encode(tapapi.Message{Event: event})); size > maxQueued || got[len(got)-1].Name != truncated || len(got[0].ValueBin) != 1 {
		t.Errorf("%d bytes with %d headers", size, len(got))
	}
}

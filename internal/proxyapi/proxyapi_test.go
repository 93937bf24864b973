package proxyapi

import (
	"testing"

	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
)

func TestAStandardMethodMatchesInAnyCase(t *testing.T) {
	for _, method := range []string{"POST", "post", "Post"} {
		if got := HTTPMethod(method); got.GetRegistered() != httppb.HttpMethod_POST {
			t.Errorf("%s became %v", method, got)
		}
	}
	if got := HTTPMethod("Purge").GetUnregistered(); got != "Purge" {
		t.Errorf("Purge became %q", got)
	}
}

package target

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"web.shop.svc.cluster.local:80", "A.b.c.svc.cluster.local.", "[fe80::1%a]:1", "10.0.0.1:0", ".svc.cluster.local", ":"} {
		f.Add(seed)
	}
	const domain = "cluster.local"
	f.Fuzz(func(t *testing.T, authority string) {
		parsed, err := Parse(authority, domain)
		if err != nil {
			if status.Code(err) != codes.InvalidArgument {
				t.Fatalf("got %v", err)
			}
			return
		}
		text := parsed.Addr.String()
		if !parsed.Addr.IsValid() {
			text = parsed.Authority(domain)
		}
		if again, err := Parse(text, domain); err != nil || again != parsed {
			t.Fatalf("%q is written %q, which reads as %+v, %v", authority, text, again, err)
		}
	})
}

package snapshot

import (
	"strings"
	"testing"
)

func TestAFixDoesNotRepeatAVariable(t *testing.T) {
	for _, key := range []string{"config.linkerd.io/env-token", "config.linkerd.io/proxy-additional-env"} {
		if got := (Workload{"shop", "Deployment", "web"}).AnnotateTemplate(key, "hush").String(); strings.Contains(got, "hush") {
			t.Error(got)
		}
	}
}

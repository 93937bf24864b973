package cmd

import (
	"strings"
	"testing"
)

func TestProfileRoutes(t *testing.T) {
	const source = "service A { rpc B(C) returns (C); }"
	stdout, stderr, code := pipeThrough(t, source, "profile", "--routes", "--port=9090", "--catch-all=false", "--proto", "-", "-o", "json", "web")
	if code != 0 || stderr != "" || strings.Count(stdout, `"GRPCRoute"`) != 1 || !strings.Contains(stdout, `"name": "web.9090.a-b"`) {
		t.Errorf("status %d, %s and %s", code, stdout, stderr)
	}
	for flags, want := range map[string]string{
		"--proto - --port 80":                       "add --routes",
		"--proto - --catch-all=false":               "add --routes",
		"--routes --template":                       "--routes needs",
		"--routes --proto - --port 0":               "from 1 to 65535",
		"--routes --proto - --cluster-domain a.org": "remove --cluster-domain",
	} {
		stdout, stderr, code := pipeThrough(t, source, strings.Fields("profile web "+flags)...)
		if code == 0 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %s and %s", flags, code, stdout, stderr)
		}
	}
}

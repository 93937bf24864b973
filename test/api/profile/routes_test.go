package profile_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

// testRoutes gives what profile --routes prints to the Gateway API's own CRDs and to the validating webhook.
func testRoutes(t *testing.T, c *harness.Cluster) {
	c.ApplyGatewayCRDs(t)
	samples := filepath.Join(harness.Root(t), "cli/internal/profile/testdata")
	for _, flags := range [][]string{
		{"--open-api", samples + "/openapi.yaml"}, {"--open-api", samples + "/swagger.json", "-o", "json"},
		{"--open-api", samples + "/awkward.yaml", "--port=80"}, {"--proto", samples + "/cart.proto"},
	} {
		routes := c.Admin.Linkerd(t, append([]string{"profile", "--routes", "-n", "shop", "sample"}, flags...)...).OK()
		if result := c.Admin.WithStdin(routes).Kubectl(t, "create", "--dry-run=server", "-f", "-"); result.Code != 0 || result.Stderr != "" {
			t.Errorf("%v: %s", flags, result)
		}
	}

	_, section, _ := strings.Cut(harness.ReadFile(t, "docs/service-profiles.md"), "## Writing Gateway API routes")
	section, _, _ = strings.Cut(section, "\n## ")
	step := console.Steps(section)[0]
	inRoot := c.Admin.WithEnv("DIR=" + harness.Root(t))
	if output := inRoot.Shell(t, `cd "$DIR"; `+step.Command).OK(); !console.Shows(step.Shown, output) {
		t.Errorf("the manual shows:\n%s\nbut the command printed:\n%s", step.Shown, output)
	}
	generate, _, _ := strings.Cut(step.Command, "|")
	_, shown, _ := strings.Cut(section, "```yaml\n")
	shown, _, _ = strings.Cut(shown, "```")
	if output := inRoot.Shell(t, `cd "$DIR"; `+generate).OK(); !strings.HasSuffix(output, "---\n"+shown) {
		t.Errorf("the manual shows:\n%s\nbut the routes are:\n%s", shown, output)
	}
}
